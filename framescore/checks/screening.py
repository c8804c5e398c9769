"""Which pairs of curves are worth correlating, found for all pairs at once by matrix products."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from framescore.checks.correlation import RATE_HZ
from framescore.stream import Stream

_STRIDE = 2  # the curves are smooth, so every other frame and lag shows nearly all of a peak
_BLOCK_FRAMES = 4096
# The least share of a correlation that shows despite the stride and a lag's shorter overlap.
_LEAST_SHOWN_SHARE = 0.55
_FRAMES_A_SAMPLE = 3  # at least so many frames of a smooth curve make one independent moment


def likely_pairs(
    curves: Sequence[Stream], max_lag_seconds: float, score: float, least: float, most: float
) -> np.ndarray:
    """A symmetric mask ``(curves, curves)`` of the pairs that ``correlate`` might find alike.

    Args:
        curves: From ``band_pass``, with one channel.
        max_lag_seconds: In either direction.
        score: The standard score that counts. If it is negative, opposite curves do.
        least: A correlation below this never counts.
        most: One above this always does.
    """
    reach = round(max_lag_seconds * RATE_HZ / _STRIDE + 0.25)
    blocks = _blocks(curves, reach)
    energies, frames, best = np.zeros((3, len(curves), len(curves)), np.float32)
    for cells, values, inside in blocks:
        energies[cells] += np.square(values[:, : inside.shape[1]]) @ inside.T
        frames[cells] += _STRIDE * inside @ inside.T
    for lag in range(reach + 1):  # negative lags are the transpose
        sums = np.zeros_like(best)
        for cells, values, inside in blocks:
            width = inside.shape[1]
            sums[cells] += values[:, :width] @ values[:, lag : lag + width].T
        np.maximum(best, np.sign(score) * sums, out=best)
    needed = np.tanh(abs(score) / np.sqrt(frames.clip(1) / _FRAMES_A_SAMPLE)).clip(least, most)
    strong = np.maximum(best, best.T) > _LEAST_SHOWN_SHARE * needed * np.sqrt(energies * energies.T)
    return strong & (frames > 0)


def _blocks(curves: Sequence[Stream], reach: int) -> list[tuple[tuple, np.ndarray, np.ndarray]]:
    """Stretches of the clock that hold several curves.

    Each has its curves' cells in a matrix of pairs, their values ``(curves, frames + reach)``, and
    where each exists, ``(curves, frames)``.
    """
    firsts, thinned, members = [], [], defaultdict(list)
    for index, curve in enumerate(curves):
        whole, skipped = divmod(-int(curve.start * RATE_HZ), _STRIDE)
        firsts.append(-whole)
        thinned.append(curve.values[skipped::_STRIDE, 0])
        ends = firsts[-1] - reach, firsts[-1] + len(thinned[-1])
        for block in range(ends[0] // _BLOCK_FRAMES, ends[1] // _BLOCK_FRAMES + 1):
            members[block].append(index)
    blocks = []
    for block, some in members.items():
        begin = max(block * _BLOCK_FRAMES, min(firsts[index] for index in some))
        end = min((block + 1) * _BLOCK_FRAMES, max(firsts[i] + len(thinned[i]) for i in some))
        if len(some) < 2 or end <= begin:
            continue
        values, inside = np.zeros((2, len(some), end - begin + reach), np.float32)
        for row, index in enumerate(some):
            place = max(0, firsts[index] - begin)
            part = thinned[index][max(0, begin - firsts[index]) :][: max(0, len(values.T) - place)]
            values[row, place : place + len(part)], inside[row, place : place + len(part)] = part, 1
        blocks.append((np.ix_(some, some), values, inside[:, : end - begin]))
    return blocks
