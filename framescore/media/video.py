"""Decode video by timestamp into upright grey frames at a constant rate, and write small videos."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from framescore.errors import InputError
from framescore.files import atomic
from framescore.media.containers import MAX_MISSING_SECONDS, open_container, packet_end

MAX_SIDE_PIXELS = 8192
MAX_RATE_HZ = 1000
MAX_SECONDS = 7 * 24 * 3600
MAX_HOLD_SECONDS = 0.25
"""A moment with no stored frame this near (or within one frame period) is a gap."""
_LUMA_FIRST = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p")
_SAMPLED_VIDEOS = 50


@dataclass(frozen=True, eq=False)
class Video:
    """The first video stream of a file. Build one with :meth:`open`.

    Attributes:
        rate: The usual number of frames a second.
        width: In pixels, once the rotation tag is applied; likewise ``height``.
        timestamps: ``(stored frames,)``, increasing, in seconds from the start of the file.
    """

    path: Path
    rate: Fraction
    width: int
    height: int
    timestamps: np.ndarray
    _quarter_turns: int
    _pts: np.ndarray | None
    _converters: dict = field(default_factory=lambda: defaultdict(VideoReformatter))

    @classmethod
    def open(cls, path: Path) -> "Video":
        """Read the frame times and check that the file is whole; only one frame is decoded."""
        path = Path(path)
        try:
            with open_container(path) as container:
                stream = _video_stream(container, path)
                pts, timestamps = _scan(container, stream, path)
                rate = _usual_rate(stream, timestamps, path)
            with open_container(path) as container:
                first = next(container.decode(video=0), None)
        except av.FFmpegError as error:
            raise InputError(
                f"{path}: cannot be read as a video ({error.strerror}). "
                "Check that the file is complete and plays."
            ) from error
        if first is None:
            raise InputError(f"{path}: no frame could be decoded. Check that the file plays.")
        turns = round(first.rotation / 90) % 4
        width, height = (first.height, first.width) if turns % 2 else (first.width, first.height)
        return cls(path, rate, width, height, timestamps, turns, pts)

    def require_rate(self, rate: Fraction, least_share: float) -> None:
        """Refuse a video with less than this share of the frames that a model needs a second."""
        if self.rate < least_share * rate:
            raise InputError(
                f"{self.path}: {float(self.rate):.4g} frames a second, but the model sees motion "
                f"at {float(rate):.4g} and needs at least {least_share * rate:.4g}. Use a faster "
                f"video, or train with the source's `rate_hz` set to {float(self.rate):.4g}."
            )

    def frame_numbers(self, rate: Fraction | None = None) -> np.ndarray:
        """For each time ``i / rate``, the index of the nearest stored frame, or -1 in a gap."""
        rate = rate or self.rate
        period = 1 / float(self.rate)
        count = max(1, round((self.timestamps[-1] + period) * float(rate)))
        times = np.arange(count) / float(rate)
        # The microsecond makes ties go one way whatever the rounding.
        halfway = (self.timestamps[1:] + self.timestamps[:-1]) / 2 + 1e-6
        nearest = np.searchsorted(halfway, times)
        is_near = np.abs(self.timestamps[nearest] - times) <= max(MAX_HOLD_SECONDS, period)
        return np.where(is_near, nearest, -1)

    def frames(
        self,
        rate: Fraction | None = None,
        pixels: str = "gray",
        stored: Iterator[tuple[int, av.VideoFrame]] | None = None,
    ) -> Iterator[np.ndarray | None]:
        """Yield the :meth:`picture` at each time ``i / rate``, None in a gap.

        ``rate`` is the video's own by default, and ``stored`` is a new :meth:`decode`.
        """
        stored = stored or self.decode()
        number, frame = -1, None
        for wanted in self.frame_numbers(rate):
            while number < wanted:
                number, frame = next(stored, (len(self.timestamps), None))
            yield None if frame is None or number != wanted else self.picture(frame, pixels)

    def picture(self, frame: av.VideoFrame, pixels: str = "gray") -> np.ndarray:
        """A decoded frame, upright: uint8 ``(height, width)``, with 3 channels for ``rgb24``.

        ``luma`` is grey with the file's own black and white levels, which seldom needs converting.
        """
        size = (self.height, self.width) if self._quarter_turns % 2 else (self.width, self.height)
        is_as_stored = frame.format.name in _LUMA_FIRST and (frame.width, frame.height) == size
        if pixels == "luma" and is_as_stored and not self._quarter_turns:
            plane = frame.planes[0]
            rows = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)  # type: ignore[call-overload]
            return rows[:, : self.width]
        pixels = pixels.replace("luma", "gray")
        converted = self._converters[pixels].reformat(frame, *size, format=pixels, threads=1)
        return np.ascontiguousarray(np.rot90(converted.to_ndarray(), self._quarter_turns))

    def decode(self) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield each stored frame with its index in ``timestamps``."""
        number = 0
        try:
            with open_container(self.path) as container:
                for count, frame in enumerate(container.decode(video=0)):
                    if self._pts is None or frame.pts is None:
                        number = count
                    else:
                        number = int(np.searchsorted(self._pts, frame.pts))
                    yield number, frame
        except av.FFmpegError as error:
            seconds = self.timestamps[min(number, len(self.timestamps) - 1)]
            raise InputError(
                f"{self.path}: the video is damaged after {seconds:.1f} s ({error.strerror}). "
                "Copy the file again, or re-encode it."
            ) from error


