"""What counts as audio, for files and arrays alike."""

from pathlib import Path

import numpy as np

from framescore.errors import InputError

RATE_RANGE_HZ = (1_000, 768_000)
# Float files are sometimes written at int16 or int32 scale; anything larger is not sound.
LARGEST_SAMPLE = 2.0**31


def check_rate(rate: float, origin: Path | str) -> None:
    """Refuse a sampling rate that no recording has."""
    lowest, highest = RATE_RANGE_HZ
    if not lowest <= rate <= highest or rate != int(rate):
        raise InputError(
            f"{origin}: a sampling rate of {rate} Hz, expected a whole number from {lowest} to "
            f"{highest}. Correct the rate."
        )


def check_samples(samples: np.ndarray, origin: Path | str) -> None:
    """Refuse samples that would turn every feature into NaN."""
    lowest, highest = float(samples.min(initial=0)), float(samples.max(initial=0))
    if not -LARGEST_SAMPLE <= lowest <= highest <= LARGEST_SAMPLE:
        raise InputError(
            f"{origin}: NaN, infinite or enormous samples, expected values in [-1, 1]. "
            "Export the audio again."
        )


def damaged(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path}: damaged or truncated audio ({reason.rstrip('.')}). "
        "Copy it again, or keep what is readable with `ffmpeg -i FILE repaired.wav`."
    )


def truncated(path: Path, seconds: float) -> InputError:
    return damaged(path, f"it ends after {seconds:.2f} s, earlier than its header says")
