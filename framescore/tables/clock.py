"""A table's times: finding them, reading them as seconds, and putting its rows on an even grid."""

import re
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numba import njit, uint64
from pandas.tseries.api import guess_datetime_format

from framescore.errors import InputError
from framescore.stream import Stream, fraction
from framescore.tables.reading import MAX_CELLS, MAX_COLUMNS, Table
from framescore.threads import thread_count

MAX_SPAN_SECONDS = 31 * 86_400
_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_UNIT_WORDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "s"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("us", "\N{GREEK SMALL LETTER MU}s", "micros", "microseconds"), "us"),
    **dict.fromkeys(("ns", "nanos", "nanoseconds"), "ns"),
}
_TIME_WORDS = (
    *("time", "frametime", "timestamp", "timestamps", "datetime", "unixtime", "unixtimestamp"),
    *("epochtime", "elapsedtime", "elapsed", "secondselapsed", "second", "seconds"),
)
_WEAK_TIME_WORDS = ("t", "ts", "epoch", "sec", "ms", "millis", "milliseconds")  # t: temperature?
_EPOCH_SECONDS = 3e8  # 1979: no clock that starts with the recording gets there
_EPOCH = pd.Timestamp(0, tz="UTC").as_unit("s")
_SAMPLED = 2000
_PIECE_FRAMES = 2**17
_MAX_SCATTER = 0.7  # frames, from the earliest row to the latest; one lost row makes it about 1
_EVERY_FRAME = np.empty(0)  # stands for 0, 1, 2...

_compiled = njit(cache=True, nogil=True, error_model="numpy")


@lru_cache(MAX_COLUMNS)
def stem_and_unit(name: str) -> tuple[str, str | None]:
    """Split a column name such as ``time (ms)`` or ``start_s``."""
    words = re.findall(r"[^\W_]+", name)
    if len(words) > 1 and words[-1] in _UNIT_WORDS:
        return "".join(words[:-1]), _UNIT_WORDS[words[-1]]
    return "".join(words), _UNIT_WORDS.get(name)


def is_time_name(name: str) -> bool:
    return stem_and_unit(name)[0] in _TIME_WORDS + _WEAK_TIME_WORDS


def time_columns(table: Table) -> list[str]:
    """The columns named like times, the likeliest first."""
    names = [name for name in table.filled if is_time_name(name)]
    strong, weak = (
        [name for word in words for name in names if stem_and_unit(name)[0] == word]
        for words in (_TIME_WORDS, _WEAK_TIME_WORDS)
    )
    return strong or weak


def read_seconds(table: Table, name: str, unit: str | None = None) -> np.ndarray:
    """A column of numbers, clock times or date-times as seconds. Dates count from 1970, UTC."""
    if name in table.cells and not table.is_numeric(name):
        return _parse_times(table, name)
    values = table.matrix([name], np.float64)[:, 0]
    unit = unit or stem_and_unit(name)[1] or epoch_unit(values)
    return values if unit == "s" else values / _UNITS[unit]


def epoch_unit(values: np.ndarray) -> str:
    """The unit in which these numbers are recent dates, or else seconds."""
    sample = _sample(values)
    typical = np.median(sample[np.isfinite(sample)]) if np.isfinite(sample).any() else 0
    return next((u for u, per in _UNITS.items() if 1 <= typical / per / _EPOCH_SECONDS < 30), "s")


