"""Simulate an ECG whose heart rate follows arousal, imperfectly."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from emotion.demo.noise import slow_noise

SAMPLE_RATE_HZ = 128

# The P, Q, R, S and T waves: seconds from the R peak, width in seconds, height in millivolts.
_WAVES = [
    (-0.17, 0.025, 0.12),
    (-0.03, 0.010, -0.12),
    (0.0, 0.011, 1.0),
    (0.03, 0.010, -0.22),
    (0.24, 0.045, 0.28),
]


def write(
    path: Path, arousal: NDArray, valence: NDArray, rate_hz: float, rng: np.random.Generator
) -> None:
    """Write one person's ``time,ecg`` table.

    Args:
        arousal, valence: ``(frames,)`` what the person feels, in [-1, 1], at `rate_hz`.
    """
    felt_times = np.arange(len(arousal)) / rate_hz
    times = np.arange(round(len(arousal) / rate_hz * SAMPLE_RATE_HZ)) / SAMPLE_RATE_HZ
    excitement = arousal + 0.3 * slow_noise(len(arousal), rate_hz, rng)
    ease = valence + 0.8 * slow_noise(len(valence), rate_hz, rng)
    breathing = np.sin(2 * np.pi * rng.uniform(0.22, 0.32) * felt_times + rng.uniform(0, 7))
    bpm = rng.uniform(68, 80) + 16 * excitement + 2 * np.exp(0.5 * ease) * breathing
    cycles = rng.uniform() + np.cumsum(bpm) / 60 / rate_hz
    beats = np.interp(np.arange(1, cycles[-1]), cycles, felt_times)
    millivolts = (
        rng.uniform(0.6, 1.6) * draw_beats(beats, times, rng)
        + 0.1 * np.interp(times, felt_times, breathing)
        + 0.02 * np.sin(2 * np.pi * 50 * times)
        + rng.normal(0, 0.015, len(times))
    )
    pd.DataFrame({"time": times, "ecg": millivolts.round(3)}).to_csv(path, index=False)


def draw_beats(beats: NDArray, times: NDArray, rng: np.random.Generator) -> NDArray:
    """One person's clean ECG at `times`, in millivolts, with R peaks at `beats` (seconds)."""
    following = np.searchsorted(beats, times)
    padded = np.concatenate([[-np.inf], beats, [np.inf]])
    since = times - padded[[following, following + 1],]
    millivolts = np.zeros(len(times))
    for delay, width, height in _WAVES:
        wave = np.exp(-0.5 * ((since - delay) / width) ** 2).sum(axis=0)
        millivolts += height * rng.uniform(0.85, 1.15) * wave
    return millivolts
