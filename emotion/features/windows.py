"""Statistics of a signal in a sliding window centred on each frame.

Each function takes ``(frames,)`` or ``(frames, channels)`` with nothing missing and an odd
``width`` in frames, repeats the edge frames, and returns the same shape.
"""

import numpy as np
from scipy import ndimage

from framescore.stream import frames_in


def window_width(seconds: float, rate_hz: float) -> int:
    """The odd number of frames nearest to a duration, at least 3."""
    return max(3, frames_in(seconds, rate_hz) | 1)


def window_mean(values: np.ndarray, width: int) -> np.ndarray:
    return ndimage.uniform_filter1d(np.asarray(values, np.float64), width, axis=0, mode="nearest")


def window_moments(values: np.ndarray, width: int) -> tuple[np.ndarray, ...]:
    """Mean, standard deviation, skewness and excess kurtosis. A flat window's last two are 0."""
    centre = values.mean(axis=0, dtype=np.float64)
    first = values - centre
    second = first * first
    m1, m2, m3, m4 = (window_mean(p, width) for p in (first, second, second * first, second**2))
    square = m1 * m1
    variance = np.maximum(m2 - square, 0)
    # Running sums leave rounding errors in proportion to the whole signal's size.
    varies = variance > 1e-6 * second.mean(axis=0) + 1e-30
    safe = np.where(varies, variance, 1)
    skewness = (m3 - 3 * m1 * m2 + 2 * square * m1) / (safe * np.sqrt(safe))
    kurtosis = (m4 - 4 * m1 * m3 + 6 * square * m2 - 3 * square**2) / safe**2 - 3
    return m1 + centre, np.sqrt(variance), skewness * varies, kurtosis * varies


def window_range(values: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Minimum and maximum."""
    return (
        ndimage.minimum_filter1d(values, width, axis=0, mode="nearest"),
        ndimage.maximum_filter1d(values, width, axis=0, mode="nearest"),
    )


def window_slope(values: np.ndarray, width: int) -> np.ndarray:
    """The least-squares line's rise in one frame."""
    offsets = np.arange(width) - width // 2
    weights = offsets / (offsets @ offsets)
    return ndimage.correlate1d(np.asarray(values, np.float64), weights, axis=0, mode="nearest")


def deltas(values: np.ndarray) -> np.ndarray:
    """The change from the frame before; 0 for the first."""
    return np.diff(values, axis=0, prepend=values[:1])
