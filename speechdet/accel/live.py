"""Acceleration standardised by its own past, for scoring it as it arrives."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from framescore.errors import InputError
from framescore.recordings.feeds import Feed, LiveSource, joined
from framescore.recordings.recording import Recording
from framescore.resample import align
from framescore.stream import Grid, Stream, fraction, frames_in
from framescore.tables.signals import MAX_RATE_HZ, read_signal
from speechdet.accel.source import Acceleration

STEP_SECONDS = Fraction(1, 2)
# What the resampler's filter and splines need on either side, at the model's rate.
FILTER_FRAMES = 10
# The usual posture and the scale are those of this much signal, gaps aside.
MEMORY_SECONDS = 1800
# A median can leap from one posture to another. Followed slowly, that does not look like a jolt.
SETTLING_SECONDS = 10

_MIN_RATE_HZ = 1 / STEP_SECONDS
_SAMPLES_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class LiveAcceleration(Acceleration, LiveSource):
    """The `accel` table, resampled, and standardised over its latest half hour.

    Args:
        rate_hz: The rate that any input is brought to.
        scale: `axis` gives each axis zero mean and unit variance. `joint` subtracts the median,
            which is the usual posture, and divides all axes by one number, which keeps directions.
    """

    def open(self, sample_rate_hz: float | Fraction, names: tuple[str, ...]) -> Feed:
        if not _MIN_RATE_HZ <= sample_rate_hz <= MAX_RATE_HZ:
            raise InputError(
                f"Acceleration at {float(sample_rate_hz):g} Hz, expected {_MIN_RATE_HZ} to "
                f"{MAX_RATE_HZ:,} for live use. Correct the rate."
            )
        return _MotionFeed(self, fraction(sample_rate_hz), names)

    def read(self, recording: Recording) -> Iterator[Stream]:
        file = recording.files["accel"]
        signal = read_signal(file)
        if not signal.valid.any():
            raise InputError(f"{file.path}: no row has a value in every channel.")
        chunks = np.split(signal.values, range(_SAMPLES_AT_ONCE, len(signal), _SAMPLES_AT_ONCE))
        for chunk in self.open(signal.rate, signal.names).read(chunks):
            yield replace(chunk, start=signal.start + chunk.start)


class _MotionFeed(Feed):
    def __init__(self, source: Acceleration, sample_rate: Fraction, names: tuple[str, ...]) -> None:
        empty = Stream(np.empty((0, len(names)), np.float32), fraction(source.rate_hz), names=names)
        super().__init__(sample_rate, len(names), empty, STEP_SECONDS, FILTER_FRAMES / empty.rate)
        self._signal = replace(empty, rate=sample_rate)
        self._held = frames_in(STEP_SECONDS + 2 * self.look_ahead_seconds, sample_rate) + 2
        self._scaler = _RunningScaler(len(names), joint=source.scale == "joint")

    def advance(self, samples: np.ndarray, frames: Grid, last: bool) -> np.ndarray:
        past = self._signal.cut(len(self._signal) - self._held, len(self._signal))
        self._signal = joined([past, replace(past, values=samples)])
        if self.sample_rate == frames.rate:
            first = int((frames.start - past.start) * frames.rate)
            return self._scaler.standardise(self._signal.values[first : first + len(frames)])
        return self._scaler.standardise(align(self._signal, frames, order=3).values)


class _RunningScaler:
    """The centre and spread of the latest steps, from each one's mean and variance."""

    def __init__(self, channels: int, joint: bool) -> None:
        self.joint = joint
        self._counts = np.zeros(int(MEMORY_SECONDS / STEP_SECONDS))
        self._moments = np.zeros((2, channels, len(self._counts)))
        self._steps = 0
        self._centre, self._spread = np.zeros(channels), np.zeros(channels)

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """The next step's ``(frames, channels)``. All are NaN for as long as the sensor is dead."""
        present = values[np.isfinite(values).all(axis=1)].astype(np.float64)
        if not len(present):
            return np.full_like(values, np.nan)
        centre, variance = self._remember(present)
        spread = np.sqrt(variance.mean() if self.joint else variance)
        if not self._spread.any():
            self._centre, self._spread = centre, spread
        share = max(1 / self._steps, float(STEP_SECONDS / SETTLING_SECONDS))
        # Both glide through the step, since a staircase would pass for a tremor.
        glide = np.arange(1, len(values) + 1)[:, None] / len(values)
        centres = self._centre + share * (centre - self._centre) * glide
        spreads = self._spread + (spread - self._spread) * glide
        self._centre, self._spread = centres[-1], spreads[-1]
        scaled = (values - centres) / np.where(spreads > 0, spreads, np.inf)
        return scaled.astype(np.float32) if variance.any() else np.full_like(values, np.nan)

    def _remember(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Put a step in the oldest one's place. Returns each channel's centre and variance."""
        slot = self._steps % len(self._counts)
        self._counts[slot] = len(frames)
        self._moments[..., slot] = frames.mean(axis=0), frames.var(axis=0)
        self._steps += 1
        means, variances = self._moments[..., : self._steps]
        weights = self._counts[: self._steps] / self._counts.sum()
        mean = means @ weights
        variance = (variances + (means - mean[:, None]) ** 2) @ weights
        # Filtering a constant leaves rounding errors, which must not be scaled up into movement.
        variance *= variance > 1e-12 * mean**2
        return np.median(means, axis=1) if self.joint else mean, variance
