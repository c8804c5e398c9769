"""Simulated skin conductance."""

from pathlib import Path

import numpy as np
import pandas as pd

from emotion.demo.noise import slow_noise

RATE_HZ = 20


def write(
    path: Path, arousal: np.ndarray, valence: np.ndarray, rate_hz: float, rng: np.random.Generator
) -> None:
    """Write a ``time,eda`` table in microsiemens, from feelings in [-1, 1] at ``rate_hz``.

    Arousal raises the level, and unpleasant moments bring more responses.
    """
    times = np.arange(round(len(arousal) / rate_hz * RATE_HZ)) / RATE_HZ
    aroused, pleased = (
        np.interp(times, np.arange(len(x)) / rate_hz, x) for x in (arousal, valence)
    )
    level = aroused + 0.35 * slow_noise(len(times), RATE_HZ, rng)
    bursts = rng.random(len(times)) < 0.5 * np.exp(0.5 * aroused - 1.5 * pleased) / RATE_HZ
    after = np.arange(8 * RATE_HZ) / RATE_HZ
    responses = np.convolve(bursts, np.exp(-after / 1.5) - np.exp(-after / 0.4))[: len(times)]
    conductance = rng.uniform(4, 7) + rng.uniform(1.5, 2.5) * (level + 0.15 * responses)
    measured = conductance + rng.normal(0, 0.003, len(times))
    pd.DataFrame({"time": times, "eda": measured}).to_csv(path, index=False, float_format="%.4f")
