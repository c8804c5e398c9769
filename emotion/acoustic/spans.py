"""Overlapping spans and sliding windows of a stream that arrives in chunks."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.ndimage import uniform_filter1d

from framescore.errors import InputError

_SUMMED_ROWS = 1500


def spans(
    chunks: Iterable[np.ndarray], step: int, margin: int
) -> Iterator[tuple[np.ndarray, slice]]:
    """Cut the rows of consecutive chunks anew, wherever the chunks themselves ended.

    Yields:
        Each ``step`` rows (fewer at the end) with up to ``margin`` more on either side, and the
        slice that leaves those margins out.
    """
    held: list[np.ndarray] = []
    rows = before = 0
    for chunk in chunks:
        held.append(chunk)
        rows += len(chunk)
        while rows >= before + step + margin:
            joined = held[0] if len(held) == 1 else np.concatenate(held)
            yield joined[: before + step + margin], slice(before, before + step)
            dropped = max(0, before + step - margin)
            held, rows, before = [joined[dropped:]], rows - dropped, before + step - dropped
    for first in range(before, rows, step):
        dropped = max(0, first - margin)
        kept = slice(first - dropped, min(first + step, rows) - dropped)
        yield np.concatenate(held)[dropped:], kept


def window_sums(chunks: Iterable[np.ndarray], width: int) -> Iterator[np.ndarray]:
    """The float64 sum of the ``width`` (odd) rows around each row, as far as they exist."""
    for rows, kept in spans(chunks, _SUMMED_ROWS, width // 2):
        means = uniform_filter1d(rows, width, axis=0, output=np.float64, mode="constant")
        yield means[kept] * width


def check_window(window_seconds: float) -> None:
    if not 0.1 <= window_seconds <= 60:
        raise InputError(f"`window_seconds` is {window_seconds}, expected 0.1 to 60.")
