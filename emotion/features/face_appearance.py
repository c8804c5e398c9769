"""The texture of a face and its change, from a video."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice, tee

import numpy as np

from emotion.features.face_shape import fit_similarity
from emotion.features.landmarks import read_landmarks, split_by_face
from emotion.features.lgbp_top import LGBP_TOP_VALUES, lgbp_top, sketch
from framescore.errors import InputError
from framescore.media.crops import crop, crop_upright
from framescore.media.video import Video, frame_rate, sampled_rates
from framescore.progress import track
from framescore.recordings.people import NO_FACE, VideoSource, box_windows, face_windows, own_faces
from framescore.recordings.recording import Recording
from framescore.stream import Stream

# The square that is cut out, in the mean shape's units: from above the brows to the chin.
_FACE_CENTRE, _FACE_SIDE = 0.33j, 1.6
_CHUNK_FRAMES = 250
# A repeated frame looks like stillness. One in 25 does no harm, and one in 5 ruins the scores.
_LEAST_RATE_SHARE = 0.95


@dataclass(frozen=True)
class FaceAppearance(VideoSource):
    """LGBP-TOP of a face, shortened by a fixed random sketch that keeps its principal components.

    The face is placed by `landmarks` if the recording has them, or else by `boxes`; with neither,
    the whole frame is the face. Frames with no face are missing.

    Args:
        rate_hz: Frames a second that are described. Training lowers it to the rate of its
            slowest video.
        face_pixels: The side of the square that the face is resized to.
        sketch_size: How many values the 50,976 are reduced to.
        is_settled: Set by training, after which slower video is refused.
        find_faces: Without landmarks, find the face in the box or the frame.
    """

    rate_hz: float = 25
    face_pixels: int = 96
    sketch_size: int = 1024
    is_settled: bool = False
    find_faces: bool = False

    optional_roles = ("landmarks", "boxes")
    version = 3
    reads_in_threads = True

    def __post_init__(self) -> None:
        limits = {
            "rate_hz": (1, 240),
            "face_pixels": (16, 512),
            "sketch_size": (1, LGBP_TOP_VALUES),
        }
        for name, (low, high) in limits.items():
            if not low <= getattr(self, name) <= high:
                raise InputError(
                    f"FaceAppearance: {name} is {getattr(self, name)}, expected {low} to {high}."
                )

    def settled(self, recordings: Sequence[Recording]) -> "FaceAppearance":
        if self.is_settled:
            return self
        videos = (each.files["video"].path for each in filter(self.available, recordings))
        slowest = min(sampled_rates(videos), default=self.rate_hz)
        is_too_slow = slowest < _LEAST_RATE_SHARE * self.rate_hz
        return replace(
            self, rate_hz=max(slowest, 1) if is_too_slow else self.rate_hz, is_settled=True
        )

    def read_shared(self, recordings: Sequence[Recording]) -> Iterator[tuple[int, Stream]]:
        video, rate = Video.open(recordings[0].files["video"].path), frame_rate(self.rate_hz)
        if self.is_settled:
            video.require_rate(rate, _LEAST_RATE_SHARE)
        frames = track(video.frames(rate), video.path.name, len(video.frame_numbers(rate)))
        people = []
        for recording, copy in zip(recordings, tee(frames, len(recordings)), strict=True):
            faces = cut_faces(recording, video, copy, rate, self.face_pixels, self.find_faces)
            people.append(map(self._shorten, lgbp_top(faces)))
        # Everyone advances a frame at a time, so that decoded frames do not pile up.
        rows, first = zip(*people, strict=True), 0
        while chunk := list(islice(rows, _CHUNK_FRAMES)):
            for index, values in enumerate(np.stack(chunk, axis=1)):
                reason = NO_FACE if self.find_faces and np.isnan(values[:, 0]).any() else ""
                yield index, Stream(values, rate, first / rate, reason=reason)
            first += len(chunk)

    def parts(self, recording: Recording) -> list[Recording]:
        if "landmarks" in recording.files:
            return split_by_face(recording)
        return super().parts(recording)

    def _shorten(self, values: np.ndarray | None) -> np.ndarray:
        if values is None:
            return np.full(self.sketch_size, np.nan, np.float32)
        return sketch(values, self.sketch_size)


def cut_faces(
    recording: Recording,
    video: Video,
    frames: Iterable[np.ndarray | None],
    rate: Fraction,
    size: int,
    find_faces: bool = False,
) -> Iterator[np.ndarray | None]:
    """The recording's face, uint8 ``(size, size)`` or None, in each of ``video.frames(rate)``."""
    cut: Callable[[np.ndarray, np.ndarray, int], np.ndarray]
    if "landmarks" in recording.files:
        cut, places = crop_upright, _squares(recording, video, rate)
    elif find_faces:
        cut, places = crop, face_windows(next(own_faces([recording], video, rate)), video, rate)
    elif (windows := box_windows([recording], video, rate)[0]) is not None:
        cut, places = crop, windows
    else:
        whole = [0, 0, video.width, video.height]
        cut, places = crop, np.tile(whole, (len(video.frame_numbers(rate)), 1))
    for frame, place in zip(frames, places, strict=True):
        yield None if frame is None or np.isnan(place).any() else cut(frame, place, size)


def _squares(recording: Recording, video: Video, rate: Fraction) -> np.ndarray:
    """The face's centre and its top edge as a vector, complex ``(frames, 2)``; NaN if unseen."""
    file, video_file = recording.files["landmarks"], recording.files["video"]
    points = read_landmarks(file)
    gain, shift = fit_similarity(points.values)
    squares = np.hstack([shift + gain * _FACE_CENTRE, gain * _FACE_SIDE])
    x, y = squares[:, 0].real, squares[:, 0].imag
    in_frame = (x >= 0) & (x < video.width) & (y >= 0) & (y < video.height)
    seconds = video.timestamps[video.frame_numbers(rate)]
    if file.offset or file.drift:  # otherwise the table is on the clock of the video it came from
        zero = video_file.offset - file.time_zero(points.start)
        seconds = float(zero) + float(1 + video_file.drift) * seconds
        seconds /= float(1 + file.drift)
    rows = np.rint((seconds - float(points.start)) * float(points.rate)).astype(np.int64)
    seen = (rows >= 0) & (rows < len(points))
    seen[seen] = in_frame[rows[seen]]
    if points.valid.any() and not seen.any():
        raise InputError(
            f"{file.path}: no face lies within the {video.width}x{video.height} pixels and "
            f"{video.timestamps[-1]:.1f} s of {video.path}. Give that video's own landmarks."
        )
    return np.where(seen[:, None], squares[rows * seen], np.nan)
