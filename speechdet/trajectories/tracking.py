"""Seed points on a grid, follow them along the flow, and keep the tracks that really move."""

import math
from typing import NamedTuple

import numpy as np

from speechdet.trajectories import layout
from speechdet.trajectories.planes import LANE_NUMBERS, PAD, mirror_edges, mirrored
from speechdet.trajectories.simd import (
    LANES,
    Vector,
    full,
    helper,
    kernel,
    load,
    sqrt,
    store,
    where,
)

GRID_PIXELS = 5
_MIN_QUALITY = 0.001
_MAX_SPREAD_PIXELS = 50
_MAX_STEP_PIXELS = 20
_MAX_STEP_SHARE = 0.7


class LiveTracks(NamedTuple):
    """Unfinished tracks at one scale, filed under their first frame modulo the track length.

    Attributes:
        paths: ``(track_length, grid cells, track_length + 1, 2)`` positions so far.
        counts: ``(track_length,)`` how many of each first frame are still alive.
        occupied: ``(grid rows + 1, grid columns + 1)`` the cells that hold one now.
    """

    paths: np.ndarray
    counts: np.ndarray
    occupied: np.ndarray

    @classmethod
    def none(cls, grid_shape: tuple[int, int], track_length: int) -> "LiveTracks":
        """The state before the first frame."""
        rows, columns = grid_shape
        return cls(
            np.empty((track_length, rows * columns, track_length + 1, 2), np.float32),
            np.zeros(track_length, np.int64),
            np.zeros((rows + 1, columns + 1), np.bool_),
        )


@helper
def _gradient_products(grey: np.ndarray, y: int, width: int, out: np.ndarray, at: int) -> None:
    """Write xx, xy and yy of a row's Sobel gradient into rows ``at`` to ``at + 2`` of ``out``."""
    up, down = mirrored(y - 1, grey.shape[0]), mirrored(y + 1, grey.shape[0])
    for x in range(PAD, PAD + width, LANES):
        falling = load(grey, (down, x + 1)) - load(grey, (up, x - 1))
        rising = load(grey, (up, x + 1)) - load(grey, (down, x - 1))
        dx = falling + rising + (load(grey, (y, x + 1)) - load(grey, (y, x - 1))) * 2
        dy = falling - rising + (load(grey, (down, x)) - load(grey, (up, x))) * 2
        store(out, (at, x), dx * dx)
        store(out, (at + 1, x), dx * dy)
        store(out, (at + 2, x), dy * dy)
    for product in range(3):
        mirror_edges(out, at + product, width)


@helper
def _three_across(sums: np.ndarray, row: int, x: int) -> Vector:
    return load(sums, (row, x - 1)) + load(sums, (row, x)) + load(sums, (row, x + 1))


@kernel
def find_corners(greys: np.ndarray, slots: np.ndarray, width: int, corners: np.ndarray) -> None:
    """Mark the grid points with enough texture to follow, by the structure tensor's eigenvalues.

    Args:
        greys: A ring of planes, of which ``slots`` are read.
        corners: ``(ring, grid rows, grid columns)`` bool, to write to.
    """
    _, height, stride = greys.shape
    _, rows, columns = corners.shape
    products = np.zeros((9, stride), np.float32)
    sums = np.zeros((3, stride), np.float32)
    quality = np.zeros((rows + 1, stride), np.float32)
    lanes = np.zeros(LANES, np.float32)
    for slot in slots:
        grey = greys[slot]
        best = full(0)
        for y in range(-1, height):
            if y + 1 < height:
                _gradient_products(grey, y + 1, width, products, (y + 1) % 3 * 3)
            if y < 0:
                continue
            up, down = mirrored(y - 1, height) % 3 * 3, mirrored(y + 1, height) % 3 * 3
            for k in range(3):
                for x in range(0, stride, LANES):
                    outer = load(products, (up + k, x)) + load(products, (down + k, x))
                    store(sums, (k, x), outer + load(products, (y % 3 * 3 + k, x)))
            # Rows off the grid count only towards the maximum.
            row = y // GRID_PIXELS if y % GRID_PIXELS == GRID_PIXELS // 2 else rows
            for x in range(PAD, PAD + width, LANES):
                xx, yy = _three_across(sums, 0, x), _three_across(sums, 2, x)
                xy = _three_across(sums, 1, x)
                smaller = xx + yy - sqrt((xx - yy) * (xx - yy) + xy * xy * 4)
                store(quality, (row, x), smaller)
                best = max(best, where(load(LANE_NUMBERS, 0) < PAD + width - x, smaller, 0))
        store(lanes, 0, best)
        threshold = 0.0
        for lane in range(LANES):
            threshold = max(threshold, _MIN_QUALITY * lanes[lane])
        for row in range(rows):
            for column in range(columns):
                x = PAD + column * GRID_PIXELS + GRID_PIXELS // 2
                corners[slot, row, column] = quality[row, x] > threshold


