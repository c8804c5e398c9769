"""Which column is the time, and its cells as seconds."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from framescore.role_files import RoleFile
from framescore.tables.table import Table, column_name
from framescore.tables.text import MAX_COLUMNS

MAX_RATE_HZ = 50_000
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9, "min": 1 / 60}
_UNIT = r"((?P<ms>m|milli)|(?P<us>[uμ]|micro)|(?P<ns>n|nano)|)s(ec(ond)?s?)?|(?P<min>min(ute)?s?)"
_TIME_WORDS = "time frametime timestamp timestamps datetime unixtime epochtime second seconds"
_WEAK_WORDS = "elapsedtime elapsed secondselapsed t ts epoch sec ms millis"  # t: temperature?
_TIME_LIKE = rf"time|epoc|elapsed|clock|unix|zeit|temps\b|tiempo|^({_UNIT})$"
# Ranks of time columns with no plain name, the best first. A coarse one mostly repeats itself.
_EPOCHS, _DATES, _COARSE_EPOCHS, _COARSE_DATES, _ELAPSED, _COARSE_ELAPSED = range(6)
_EXCEL_1970, _EXCEL_2000, _EXCEL_2100 = 25_569, 36_526, 73_050  # in its days


@lru_cache(MAX_COLUMNS)
def stem_and_unit(name: str) -> tuple[str, str | None]:
    """Split a column name such as ``time (ms)`` or ``start_s``."""
    *words, last = re.findall(r"[^\W_]+", name) or [""]
    match = re.fullmatch(_UNIT, last)
    unit = next((key for key, found in match.groupdict().items() if found), "s") if match else None
    return "".join(words) + ("" if words and unit else last), unit


def epoch_unit(values: np.ndarray, earliest: float = 3e8) -> str | None:
    """The unit in which these numbers are Unix times after ``earliest`` seconds, if any."""
    finite = values[np.isfinite(values)]
    typical = np.median(finite[:2000]) if len(finite) else 0
    units = ("s", "ms", "us", "ns")
    return next((unit for unit in units if earliest <= typical / _PER_SECOND[unit] < 9e9), None)


def time_columns(table: Table) -> list[str]:
    """The columns that hold times: those plainly named, and then the others by rank."""
    stems = {name: stem_and_unit(name)[0] for name in table.cells}
    named = [name for word in _TIME_WORDS.split() for name in stems if stems[name] == word]
    weak = [name for word in _WEAK_WORDS.split() for name in stems if stems[name] == word]
    ranks = {} if named else dict.fromkeys(weak, _ELAPSED)
    for name, cells in table.cells.drop(columns=named).items():
        if cells.dtype.kind != "f":
            is_time = cells.dropna().iloc[:50].astype("str").str.contains(r"\d:\d\d").mean() > 0.5
            if is_time and (distinct := cells.nunique()) > 1:
                ranks[name] = _DATES if distinct > len(cells) / 2 else _COARSE_DATES
        elif (is_like := re.search(_TIME_LIKE, name)) or not named:
            steps, is_epoch = np.diff(cells.dropna()), epoch_unit(cells.to_numpy(), earliest=1e9)
            if (is_epoch or is_like) and 5 * (steps < 0).sum() < (steps > 0).sum():
                fine, coarse = (
                    (_EPOCHS, _COARSE_EPOCHS) if is_epoch else (_ELAPSED, _COARSE_ELAPSED)
                )
                ranks[name] = coarse if (steps > 0).mean() < 0.5 else fine
    return named + sorted(ranks, key=ranks.__getitem__)


@dataclass(frozen=True)
class Clock:
    """A column whose numbers are ``cell / per_second + shift`` seconds. Dates count from 1970."""

    column: str
    per_second: float | None = None  # None if nothing says, and they are taken for seconds
    shift: float = 0
    day_first: bool | None = None  # None for a column of numbers

    @classmethod
    def of(cls, table: Table, name: str, unit: str | None = None, role: str = "labels") -> "Clock":
        """A column's clock, with the unit or the order of dates that its name and cells show."""
        if name not in table.cells or table.is_numeric(name):
            unit = unit or stem_and_unit(table.titles[name])[1] or stem_and_unit(name)[1]
            epoch = epoch_unit(values := table.numbers(name))
            # If most rows would be 4 s or more apart, it may be a device's uptime in a finer unit.
            is_sure = epoch and 2 * (np.diff(values) >= 4 * _PER_SECOND[epoch]).sum() < len(values)
            unit = unit or (epoch if is_sure or re.search("unix|epoc", name) else None)
            return cls(name, _PER_SECOND.get(unit or ""))
        starts = table.cells[name].astype("str").str[:8].drop_duplicates()
        a, mark, b = starts.str.extract(r"^'?(\d\d?)([-./])(\d\d?)[-./]").dropna().to_numpy().T
        a, b = a.astype(int), b.astype(int)  # the day and the month, in either order
        if table.day_first is not None:
            return cls(name, 1, day_first=table.day_first)
        if "." not in mark and (a != b).any() and max(*a, *b) <= 12:
            cause = f"with the day or the month first. Set `--data.tables.{role}.day_first`."
            raise table.fault(name, table.cells[name].notna().to_numpy(), cause)
        return cls(name, 1, day_first="." in mark or bool((a > 12).any()))

    def read(self, table: Table) -> np.ndarray:
        """``(rows,)`` seconds, NaN for no time. Midnight is left for ``unwrap``."""
        if self.day_first is None or not table.column(self.column).notna().any():
            return table.numbers(self.column) / (self.per_second or 1) + self.shift
        cells, seconds = table.cells[self.column].astype("str"), np.full(len(table.cells), np.nan)
        seconds[cells.notna().to_numpy()] = _stamp_seconds(cells, self.day_first, table.blanks)
        if (unread := np.isinf(seconds))[:-1].any() or unread.all():  # the last may be cut short
            raise table.fault(self.column, unread, "which is not a time. Use seconds or ISO dates.")
        return np.where(unread, np.nan, seconds)

    def unwrap(self, times: np.ndarray) -> np.ndarray:
        """Let times run on, in place, past midnight or the end of a 32-bit counter."""
        back = np.flatnonzero(times[1:] < times[:-1])
        for period in 86_400, 2**32 / (self.per_second or 1):
            drops = (times[back] - times[back + 1]) / period
            for row in back[(drops > 0.959) & (drops < 1.001)]:
                times[row + 1 :] += period
        return times


