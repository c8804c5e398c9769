"""A table's times: finding them, reading them as seconds, and putting its rows on an even grid."""

import re
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd

from framescore.data.tables import Table
from framescore.errors import InputError
from framescore.stream import Stream, fraction

MAX_SPAN_SECONDS = 31 * 86_400
_MAX_CELLS = 2**31
_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_UNIT_WORDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "s"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("us", "\N{MICRO SIGN}s", "microseconds"), "us"),
    **dict.fromkeys(("ns", "nanoseconds"), "ns"),
}
_TIME_WORDS = ("time", "frametime", "timestamp", "datetime", "second", "seconds", "t", "epoch")
_EPOCH_SECONDS = 3e8  # 1979: no clock that starts with the recording gets there


def stem_and_unit(name: str) -> tuple[str, str | None]:
    """Split a column name such as ``time (ms)`` or ``start_s``."""
    words = re.findall(r"[^\W_]+", name)
    if len(words) > 1 and words[-1] in _UNIT_WORDS:
        return "".join(words[:-1]), _UNIT_WORDS[words[-1]]
    return "".join(words), None


def time_columns(table: Table) -> list[str]:
    """The columns named like times, the likeliest first."""
    stems = {name: stem_and_unit(name)[0] for name in table.cells}
    return [name for word in _TIME_WORDS for name, stem in stems.items() if stem == word]


def read_seconds(table: Table, name: str, unit: str | None = None) -> np.ndarray:
    """A column of numbers, clock times or date-times as seconds. Dates count from 1970, UTC."""
    if table.column(name).notna().any() and not table.is_numeric(name):
        return _parse_times(table, name)
    values = table.numbers(name)
    unit = unit or stem_and_unit(name)[1]
    if unit is None and np.isfinite(values).any():
        typical = np.nanmedian(values)
        epoch = (u for u, per in _UNITS.items() if 1 <= typical / per / _EPOCH_SECONDS < 30)
        unit = next(epoch, None)
    return values / _UNITS[unit or "s"]


def _parse_times(table: Table, name: str) -> np.ndarray:
    text = table.column(name).astype("string").str.strip().str.replace(",", ".")
    if text.dropna().str.fullmatch(r"\d+:\d\d(:\d\d)?(\.\d*)?").all():
        whole = text.where(text.str.count(":") == 2, "0:" + text)
        return pd.to_timedelta(whole).dt.total_seconds().to_numpy(np.float64)
    readings = [pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")]
    if readings[0].count() < text.count() / 2:
        with warnings.catch_warnings(action="ignore"):  # it remarks on the order that did not fit
            readings = [
                pd.to_datetime(text, dayfirst=first, utc=True, errors="coerce")
                for first in (False, True)
            ]
    readings.sort(key=lambda reading: -reading.count())
    best, other = readings[0], readings[-1]
    unread = text[best.isna()].dropna().drop(text.index[-1], errors="ignore")  # may be cut short
    if len(unread):
        raise InputError(
            f"{table.path}: row {unread.index[0] + 1} of column {name!r} holds "
            f"{unread.iloc[0]!r}, which is not a time. Use seconds or ISO date-times."
        )
    if best.count() == other.count() and not best.equals(other):
        raise InputError(
            f"{table.path}: {text.dropna().iloc[0]!r} may give the day or the month first. "
            "Write dates as year-month-day."
        )
    return (best - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(np.float64)


def check_span(path: Path, first: float, last: float) -> None:
    if last - first > MAX_SPAN_SECONDS:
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
    times, values = _in_order(path, times, values)
    check_span(path, times[0], times[-1])
    start = fraction(round(float(times[0]), 6))
    times = times - times[0]
    rate, positions = _grid_positions(times)
    frames = int(positions[-1] + 1e-6) + 1
    if frames * len(names) > _MAX_CELLS or frames > 1000 * len(times) + 10**7:
        raise InputError(
            f"{path}: {len(times):,} rows at {float(rate):.6g} Hz span {times[-1]:.6g} s, nearly "
            "all of it gaps. Look for a stray time, or split the file at its gaps."
        )
    if np.array_equal(positions, np.arange(len(positions))):
        return Stream(values, rate, start, names)
    grid = np.arange(frames)
    left = (np.searchsorted(positions, grid, side="right") - 1).clip(0, len(positions) - 2)
    gap = positions[left + 1] - positions[left]
    weight = ((grid - positions[left]) / gap).clip(0, 1)[:, None]
    before, after = values[left], values[left + 1]
    even = np.select(
        [weight == 0, weight == 1], [before, after], before + weight * (after - before)
    ).astype(values.dtype)
    from_a_row = np.minimum(weight, 1 - weight)[:, 0] * gap
    even[(gap > max(2.5, 0.1 * rate)) & (from_a_row > 0.5)] = np.nan
    return Stream(even, rate, start, names)


def _in_order(path: Path, times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows with strictly rising times."""
    usable = np.isfinite(times)
    if usable.any() and np.median(times[usable]) > _EPOCH_SECONDS:
        usable &= times != 0  # a logger writes 0 until it has the time
    if len(times) > 1 and np.isnan(values[-1, -1]) and times[-1] <= times[-2]:
        usable[-1] = False  # the file was cut in the middle of this time
    rows = np.flatnonzero(usable)
    steps = np.diff(times[rows])
    if not (steps != 0).any():
        raise InputError(f"{path}: fewer than two different times, so the rate is unknown.")
    if (steps <= 0).all():  # newest first
        rows, steps = rows[::-1], -steps[::-1]
    # A few rows out of order are jitter. More is a clock that was reset or files that were joined.
    back = np.flatnonzero(steps < -5 * np.median(steps[steps > 0]))
    if len(back):
        raise InputError(
            f"{path}: time steps back from {times[rows[back[0]]]:.12g} to "
            f"{times[rows[back[0] + 1]]:.12g} s at row {rows[back[0] + 1] + 1}. Sort the rows, "
            "or split the file there if the clock was reset."
        )
    if len(rows) < len(times) or rows[0] or (steps < 0).any():
        rows = rows[np.argsort(times[rows], kind="stable")]
        times, values = times[rows], values[rows]
    return _without_repeats(times, values) if (np.diff(times) == 0).any() else (times, values)


def _without_repeats(times: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ticks, first, counts = np.unique(times, return_index=True, return_counts=True)
    tick = np.median(np.diff(ticks))
    if np.median(counts) > 1 and not np.array_equal(values, values[first].repeat(counts, axis=0)):
        # The clock is coarser than the sensor: spread each tick's rows over the tick.
        within = np.arange(len(times)) - first.repeat(counts)
        room = np.minimum(np.diff(ticks, append=np.inf), tick)
        return times + within * (room / counts).repeat(counts), values
    return ticks, (np.add.reduceat(values, first) / counts[:, None]).astype(values.dtype)


def _grid_positions(times: np.ndarray) -> tuple[Fraction, np.ndarray]:
    """The rate of times that start at 0, and each row's fractional frame number."""
    steps = np.diff(times)
    typical = steps[steps <= 1.6 * np.quantile(steps, 0.5, method="lower")].mean()
    # Rounded times still lie close to the true grid, whose rate is usually a simple fraction.
    for estimate in ((len(times) - 1) / times[-1], 1 / typical):
        for denominator in (1, 10, 1001):
            rate = Fraction(estimate).limit_denominator(denominator)
            positions = times * float(rate)
            whole = np.rint(positions)
            if np.abs(positions - whole).max() < 0.3 and (np.diff(whole) > 0).all():
                return rate, whole
    rate = fraction(float(f"{1 / typical:.3g}"))
    return rate, times * float(rate)
