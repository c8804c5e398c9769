"""A table as a stream: which rows are this person's, and when each one happened."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC
from fractions import Fraction
from itertools import chain
from typing import Any

import edfio
import numpy as np
import pandas as pd

from framescore.errors import InputError, listing
from framescore.registry import is_label_role
from framescore.role_files import RoleFile
from framescore.stream import Stream, fraction
from framescore.tables import columns
from framescore.tables.clock import MAX_RATE_HZ, Clock, find_clock, time_columns
from framescore.tables.dialect import sniff
from framescore.tables.grid import regularise
from framescore.tables.reading import join_blocks, read_blocks
from framescore.tables.table import Table, column_name

ZERO_ROW_CHANNELS = 16  # so many features are never all exactly 0 by measurement
_MOST_PEOPLE = 100  # a column of more ids numbers the rows
EDF_READERS: dict[str, Any] = {".edf": edfio.read_edf, ".bdf": edfio.read_bdf}


def read_signal(file: RoleFile, one_channel: bool = False) -> Stream:
    """Read samples, features or ratings on the file's own clock. Skin is given as conductance."""
    if (given := file.samples) is not None:
        if not len(given) or (one_channel and len(given.names) != 1):
            cause = f"Give {file.role} as (samples, {1 if one_channel else 'channels'})."
            raise InputError(f"{file.path}: the array has shape {given.values.shape}. {cause}")
        return replace(given, values=mask_missing(given.values.astype(np.float32), file))
    read = _read_edf if file.path.suffix.lower() in EDF_READERS else _read_rows
    stream, table = read(file, one_channel)
    title = table.titles[stream.names[0]]
    if file.role != "eda" or not re.search(columns.RESISTANCE, title):
        return stream
    # Skin has 20 kΩ to 2 MΩ, so where no unit is given the size shows it.
    ohms = np.where(stream.values > 0, stream.values, np.nan)
    if stated := re.search(r"([km]?)(?:ilo|ega?)?[- ]?(?:ohm|ω)", title):
        prefix = stated[1]
    else:
        prefix = "" if (ohms > 1e4).mean() > 0.5 else "k" if (ohms > 10).mean() > 0.5 else "m"
    return replace(stream, values={"": 1e6, "k": 1e3, "m": 1}[prefix] / ohms)  # microsiemens


def mask_missing(values: np.ndarray, file: RoleFile) -> np.ndarray:
    """Set infinities and the layout's codes for no data to NaN, in place in float32 ``values``."""
    codes = np.array([*file.layout.missing_numbers, np.inf, -np.inf], np.float32)
    values[np.isin(values, codes)] = np.nan
    return values


def _read_edf(file: RoleFile, one_channel: bool) -> tuple[Stream, Table]:
    try:
        edf, start = EDF_READERS[file.path.suffix.lower()](file.path), 0.0
        with suppress(edfio.AnonymizedDateError):
            start = edf.startdatetime.replace(tzinfo=UTC).timestamp()
    except (ValueError, LookupError, ArithmeticError, UnboundLocalError) as error:
        raise InputError(f"{file.path}: not a whole EDF file ({error}). Copy it again.") from None
    signals = {column_name(signal.label): signal for signal in edf.signals}
    units = tuple(signal.physical_dimension for signal in signals.values())
    table = Table(file.path, (*signals,), units=units, cells=pd.DataFrame(0.0, [0], [*signals]))
    file = file.fitted(lambda column: isinstance(column, str) and table.find(column))
    names = columns.choose_columns(table, file, one_channel)
    rate, *others = {signals[name].sampling_frequency for name in names}
    if others or not edf.is_continuous:
        raise InputError(f"{file.path}: {listing(names)} have gaps or several rates. Export CSV.")
    values = np.stack([signals[name].data for name in names], axis=1, dtype=np.float32)
    return Stream(mask_missing(values, file), fraction(rate), fraction(start), tuple(names)), table


def _read_rows(whole: RoleFile, one_channel: bool, at_once: bool = False) -> tuple[Stream, Table]:
    """The first block decides on the columns. Of the others, only those and the times are kept."""
    blocks, file = one_person(*open_blocks(whole))
    first = join_blocks(blocks) if at_once else next(blocks)
    clock = find_clock(first, file)
    values, times = bytearray(), bytearray()  # which grow with no second copy
    names = columns.choose_columns(first, file, one_channel, clock)
    clock = clock or _frame_clock(first)
    for block in chain([first], blocks):
        if any(map(block.is_numeric, {*block.cells} - {*first.cells})):  # empty until now
            return _read_rows(whole, one_channel, at_once=True)
        rows = mask_missing(block.matrix(names), file)
        rows[block.numbers("success") == 0] = np.nan  # OpenFace's numbers go on with no face
        is_wide_input = len(names) >= ZERO_ROW_CHANNELS and not is_label_role(file.role)
        if is_wide_input and "success" not in block.cells:
            rows[~rows.any(axis=1)] = np.nan
        values += rows.tobytes()
        times += clock.read(block).tobytes() if clock else b""
    table = replace(first, hole_line=block.hole_line)
    rows = np.frombuffer(values, np.float32).reshape(-1, len(names))
    return place_rows(table, file, rows, tuple(names), np.frombuffer(times)), table