@helper
def _summarise(path: np.ndarray, scale: float, static_pixels: float, row: np.ndarray) -> bool:
    """Fill in a finished track's geometry and shape, and say whether to keep it."""
    points = len(path)
    sum_x = sum_y = square_x = square_y = 0.0
    for i in range(points):
        x, y = path[i, 0] * scale, path[i, 1] * scale
        sum_x, sum_y, square_x, square_y = sum_x + x, sum_y + y, square_x + x * x, square_y + y * y
    mean_x, mean_y = sum_x / points, sum_y / points
    spread_x = math.sqrt(max(square_x / points - mean_x * mean_x, 0.0))
    spread_y = math.sqrt(max(square_y / points - mean_y * mean_y, 0.0))
    if not static_pixels <= max(spread_x, spread_y) <= _MAX_SPREAD_PIXELS:
        return False
    length = longest = 0.0
    for i in range(points - 1):
        dx, dy = (path[i + 1, 0] - path[i, 0]) * scale, (path[i + 1, 1] - path[i, 1]) * scale
        row[layout.HEADER + 2 * i], row[layout.HEADER + 2 * i + 1] = dx, dy
        step = math.sqrt(dx * dx + dy * dy)
        length, longest = length + step, max(longest, step)
    if length == 0 or longest > max(_MAX_STEP_PIXELS, _MAX_STEP_SHARE * length):
        return False
    for i in range(layout.HEADER, len(row)):
        row[i] /= length
    row[layout.MEAN_X], row[layout.MEAN_Y] = mean_x, mean_y
    row[layout.SPREAD_X], row[layout.SPREAD_Y] = spread_x, spread_y
    row[layout.PATH_LENGTH], row[layout.SCALE] = length, scale
    return True


@helper
def _seed(corners: np.ndarray, live: LiveTracks, cohort: int) -> None:
    """Start a track on every corner whose cell is free, and clear the record of occupied cells."""
    count = 0
    for row in range(corners.shape[0]):
        for column in range(corners.shape[1]):
            if corners[row, column] and not live.occupied[row, column]:
                live.paths[cohort, count, 0, 0] = column * GRID_PIXELS + GRID_PIXELS // 2
                live.paths[cohort, count, 0, 1] = row * GRID_PIXELS + GRID_PIXELS // 2
                count += 1
            live.occupied[row, column] = False
    live.counts[cohort] = count


@helper
def _advance(flow: np.ndarray, width: int, live: LiveTracks, cohort: int, age: int) -> None:
    """Move the tracks of one age by a step, dropping those that leave the frame."""
    paths, height = live.paths[cohort], flow.shape[1]
    is_last_step = age == len(live.counts) - 1
    i = 0
    while i < live.counts[cohort]:
        x, y = paths[i, age, 0], paths[i, age, 1]
        row, column = min(int(y + 0.5), height - 1), PAD + min(int(x + 0.5), width - 1)
        x, y = x + flow[0, row, column], y + flow[1, row, column]
        if 0 < x < width and 0 < y < height:
            paths[i, age + 1, 0], paths[i, age + 1, 1] = x, y
            if not is_last_step:
                live.occupied[np.uintp(y) // GRID_PIXELS, np.uintp(x) // GRID_PIXELS] = True
            i += 1
        else:
            live.counts[cohort] -= 1
            _copy_path(paths[live.counts[cohort]], paths[i])


@helper
def _copy_path(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i, 0], target[i, 1] = source[i, 0], source[i, 1]


@kernel
def follow(
    flows: np.ndarray,
    corners: np.ndarray,
    width: int,
    frames: tuple[int, int],
    live: LiveTracks,
    scale: float,
    static_pixels: float,
    paths: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Advance ``live`` from each of a range of frames to the next, and collect what finishes.

    Args:
        flows: The ring of flows at this scale; likewise ``corners``.
        scale: Full-size pixels in one of this scale's.
        static_pixels: The least standard deviation of position that counts as motion.
        paths: ``(capacity, track_length + 1, 2)`` for the kept tracks' positions at this scale.
        rows: ``(capacity, header + shape)`` for the start of their rows, in order of end frame.

    Returns:
        How many were kept.
    """
    track_length = len(live.counts)
    kept = 0
    for frame in range(frames[0], frames[1]):
        slot = frame % len(flows)
        _seed(corners[slot], live, frame % track_length)
        for age in range(track_length):
            _advance(flows[slot], width, live, (frame - age) % track_length, age)
        oldest = (frame + 1) % track_length
        for i in range(live.counts[oldest]):
            if _summarise(live.paths[oldest, i], scale, static_pixels, rows[kept]):
                _copy_path(live.paths[oldest, i], paths[kept])
                rows[kept, layout.END_FRAME] = frame + 1
                kept += 1
    return kept
