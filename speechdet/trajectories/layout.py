"""What each value in a track's row means.

Wang's row, 436 values at his 15 steps: the ``HEADER``, an (x, y) pair for each step over the
path length, then the ``HISTOGRAMS``. A row in ``Bags`` is the ``POSITION`` and the ``DESCRIPTOR``:
everything after the header, 426 values.
"""

from typing import TypeVar

import numpy as np

FrameNumber = TypeVar("FrameNumber", int, np.ndarray)

END_FRAME, MEAN_X, MEAN_Y, SPREAD_X, SPREAD_Y, PATH_LENGTH, SCALE = range(7)
FRACTION_X, FRACTION_Y, FRACTION_TIME = range(7, 10)
HEADER = 10

TIME_SPANS = 3
CELLS = 4
DIRECTIONS = 8
HISTOGRAM_BINS = {"hog": 8, "hof": 9, "mbh_x": 8, "mbh_y": 8}
"""In the order of a row. Within each, the order is time span, x cell, y cell, bin."""
HISTOGRAMS = TIME_SPANS * CELLS * sum(HISTOGRAM_BINS.values())

POSITION = slice(0, 2)
"""In ``Bags``: the track's mean x and y, as fractions of the crop."""
DESCRIPTOR = slice(2, None)
"""In ``Bags``: shape, HOG, HOF, MBHx and MBHy."""


def descriptor_size(track_length: int = 15) -> int:
    """The number of shape and histogram values of a track with this many steps."""
    return 2 * track_length + HISTOGRAMS


def row_size(track_length: int = 15) -> int:
    """The number of values in Wang's row."""
    return HEADER + descriptor_size(track_length)


def histogram_columns(name: str, track_length: int = 15) -> slice:
    """Where one of ``HISTOGRAM_BINS`` lies in Wang's row."""
    sizes = [TIME_SPANS * CELLS * bins for bins in HISTOGRAM_BINS.values()]
    index = list(HISTOGRAM_BINS).index(name)
    start = HEADER + 2 * track_length + sum(sizes[:index])
    return slice(start, start + sizes[index])


def mirror(track_length: int, with_hog: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Columns and signs that give a ``DESCRIPTOR`` as it would be with left and right swapped."""
    columns = [np.arange(2 * track_length)]
    for name, bins in list(HISTOGRAM_BINS.items())[not with_hog :]:
        # Flow in x changes sign too, so its gradient is reflected in the other axis.
        half_turns = 0 if name == "mbh_x" else DIRECTIONS // 2
        reflected = np.append((half_turns - np.arange(DIRECTIONS)) % DIRECTIONS, DIRECTIONS)
        own = np.arange(TIME_SPANS * CELLS * bins).reshape(TIME_SPANS, 2, -1, bins)
        columns.append(sum(map(len, columns)) + own[:, ::-1, :, reflected[:bins]].ravel())
    signs = np.ones(sum(map(len, columns)), np.float32)
    signs[: 2 * track_length : 2] = -1
    return np.concatenate(columns), signs


def middle_frame(end_frame: FrameNumber, track_length: int) -> FrameNumber:
    """The frame that a track belongs to: the earlier, if two are equally central."""
    return end_frame - (track_length + 1) // 2
