"""Local Gabor binary patterns from three orthogonal planes (LGBP-TOP), and their sketch."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from emotion.features.gabor import FILTERS, gabor_magnitudes
from framescore.kernels import kernel

BLOCKS = 4  # a side
PLANES = 3  # x-y, x-t, y-t
BINS = 59  # the 58 uniform patterns in rising order, then one for all the others
LGBP_TOP_VALUES = FILTERS * BLOCKS * BLOCKS * PLANES * BINS

Item = TypeVar("Item")


def lgbp_top(
    faces: Iterable[NDArray[np.uint8] | None], window_frames: int = 5
) -> Iterator[NDArray[np.float32] | None]:
    """Describe the texture and motion around each frame of a face video, in constant memory.

    Args:
        faces: evenly spaced grey images of one size, or None where there is no face.
        window_frames: the odd number of frames whose patterns are counted together.

    Yields:
        For each frame, 50,976 values laid out as ``(18 filters, 4 block rows, 4 block columns,
        3 planes, 59 bins)``: the square root of each pattern's share of its block. Patterns need
        a face in three consecutive frames; None where there are none, or the frame has no face.
    """
    magnitudes = (None if face is None else gabor_magnitudes(face) for face in faces)
    counted = (
        None if now is None else [] if before is None or after is None
        else [count_patterns(before, now, after)]
        for before, now, after in _centred_windows(magnitudes, 3)
    )  # fmt: skip
    for window in _centred_windows(counted, window_frames):
        counts = [each for frame in window if frame for each in frame]
        if window[window_frames // 2] is None or not counts:
            yield None
            continue
        total = counts[0].copy()
        for each in counts[1:]:
            total += each
        yield _root_shares(total.reshape(-1, BINS)).ravel()


def count_patterns(
    before: NDArray[np.int16], now: NDArray[np.int16], after: NDArray[np.int16]
) -> NDArray[np.int32]:
    """Count each inner pixel's binary pattern, from its ring of 8 neighbours in each plane.

    Args:
        before, now, after: ``(filters, height, width)`` of three consecutive frames.

    Returns:
        ``(filters, 4, 4, 3, 59)``.
    """
    counts = np.zeros((len(now), BLOCKS, BLOCKS, PLANES, BINS), np.int32)
    _count_patterns(before, now, after, _bin_of_pattern(), counts)
    return counts


def sketch(values: NDArray[np.float32], size: int) -> NDArray[np.float32]:
    """Shorten a vector to ``(size,)`` by adding each value, with a random sign, to a random output.

    This count sketch keeps inner products on average, and so the leading principal components.
    It is the same on every machine and depends on no data.
    """
    out = np.zeros(size, np.float32)
    _scatter(values, *_sketch_plan(len(values), size), out)
    return out


def _centred_windows(
    items: Iterable[Item | None], length: int
) -> Iterator[tuple[Item | None, ...]]:
    """Each item among its neighbours, with None beyond the ends."""
    padding = [None] * (length // 2)
    window: deque[Item | None] = deque(padding, maxlen=length)
    for item in chain(items, padding):
        window.append(item)
        if len(window) == length:
            yield tuple(window)


@cache
def _bin_of_pattern() -> NDArray[np.uint8]:
    patterns = np.arange(256, dtype=np.uint8)
    uniform = np.bitwise_count(patterns ^ (patterns >> 1 | patterns << 7)) <= 2
    return np.where(uniform, np.cumsum(uniform) - 1, BINS - 1).astype(np.uint8)


@cache
def _sketch_plan(length: int, size: int) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
    # Checkpoints rely on these draws, and NumPy promises never to change RandomState's.
    random = np.random.RandomState(0)
    outputs = random.permutation(length) % size
    return outputs.astype(np.uint32), random.choice([-1, 1], length).astype(np.float32)


@kernel()
def _scatter(
    values: NDArray[np.float32],
    outputs: NDArray[np.uint32],
    signs: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    for i in range(len(values)):
        out[outputs[i]] += signs[i] * values[i]


@kernel(fastmath=True, error_model="numpy")
def _root_shares(counts: NDArray[np.int32]) -> NDArray[np.float32]:
    out = np.empty(counts.shape, np.float32)
    for row in range(len(counts)):
        total = 0
        for i in range(BINS):
            total += counts[row, i]
        share = np.float32(1 / total)
        for i in range(BINS):
            out[row, i] = np.sqrt(np.float32(counts[row, i]) * share)
    return out


@kernel()
def _ring_patterns(
    first: NDArray[np.int16],
    middle: NDArray[np.int16],
    last: NDArray[np.int16],
    step: int,
    out: NDArray[np.uint8],
) -> None:
    """Patterns of 3x3 rings whose rows are three flat arrays, with columns `step` apart."""
    top, top_right = first[step:], first[2 * step :]
    centres, right = middle[step:], middle[2 * step :]
    bottom, bottom_right = last[step:], last[2 * step :]
    for i in range(len(out)):
        centre = centres[i]
        out[i] = (
            (first[i] >= centre)
            | (top[i] >= centre) << 1
            | (top_right[i] >= centre) << 2
            | (right[i] >= centre) << 3
            | (bottom_right[i] >= centre) << 4
            | (bottom[i] >= centre) << 5
            | (last[i] >= centre) << 6
            | (middle[i] >= centre) << 7
        )


@kernel()
def _count_patterns(
    before: NDArray[np.int16],
    now: NDArray[np.int16],
    after: NDArray[np.int16],
    bins: NDArray[np.uint8],
    counts: NDArray[np.int32],
) -> None:
    filters, height, width = now.shape
    along = width // width  # a plain 1 would be a literal, and compile _ring_patterns twice
    # Entry i of a plane's patterns belongs to pixel i + width + 1 of the flat image.
    patterns = np.empty((PLANES, (height - 2) * width - 2), np.uint8)
    xy, xt, yt = patterns[0], patterns[1], patterns[2]
    for index in range(filters):
        past, present, future = before[index].ravel(), now[index].ravel(), after[index].ravel()
        _ring_patterns(present, present[width:], present[2 * width :], along, xy)
        _ring_patterns(past[width:], present[width:], future[width:], along, xt)
        _ring_patterns(past[1:], present[1:], future[1:], width, yt)
        for y in range(height - 2):
            row = y * BLOCKS // (height - 2)
            for column in range(BLOCKS):
                block = counts[index, row, column]
                start = y * width + (column * (width - 2) + BLOCKS - 1) // BLOCKS
                stop = y * width + ((column + 1) * (width - 2) + BLOCKS - 1) // BLOCKS
                # Unsigned indices spare the check for negative ones.
                for i in range(np.uint64(start), np.uint64(stop)):
                    block[0, bins[xy[i]]] += 1
                    block[1, bins[xt[i]]] += 1
                    block[2, bins[yt[i]]] += 1
