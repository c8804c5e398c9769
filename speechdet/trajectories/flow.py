"""Farnebäck's optical flow at one scale, and the median that follows it.

Each neighbourhood is approximated by a quadratic ``x'Ax + b'x + c``. A shift d turns b into
``b - 2Ad``, so d is the least-squares solution of ``A d = (b_before - b_after) / 2`` over a window.
"""

import numpy as np

from speechdet.trajectories.planes import (
    LANE_NUMBERS,
    PAD,
    Filter,
    clamped,
    mirror_edges,
    repeat_edges,
    resize,
)
from speechdet.trajectories.simd import (
    LANES,
    Vector,
    floor,
    full,
    helper,
    kernel,
    load,
    merge,
    store,
    transpose,
)

ITERATIONS = 2
_SIGMA = 1.5
_FIT_RADIUS = 7
_WINDOW_RADIUS = 5
_REGULARISER = 1e-3
_TERMS = 5
"""Values a pixel, both in a quadratic (bx, by, axx, ayy, axy) and in the normal equations."""
_RING_ROWS = 2 * _WINDOW_RADIUS + 2


def _gaussian(radius: int) -> np.ndarray:
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / _SIGMA) ** 2)
    return weights / weights.sum()


def _fit_filters() -> np.ndarray:
    """The right halves of the filters for a weighted fit's constant, linear and square terms."""
    x, weights = np.arange(-_FIT_RADIUS, _FIT_RADIUS + 1), _gaussian(_FIT_RADIUS)
    bases = np.stack([np.ones(len(x)), x, x**2 - weights @ x**2])
    return (bases * weights / (bases**2 @ weights)[:, None])[:, _FIT_RADIUS:].astype(np.float32)


_MEAN, _SLOPE, _CURVE = (np.array(half) for half in _fit_filters())
_WINDOW = _gaussian(_WINDOW_RADIUS)[_WINDOW_RADIUS:].astype(np.float32)
_BORDER_TRUST = np.array([0.14, 0.14, 0.45, 0.45, 0.45, 1], np.float32)
"""Weight by distance from the border, where the fit rests on repeated pixels."""


@kernel
def _fit_quadratics(image: np.ndarray, width: int, out: np.ndarray) -> None:
    """Write each pixel's (bx / 2, by / 2, axx / 2, ayy / 2, axy / 4) side by side in ``out``.

    So scaled, adding two frames' A gives their mean. Side by side, a warp reads them in one load.
    """
    height, stride = image.shape
    lines = np.zeros((3, stride), np.float32)
    for y in range(height):
        for x in range(PAD, PAD + width, LANES):
            centre = load(image, (y, x))
            mean, slope, curve = centre * _MEAN[0], full(0), centre * _CURVE[0]
            for k in range(1, _FIT_RADIUS + 1):
                above = load(image, (max(y - k, 0), x))
                below = load(image, (min(y + k, height - 1), x))
                mean += (below + above) * _MEAN[k]
                slope += (below - above) * _SLOPE[k]
                curve += (below + above) * _CURVE[k]
            store(lines, (0, x), mean * 0.5)
            store(lines, (1, x), slope * 0.5)
            store(lines, (2, x), curve * 0.5)
        for line in range(3):
            repeat_edges(lines, line, width)
        for x in range(PAD, PAD + width, LANES):
            bx, axx, axy = full(0), load(lines, (0, x)) * _CURVE[0], full(0)
            by, ayy = load(lines, (1, x)) * _MEAN[0], load(lines, (2, x)) * _MEAN[0]
            for k in range(1, _FIT_RADIUS + 1):
                left, right = load(lines, (0, x - k)), load(lines, (0, x + k))
                bx += (right - left) * _SLOPE[k]
                axx += (right + left) * _CURVE[k]
                left, right = load(lines, (1, x - k)), load(lines, (1, x + k))
                by += (right + left) * _MEAN[k]
                axy += (right - left) * _SLOPE[k]
                ayy += (load(lines, (2, x - k)) + load(lines, (2, x + k))) * _MEAN[k]
            pixels = transpose((bx, by, axx, ayy, axy * 0.5, bx, bx, bx))
            # Each store's three spare lanes are overwritten by the next.
            at = (y * stride + x - PAD) * _TERMS
            store(out, at, pixels[0])
            store(out, at + _TERMS, pixels[1])
            store(out, at + 2 * _TERMS, pixels[2])
            store(out, at + 3 * _TERMS, pixels[3])
            store(out, at + 4 * _TERMS, pixels[4])
            store(out, at + 5 * _TERMS, pixels[5])
            store(out, at + 6 * _TERMS, pixels[6])
            store(out, at + 7 * _TERMS, pixels[7])


@helper
def _warped(
    quadratics: np.ndarray, corners: np.ndarray, shares: np.ndarray, x: int, stride: int
) -> Vector:
    """The bilinear mix of four pixels' quadratics."""
    at = np.intp(corners[np.uintp(x)]) * _TERMS
    below = at + stride * _TERMS
    column = np.uintp(x)
    return (
        load(quadratics, at) * shares[0, column]
        + load(quadratics, at + _TERMS) * shares[1, column]
        + load(quadratics, below) * shares[2, column]
        + load(quadratics, below + _TERMS) * shares[3, column]
    )


