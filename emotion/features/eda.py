"""Skin conductance: statistics of the signal, of its slow level and of the responses on it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from scipy import ndimage

from emotion.features import skin_contact
from emotion.features.windows import (
    deltas,
    window_mean,
    window_moments,
    window_range,
    window_slope,
    window_width,
)
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.resample import hold_missing, resample
from framescore.stream import Stream
from framescore.tables.signals import read_signal

_LEVEL_SIGMA_SECONDS = 2.65  # a Gaussian with half power at 0.05 Hz
_NOISE_SIGMA_SECONDS = 0.13  # and at 1 Hz, above which there is only noise
_CHUNK_FRAMES = 8192
_PARTS = ("signal", "level", "response")
_STATISTICS = (
    *("mean", "deviation", "skewness", "kurtosis", "slope"),
    *("rise", "fall", "share_rising", "share_falling", "range"),
)
NAMES = tuple(
    f"{part}_{statistic}{suffix}"
    for suffix in ("", "_delta")
    for part in _PARTS
    for statistic in _STATISTICS
)
EXCURSIONS = ("above_lowest", "below_highest", "share_above_lowest", "share_below_highest")


def eda_statistics(conductance: np.ndarray, rate_hz: float, window_seconds: float) -> np.ndarray:
    """The first 30 values of ``NAMES`` for each sample of ``(samples,)``, with nothing missing."""
    sigmas = (_NOISE_SIGMA_SECONDS, _LEVEL_SIGMA_SECONDS)
    signal, level = (_smooth(conductance, seconds * rate_hz) for seconds in sigmas)
    width = window_width(window_seconds, rate_hz)
    still = 1e-4 * signal.std()  # rounding errors have no direction

    def statistics(part: np.ndarray) -> Iterator[np.ndarray]:
        speed = deltas(part) * rate_hz
        yield from window_moments(part, width)
        yield window_slope(part, width) * rate_hz
        yield from (window_mean(x, width) for x in (speed.clip(0), -speed.clip(None, 0)))
        yield from (window_mean(x, width) for x in (speed > still, speed < -still))
        low, high = window_range(part, width)
        yield high - low

    values = np.empty((len(_PARTS) * len(_STATISTICS), len(signal)), np.float32)
    columns = chain.from_iterable(map(statistics, (signal, level, signal - level)))
    for row, column in zip(values, columns, strict=True):
        row[:] = column
    return values.T


def excursions(conductance: np.ndarray, rate_hz: float, window_seconds: float) -> np.ndarray:
    """How far each sample lies from its window's lowest and highest value, ``(samples, 4)``.

    Each distance is given as it is and as a share of the conductance, in ``EXCURSIONS``' order.
    """
    signal = _smooth(conductance, _NOISE_SIGMA_SECONDS * rate_hz)[:, None]
    extremes = np.hstack(window_range(signal, window_width(window_seconds, rate_hz)))
    distances = np.abs(signal - extremes)
    shares = distances / (np.abs(signal) + np.abs(extremes) + 1e-30)
    return np.hstack([distances, shares], dtype=np.float32)


def _smooth(signal: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter1d(signal, sigma, output=float, mode="nearest")


@dataclass(frozen=True)
class EdaFeatures(Source):
    """60 statistics of the `eda` signal. Frames are missing where the sensor had no contact.

    Args:
        rate_hz: Frames a second.
        window_seconds: The window of each statistic.
        with_deltas: Keep the 30 rates of change, which a long context can work out for itself.
        excursion_seconds: Long windows, for each of which four more values say where the signal
            stands between its lowest and highest.
    """

    rate_hz: float = 25.0
    window_seconds: float = 4.0
    with_deltas: bool = True
    excursion_seconds: tuple[float, ...] = ()

    roles = ("eda",)
    version = 3

    def read(self, recording: Recording) -> Iterator[Stream]:
        raw = read_signal(recording.files["eda"], one_channel=True)
        if (lost := skin_contact.lost_samples(raw)).any():
            values = np.where(lost[:, None], np.float32("nan"), raw.values)
            raw = replace(raw, values=values, reason=skin_contact.REASON)
        signal = resample(raw, self.rate_hz)
        kept = NAMES if self.with_deltas else NAMES[: len(NAMES) // 2]
        names = (*kept, *(f"{name}_{s:g}s" for s in self.excursion_seconds for name in EXCURSIONS))
        held = np.nan_to_num(hold_missing(signal.values)[:, 0])
        if not len(held):
            return
        statistics = eda_statistics(held, self.rate_hz, self.window_seconds)
        extras = [excursions(held, self.rate_hz, seconds) for seconds in self.excursion_seconds]
        for first in range(0, len(signal), _CHUNK_FRAMES):
            rows, before = slice(first, first + _CHUNK_FRAMES), min(first, 1)
            parts = [statistics[rows], *(each[rows] for each in extras)]
            if self.with_deltas:
                changes = deltas(statistics[first - before : rows.stop])[before:]
                parts.insert(1, changes * np.float32(self.rate_hz))
            values = np.where(signal.valid[rows, None], np.hstack(parts), np.float32("nan"))
            yield replace(signal.cut(first, rows.stop), values=values, names=names)
