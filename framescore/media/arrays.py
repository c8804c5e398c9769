"""Sound and video that are held in memory, written to files without loss."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import soundfile

from framescore.errors import InputError


def write_sound(stem: Path, samples: np.ndarray, rate: Fraction) -> Path:
    """``(samples,)`` or ``(samples, channels)``: floats within 1, or 16- or 32-bit integers."""
    known = samples.dtype.kind == "f" or samples.dtype in (np.int16, np.int32)
    if not known or samples.ndim not in (1, 2) or samples[:1].size > 64 or rate.denominator > 1:
        raise InputError(
            f"{stem}: {samples.dtype} {samples.shape} at {float(rate):g} Hz. Give floats, int16 or "
            "int32, as (samples,) or (samples, channels), at a whole number of hertz."
        )
    full_scale = 1 if samples.dtype.kind == "f" else -np.iinfo(samples.dtype).min
    floats = np.divide(samples, full_scale, dtype=np.float32)
    soundfile.write(path := stem.with_suffix(".wav"), floats, int(rate), "FLOAT", format="RF64")
    return path


def write_lossless_video(stem: Path, frames: np.ndarray, rate: Fraction) -> Path:
    """uint8 ``(frames, height, width)``, or ``(frames, height, width, 3)`` in RGB."""
    if frames.dtype != np.uint8 or frames.ndim < 3 or frames.shape[3:] not in ((), (3,)):
        raise InputError(
            f"{stem}: {frames.dtype} {frames.shape}. Give uint8 (frames, height, width), with a "
            "last axis of 3 for RGB."
        )
    given, stored = ("gray", "gray") if frames.ndim == 3 else ("rgb24", "bgr0")
    with av.open(path := stem.with_suffix(".nut"), "w") as container:
        stream = container.add_stream("ffv1", rate.limit_denominator(1001))
        stream.cctx.height, stream.cctx.width = frames.shape[1:3]
        stream.cctx.pix_fmt = stored
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, given)))
        container.mux(stream.encode())
    return path
