"""How two coarse curves move together at each lag, and how far that is beyond chance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, signal, special

from framescore.checks.description import COARSE_HZ
from framescore.stream import Stream

RATE_HZ = int(COARSE_HZ)
MAX_LAG_SECONDS = 60
LAGS = np.arange(-MAX_LAG_SECONDS * RATE_HZ, MAX_LAG_SECONDS * RATE_HZ + 1) / RATE_HZ
_SHORTEST_SECONDS = 12


@dataclass(frozen=True)
class Correlation:
    """Two curves' correlation at each of ``LAGS``.

    Attributes:
        values: ``(lags, channels)``. At a positive lag the second curve is the later one.
        samples: Likewise: the effective sample size of their overlap.
    """

    values: np.ndarray
    samples: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        """``(LAGS, channels)``, about standard normal if the curves are unrelated."""
        return np.arctanh(self.values.clip(-0.999, 0.999)) * np.sqrt((self.samples - 3).clip(0))

    @classmethod
    def pooled(cls, parts: Sequence["Correlation"]) -> "Correlation":
        samples = sum(part.samples for part in parts)
        total = sum(part.values * part.samples for part in parts)
        return cls(np.asarray(total) / np.maximum(samples, 1e-9), np.asarray(samples))


def band_pass(stream: Stream, fast_seconds: float, slow_seconds: float) -> Stream:
    """A difference of Gaussians, 0 where the curve is missing. Slow trends match by chance."""
    known = np.isfinite(stream.values)
    values = np.where(known, stream.values, 0).astype(np.float64)
    values -= known * values.sum(axis=0) / known.sum(axis=0).clip(1)

    def smooth(seconds: float) -> np.ndarray:
        total, weight = (
            ndimage.gaussian_filter1d(part, seconds * RATE_HZ, axis=0, mode="constant")
            for part in (values, known.astype(np.float64))
        )
        return total / weight.clip(1e-9)

    return replace(stream, values=known * (smooth(fast_seconds) - smooth(slow_seconds)))


def correlate(first: Stream, second: Stream) -> Correlation | None:
    """Each channel of ``first`` with the one of ``second``; None if they share too little time."""
    shift = int((second.start - first.start) * RATE_HZ)
    x, y = first.values[max(shift, 0) :], second.values[max(-shift, 0) :]
    frames = min(len(x), len(y))
    if frames < _SHORTEST_SECONDS * RATE_HZ:
        return None
    x, y = x[:frames], y[:frames]
    sums = signal.fftconvolve(y, x[::-1], axes=0)
    x_energy, y_energy = np.square(x).cumsum(axis=0), np.square(y).cumsum(axis=0)
    # Bartlett's variance of a chance correlation, from the two autocorrelations.
    bartlett = np.square(sums).sum(axis=0) / (x_energy[-1] * y_energy[-1]).clip(1e-30)
    samples = np.where(bartlett > 1e-9, frames / bartlett.clip(1), 0)
    # A curve with only a few events counts for less, since one of them can coincide by chance.
    kurtosis = frames * np.square(np.square(y)).sum() / max(y_energy[-1, 0] ** 2, 1e-60)
    samples *= 3 / max(kurtosis, 3)
    lags = np.rint(LAGS * RATE_HZ).astype(np.int64)
    reached = np.abs(lags) <= frames // 3
    lags, values = lags[reached], np.zeros((len(LAGS), x.shape[1]))

    def overlapping(energy: np.ndarray, lost: np.ndarray) -> np.ndarray:
        """The energy without the last ``lost`` frames or, where that is negative, the first."""
        running = np.concatenate([np.zeros_like(energy[:1]), energy])
        return running[frames - lost.clip(0)] - running[(-lost).clip(0)]

    energies = overlapping(x_energy, lags) * overlapping(y_energy, -lags)
    # A lag must not gain by leaving most of what happens outside the overlap.
    least = 0.5 * x_energy[-1] * y_energy[-1]
    values[reached] = sums[frames - 1 + lags] / np.sqrt(np.maximum(energies, least).clip(1e-30))
    shared = reached * (1 - np.abs(LAGS) * RATE_HZ / frames)
    return Correlation(values, np.outer(shared, samples))


def beyond_chance(comparisons: float) -> float:
    """The score that the best of so many unrelated pairs of curves reaches once in a hundred."""
    return float(-special.ndtri(0.01 / comparisons))
