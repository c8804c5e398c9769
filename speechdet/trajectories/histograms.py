"""HOG, HOF and MBH around the tracks that were kept.

One sweep down a frame keeps, for each orientation bin, the sum of every column so far. A cell's
histogram is the difference of those sums between its top and its bottom. Pixels under no patch
are skipped, so the cost follows the motion rather than the frame.
"""

import numpy as np

from speechdet.trajectories.layout import CELLS, DIRECTIONS, TIME_SPANS
from speechdet.trajectories.planes import PAD, mirrored
from speechdet.trajectories.simd import (
    LANES,
    Vector,
    full,
    helper,
    kernel,
    load,
    sqrt,
    store,
    total,
    totals,
    where,
)

PATCH_PIXELS = 32
_CELL_PIXELS = PATCH_PIXELS // 2
_STILL_PIXELS = 0.4
_FLOOR = 0.05


def _arctangent_series() -> np.ndarray:
    """Coefficients of t, t^3, t^5 and t^7 for arctan(t) in eighths of a turn, good to 2e-4."""
    t = np.linspace(0, 1, 200)
    powers = t[:, None] ** np.array([1, 3, 5, 7])
    return np.linalg.lstsq(powers, np.arctan(t) * 4 / np.pi)[0].astype(np.float32)


_ARCTANGENT = _arctangent_series()


@helper
def _add(sums: np.ndarray, row: int, x: int, value: Vector) -> None:
    store(sums, (row, x), load(sums, (row, x)) + value)


@helper
def _vote(dx: Vector, dy: Vector, magnitude: Vector, sums: np.ndarray, x: int) -> None:
    """Share each magnitude between its two nearest bins: always one axis and one diagonal."""
    t = min(abs(dx), abs(dy)) / max(max(abs(dx), abs(dy)), 1e-12)
    square = t * t
    series = (square * _ARCTANGENT[3] + _ARCTANGENT[2]) * square + _ARCTANGENT[1]
    diagonal = (series * square + _ARCTANGENT[0]) * t * magnitude
    is_steep, is_left, is_up = abs(dx) < abs(dy), dx < 0, dy < 0
    level, steep = (
        where(is_steep, 0, magnitude - diagonal),
        where(is_steep, magnitude - diagonal, 0),
    )
    down, up = where(is_up, 0, diagonal), where(is_up, diagonal, 0)
    _add(sums, 0, x, where(is_left, 0, level))
    _add(sums, 1, x, where(is_left, 0, down))
    _add(sums, 2, x, where(is_up, 0, steep))
    _add(sums, 3, x, where(is_left, down, 0))
    _add(sums, 4, x, where(is_left, level, 0))
    _add(sums, 5, x, where(is_left, up, 0))
    _add(sums, 6, x, where(is_up, steep, 0))
    _add(sums, 7, x, where(is_left, 0, up))


@helper
def _add_row(
    planes: np.ndarray, channel: int, is_flow: bool, y: int, covers: np.ndarray, sums: np.ndarray
) -> None:
    """Add a row's covered pixels to the column sums: a flow itself, or a channel's gradient."""
    up, down = mirrored(y - 1, planes.shape[1]), mirrored(y + 1, planes.shape[1])
    for block in range(len(covers)):
        if covers[block] == 0:
            continue
        x = PAD + block * LANES
        if is_flow:
            dx, dy = load(planes, (0, y, x)), load(planes, (1, y, x))
        else:
            dx = load(planes, (channel, y, x + 1)) - load(planes, (channel, y, x - 1))
            dy = load(planes, (channel, down, x)) - load(planes, (channel, up, x))
        magnitude = sqrt(dx * dx + dy * dy)
        if is_flow:
            moves = full(_STILL_PIXELS) < magnitude
            _add(sums, DIRECTIONS, x, where(moves, 0, 1))
            magnitude = where(moves, magnitude, 0)
        _vote(dx, dy, magnitude, sums, x)


@helper
def _cell_columns(sums: np.ndarray, row: int, x: int) -> Vector:
    return load(sums, (row, x)) + load(sums, (row, x + LANES))


@helper
def _read_edge(sums: np.ndarray, left: int, is_flow: bool, edges: np.ndarray, at: int) -> None:
    """Note each bin's sum above this row, for a patch's left and right cells."""
    for side in range(2):
        x = PAD + left + side * _CELL_PIXELS
        directions = (
            _cell_columns(sums, 0, x),
            _cell_columns(sums, 1, x),
            _cell_columns(sums, 2, x),
            _cell_columns(sums, 3, x),
            _cell_columns(sums, 4, x),
            _cell_columns(sums, 5, x),
            _cell_columns(sums, 6, x),
            _cell_columns(sums, 7, x),
        )
        store(edges, (at + side, 0), totals(directions))
        if is_flow:
            edges[at + side, DIRECTIONS] = total(_cell_columns(sums, DIRECTIONS, x))


