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
from framescore.tables.clock import MAX_RATE_HZ
from speechdet.accel import stillness
from speechdet.accel.source import Acceleration, read_acceleration, standardise

STEP_SECONDS = stillness.BLOCK_SECONDS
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
    """The `accel` table, resampled, and standardised over its latest half hour of wear.

    Frames are missing until the sensor first moves, and once it has lain still for 30 s.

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
        signal = read_acceleration(recording)
        if self.rate_fault(signal.rate):  # it may be too slow even to open a feed
            yield from super().read(recording)
            return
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
        self._rate_fault = source.rate_fault(sample_rate)
        self._blocks = stillness.summarise_blocks(np.empty((0, 2, len(names))))
        self._still = False

    def advance(self, samples: np.ndarray, frames: Grid, last: bool) -> np.ndarray:
        values, was_still = self._resample(samples, frames), self._still
        present = samples[np.isfinite(samples).all(axis=1)]
        if len(present) > 1:
            latest = stillness.summarise_blocks(present[None])
            self._blocks = np.concatenate([self._blocks[1 - stillness.STILL_BLOCKS :], latest])
            self._still = bool(stillness.is_still(self._blocks.T[None])[0])
        if self._still and not was_still:
            self._scaler.forget(stillness.STILL_BLOCKS)
        # The frames are a step behind the samples.
        if self._rate_fault or self._still or was_still:
            self.reason = self._rate_fault or stillness.REASON
            return np.full_like(values, np.nan)
        return self._scaler.standardise(values)

    def _resample(self, samples: np.ndarray, frames: Grid) -> np.ndarray:
        past = self._signal.cut(len(self._signal) - self._held, len(self._signal))
        self._signal = joined([past, replace(past, values=samples)])
        if self.sample_rate == frames.rate:
            first = int((frames.start - past.start) * frames.rate)
            return self._signal.values[first : first + len(frames)]
        return align(self._signal, frames, order=3).values


class _RunningScaler:
    """The centre and spread of the latest steps, from each one's mean and variance."""

    def __init__(self, channels: int, joint: bool) -> None:
        self.joint = joint
        # A ring of the latest steps. A forgotten one counts no frames.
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
        return standardise(values, centres, spreads) if variance.any() else values * np.nan

    def forget(self, steps: int) -> None:
        """Take back the latest steps, which have turned out to be no wear."""
        kept = max(0, self._steps - steps)
        self._counts[np.arange(kept, self._steps) % len(self._counts)] = 0
        self._steps = kept if self._counts.any() else 0
        self._spread = np.zeros_like(self._spread)  # so that the next step does not glide from it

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
        return np.median(means[:, weights > 0], axis=1) if self.joint else mean, variance
