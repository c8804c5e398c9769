"""Track everyone in a video from one decode."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import cv2
import numpy as np

from framescore.errors import InputError
from framescore.media.crops import crop, crop_upright
from framescore.media.lower_face import Steadier, lower_face_squares
from framescore.media.video import MAX_RATE_HZ, CutDetector, Video, frame_rate
from framescore.progress import track
from framescore.recordings.people import box_windows, face_windows, own_faces
from framescore.recordings.recording import Recording
from speechdet.trajectories import layout
from speechdet.trajectories.extract import Extractor, check_settings, set_time_fractions

PERSON_PIXELS = 100


class Batch(NamedTuple):
    """One person's tracks whose middle frames lie in a stretch of frames.

    Attributes:
        rows: ``(tracks, values)`` in Wang's layout, in order of end frame.
        first_frame: Where the stretch starts: at the end of this person's previous batch.
        visible: ``(frames,)`` whether the person is seen in each frame of the stretch.
    """

    rows: np.ndarray
    first_frame: int
    visible: np.ndarray


def check_rate(rate_hz: float | None) -> None:
    if rate_hz is not None and not 0.01 <= rate_hz <= MAX_RATE_HZ:
        raise InputError(f"rate_hz is {rate_hz}, expected frames a second. Try 20.")


@dataclass(frozen=True)
class Scene:
    """A video, and where each of several people is in it.

    Attributes:
        windows: For each person ``(frames, 4)`` from ``Boxes.windows``; None for the whole frame.
        sizes: For each person, the (height, width) that is tracked.
        squares: For each person, their `lower_face_squares` if those are what is tracked.
    """

    video: Video
    rate: Fraction
    frame_count: int
    windows: list[np.ndarray | None]
    sizes: list[tuple[int, int]]
    squares: list[np.ndarray]
    _steadiers: dict[int, tuple[int, Steadier]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        recordings: Sequence[Recording],
        crop_pixels: int | None,
        rate_hz: float | None,
        find_faces: bool = False,
        lower_face: bool = False,
    ) -> "Scene":
        """The scene of recordings that share a video.

        Args:
            crop_pixels: The side of the square to resize to. None keeps a whole frame as it is.
            rate_hz: Frames a second; None for the video's own.
            find_faces: See `Trajectories`; likewise ``lower_face``.
        """
        check_rate(rate_hz)
        video = Video.open(recordings[0].files["video"].path)
        rate = frame_rate(rate_hz) if rate_hz else video.rate
        uses_faces = find_faces or lower_face
        faces = list(own_faces(recordings, video, rate, find_faces)) if uses_faces else []
        around_faces = [face_windows(own, video, rate) for own in faces]
        windows = around_faces or box_windows(recordings, video, rate)
        squares = [lower_face_squares(own, rate) for own in faces if lower_face]
        side = PERSON_PIXELS if crop_pixels is None else crop_pixels
        sizes = [
            (video.height, video.width) if crop_pixels is None and own is None else (side, side)
            for own in windows
        ]
        return cls(video, rate, len(video.frame_numbers(rate)), list(windows), sizes, squares)

    def frames(self, purpose: str) -> Iterator[np.ndarray | None]:
        """Decode the video, showing progress."""
        return track(self.video.frames(self.rate), f"{purpose} {self.video.path.name}", len(self))

    def __len__(self) -> int:
        return self.frame_count

    def view(self, person: int, number: int, frame: np.ndarray | None) -> np.ndarray | None:
        """What is tracked of a person in the frame with this number; None if they are absent."""
        windows, size = self.windows[person], self.sizes[person]
        if frame is None or (windows is not None and np.isnan(windows[number, 0])):
            return None
        if self.squares:
            return crop_upright(frame, self._steadied(person, number, frame), size[0])
        if windows is not None:
            return crop(frame, windows[number], size[0])
        # Area averaging enlarges in blocks.
        method = cv2.INTER_AREA if min(frame.shape) >= size[0] else cv2.INTER_LINEAR
        return frame if frame.shape == size else cv2.resize(frame, size, interpolation=method)

    def _steadied(self, person: int, number: int, frame: np.ndarray) -> np.ndarray:
        last, steadier = self._steadiers.get(person, (None, None))
        if steadier and last == number - 1:
            steadier.follow(frame, self.squares[person][number])
        else:
            steadier = Steadier(frame, self.squares[person][number], self.rate)
        self._steadiers[person] = number, steadier
        return steadier.square

    def tracks(self, track_length: int, static_pixels: float) -> Iterator[tuple[int, Batch]]:
        """Yield ``(person, batch)`` as the video is decoded. Each person's batches cover it all."""
        for size in self.sizes:
            check_settings(size, track_length, static_pixels, str(self.video.path))
        people = [_Person(len(self), track_length, static_pixels) for _ in self.windows]
        cuts = CutDetector()
        for number, frame in enumerate(self.frames("Tracking")):
            is_cut = frame is not None and cuts.is_cut(frame)
            for index, person in enumerate(people):
                view = self.view(index, number, frame)
                if person.is_tracked and (is_cut or view is None):
                    yield index, person.end_shot(number)
                if view is not None and (batch := person.push(number, view)):
                    yield index, batch
        for index, person in enumerate(people):
            yield index, person.end_shot(len(self))


class _Person:
    """Gives each unbroken view of a person its own extractor, so that no track crosses a break."""

    def __init__(self, frame_count: int, track_length: int, static_pixels: float) -> None:
        self._track_length, self._static_pixels = track_length, static_pixels
        self._visible = np.zeros(frame_count, bool)
        self._extractor: Extractor | None = None
        self._shot_start = self._delivered = 0

    @property
    def is_tracked(self) -> bool:
        return self._extractor is not None

    def push(self, number: int, view: np.ndarray) -> Batch | None:
        if self._extractor is None:
            self._extractor = Extractor(view.shape, self._track_length, self._static_pixels)
            self._shot_start = number
        self._visible[number] = True
        rows = self._extractor.push(view)
        if not len(rows):
            return None
        complete = self._shot_start + self._extractor.complete_frames
        return self._deliver(rows, layout.middle_frame(complete, self._track_length))

    def end_shot(self, number: int) -> Batch:
        extractor, self._extractor = self._extractor, None
        nothing = np.empty((0, layout.row_size(self._track_length)), np.float32)
        return self._deliver(extractor.finish() if extractor else nothing, number)

    def _deliver(self, rows: np.ndarray, stop: int) -> Batch:
        rows[:, layout.END_FRAME] += self._shot_start
        set_time_fractions(rows, self._track_length, len(self._visible))
        start, self._delivered = self._delivered, stop
        return Batch(rows, start, self._visible[start:stop])
