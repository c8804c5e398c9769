"""Sliding windows over a stream that arrives in chunks."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.ndimage import uniform_filter1d

from framescore.chunks import with_margins
from framescore.errors import InputError

_SUMMED_ROWS = 1500


def window_sums(chunks: Iterable[np.ndarray], width: int) -> Iterator[np.ndarray]:
    """The float64 sum of the ``width`` (odd) rows around each row, as far as they exist."""
    for rows, kept in with_margins(chunks, _SUMMED_ROWS, width // 2):
        means = uniform_filter1d(rows, width, axis=0, output=np.float64, mode="constant")
        yield means[kept] * width


def check_window(window_seconds: float) -> None:
    if not 0.1 <= window_seconds <= 60:
        raise InputError(f"`window_seconds` is {window_seconds}, expected 0.1 to 60.")