def _sample(values: Any) -> Any:
    return values[:: len(values) // _SAMPLED + 1]


def _parse_times(table: Table, name: str) -> np.ndarray:
    text = table.column(name).dropna().astype("string").str.strip("'")
    text = text[~text.str.lower().isin([*table.blanks, "nat", "0"])]
    text = text.str.replace(r"(:\d\d),", r"\1.", regex=True)
    clock = text.str.fullmatch(r"\d{1,4}:[0-5]\d(:[0-5]\d)?(\.\d+)?")
    if 2 * clock.sum() >= len(text):
        whole = text.where(text.str.count(":") == 2, "0:" + text).where(clock)
        seconds = pd.to_timedelta(whole, errors="coerce").dt.total_seconds()
        seconds += 86_400 * (seconds.diff() < -23 * 3600).cumsum()  # past midnight
    else:
        seconds = (_parse_dates(table, text) - _EPOCH).dt.total_seconds()
    # The last row may be cut short.
    unread = text[seconds.isna()].drop(table.cells.index[-1], errors="ignore")
    if len(unread):
        raise InputError(
            f"{table.first_of(unread)}, which is not a time. Use seconds, hh:mm:ss or ISO dates."
        )
    return seconds.reindex(table.cells.index).to_numpy(np.float64, copy=True)


def _parse_dates(table: Table, text: pd.Series) -> pd.Series:
    iso = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if 2 * iso.count() >= len(text):
        return iso
    with warnings.catch_warnings(action="ignore"):  # it remarks on the order that did not fit
        orders = [True] if re.match(r"\d\d?\.", text.iloc[0]) else [False, True]
        forms = {guess_datetime_format(text.iloc[0], dayfirst=first) for first in orders}
    readings = [pd.to_datetime(text, format=f, utc=True, errors="coerce") for f in forms if f]
    readings.sort(key=lambda reading: -reading.count())
    best, other = (readings[0], readings[-1]) if readings else (iso, iso)
    if best.count() == other.count() and not best.equals(other):
        raise InputError(
            f"{table.first_of(text)}, which may give the day or the month first. "
            "Write dates as year-month-day."
        )
    return best


def check_span(path: Path, first: float, last: float) -> None:
    if not last - first <= MAX_SPAN_SECONDS:
        raise InputError(
            f"{path}: times run from {first:.12g} to {last:.12g} s, over the limit of "
            f"{MAX_SPAN_SECONDS // 86_400} days. Look for a stray time, or set `time_unit`."
        )


def regularise(path: Path, times: np.ndarray, values: np.ndarray, names: tuple[str, ...]) -> Stream:
    """Put rows with jitter, repeats and gaps on an even grid at their own typical rate.

    Gaps longer than 0.1 s and 2.5 rows are masked. Rows already on a grid keep their values.

    Args:
        path: The file, for messages.
        times: ``(rows,)`` in seconds.
        values: ``(rows, channels)``.
        names: The channels' names.
    """
    times = np.require(times, np.float64, ["C", "W"])  # one type of array to compile for
    grid = _fit_grid(times) if len(times) >= 20 else None
    if grid is None:
        times, values = _without_repeats(*_in_order(path, times, values))
    check_span(path, times[0], times[-1])
    if grid is not None:
        return Stream(values, *grid, names)
    rate, start, positions = _grid_positions(times)
    frames = int(positions[-1] + 1e-6) + 1
    if frames * values.shape[1] > min(MAX_CELLS, 100 * values.size + 10**8):
        raise InputError(
            f"{path}: {len(times):,} rows at {float(rate):.6g} Hz span {times[-1] - times[0]:.6g} "
            "s, nearly all of it gaps. Look for a stray time, or split the file at its gaps."
        )
    even = np.empty((frames, values.shape[1]), np.result_type(values, np.float32))
    rows, longest_gap = np.ascontiguousarray(values), max(2.5, float(rate) / 10)

    def fill(first: int) -> None:
        left = max(0, min(int(positions.searchsorted(first, "right")), len(positions) - 1) - 1)
        _interpolate(
            positions[left:], rows[left:], longest_gap, first, even[first:][:_PIECE_FRAMES]
        )

    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(fill, range(0, frames, _PIECE_FRAMES)))
    return Stream(even, rate, start, names)


