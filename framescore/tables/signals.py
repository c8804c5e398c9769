"""A table as a stream: which rows are this person's, and when each one happened."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC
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
from framescore.tables.reading import joined, read_blocks
from framescore.tables.table import Table, column_name

ZERO_ROW_CHANNELS = 16  # so many features are never all exactly 0 by measurement
EDF_READERS: dict[str, Any] = {".edf": edfio.read_edf, ".bdf": edfio.read_bdf}


def read_signal(file: RoleFile, one_channel: bool = False) -> Stream:
    """Read samples, features or ratings on the file's own clock. Skin is given as conductance."""
    if (given := file.samples) is not None:
        if not len(given) or (one_channel and len(given.names) != 1):
            cause = f"Give {file.role} as (samples, {1 if one_channel else 'channels'})."
            raise InputError(f"{file.path}: the array has shape {given.values.shape}. {cause}")
        return replace(given, values=_masked(given.values.astype(np.float32), file))
    read = _read_edf if file.path.suffix.lower() in EDF_READERS else _read_rows
    stream, table = read(file, one_channel)
    title = table.titles[stream.names[0]]
    if file.role != "eda" or not re.search(columns.RESISTANCE, title):
        return stream
    # Skin has 20 kΩ to 2 MΩ, so where no unit is given the size shows it.
    ohms = np.where(stream.values > 0, stream.values, np.nan)
    likely = "" if (ohms > 1e4).mean() > 0.5 else "k" if (ohms > 10).mean() > 0.5 else "m"
    prefix = [*re.findall(r"([km]?)(?:ilo|ega?)?[- ]?(?:ohm|ω)", title), likely][0]
    return replace(stream, values={"": 1e6, "k": 1e3, "m": 1}[prefix] / ohms)


def _masked(values: np.ndarray, file: RoleFile) -> np.ndarray:
    codes = [code for code in file.layout.missing or () if not isinstance(code, str)]
    values[np.isin(values, np.array([*codes, np.inf, -np.inf], np.float32))] = np.nan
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
    return Stream(values, fraction(rate), fraction(start), tuple(names)), table


def _read_rows(whole: RoleFile, one_channel: bool, at_once: bool = False) -> tuple[Stream, Table]:
    """The first block decides on the columns. Of the others, only those and the times are kept."""
    blocks, file = one_person(*open_blocks(whole))
    first = joined(blocks) if at_once else next(blocks)
    clock, values, times = find_clock(first, file), bytearray(), bytearray()
    names = columns.choose_columns(first, file, one_channel, clock)
    clock = clock or _frame_clock(first)
    for block in chain([first], blocks):
        if any(map(block.is_numeric, {*block.cells} - {*first.cells})):
            return _read_rows(whole, one_channel, at_once=True)
        rows = _masked(block.matrix(names), file)
        rows[block.numbers("success") == 0] = np.nan  # OpenFace's numbers go on with no face
        if len(names) >= ZERO_ROW_CHANNELS and not is_label_role(file.role):
            rows[~rows.any(axis=1) & ("success" not in block.cells)] = np.nan
        values += rows.tobytes()  # which grows with no second copy
        times += clock.read(block).tobytes() if clock else b""
    table, rows = replace(first, hole_line=block.hole_line), np.frombuffer(values, np.float32)
    return place_rows(table, file, rows.reshape(-1, len(names)), (*names,), times), table


