"""A person's dense trajectories as bags, one for each video frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from statistics import median_low
from typing import Any

import numpy as np

from framescore.errors import InputError
from framescore.media.video import Video, frame_rate, sampled_rates
from framescore.recordings.people import VideoSource
from framescore.recordings.recording import Recording
from framescore.role_files import RoleFile
from framescore.stream import Bags
from speechdet.trajectories import layout
from speechdet.trajectories.extract import WANG_STATIC_PIXELS, WANG_TRACK_LENGTH, check_settings
from speechdet.trajectories.scene import PERSON_PIXELS, Batch, Scene, check_rate
from speechdet.trajectories.wang_files import read_rows

# Repeating frames does no harm down to about half the model's rate. Below it, speech is missed.
_LEAST_RATE_SHARE = 0.45
_LIKE_RATES = 0.05  # tracks made at 24 frames a second pass for 25


@dataclass(frozen=True)
class Trajectories(VideoSource):
    """Dense trajectories from a ``video`` with optional ``boxes``, or from a ``trajectories`` file.

    Each track is in the bag of its middle frame, as float16: ``layout.POSITION`` and then
    ``layout.DESCRIPTOR``. Frames where the person is absent are invalid.

    Args:
        crop_pixels: The side of the square that the person's box, or else the whole frame, is
            resized to.
        rate_hz: Frames a second that every video is brought to, and that trajectories files were
            made at. By default, training sets it to the usual rate of its videos.
        track_length: Steps in a track.
        static_pixels: A track is dropped if the standard deviations of its x and y are both
            less. Wang's value discards most speech motion in a small crop.
        rate_is_inferred: Set by training along with ``rate_hz``. A trajectories file is then not
            assumed to have that rate.
        find_faces: Track the face that is found in the box or the frame.
        lower_face: Track only the lower face, in a crop that moves with the eyes and nose.
    """

    crop_pixels: int = PERSON_PIXELS
    rate_hz: float | None = None
    track_length: int = WANG_TRACK_LENGTH
    static_pixels: float = WANG_STATIC_PIXELS
    rate_is_inferred: bool = False
    find_faces: bool = False
    lower_face: bool = False

    optional_roles = ("boxes", "trajectories")
    version = 2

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

    def settled(self, recordings: Sequence[Recording]) -> "Trajectories":
        if self.rate_hz:
            return self
        firsts = (self.files(each)[0] for each in recordings if self.available(each))
        stated = [f.layout.rate_hz for f in firsts if f.role == "trajectories" and f.layout.rate_hz]
        videos = (each.files["video"].path for each in recordings if "video" in each.files)
        rates = stated or sampled_rates(videos)
        return replace(self, rate_hz=median_low(rates), rate_is_inferred=True) if rates else self

    def settings(self) -> dict[str, Any]:
        """Without a flag that is off, so that they equal those of a checkpoint that lacks it."""
        return {name: value for name, value in super().settings().items() if value is not False}

    def parts(self, recording: Recording) -> list[Recording]:
        return [recording] if "trajectories" in recording.files else super().parts(recording)

    def read_shared(self, recordings: Sequence[Recording]) -> Iterator[tuple[int, Bags]]:
        if "trajectories" in recordings[0].files:
            for index, recording in enumerate(recordings):
                yield from ((index, bags) for bags in self._read_file(recording))
            return
        scene = Scene.of(
            recordings, self.crop_pixels, self.rate_hz, self.find_faces, self.lower_face
        )
        scene.video.require_rate(scene.rate, _LEAST_RATE_SHARE)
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
        rate, delivered = self._file_rate(file, video), 0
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

    def _file_rate(self, file: RoleFile, video: Video | None) -> Fraction:
        """The rate that a file was made at. With a video, the file's length has to bear it out."""
        assumed = None if self.rate_is_inferred and not video else self.rate_hz
        rate_hz = file.layout.rate_hz or assumed or (video and video.rate)
        if not rate_hz:
            raise InputError(
                f"{file.path}: counts frames, so its rate is unknown. "
                f"Set {file.option('rate_hz')}, or give the recording its `video` too."
            )
        if self.rate_hz and abs(float(rate_hz) / self.rate_hz - 1) > _LIKE_RATES:
            raise InputError(
                f"{file.path}: made at {float(rate_hz):g} frames a second, but the model's tracks "
                f"are at {self.rate_hz:g}. Extract it again with `--rate_hz {self.rate_hz:g}`."
            )
        if video:
            video.require_rate(frame_rate(rate_hz), _LEAST_RATE_SHARE)
        return frame_rate(rate_hz)

    def _frame_count(
        self, file: RoleFile, last_rows: np.ndarray, video: Video | None, rate: Fraction
    ) -> int:
        """The length of the video behind a file, worked out from its times as fractions."""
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
                f"{float(rate):g} a second. Extract it again with `--rate_hz {float(rate):g}`, or "
                f"set {file.option('rate_hz')} to the rate at which it was made."
            )
        return count