_SIGNS = np.array([-1, -1, 1, 1, 1, 0, 0, 0], np.float32)


@kernel
def _refine(before: np.ndarray, after: np.ndarray, width: int, flow: np.ndarray) -> None:
    """One iteration, in place on ``(2, height, stride)`` flow, streaming down the rows."""
    _, height, stride = flow.shape
    trust = np.ones(stride, np.float32)
    for x in range(len(_BORDER_TRUST)):
        trust[x] = trust[width - 1 - x] = _BORDER_TRUST[x]
    corners = np.zeros(stride, np.int32)
    shares = np.zeros((4, stride), np.float32)
    terms = np.zeros((_TERMS, stride), np.float32)
    ring = np.empty((_RING_ROWS, stride * _TERMS), np.float32)
    for y in range(height + _WINDOW_RADIUS + 1):
        if y < height:
            _locate(flow, y, width, corners, shares)
            _normal_equations(before, after, flow, y, width, corners, shares, trust, terms)
            _blur_across(terms, width, ring, y % _RING_ROWS)
        top = y - _WINDOW_RADIUS - 1
        if top >= 0 and top % 2 == 0:
            _solve_two_rows(ring, top, width, flow)


@helper
def _locate(flow: np.ndarray, y: int, width: int, corners: np.ndarray, shares: np.ndarray) -> None:
    """Where a row's pixels land: the pixel up and left of each, and four bilinear weights."""
    _, height, stride = flow.shape
    for x in range(0, width, LANES):
        to_x = load(flow, (0, y, PAD + x)) + (load(LANE_NUMBERS, 0) + x)
        to_y = load(flow, (1, y, PAD + x)) + y
        to_x, to_y = min(max(to_x, 0), width - 1.001), min(max(to_y, 0), height - 1.001)
        left, top = floor(to_x), floor(to_y)
        store(corners, x, top * stride + left)
        right, low = to_x - left, to_y - top
        store(shares, (0, x), (1 - right) * (1 - low))
        store(shares, (1, x), right * (1 - low))
        store(shares, (2, x), (1 - right) * low)
        store(shares, (3, x), right * low)


@helper
def _normal_equations(
    before: np.ndarray,
    after: np.ndarray,
    flow: np.ndarray,
    y: int,
    width: int,
    corners: np.ndarray,
    shares: np.ndarray,
    trust: np.ndarray,
    terms: np.ndarray,
) -> None:
    """Write a row's A'A (xx, xy, yy) and A'b (x, y) into ``terms``."""
    _, height, stride = flow.shape
    row_trust = _BORDER_TRUST[min(y, height - 1 - y, len(_BORDER_TRUST) - 1)]
    signs = load(_SIGNS, 0)
    for x in range(0, width, LANES):
        at = (y * stride + x) * _TERMS
        bx, by, axx, ayy, axy = transpose(
            (
                load(before, at) + signs * _warped(after, corners, shares, x, stride),
                load(before, at + 5) + signs * _warped(after, corners, shares, x + 1, stride),
                load(before, at + 10) + signs * _warped(after, corners, shares, x + 2, stride),
                load(before, at + 15) + signs * _warped(after, corners, shares, x + 3, stride),
                load(before, at + 20) + signs * _warped(after, corners, shares, x + 4, stride),
                load(before, at + 25) + signs * _warped(after, corners, shares, x + 5, stride),
                load(before, at + 30) + signs * _warped(after, corners, shares, x + 6, stride),
                load(before, at + 35) + signs * _warped(after, corners, shares, x + 7, stride),
            )
        )[:_TERMS]
        u, v = load(flow, (0, y, PAD + x)), load(flow, (1, y, PAD + x))
        weight = load(trust, x) * row_trust
        bx, by = (bx + axx * u + axy * v) * weight, (by + axy * u + ayy * v) * weight
        axx, ayy, axy = axx * weight, ayy * weight, axy * weight
        store(terms, (0, PAD + x), axx * axx + axy * axy)
        store(terms, (1, PAD + x), axy * (axx + ayy))
        store(terms, (2, PAD + x), ayy * ayy + axy * axy)
        store(terms, (3, PAD + x), axx * bx + axy * by)
        store(terms, (4, PAD + x), axy * bx + ayy * by)


@helper
def _blur_across(terms: np.ndarray, width: int, ring: np.ndarray, slot: int) -> None:
    """Apply the window along a row. In the ring, the five vectors of eight pixels are adjacent."""
    for term in range(_TERMS):
        repeat_edges(terms, term, width)
    for term in range(_TERMS):
        for x in range(PAD, PAD + width, LANES):
            value = load(terms, (term, x)) * _WINDOW[0]
            for k in range(1, _WINDOW_RADIUS + 1):
                value += (load(terms, (term, x - k)) + load(terms, (term, x + k))) * _WINDOW[k]
            store(ring, (slot, (x - PAD) * _TERMS + term * LANES), value)