def open_blocks(file: RoleFile) -> tuple[Iterator[Table], RoleFile]:
    """A file's rows, and the file with the layout that applies to it."""
    table, layout = sniff(file.path, file.layout.header), file.layout
    words = [column_name(code) for code in layout.missing or () if isinstance(code, str)]
    day_first = table.day_first if layout.day_first is None else layout.day_first
    blocks = read_blocks(replace(table, blanks=(*table.blanks, *words), day_first=day_first))
    first = next(blocks)
    clocks = time_columns(first) if file.layout_is_hint else []

    def fits(column: int | str) -> bool:  # a position means little where there are names
        is_clock = first.find(column) in clocks and column != layout.time_column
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

    def theirs(seen: dict[str, set[str]], rows: int = 0) -> Iterator[Table]:
        for block in chain([first], blocks):
            if key:
                block = block.rows(np.any([block.words(name) == key for name in ids], axis=0))
            rows += len(block.cells)
            for name in (name for name in ids if len(seen[name]) <= 100):  # more number the rows
                seen[name] |= {*block.words(name)} - {""}
                if 1 < len(seen[name]) <= min(100, rows / 2):
                    raise InputError(
                        f"{file.path}: column {name!r} names several people or sensors "
                        f"({listing(sorted(seen[name]))}). Name one of them {file.key_remedy}."
                    )
            yield from [block] if len(block.cells) else []
        if not rows:
            cause = f" or column of {key!r}. Name another {file.key_remedy}" if key else ""
            raise InputError(f"{file.path}: the table has no rows{cause or '. Export it again'}.")

    return theirs(defaultdict(set)), replace(file, key=None) if key else file


def _frame_clock(table: Table) -> Clock | None:
    frames = (name for name in table.cells if columns.bare_name(name) in columns.FRAME_NAMES)
    return next(map(Clock, frames), None)


def place_rows(
    table: Table, file: RoleFile, values: np.ndarray, names: tuple, read: Any = b""
) -> Stream:
    """Give ``(rows, channels)`` the table's times, or those already ``read`` from all blocks."""
    clock, stated, option = find_clock(table, file), file.layout.rate_hz, file.option
    counter = clock or _frame_clock(table)
    times = counter.read(table) if counter and not read else np.frombuffer(read)
    if clock:
        stream = regularise(file.path, clock.unwrap(times), values, names)
        slowest = 0 if clock.per_second else 1 if file.role in ("accel", "eda", "ecg") else 0.25
        cause = "so it may be in milliseconds" if stream.rate <= slowest else ""
        cause = f"over the limit of {MAX_RATE_HZ:,}" if stream.rate > MAX_RATE_HZ else cause
        if stated and not 0.9 < stream.rate / stated < 1.1:
            cause = f"but `rate_hz` is {stated:g}, which can be removed"
        if cause:
            gives = f"column {clock.column!r} gives {float(stream.rate):.6g} Hz, {cause}"
            raise InputError(f"{file.path}: {gives}. Give its unit in {option('time_unit')}.")
        return stream
    rate = fraction((table.rate_hz if stated is None else stated) or 0)
    if not 0 < rate <= MAX_RATE_HZ:
        rising = [f"such as {n!r}" for n in table.cells if columns.is_counter(table, n, True)]
        other = [*rising, f"or set {option('rate_hz')}, above 0 and at most {MAX_RATE_HZ:,}"][0]
        remedy = f"Name one in {option('time_column')}, {other}."
        raise InputError(f"{file.path}: no time column, so the rate is unknown. {remedy}")
    above = replace(table, order=("start",), cells=pd.DataFrame({"start": [table.start or 0.0]}))
    seconds = Clock.of(above, "start", "s", file.role).read(above)[0]
    start = fraction(round(float(seconds), 6))
    start += (file.role == "labels") / (2 * rate)  # a label covers the frame that begins there
    if counter:  # frames, from 0 or 1, of which the lost ones have no row
        stream = regularise(file.path, (times - (0 not in times)) / float(rate), values, names)
        stride, first = (round(x) for x in (rate / stream.rate, stream.start * rate))
        return Stream(stream.values, rate / max(stride, 1), start + first / rate, names)
    if table.hole_line:
        cause = "with no time column it may be a lost sample. Write NaN in its cells, or delete it"
        raise InputError(f"{file.path}: line {table.hole_line} is empty, and {cause}.")
    return Stream(values, rate, start, names)