def sampled_rates(paths: Iterable[Path]) -> list[float]:
    """The frame rates of an even sample of some videos, without those that cannot be read."""
    distinct, rates = sorted(set(paths)), []
    for path in distinct[:: len(distinct) // _SAMPLED_VIDEOS + 1]:
        with suppress(InputError):  # reading them names every bad file at once
            rates.append(float(Video.open(path).rate))
    return rates


def frame_rate(rate_hz: float | Fraction) -> Fraction:
    """A rate as a fraction, such as 30000/1001 from 29.97002997."""
    return Fraction(rate_hz).limit_denominator(1001)


def _video_stream(container: av.container.InputContainer, path: Path) -> av.VideoStream:
    if not container.streams.video:
        raise InputError(f"{path}: holds no video stream. Give a video file, such as an MP4.")
    stream = container.streams.video[0]
    if stream.cctx is None:
        raise InputError(f"{path}: the video's codec is unknown. Re-encode it as H.264.")
    if max(width := stream.cctx.width, height := stream.cctx.height) > MAX_SIDE_PIXELS:
        raise InputError(
            f"{path}: frames are {width}x{height}, expected at most "
            f"{MAX_SIDE_PIXELS} pixels a side. Scale the video down."
        )
    return stream


def _scan(
    container: av.container.InputContainer, stream: av.VideoStream, path: Path
) -> tuple[np.ndarray | None, np.ndarray]:
    """Read every packet's time, without decoding.

    Returns:
        The sorted presentation stamps (None if the format stores none), and the same in seconds.
    """
    # AVI stores frames in decoding order, with no presentation time.
    is_avi = container.format.name == "avi"
    origin = (container.start_time or 0) / av.time_base
    tick = float(stream.time_base or 0)
    stamps: list[int | None] = []
    end = 0.0
    for packet in container.demux():
        if packet.size == 0:
            continue
        end = max(end, packet_end(packet))
        if packet.stream_index == stream.index and not packet.is_discard:
            stamps.append(packet.dts if is_avi else packet.pts)
    if not stamps:
        raise InputError(f"{path}: the video has no frames. Check that the file is complete.")
    if None in stamps:
        return None, np.arange(len(stamps)) / float(stream.guessed_rate or 25)
    declared = stream.frames * tick if is_avi else (container.duration or 0) / av.time_base
    # Formats disagree on whether a duration counts from zero or from the first packet.
    found = end - min(origin, 0)
    if declared - found > MAX_MISSING_SECONDS:
        raise InputError(
            f"{path}: ends after {found:.1f} s, but its header says {declared:.1f} s. "
            "The file is truncated: copy it again, or re-encode what is left."
        )
    pts = np.unique(np.array(stamps, dtype=np.int64))
    # Frames that are stored out of order, with stamps in order, have lost their own stamps, as
    # when an AVI is copied into an MP4. The decoder still gives them in the right order.
    is_counted = is_avi or (stream.cctx.has_b_frames and stamps == pts.tolist())
    return None if is_counted else pts, pts * tick - origin


def _usual_rate(stream: av.VideoStream, timestamps: np.ndarray, path: Path) -> Fraction:
    """The header's rate if the frames bear it out; that of a variable-rate file often is not."""
    guessed = stream.guessed_rate or Fraction(25)
    rate = Fraction(guessed.numerator, guessed.denominator)
    if len(timestamps) > 1:
        measured = 1 / float(np.median(np.diff(timestamps)))
        if abs(measured / rate - 1) > 0.05:
            rate = frame_rate(measured)
    if not 0 < rate <= MAX_RATE_HZ or timestamps[-1] > MAX_SECONDS:
        raise InputError(
            f"{path}: timestamps give {float(rate):g} frames a second over {timestamps[-1]:g} s, "
            f"expected at most {MAX_RATE_HZ} a second and a week. Re-encode it at its true rate."
        )
    return rate


class CutDetector:
    """Finds cuts: changes of the whole picture that are both large and sudden."""

    _THUMBNAIL = (24, 24)
    _MIN_GREY_CHANGE = 8.0
    _MIN_SURPRISE = 4.0

    def __init__(self) -> None:
        self._previous: np.ndarray | None = None
        self._changes: deque[float] = deque(maxlen=4)

    def is_cut(self, frame: np.ndarray) -> bool:
        """Whether a new shot starts at this uint8 frame. Call it on every frame, in order."""
        # Sampling first keeps this cheap on large frames; averaging then removes the noise.
        width, height = self._THUMBNAIL
        sampled = cv2.resize(frame, (4 * width, 4 * height), interpolation=cv2.INTER_NEAREST)
        thumbnail = cv2.resize(sampled, self._THUMBNAIL, interpolation=cv2.INTER_AREA)
        previous, self._previous = self._previous, thumbnail
        if previous is None:
            return False
        change = cv2.norm(thumbnail, previous, cv2.NORM_L1) / thumbnail.size
        usual = max(self._changes, default=np.inf)
        self._changes.append(change)
        return change > max(self._MIN_GREY_CHANGE, self._MIN_SURPRISE * usual)


def write_video(
    path: Path, frames: Iterable[np.ndarray], rate: Fraction | int, crf: int = 18
) -> None:
    """Write uint8 frames, grey ``(height, width)`` or RGB ``(height, width, 3)``, as an H.264 MP4.

    An odd last row or column is dropped, as players expect even sizes. Raising ``crf`` by 6
    halves the file, at a cost in quality.
    """
    frames = iter(frames)
    first = next(frames)
    height, width = first.shape[0] // 2 * 2, first.shape[1] // 2 * 2
    with atomic(path) as temporary, av.open(temporary.absolute(), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate, {"crf": str(crf), "preset": "ultrafast"})
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = width, height, "yuv420p"
        to_yuv = VideoReformatter()
        for image in chain([first], frames):
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(image[:height, :width]), "gray" if image.ndim == 2 else "rgb24"
            )
            frame = to_yuv.reformat(frame, format="yuv420p", dst_color_range="MPEG", threads=1)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