@helper
def _blur_down(ring: np.ndarray, top: int, height: int, at: int) -> tuple[Vector, Vector]:
    """Apply the window down rows ``top`` and ``top + 1``, which share most of their loads."""
    upper, lower = full(0), full(0)
    for k in range(-_WINDOW_RADIUS, _WINDOW_RADIUS + 2):
        value = load(ring, (np.uintp(clamped(top + k, height)) % np.uintp(_RING_ROWS), at))
        if k <= _WINDOW_RADIUS:
            upper += value * _WINDOW[abs(k)]
        if k > -_WINDOW_RADIUS:
            lower += value * _WINDOW[abs(k - 1)]
    return upper, lower


@helper
def _solve_two_rows(ring: np.ndarray, top: int, width: int, flow: np.ndarray) -> None:
    height = flow.shape[1]
    for x in range(0, width, LANES):
        at = x * _TERMS
        xx, xy = _blur_down(ring, top, height, at), _blur_down(ring, top, height, at + LANES)
        yy = _blur_down(ring, top, height, at + 2 * LANES)
        hx = _blur_down(ring, top, height, at + 3 * LANES)
        hy = _blur_down(ring, top, height, at + 4 * LANES)
        _solve(xx[1], xy[1], yy[1], hx[1], hy[1], flow, min(top + 1, height - 1), x)
        _solve(xx[0], xy[0], yy[0], hx[0], hy[0], flow, top, x)


@helper
def _solve(
    xx: Vector, xy: Vector, yy: Vector, hx: Vector, hy: Vector, flow: np.ndarray, y: int, x: int
) -> None:
    inverse = 1 / (max(xx * yy - xy * xy, 0) + _REGULARISER)
    # Along a perfectly straight edge, rounding could otherwise grow without limit.
    limit = flow.shape[2]
    store(flow, (0, y, PAD + x), min(max((yy * hx - xy * hy) * inverse, -limit), limit))
    store(flow, (1, y, PAD + x), min(max((xx * hy - xy * hx) * inverse, -limit), limit))


@helper
def _sorted_five(plane: np.ndarray, y: int, x: int) -> tuple[Vector, ...]:
    row = clamped(y, plane.shape[0])
    left = merge((load(plane, (row, x - 2)),), (load(plane, (row, x - 1)),))
    right = merge((load(plane, (row, x + 1)),), (load(plane, (row, x + 2)),))
    return merge(merge(left, right), (load(plane, (row, x)),))


@kernel
def median_5x5(plane: np.ndarray, width: int, out: np.ndarray) -> None:
    """The 5x5 median, borders repeated.

    Two rows at a time, as they share four of their five sorted rows. Of those 20 values only the
    middle six can be the median of 25.
    """
    height = plane.shape[0]
    for y in range(height):
        repeat_edges(plane, y, width)
    for x in range(PAD, PAD + width, LANES):
        top, centre = _sorted_five(plane, -2, x), _sorted_five(plane, 0, x)
        upper_pair, below = merge(top, centre), _sorted_five(plane, 1, x)
        for y in range(0, height, 2):
            second_below, bottom = _sorted_five(plane, y + 2, x), _sorted_five(plane, y + 3, x)
            lower_pair = merge(below, second_below)
            middle = merge(upper_pair, lower_pair)[7:13]
            store(out, (min(y + 1, height - 1), x), merge(middle, bottom)[5])
            store(out, (y, x), merge(middle, top)[5])
            top, centre, upper_pair, below = centre, second_below, lower_pair, bottom
    for y in range(height):
        mirror_edges(out, y, width)


@kernel
def estimate_flow(
    frames: np.ndarray,
    shrink: tuple[Filter, Filter],
    coarser: np.ndarray,
    enlarge: tuple[Filter, Filter],
    slots: np.ndarray,
    width: int,
    flows: np.ndarray,
) -> None:
    """The flow at one scale from each frame in ``slots`` to the next.

    Args:
        frames: A ring of full-size planes.
        shrink: The filters from those to this scale, down and across.
        coarser: The ring of the next coarser scale's flow; empty at the coarsest.
        enlarge: The filters from that scale to this one, which also scale the flow's values.
        slots: Consecutive frames' places in the rings. All but the last get a flow.
        flows: ``(ring, 2, height, stride)`` to write to.
    """
    _, _, height, stride = flows.shape
    image = np.zeros((height, stride), np.float32)
    flow = np.zeros((2, height, stride), np.float32)
    quadratics = np.zeros((2, height * stride * _TERMS), np.float32)
    for i in range(len(slots)):
        resize(frames[slots[i]], shrink[0], shrink[1], image)
        _fit_quadratics(image, width, quadratics[i % 2])
        if i == 0:
            continue
        slot = slots[i - 1]
        for axis in range(2):
            if len(coarser):
                resize(coarser[slot, axis], enlarge[0], enlarge[1], flow[axis])
            else:
                flow[axis].fill(0)
        for _ in range(ITERATIONS):
            _refine(quadratics[1 - i % 2], quadratics[i % 2], width, flow)
        for axis in range(2):
            median_5x5(flow[axis], width, flows[slot, axis])
