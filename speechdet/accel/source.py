"""A table of acceleration, at the model's rate and on a scale that is the same for every device."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

import numpy as np

from framescore.errors import InputError
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.resample import resample
from framescore.stream import Stream, frames_in
from framescore.tables.signals import read_signal
from speechdet.accel import stillness

_MOVEMENT_SECONDS = 3
# Of the model's rate. Slower input lacks most of the band that the model reads.
_MIN_RATE_SHARE = 0.45


@dataclass(frozen=True)
class Acceleration(Source):
    """The `accel` table, resampled and standardised over the time that it was worn.

    Frames are missing where the sensor lay still, and throughout if its rate is far too low.

    Args:
        rate_hz: The rate that any input is brought to.
        scale: `axis` gives each axis zero mean and unit variance. `joint` subtracts the median,
            which is the usual posture, and divides all axes by the usual size of a movement.
    """

    rate_hz: float = 20.0
    scale: Literal["axis", "joint"] = "joint"

    roles = ("accel",)
    version = 3
    channels_by_position = True

    def read(self, recording: Recording) -> Iterator[Stream]:
        raw = read_acceleration(recording)
        slow = self.rate_fault(raw.rate)
        masked = raw.valid if slow else stillness.unworn_samples(raw)
        if masked.any():
            values = np.where(masked[:, None], np.float32("nan"), raw.values)
            raw = replace(raw, values=values, reason=slow or stillness.REASON)
        signal = resample(raw, self.rate_hz)
        yield self._standardised(signal) if signal.valid.any() else signal

    def rate_fault(self, sample_rate: Fraction) -> str:
        """Why input at this rate cannot be scored, or nothing if it can."""
        if sample_rate >= _MIN_RATE_SHARE * self.rate_hz:
            return ""
        return f"{float(sample_rate):.3g} Hz is too slow for a model at {self.rate_hz:g} Hz"

    def _standardised(self, signal: Stream) -> Stream:
        present = signal.values[signal.valid].astype(np.float64)
        centre, variance = present.mean(axis=0), present.var(axis=0)
        if self.scale == "joint":
            # Movement alone sets the scale: a change of posture would swamp it.
            length = min(len(present), max(2, frames_in(_MOVEMENT_SECONDS, self.rate_hz)))
            pieces = present[: len(present) // length * length].reshape(-1, length, len(centre))
            centre, variance = np.median(present, axis=0), pieces.var(axis=1).mean()
        if not variance.any():
            return replace(signal, values=signal.values * np.nan, reason=stillness.REASON)
        return replace(signal, values=standardise(signal.values, centre, np.sqrt(variance)))


def read_acceleration(recording: Recording) -> Stream:
    """The `accel` table at its own rate, which must hold a whole sample."""
    file = recording.files["accel"]
    signal = read_signal(file)
    if not signal.valid.any():
        raise InputError(f"{file.path}: no row has a value in every channel.")
    return signal


def standardise(values: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """float32 ``(frames, channels)``, centred and scaled. A channel with no spread becomes 0."""
    return ((values - centre) / np.where(spread > 0, spread, np.inf)).astype(np.float32)
