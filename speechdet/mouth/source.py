"""How the mouth moves once the head's own motion is taken out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice

import numpy as np

from framescore.media.boxes import seen_span
from framescore.media.crops import crop_upright
from framescore.media.lower_face import PIXELS, Steadier, lower_face_squares
from framescore.media.video import Video
from framescore.progress import track
from framescore.recordings.people import NO_FACE, VideoSource, own_faces
from framescore.recordings.recording import Recording
from framescore.stream import Stream
from speechdet.mouth.measure import NAMES, mouth_change

RATE = Fraction(25)
_LEAST_RATE_SHARE = 0.39  # ten frames a second: fewer cannot show syllables
_CHUNK_FRAMES = 1500


@dataclass(frozen=True)
class MouthMotion(VideoSource):
    """`mouth_change` a second in steadied crops of the lower face, at 25 Hz for any video.

    Frames with no face are missing.

    Args:
        find_faces: Find the face in the box or the frame. If not, a frontal face must fill it.
    """

    find_faces: bool = True

    def parts(self, recording: Recording) -> list[Recording]:
        if self.finds_people(recording):
            _open(recording)  # a video that is too slow is refused before it is searched
        return super().parts(recording)

    def read_shared(self, recordings: Sequence[Recording]) -> Iterator[tuple[int, Stream]]:
        video = _open(recordings[0])
        people = list(map(_Person, own_faces(recordings, video, RATE, self.find_faces)))
        seconds = video.timestamps[video.frame_numbers(RATE)]
        pictures = video.frames(RATE, "luma")
        frames = enumerate(track(pictures, f"Watching {video.path.name}", len(seconds)))
        for first in range(0, len(seconds), _CHUNK_FRAMES):
            stop = min(first + _CHUNK_FRAMES, len(seconds))
            values = np.full((len(people), stop - first, len(NAMES)), np.nan, np.float32)
            near = [
                (p, own)
                for p, own in zip(people, values, strict=True)
                if p.span.start < stop and p.span.stop > first
            ]
            for index, frame in islice(frames, stop - first):
                for person, own in near:
                    own[index - first] = person.step(index, frame, seconds[index])
            for index, own in enumerate(values):
                reason = NO_FACE if np.isnan(own[1:]).any() else ""
                yield index, Stream(own, RATE, first / RATE, NAMES, reason=reason)


def _open(recording: Recording) -> Video:
    video = Video.open(recording.files["video"].path)
    video.require_rate(RATE, _LEAST_RATE_SHARE)
    return video


class _Person:
    """Measures one face, frame by frame. Only the stretch in which it is seen takes memory."""

    def __init__(self, detections: np.ndarray) -> None:
        self.span = seen_span(detections)
        self._squares = lower_face_squares(detections[self.span], RATE)
        self._steadier: Steadier | None = None
        self._seconds = 0.0
        self._row: np.ndarray | float = np.nan

    def step(self, index: int, frame: np.ndarray | None, seconds: float) -> np.ndarray | float:
        """The row for the next frame, which was stored at this time."""
        at, elapsed, self._seconds = index - self.span.start, seconds - self._seconds, seconds
        if frame is None or not 0 <= at < len(self._squares) or np.isnan(self._squares[at, 0]):
            self._steadier, self._row = None, np.nan
        elif self._steadier is None:
            self._steadier = Steadier(frame, self._squares[at], RATE)
        elif elapsed:  # a slower video shows some frames twice, and its motion goes on meanwhile
            before = self._steadier.crop
            after = crop_upright(frame, self._steadier.follow(frame, self._squares[at]), PIXELS)
            self._row = mouth_change(before, after) / elapsed
        return self._row