def read_seconds(table: Table, name: str, unit: str | None = None) -> np.ndarray:
    """A whole column of numbers, clock times or date-times as seconds."""
    clock = Clock.of(table, name, unit)
    return clock.read(table) if table.is_numeric(name) else clock.unwrap(clock.read(table))


def find_clock(table: Table, file: RoleFile) -> Clock | None:
    """The clock of a file, from its first block. With no header, the first column may be one."""
    layout, rate = file.layout, file.layout.rate_hz or table.rate_hz
    named = layout.time_column
    found = time_columns(table) if named is None else [table.require(named)]
    taken = [table.find(column) for column in (*(layout.columns or ()), file.key or "")]
    numeric = table.cells.select_dtypes("float").columns
    if not found and (table.has_header or len(numeric) < 2 or numeric[0] in taken):
        return None
    clock = Clock.of(table, found[0] if found else numeric[0], layout.time_unit, file.role)
    times = clock.read(table)
    steps = np.diff(times[np.isfinite(times)])
    # The mean step, which repeated stamps shorten and gaps do not lengthen.
    step = np.median(steps[steps > 0]) * (steps > 0).mean() if (steps > 0).any() else np.nan
    if clock.per_second is None and step > 0:
        is_excel = _EXCEL_2000 < np.nanmin(times) < _EXCEL_2100
        if rate and rate > 0:  # the unit is a power of ten
            clock = replace(clock, per_second=10.0 ** max(0, round(np.log10(step * rate))))
        elif clock.column == "timestamp" and "segment_id" in table.order and step >= 10:  # MuSe
            clock = replace(clock, per_second=1000)
        elif is_excel and step < (2e-5 if file.role == "ecg" else 9e-4):  # too fast for seconds
            clock = replace(clock, per_second=1 / 86_400, shift=-_EXCEL_1970 * 86_400)
    if not found:  # a first column must rise evenly, and not as a row number does
        is_even = step > 0 and (np.abs(steps / step - 1) < 0.5).mean() > 0.8 and steps.min() >= 0
        agrees = not rate or 0.9 < step * rate / (clock.per_second or 1) < 1.1
        return clock if is_even and agrees and (steps != 1).mean() > 0.5 else None
    # A phone stamps packets as they arrive. If the sensor has a clock, that spaces the rows.
    for name in filter(table.is_numeric, found[1:] if (steps <= 0).any() else ()):
        own = Clock.of(table, name)
        exact = own.read(table)
        if (np.diff(exact) > 0).all() and np.ptp(times - exact) < 2:
            return Clock(name, own.per_second or 1, float(np.median(times - exact)))
    return clock


def _stamp_seconds(text: pd.Series, day_first: bool, blanks: tuple[str, ...]) -> np.ndarray:
    """Date-times or times of day as seconds: NaN for a blank, infinite for any other cell.

    Parsing is slow, so the seconds are cut out as numbers, and each distinct minute is parsed once.
    """
    seconds, data = 0.0, pa.table([text], [""])[0].combine_chunks().drop_null().cast(pa.binary())
    if first := re.fullmatch(rb"([^:]*\d:\d\d:)\d\d(?:[.,]\d+|:\d{3,})?(\D.*|)", data[0].as_py()):
        begin, end = len(first[1]), -len(first[2]) or 99
        with suppress(pa.ArrowInvalid):  # some cell is laid out unlike the first
            number = pc.binary_replace_slice(pc.binary_slice(data, begin, end), 2, 3, ".")
            if pc.binary_slice(data, begin - 1, begin).unique().to_pylist() == [b":"]:
                seconds = number.cast(pa.float64()).to_numpy()
                data = pc.binary_replace_slice(data, begin, end, "00")
    coded = data.dictionary_encode()
    cells = [column_name(cell.decode()) for cell in coded.dictionary.tolist()]
    read = [np.nan if c in (*blanks, "nat", "0", "0.0") else _seconds(c, day_first) for c in cells]
    return np.take(read, coded.indices) + seconds


def _seconds(cell: str, day_first: bool) -> float:
    """One date-time or ``[h:]m:s``, whose fraction may follow a comma or a colon; else infinite."""
    cell = re.sub(r"(:\d\d:\d\d):(\d{3,})|(:\d\d),", r"\1\3.\2", cell.upper())
    if clock := re.fullmatch(r"(?:(\d{1,4}):(?=.*:[0-5]\d))?(\d{1,4}):([0-5]\d(?:\.\d+)?)", cell):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3])
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # on the order of dates
        if re.match(r"\d{4}[-./]\d\d?[-./]\d", cell):
            return pd.Timestamp(cell).timestamp()
        if re.search(r"\d[-./]\d+[-./]\d|[A-Z]{3}.*\d{4}", cell):
            return pd.to_datetime(cell, dayfirst=day_first).timestamp()
    return np.inf
