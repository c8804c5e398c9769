"""Rows at any times, put on an even grid."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from framescore.errors import InputError
from framescore.stream import Stream, fraction
from framescore.tables.text import MAX_CELLS

MAX_DAYS = 31
_EPOCH = 3e8  # 1979: no clock that starts with the recording gets there
_SAMPLED = 2000
_PIECE = 2**16  # numbers worked on at a time
_MAX_SCATTER = 0.7  # frames, from the earliest row to the latest; one lost row makes it about 1


def _sample(values: Any) -> Any:
    """At most `_SAMPLED` evenly spaced items of an array or a range."""
    return values[:: len(values) // _SAMPLED + 1]


def check_span(path: Path, first: float, last: float) -> None:
    if not last - first <= MAX_DAYS * 86_400:
        raise InputError(
            f"{path}: times run from {first:.12g} to {last:.12g} s, over the limit of {MAX_DAYS} "
            "days. Look for a stray time, or give their unit in `--data.tables.ROLE.time_unit`."
        )


def regularise(path: Path, times: np.ndarray, values: np.ndarray, names: tuple[str, ...]) -> Stream:
    """Put ``(rows, channels)`` with jitter, repeats and gaps on a grid at their own typical rate.

    Gaps longer than 0.1 s and 2.5 rows are masked. Rows already on a grid keep their values.
    ``times`` are float64 seconds, and are overwritten to save memory.
    """
    grid = _fit_grid(times, range(len(times))) if len(times) >= 20 else None
    if grid is None:
        times, values = _without_repeats(*_in_order(path, times, values))
    check_span(path, times[0], times[-1])
    if grid is not None:
        return Stream(values, *grid, names)
    rate, start = _to_frames(times)
    frames = int(times[-1] + 1e-6) + 1
    if frames * values.shape[1] > min(MAX_CELLS, 100 * values.size + 10**8):
        raise InputError(
            f"{path}: {len(times):,} rows at {float(rate):.6g} Hz span {float(frames / rate):.6g} "
            "s, nearly all of it gaps. Look for a stray time, or split the file at its gaps."
        )
    even = np.empty((frames, values.shape[1]), np.result_type(values, np.float32))
    size = _PIECE // values.shape[1] + 1
    for first in range(0, frames, size):
        wanted = np.arange(first, min(first + size, frames), dtype=np.float64)
        even[first : first + size] = _interpolate(times, values, wanted, max(2.5, float(rate) / 10))
    return Stream(even, rate, start, names)


def _interpolate(
    positions: np.ndarray, values: np.ndarray, frames: np.ndarray, longest_gap: float
) -> np.ndarray:
    """The values at ``frames``, from rows at fractional frame numbers. Longer gaps are NaN."""
    left = (positions.searchsorted(frames, "right") - 1).clip(0, len(positions) - 2)
    gap = np.maximum(positions[left + 1] - positions[left], 1e-9)
    weight = np.minimum((frames - positions[left]) / gap, 1)
    even = values.take(left + (weight == 1), axis=0)
    weight[(gap > longest_gap) & (np.minimum(weight, 1 - weight) * gap > 0.5)] = np.nan
    # A frame that falls on a row must not take on its neighbour's NaN.
    off = np.flatnonzero((weight != 0) & (weight != 1))
    even[off] += weight[off, None] * (values[left[off] + 1] - even[off])
    return even


def _in_order(path: Path, times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows with times that never fall."""
    is_rising = len(times) > 1 and (times[1:] > times[:-1]).all()
    if is_rising and not (times[0] == 0 and times[1] >= _EPOCH):
        return times, values
    usable = np.isfinite(times)
    if usable.any() and np.median(_sample(times[usable])) > _EPOCH:
        usable &= times != 0  # a logger writes 0 until it has the time
    rows = np.flatnonzero(usable)
    steps = np.diff(times[rows])
    if not steps.any():
        raise InputError(f"{path}: fewer than two different times. Did a spreadsheet round them?")
    if (steps <= 0).all():  # newest first
        rows, steps = rows[::-1], -steps[::-1]
    if (steps < 0).any():
        # A few places out of order is jitter. More is a clock that was reset, or joined files.
        late = np.maximum.accumulate(times[rows]) - times[rows]
        if len(back := np.flatnonzero(late > 5 * np.median(steps[steps > 0]))):
            raise InputError(
                f"{path}: time steps back from {times[rows[back[0] - 1]]:.12g} to "
                f"{times[rows[back[0]]]:.12g} s at row {rows[back[0]] + 1} of the data. Sort the "
                "rows, or split the file there if the clock was reset."
            )
        rows = rows[np.argsort(times[rows], kind="stable")]
    return times[rows], values[rows]


