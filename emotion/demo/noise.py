"""The slow errors of simulated signals."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d


def slow_noise(
    frames: int, rate_hz: float, rng: np.random.Generator, seconds: float = 2.0
) -> NDArray:
    """``(frames,)`` of noise with unit variance that changes over about `seconds`."""
    sigma = seconds * rate_hz
    smooth = gaussian_filter1d(rng.normal(size=frames), sigma, mode="wrap")
    return smooth * np.sqrt(2 * np.sqrt(np.pi) * sigma)
