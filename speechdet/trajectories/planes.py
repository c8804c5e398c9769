"""The padded float32 images that every kernel works on, and the filters that resize them.

A plane is ``(height, PAD + width rounded up to 8 + PAD)``: pixel (x, y) is ``plane[y, PAD + x]``.
The padding lets a kernel read and write whole vectors at the borders.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from speechdet.trajectories.simd import (
    LANES,
    Vector,
    floor,
    full,
    helper,
    kernel,
    load,
    store,
    totals,
)

PAD = LANES
LANE_NUMBERS = np.arange(LANES, dtype=np.float32)


def round_up(count: int) -> int:
    """The next multiple of the vector length."""
    return -(-count // LANES) * LANES


def new_planes(*shape: int) -> np.ndarray:
    """Zeroed planes for images of shape ``(..., height, width)``, aligned to a cache line."""
    padded = (*shape[:-1], round_up(shape[-1]) + 2 * PAD)
    size = math.prod(padded)
    buffer = np.zeros(size + 16, np.float32)
    skip = -buffer.ctypes.data % 64 // 4
    return buffer[skip : skip + size].reshape(padded)


@kernel
def fill_plane(image: np.ndarray, plane: np.ndarray) -> None:
    """Copy a uint8 image into a plane."""
    height, width = image.shape
    for y in range(height):
        for x in range(width):
            plane[y, np.uintp(PAD + x)] = image[y, x]
        mirror_edges(plane, y, width)


class Filter(NamedTuple):
    """Along one axis: output i is ``weights[i] @ input[starts[i] : starts[i] + taps]``."""

    starts: np.ndarray
    weights: np.ndarray


@lru_cache(maxsize=256)
def resize_filter(
    size: int, new_size: int, blur: tuple[float, ...] = (1.0,), *, across: bool
) -> Filter:
    """A blur (mirrored at the borders) followed by a bilinear resize, as one banded matrix.

    Args:
        across: For the horizontal pass, which works on whole vectors of outputs and of taps.
    """
    centres = np.clip((np.arange(new_size) + 0.5) * size / new_size - 0.5, 0, size - 1)
    low = np.minimum(centres.astype(np.int64), size - 2)
    share = (centres - low)[:, None]
    values = (1 - share) * np.append(blur, 0) + share * np.append(0, blur)
    taps = len(blur) + 1
    sources = np.abs(low[:, None] + np.arange(taps) - len(blur) // 2)
    sources = np.minimum(sources, 2 * (size - 1) - sources)
    starts = np.minimum(sources.min(axis=1), size - taps)
    weights = np.zeros((round_up(new_size), round_up(taps) if across else taps), np.float32)
    np.add.at(weights, (np.arange(new_size)[:, None], sources - starts[:, None]), values)
    return Filter(np.pad(starts, (0, len(weights) - new_size)), weights)


@helper
def _products(line: np.ndarray, across: Filter, x: int, tap: int) -> Vector:
    return load(line, PAD + across.starts[np.uintp(x)] + tap) * load(across.weights, (x, tap))


@kernel
def resize(source: np.ndarray, down: Filter, across: Filter, target: np.ndarray) -> None:
    """Filter one plane into another, vertically and then horizontally."""
    line = np.zeros(source.shape[1], np.float32)
    for y in range(target.shape[0]):
        start = down.starts[y]
        # Filters have an even number of taps, so take them two at a time.
        for tap in range(0, down.weights.shape[1], 2):
            upper, lower = down.weights[y, tap], down.weights[y, tap + 1]
            for x in range(PAD, source.shape[1] - PAD, LANES):
                value = load(source, (start + tap, x)) * upper
                value += load(source, (start + tap + 1, x)) * lower
                store(line, x, value + load(line, x) if tap else value)
        for tap in range(0, across.weights.shape[1], LANES):
            for x in range(0, across.weights.shape[0], LANES):
                value = totals(
                    (
                        _products(line, across, x, tap),
                        _products(line, across, x + 1, tap),
                        _products(line, across, x + 2, tap),
                        _products(line, across, x + 3, tap),
                        _products(line, across, x + 4, tap),
                        _products(line, across, x + 5, tap),
                        _products(line, across, x + 6, tap),
                        _products(line, across, x + 7, tap),
                    )
                )
                store(target, (y, PAD + x), value + load(target, (y, PAD + x)) if tap else value)


@kernel
def shrink_grey(
    finer: np.ndarray, down: Filter, across: Filter, slots: np.ndarray, grey: np.ndarray, width: int
) -> None:
    """Resize the given slots of a ring of planes into the next scale's, in whole grey levels."""
    for slot in slots:
        plane = grey[slot]
        resize(finer[slot], down, across, plane)
        for y in range(plane.shape[0]):
            for x in range(PAD, PAD + width, LANES):
                store(plane, (y, x), floor(load(plane, (y, x)) + 0.5))
            mirror_edges(plane, y, width)


@helper
def mirror_edges(plane: np.ndarray, y: int, width: int) -> None:
    """Reflect one pixel into the padding on each side of a row."""
    plane[y, PAD - 1] = plane[y, PAD + 1]
    plane[y, PAD + width] = plane[y, PAD + width - 2]


@helper
def repeat_edges(plane: np.ndarray, y: int, width: int) -> None:
    """Fill the padding on each side of a row with its end pixels."""
    store(plane, (y, 0), full(plane[y, PAD]))
    store(plane, (y, PAD + width), full(plane[y, PAD + width - 1]))


@helper
def mirrored(y: int, height: int) -> int:
    """A row number just outside the image, reflected into it."""
    return min(abs(y), 2 * height - 2 - y)


@helper
def clamped(y: int, height: int) -> int:
    """The row of the image nearest to a row number."""
    return min(max(y, 0), height - 1)