@helper
def _accumulate(
    edges: np.ndarray, at: int, is_flow: bool, frames: float, row: np.ndarray, column: int
) -> None:
    """Normalise one frame's four cells and add them to a row's mean over ``frames``.

    ``edges[at + 2 * i + side]`` holds the sums at the patch's top, middle and bottom.
    """
    bins = DIRECTIONS + is_flow
    whole = load(edges, (at + 4, 0)) - load(edges, (at, 0))
    whole += load(edges, (at + 5, 0)) - load(edges, (at + 1, 0))
    mass = max(total(whole), np.float32(0)) + np.float32(CELLS * bins * _FLOOR)
    if is_flow:
        mass += edges[at + 4, 8] - edges[at, 8] + edges[at + 5, 8] - edges[at + 1, 8]
    gain = np.float32(1) / (mass * frames * frames)
    for cell in range(CELLS):
        top, first = at + cell // 2 + 2 * (cell % 2), column + cell * bins
        histogram = max(load(edges, (top + 2, 0)) - load(edges, (top, 0)), 0) + _FLOOR
        store(row, first, load(row, first) + sqrt(histogram * gain))
        if is_flow:
            still = edges[top + 2, DIRECTIONS] - edges[top, DIRECTIONS] + np.float32(_FLOOR)
            row[first + DIRECTIONS] += np.sqrt(still * gain)


@helper
def _cover(covers: np.ndarray, left: int, change: int) -> None:
    """Count a patch in or out of the blocks under it. A fixed loop spares a mispredicted branch."""
    for x in range(0, PATCH_PIXELS, LANES):
        covers[np.uintp((left + x) // LANES)] += change
    covers[np.uintp((left + PATCH_PIXELS - 1) // LANES)] += change


@helper
def _patch_start(centre: float, size: int) -> int:
    return min(max(int(centre + 0.5) - _CELL_PIXELS, 0), size - PATCH_PIXELS)


@kernel
def describe(
    ring: np.ndarray,
    channel: int,
    is_flow: bool,
    width: int,
    frames: tuple[int, int],
    ends: np.ndarray,
    paths: np.ndarray,
    rows: np.ndarray,
    column: int,
) -> None:
    """Add a range of frames' share of one descriptor to the rows of the tracks that cross them.

    Args:
        ring: ``(ring, channels, height, stride)`` grey levels or flow.
        channel: The one whose gradient is binned, unless ``is_flow`` asks for the flow itself.
        ends: ``(tracks,)`` sorted end frames.
        paths: ``(tracks, track_length + 1, 2)`` positions at this scale.
        rows: ``(tracks, values)``, where the descriptor starts at ``column``.
    """
    _, _, height, stride = ring.shape
    length = paths.shape[1] - 1
    span_values = CELLS * (DIRECTIONS + is_flow)
    spans, span_frames = np.empty(length, np.int64), np.zeros(TIME_SPANS, np.float32)
    for step in range(length):
        spans[step] = step * TIME_SPANS // length
        span_frames[spans[step]] += 1
    sums = np.empty((DIRECTIONS + 1, stride), np.float32)
    covers = np.zeros((stride - 2 * PAD) // LANES, np.int64)
    # A linked list of the patches that start on each row.
    heads, following = np.empty(height + 1, np.int64), np.empty(len(ends), np.int64)
    lefts = np.empty(len(ends), np.int64)
    edges = np.empty((6 * len(ends), DIRECTIONS + is_flow), np.float32)
    first = last = 0
    for frame in range(frames[0], frames[1]):
        while first < len(ends) and ends[first] <= frame:
            first += 1
        while last < len(ends) and ends[last] - length <= frame:
            last += 1
        if first == last:
            continue
        sums.fill(0)
        heads.fill(-1)
        for track in range(first, last):
            step = frame - ends[track] + length
            lefts[track] = _patch_start(paths[track, step, 0], width)
            top = _patch_start(paths[track, step, 1], height)
            following[track], heads[top] = heads[top], track
        planes = ring[frame % len(ring)]
        for y in range(height + 1):
            for edge in range(3):
                track = heads[y - edge * _CELL_PIXELS] if y >= edge * _CELL_PIXELS else -1
                while track >= 0:
                    at = 6 * (track - first)
                    _read_edge(sums, lefts[track], is_flow, edges, at + 2 * edge)
                    if edge != 1:
                        _cover(covers, lefts[track], 1 - edge)
                    if edge == 2:
                        span = spans[frame - ends[track] + length]
                        start = column + span * span_values
                        _accumulate(edges, at, is_flow, span_frames[span], rows[track], start)
                    track = following[track]
            _add_row(planes, channel, is_flow, y, covers, sums)
