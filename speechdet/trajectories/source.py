"""A person's dense trajectories as bags, one for each video frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from framescore.errors import InputError
from framescore.media.video import Video
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.role_files import RoleFile
from framescore.stream import Bags, fraction
from speechdet.trajectories import layout
from speechdet.trajectories.extract import WANG_STATIC_PIXELS, WANG_TRACK_LENGTH, check_settings
from speechdet.trajectories.scene import PERSON_PIXELS, Batch, Scene, check_rate, people_in
from speechdet.trajectories.wang_files import read_rows


@dataclass(frozen=True)
class Trajectories(Source):
    """Dense trajectories from a ``video`` with optional ``boxes``, or from a ``trajectories`` file.

    Each track is in the bag of its middle frame, as float16: ``layout.POSITION`` and then
    ``layout.DESCRIPTOR``. Frames where the person is absent are invalid.

    Args:
        crop_pixels: The side of the square that the person's box, or else the whole frame, is
            resized to.
        rate_hz: Frames a second to track at; the video's own by default. For a trajectories
            file, the rate at which it was made.
        track_length: Steps in a track.
        static_pixels: A track is dropped if the standard deviations of its x and y are both
            less. Wang's value discards most speech motion in a small crop.
    """

    crop_pixels: int = PERSON_PIXELS
    rate_hz: float | None = None
    track_length: int = WANG_TRACK_LENGTH
    static_pixels: float = WANG_STATIC_PIXELS

    roles = ("video",)
    optional_roles = ("boxes", "trajectories")
    version = 1

    def __post_init__(self) -> None:
        size = (self.crop_pixels, self.crop_pixels)
        check_settings(size, self.track_length, self.static_pixels, "crop_pixels")
        check_rate(self.rate_hz)

    @property
    def descriptor_size(self) -> int:
        """The number of values in ``layout.DESCRIPTOR``: 426 by default."""
        return layout.descriptor_size(self.track_length)

    def available(self, recording: Recording) -> bool:
        return "video" in recording.files or "trajectories" in recording.files

    def files(self, recording: Recording) -> list[RoleFile]:
        is_extracted = "trajectories" in recording.files
        roles = ("trajectories", "video") if is_extracted else ("video", "boxes")
        return [recording.files[role] for role in roles if role in recording.files]

    def parts(self, recording: Recording) -> list[Recording]:
        return [recording] if "trajectories" in recording.files else people_in(recording)

    def read(self, recording: Recording) -> Iterator[Bags]:
        return (bags for _, bags in self.read_shared([recording]))

    def read_shared(self, recordings: Sequence[Recording]) -> Iterator[tuple[int, Bags]]:
        if "trajectories" in recordings[0].files:
            for index, recording in enumerate(recordings):
                yield from ((index, bags) for bags in self._read_file(recording))
            return
        scene = Scene.of(recordings, self.crop_pixels, self.rate_hz)
        for index, batch in scene.tracks(self.track_length, self.static_pixels):
            yield index, self._bags(batch, scene.rate)

    def _middles(self, rows: np.ndarray) -> np.ndarray:
        return layout.middle_frame(rows[:, layout.END_FRAME].astype(np.int64), self.track_length)

    def _bags(self, batch: Batch, rate: Fraction) -> Bags:
        rows, first_frame, visible = batch
        values = np.empty((len(rows), 2 + self.descriptor_size), np.float16)
        values[:, layout.POSITION] = rows[:, layout.FRACTION_X : layout.FRACTION_Y + 1]
        values[:, layout.DESCRIPTOR] = rows[:, layout.HEADER :]
        offsets = np.searchsorted(self._middles(rows), first_frame + np.arange(len(visible) + 1))
        return Bags(values, offsets, visible, rate, first_frame / rate)

    def _read_file(self, recording: Recording) -> Iterator[Bags]:
        file = recording.files["trajectories"]
        video = Video.open(recording.files["video"].path) if "video" in recording.files else None
        rate_hz = file.layout.rate_hz or self.rate_hz or (video and video.rate)
        if not rate_hz:
            raise InputError(
                f"{file.path}: counts frames, so its rate is unknown. "
                "Set the source's `rate_hz`, or give the recording its `video` too."
            )
        rate, delivered = fraction(rate_hz), 0
        # The last frame's tracks wait, as the next chunk may hold more of them.
        waiting = np.empty((0, layout.row_size(self.track_length)), np.float32)
        for chunk in filter(len, read_rows(file.path, self.track_length)):
            rows = np.concatenate([waiting, chunk])
            middles = self._middles(rows)
            stop = int(middles[-1])
            yield self._bags(
                Batch(rows[middles < stop], delivered, np.ones(stop - delivered, bool)), rate
            )
            waiting, delivered = rows[middles == stop], stop
        frame_count = self._frame_count(file, waiting, video, rate)
        yield self._bags(Batch(waiting, delivered, np.ones(frame_count - delivered, bool)), rate)

    def _frame_count(
        self, file: RoleFile, last_rows: np.ndarray, video: Video | None, rate: Fraction
    ) -> int:
        """The length of the video behind a file, which its times as fractions give away."""
        in_video = len(video.frame_numbers(rate)) if video else 0
        if not len(last_rows):
            if not video:
                raise InputError(f"{file.path}: no tracks, so no length. Give its `video` too.")
            return in_video
        end, share = last_rows[-1, [layout.END_FRAME, layout.FRACTION_TIME]].tolist()
        implied = round((end - self.track_length / 2) / share) if share > 1e-4 else 0
        count = max(implied, int(end) + 1)
        if video and abs(count - in_video) > 2 + 0.02 * in_video:
            raise InputError(
                f"{file.path}: made from {count} frames, but {video.path} has {in_video} at "
                f"{float(rate):g} a second. Set `rate_hz` to the rate at which it was made."
            )
        return count
