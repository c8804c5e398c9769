"""Statistics of a signal in a sliding window centred on each frame.

Each function takes ``(frames,)``, most also ``(frames, channels)``, with nothing missing and an
odd ``width`` in frames, repeats the edge frames, and returns the same shape.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from framescore.stream import frames_in

_WINDOWS_A_BLOCK = 8


def window_width(seconds: float, rate_hz: float) -> int:
    """The odd number of frames nearest to a duration, at least 3."""
    return max(3, frames_in(seconds, rate_hz) | 1)


def window_mean(values: np.ndarray, width: int) -> np.ndarray:
    return ndimage.uniform_filter1d(np.asarray(values, np.float64), width, axis=0, mode="nearest")


def window_moments(values: np.ndarray, width: int) -> tuple[np.ndarray, ...]:
    """Mean, standard deviation, skewness and excess kurtosis of ``(frames,)``.

    The last two are 0 in a window that is flat compared with the whole signal.
    """
    # Fourth powers about a distant centre would drown a quiet window's in rounding errors.
    step = _WINDOWS_A_BLOCK * width
    padded = np.pad(values, (width // 2, width // 2 + -len(values) % step), "edge")
    blocks = sliding_window_view(padded, step + width - 1)[::step]
    centres = blocks.mean(axis=1, keepdims=True, dtype=np.float64)
    first = blocks - centres
    second = first * first
    m1, m2, m3, m4 = (
        ndimage.uniform_filter1d(power, width)[:, width // 2 :][:, :step].ravel()[: len(values)]
        for power in (first, second, second * first, second * second)
    )
    centre, square = centres.repeat(step)[: len(values)], m1 * m1
    variance = np.maximum(m2 - square, 0)
    varies = variance > 1e-6 * values.var(dtype=np.float64) + 1e-30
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
