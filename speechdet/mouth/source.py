"""How the mouth moves once the head's own motion is taken out."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

import numpy as np

from framescore.files import content_hash
from framescore.media.crops import crop_upright
from framescore.media.faces import FaceSearch, VideoMemo
from framescore.media.lower_face import PIXELS, SMOOTHING_SECONDS, Steadier, lower_face_squares
from framescore.media.video import Video
from framescore.progress import track
from framescore.recordings.people import NO_FACE, VideoSource, identified_faces, own_faces
from framescore.recordings.recording import Recording
from framescore.stream import Stream
from speechdet.mouth.measure import NAMES, mouth_change

RATE = Fraction(25)
_LEAST_RATE_SHARE = 0.39  # ten frames a second: fewer cannot show syllables
_BLOCK_FRAMES = 25
_MEASURED = VideoMemo()

Measures = dict[int, tuple[np.ndarray, np.ndarray]]
"""For each person, the frames in which they were measured and a row for each."""


@dataclass(frozen=True)
class MouthMotion(VideoSource):
    """`mouth_change` a second in steadied crops of the lower face, at 25 Hz for any video.

    Frames with no face are missing.

    Args:
        find_faces: Find the face in the box or the frame. If not, a frontal face must fill it.
    """

    find_faces: bool = True

    version = 2

    def parts(self, recording: Recording) -> list[Recording]:
        if self.finds_people(recording):
            _measure_found(_open(recording))  # so that one decoding both finds and measures
        return super().parts(recording)

    def check(self, recording: Recording) -> None:
        _open(recording)

    def read_shared(self, recordings: Sequence[Recording]) -> Iterator[tuple[int, Stream]]:
        video = _open(recordings[0])
        count = len(video.frame_numbers(RATE))
        if self.find_faces:
            measured = _measure_found(video)
            owners = (ids for _, ids in identified_faces(recordings, video, RATE))
        else:
            squares = [
                lower_face_squares(own, RATE) for own in own_faces(recordings, video, RATE, False)
            ]
            pictures = track(video.frames(RATE, "luma"), f"Watching {video.path.name}", count)
            measured = _measure(video, pictures, lambda block: enumerate(s[block] for s in squares))
            owners = (np.full(count, index) for index in range(len(recordings)))
        for index, own in enumerate(owners):
            values = np.full((count, len(NAMES)), np.nan, np.float32)
            for key in measured.keys() & set(np.unique(own)):
                frames, rows = measured[key]
                values[frames[own[frames] == key]] = rows[own[frames] == key]
            reason = NO_FACE if np.isnan(values[1:]).any() else ""
            yield index, Stream(values, RATE, names=NAMES, reason=reason)


def _open(recording: Recording) -> Video:
    path = recording.files["video"].path
    return _opened(path, content_hash(path))


@lru_cache(1)  # `parts`, `check` and `read_shared` ask for the same video in turn
def _opened(path: Path, _content: str) -> Video:
    video = Video.open(path)
    video.require_rate(RATE, _LEAST_RATE_SHARE)
    return video


def _measure_found(video: Video) -> Measures:
    """Search a video, and measure each face by its id."""
    if _MEASURED.get(video.path) is None:
        search, numbers = FaceSearch(video), video.frame_numbers(RATE)

        def squares(block: slice) -> Iterator[tuple[int, np.ndarray]]:
            before = min(block.start, reach := round(SMOOTHING_SECONDS * RATE))
            for serial, own in search.recent(numbers[block.start - before : block.stop + reach]):
                yield serial, lower_face_squares(own, RATE)[before : before + _BLOCK_FRAMES]

        tracks = _measure(video, search.pictures(RATE, _BLOCK_FRAMES / RATE), squares)
        _MEASURED.put(
            video.path, {int(search.ids[s]): tracks[s] for s in tracks if s in search.ids}
        )
    return _MEASURED.get(video.path)


def _measure(
    video: Video,
    pictures: Iterator[np.ndarray | None],
    squares: Callable[[slice], Iterable[tuple[int, np.ndarray]]],
) -> Measures:
    """Measure everyone, given their `lower_face_squares` in each block of frames as it comes up."""
    seconds = video.timestamps[video.frame_numbers(RATE)]
    people: dict[int, _Person] = defaultdict(_Person)
    for index, picture in enumerate(pictures):
        if not (at := index % _BLOCK_FRAMES):
            block = squares(slice(index, index + _BLOCK_FRAMES))
            near = [(people[key], own) for key, own in block if not np.isnan(own).all()]
        for person, own in near:
            if picture is not None and not np.isnan(own[at, 0]):
                person.step(index, picture, own[at], seconds[index] - seconds[index - 1])
            if at == len(own) - 1:
                person.measure()
    return {key: person.result() for key, person in people.items() if person.blocks}


class _Person:
    """Follows one face frame by frame, and measures it a block at a time, which is quicker."""

    def __init__(self) -> None:
        self.blocks: list[tuple[np.ndarray, np.ndarray]] = []
        self._pairs: list[tuple[int, np.ndarray, np.ndarray, float]] = []
        self._latest: tuple[np.ndarray, np.ndarray, float] | None = None
        self._index = -2

    def step(self, index: int, picture: np.ndarray, square: np.ndarray, elapsed: float) -> None:
        """Take the face in the frame with this index, stored ``elapsed`` seconds after the last."""
        if index != self._index + 1:
            self._steadier, self._latest = Steadier(picture, square, RATE), None
        elif elapsed:  # a slower video shows some frames twice, and its motion goes on meanwhile
            before = self._steadier.crop
            after = crop_upright(picture, self._steadier.follow(picture, square), PIXELS)
            self._latest = before, after, elapsed
        if self._latest:
            self._pairs.append((index, *self._latest))
        self._index = index

    def measure(self) -> None:
        if self._pairs:
            frames, before, after, elapsed = map(np.array, zip(*self._pairs, strict=True))
            rows = mouth_change(before, after) / elapsed[:, None]
            self.blocks.append((frames.astype(np.int32), rows.astype(np.float32)))
            self._pairs = []

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        frames, rows = map(np.concatenate, zip(*self.blocks, strict=True))
        return frames, rows