def _without_repeats(times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows with strictly rising times. Packets are spread out, and other repeats averaged."""
    reach = min(64, len(times) // 4) or 1
    mean_step = np.median(_sample(times[reach:]) - _sample(times[:-reach])) / reach
    advancing_share = np.mean(_random_steps(times) > 0.2 * mean_step)
    if 0 < advancing_share < 0.55 or not mean_step:
        first = np.flatnonzero(np.diff(times, prepend=-np.inf) > 0.2 * mean_step)
        counts = np.diff(first, append=len(times))
        if not np.array_equal(values, values[first].repeat(counts, axis=0), equal_nan=True):
            return _spread(times[first], counts), values
    if (times[1:] > times[:-1]).all():
        return times, values
    first = np.flatnonzero(np.diff(times, prepend=-np.inf))
    known = ~np.isnan(values)
    total = np.add.reduceat(np.where(known, values, 0), first)
    with np.errstate(invalid="ignore"):
        return times[first], (total / np.add.reduceat(known, first, dtype=int)).astype(values.dtype)


def _spread(ticks: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Times for rows that share a stamp: the clock is coarse, or they came in packets."""
    room = np.diff(ticks, append=np.inf)
    tick, usual = np.median(room[:-1]), np.median(counts)
    is_last = room > 1.5 * tick  # of the file, or before a gap
    step = np.where(is_last, tick / np.maximum(counts, usual), room / counts)
    # After a gap, too few rows means that the sensor started within the tick.
    begins = ticks.astype(np.float64)
    late = np.roll(is_last, 1) & ~is_last & (counts < usual)
    step[late] = room[late] / usual
    begins[late] += (step * (usual - counts))[late]
    within = np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)
    return begins.repeat(counts) + within * step.repeat(counts)


def _simple_rates(rate: float) -> Iterator[Fraction]:
    """Fractions ever closer to a rate, starting with those that devices are set to."""
    yield Fraction(round(rate))
    yield Fraction(round(10 * rate), 10)
    yield 1 / Fraction(f"{1 / rate:.2g}")
    yield Fraction(1000 * round(rate * 1.001), 1001)
    yield from (Fraction(f"{rate:.{digits}g}") for digits in range(4, 13))


def _fit_grid(times: np.ndarray, frames: Any) -> tuple[Fraction, Fraction] | None:
    """The rate and start that put rows on these frame numbers, if any does."""
    elapsed, numbers = _sample(times) - times[0], np.array(_sample(frames), float)
    if not (np.isfinite(elapsed).all() and 1e-6 < times[-1] - times[0] < 1e12):
        return None
    if not (step := np.polyfit(numbers, elapsed, 1)[0]) > 0:
        return None
    allowed = 1.2 * np.ptp(elapsed / step - numbers) + 0.002
    fitting = (r for r in _simple_rates(1 / step) if np.ptp(elapsed * float(r) - numbers) < allowed)
    rate = next(filter(None, fitting), fraction(1 / step))
    low = high = 0.0  # how far the earliest and the latest row are off their frames
    for first in range(0, len(times), _PIECE):
        part = frames[first : first + _PIECE]
        late = (times[first : first + _PIECE] - times[0]) * float(rate)
        late -= np.arange(part.start, part.stop) if isinstance(part, range) else part
        low, high = late.min(initial=low), late.max(initial=high)
        if not high - low <= _MAX_SCATTER:
            return None
    shift = (low + high) / 2  # the first row has jitter of its own
    start = times[0] + (shift / float(rate) if abs(shift) > 0.1 else 0)
    return rate, fraction(round(float(start), 6))


def _random_steps(times: np.ndarray) -> np.ndarray:
    """A random sample of the steps in time. An evenly spaced one could alias a packet's length."""
    rows = np.random.default_rng(0).choice(len(times) - 1, min(len(times) - 1, _SAMPLED), False)
    return times[rows + 1] - times[rows]


def _to_frames(times: np.ndarray) -> tuple[Fraction, Fraction]:
    """Turn rising times into fractional frame numbers, in place, and give the rate and start."""
    steps = np.zeros(len(times), np.float32)
    np.subtract(times[1:], times[:-1], out=steps[1:])
    usual = np.quantile(_random_steps(times), 0.5, method="lower")
    typical = steps[1:].mean(where=steps[1:] < 1.6 * usual, dtype=float)  # with no row lost
    rate = Fraction(f"{1 / steps[1:].mean(where=steps[1:] < 4 * typical, dtype=float):.3g}")
    np.rint(np.divide(steps, typical, out=steps), out=steps)
    if steps[1:].all() and steps.sum() < MAX_CELLS / 2:  # no two rows would share a frame
        frames = steps.astype(np.int32)
        if grid := _fit_grid(times, frames.cumsum(out=frames, dtype=np.int32)):
            times[:] = frames
            return grid
    start = float(times[0])
    times -= start
    np.multiply(times, float(rate), out=times).round(4, out=times)
    return rate, fraction(round(start, 6))