def open_blocks(file: RoleFile) -> tuple[Iterator[Table], RoleFile]:
    """A file's rows, and the file with the layout that applies to it."""
    table, layout = sniff(file.path, file.layout.header), file.layout
    words = [column_name(code) for code in layout.missing or () if isinstance(code, str)]
    day_first = table.day_first if layout.day_first is None else layout.day_first
    blocks = read_blocks(replace(table, blanks=(*table.blanks, *words), day_first=day_first))
    first = next(blocks)
    clocks = time_columns(first) if file.layout_is_hint else []

    def fits(column: int | str) -> bool:
        is_clock = first.find(column) in clocks and column != layout.time_column
        # Training's positions mean little in a table that names its columns and its clock.
        is_position = str(column).isdecimal() and table.has_header and bool(clocks)
        return bool(first.expand(column)) and not is_clock and not is_position

    has_unit = bool(clocks and Clock.of(first, clocks[0], role=file.role).per_second)
    file = file.fitted(fits, bool(clocks or table.rate_hz), has_unit)
    is_same = file.layout.header == layout.header
    return (chain([first], blocks), file) if is_same else open_blocks(file)


def one_person(blocks: Iterator[Table], file: RoleFile) -> tuple[Iterator[Table], RoleFile]:
    """The rows of one person or sensor, and the file without its key if that chose the rows."""
    ids = columns.person_columns(first := next(blocks))
    key = column_name(file.key) if ids and file.key and not first.find(file.key) else None

    def own_blocks() -> Iterator[Table]:
        seen: dict[str, set[str]] = defaultdict(set)
        rows = 0
        for block in chain([first], blocks):
            if key:
                block = block.rows(np.any([block.words(name) == key for name in ids], axis=0))
            rows += len(block.cells)
            for name in (name for name in ids if len(seen[name]) <= _MOST_PEOPLE):
                seen[name] |= {*block.words(name)} - {""}
                if 1 < len(seen[name]) <= min(_MOST_PEOPLE, rows / 2):
                    raise InputError(
                        f"{file.path}: column {name!r} names several people or sensors "
                        f"({listing(sorted(seen[name]))}). Name one of them {file.key_remedy}."
                    )
            if len(block.cells):
                yield block
        if not rows:
            cause = f" or column of {key!r}. Name another {file.key_remedy}" if key else ""
            raise InputError(f"{file.path}: the table has no rows{cause or '. Export it again'}.")

    return own_blocks(), replace(file, key=None) if key else file


def _frame_clock(table: Table) -> Clock | None:
    frames = (name for name in table.cells if columns.bare_name(name) in columns.FRAME_NAMES)
    return next(map(Clock, frames), None)


def place_rows(
    table: Table, file: RoleFile, values: np.ndarray, names: tuple, times: np.ndarray | None = None
) -> Stream:
    """Put ``(rows, channels)`` on the table's clock, its frame numbers or its stated rate.

    Args:
        table: The rows, or their first block.
        times: That column of every block, if ``table`` is only the first.
    """
    clock, stated, option = find_clock(table, file), file.layout.rate_hz, file.option
    counter = clock or _frame_clock(table)
    if times is None:
        times = counter.read(table) if counter else np.empty(0)
    if clock:
        stream = regularise(file.path, clock.unwrap(times), values, names)
        _check_rate(stream.rate, clock, file)
        return stream
    rate = fraction((table.rate_hz if stated is None else stated) or 0)
    if not 0 < rate <= MAX_RATE_HZ:
        rising = [n for n in table.cells if columns.is_counter(table, n, ignore_row_numbers=True)]
        other = f"or set {option('rate_hz')}, above 0 and at most {MAX_RATE_HZ:,}"
        raise InputError(
            f"{file.path}: no time column, so the rate is unknown. Name one in "
            f"{option('time_column')}, {f'such as {rising[0]!r}' if rising else other}."
        )
    start = _stated_start(table, file)
    if file.role == "labels":  # a label covers the frame that begins there
        start += 1 / (2 * rate)
    if counter:  # frame numbers, from 0 or 1, of which the lost ones have no row
        stream = regularise(file.path, (times - (0 not in times)) / float(rate), values, names)
        stride, first = round(rate / stream.rate), round(stream.start * rate)
        return Stream(stream.values, rate / max(stride, 1), start + first / rate, names)
    if table.hole_line:
        cause = "with no time column it may be a lost sample. Write NaN in its cells, or delete it"
        raise InputError(f"{file.path}: line {table.hole_line} is empty, and {cause}.")
    return Stream(values, rate, start, names)


def _check_rate(rate: Fraction, clock: Clock, file: RoleFile) -> None:
    """Refuse a rate that shows the clock's unit to have been mistaken."""
    stated, slowest = file.layout.rate_hz, 1 if file.role in ("accel", "eda", "ecg") else 0.25
    if stated and not 0.9 < rate / stated < 1.1:
        cause = f"but `rate_hz` is {stated:g}, which can be removed"
    elif rate > MAX_RATE_HZ:
        cause = f"over the limit of {MAX_RATE_HZ:,}"
    elif not clock.per_second and rate <= slowest:
        cause = "so it may be in milliseconds"
    else:
        return
    raise InputError(
        f"{file.path}: column {clock.column!r} gives {float(rate):.6g} Hz, {cause}. "
        f"Give its unit in {file.option('time_unit')}."
    )


def _stated_start(table: Table, file: RoleFile) -> Fraction:
    """The start that the lines above the rows give, read as a time column's cell is; or else 0."""
    cell = replace(table, order=("start",), cells=pd.DataFrame({"start": [table.start or 0.0]}))
    return fraction(round(float(Clock.of(cell, "start", "s", file.role).read(cell)[0]), 6))