def _in_order(path: Path, times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows with times that never fall."""
    if (
        len(times) > 1
        and (times[1:] > times[:-1]).all()
        and (times[0] or times[1] < _EPOCH_SECONDS)
    ):
        return times, values
    usable = np.isfinite(times)
    if usable.any() and np.median(_sample(times[usable])) > _EPOCH_SECONDS:
        usable &= times != 0  # a logger writes 0 until it has the time
    rows = np.flatnonzero(usable)
    steps = np.diff(times[rows])
    if not steps.any():
        raise InputError(
            f"{path}: fewer than two different times, so the rate is unknown. Look for times that "
            "a spreadsheet has rounded."
        )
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
    """Rows with strictly rising times."""
    reach = min(64, len(times) // 4) or 1
    mean_step = np.median(_sample(times[reach:]) - _sample(times[:-reach])) / reach
    if 0 < np.mean(_some_steps(times) > 0.2 * mean_step) < 0.55 or not mean_step:
        first = np.flatnonzero(np.diff(times, prepend=-np.inf) > 0.2 * mean_step)
        counts = np.diff(first, append=len(times))
        copies = np.array_equal(values, values[first].repeat(counts, axis=0), equal_nan=True)
        if not copies:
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


def _fit_grid(
    times: np.ndarray, frames: np.ndarray = _EVERY_FRAME
) -> tuple[Fraction, Fraction] | None:
    """The rate and start that put rows on these frames, if any does."""
    some = _sample(times) - times[0]
    numbers = _sample(frames) if len(frames) else np.array(_sample(range(len(times))), float)
    if not (np.isfinite(some).all() and 1e-6 < times[-1] - times[0] < 1e12):
        return None
    step = np.polyfit(numbers, some, 1)[0]
    if not step > 0:
        return None
    allowed = 1.2 * np.ptp(some / step - numbers) + 0.002
    rates = (
        r for r in _simple_rates(1 / step) if r and np.ptp(some * float(r) - numbers) < allowed
    )
    rate = next(rates, fraction(1 / step))
    shift = _lateness(times, frames, float(rate))  # the first row has jitter of its own
    if np.isnan(shift):
        return None
    return rate, _start(times[0] + (shift / rate if abs(shift) > 0.1 else 0))


@_compiled
def _lateness(times: np.ndarray, frames: np.ndarray, rate: float) -> float:
    """How many frames later than the first row the others run, or NaN if they scatter too far."""
    low = high = 0.0
    for row in range(len(times)):
        late = (times[row] - times[0]) * rate - (frames[row] if len(frames) else row)
        if not low <= late <= high:
            low, high = min(low, late), max(high, late)
            if np.isnan(late) or high - low > _MAX_SCATTER:
                return np.nan
    return (low + high) / 2


def _start(seconds: float) -> Fraction:
    return fraction(round(float(seconds), 6))


def _some_steps(times: np.ndarray) -> np.ndarray:
    """Steps at random, since every nth could fall in with a pattern."""
    count = len(times) - 1
    rows = np.random.default_rng(0).choice(count, min(count, _SAMPLED), replace=False)
    return times[rows + 1] - times[rows]


def _grid_positions(times: np.ndarray) -> tuple[Fraction, Fraction, np.ndarray]:
    """The rate and start for rising times, and each row's fractional frame number."""
    typical = _mean_step(times, 1.6 * np.quantile(_some_steps(times), 0.5, method="lower"))
    positions = np.zeros(len(times))
    if _count_frames(times, typical, positions) and (grid := _fit_grid(times, positions)):
        return *grid, positions
    rate = Fraction(f"{1 / _mean_step(times, 4 * typical):.3g}")
    np.subtract(times, times[0], out=positions)
    positions *= float(rate)
    return rate, _start(times[0]), positions.round(4, out=positions)


@_compiled
def _mean_step(times: np.ndarray, longest: float) -> float:
    total, count = 0.0, 0
    for row in range(len(times) - 1):
        step = times[row + 1] - times[row]
        total, count = total + step * (step < longest), count + (step < longest)
    return total / count


@_compiled
def _count_frames(times: np.ndarray, step: float, frames: np.ndarray) -> bool:
    """Number the rows by the whole steps between them, unless two would share a frame."""
    frame = 0.0
    for row in range(len(times) - 1):
        steps = np.rint((times[row + 1] - times[row]) / step)
        if steps == 0:
            return False
        frames[row + 1] = frame = frame + steps
    return True


@_compiled
def _interpolate(
    positions: np.ndarray, values: np.ndarray, longest_gap: float, first: int, even: np.ndarray
) -> None:
    """Fill ``(frames, channels)``, from frame ``first``, out of rows at fractional frame numbers.

    Longer gaps are NaN. Unsigned indices spare the test for counting from the end.
    """
    left = 0
    for place in range(len(even)):
        frame = first + place
        while left < len(positions) - 2 and positions[uint64(left + 1)] <= frame:
            left += 1
        since = frame - positions[uint64(left)]
        if since == 0:  # a frame that falls on a row must not take on its neighbour's NaN
            for channel in range(even.shape[1]):
                even[place, channel] = values[uint64(left), channel]
            continue
        gap = max(positions[left + 1] - positions[left], 1e-9)
        weight = min(since / gap, 1.0)
        before = left + (weight == 1)
        if gap > longest_gap and min(weight, 1 - weight) * gap > 0.5:
            weight = np.nan
        for channel in range(even.shape[1]):
            value = values[before, channel]
            even[place, channel] = value + weight * (values[left + 1, channel] - value)
