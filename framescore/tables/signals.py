"""A table as a stream: which rows are this person's, and when each one happened."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from framescore.errors import InputError, listing
from framescore.registry import is_label_role
from framescore.role_files import Layout, RoleFile
from framescore.stream import Stream, fraction
from framescore.tables.clock import (
    is_time_name,
    read_seconds,
    regularise,
    stem_and_unit,
    time_columns,
)
from framescore.tables.columns import FRAME_NAMES, PERSON_NAMES, bare_name, choose_columns
from framescore.tables.reading import Table, column_name, read_table

MAX_RATE_HZ = 50_000
ZERO_ROW_CHANNELS = 16  # so many features are never all exactly 0 by measurement
_SENSOR_NAMES = {"sensor", "sensortype", "device", "deviceid", "channel"}
SEWA_COLUMNS = ("name", "timestamp", "arousal", "valence", "liking")


def read_signal(file: RoleFile, one_channel: bool = False) -> Stream:
    """Read a table of samples, features or ratings on the file's own clock."""
    if file.samples is not None:
        return _from_memory(file, file.samples, one_channel)
    table, file = one_person(*open_table(file, single_precision=True))
    names = choose_columns(table, file, one_channel)
    values = table.matrix(names)
    if codes := [code for code in file.layout.missing or () if not isinstance(code, str)]:
        values[np.isin(values, np.array(codes, np.float32))] = np.nan
    if "success" in table.cells:  # OpenFace leaves numbers in the rows where it lost the face
        values[table.numbers("success") == 0] = np.nan
    elif len(names) >= ZERO_ROW_CHANNELS and not is_label_role(file.role):
        suspects = np.flatnonzero(values[:, 0] == 0)
        values[suspects[~values[suspects].any(axis=1)]] = np.nan
    return place_rows(table, file, values, tuple(names))


def _from_memory(file: RoleFile, samples: Stream, one_channel: bool) -> Stream:
    if not len(samples) or (one_channel and len(samples.names) != 1):
        raise InputError(
            f"{file.path}: the array has shape {samples.values.shape}. Give {file.role} as "
            f"(samples, {1 if one_channel else 'channels'})."
        )
    values = samples.values.astype(np.float32)
    codes = [code for code in file.layout.missing or () if not isinstance(code, str)]
    values[np.isinf(values) | np.isin(values, np.array(codes, np.float32))] = np.nan
    return replace(samples, values=values)


def open_table(file: RoleFile, single_precision: bool = False) -> tuple[Table, RoleFile]:
    """Read the file, and settle which layout applies to it.

    With ``single_precision``, only the columns that may be clocks or ids are kept as float64.
    """
    layout = file.layout
    clock = layout.time_column
    clock = column_name(clock) if isinstance(clock, str) else clock

    def is_precise(position: int, name: str) -> bool:
        exact = is_time_name(name) or bare_name(name) in PERSON_NAMES | FRAME_NAMES
        return exact or not single_precision or clock in (position, name)

    table = read_table(file.path, layout.header, is_precise=is_precise)
    if file.layout_is_hint:
        named = [*(layout.columns or ()), layout.time_column]
        timed = bool(time_columns(table))
        if not all(
            table.find(column) and not (isinstance(column, int) and timed)
            for column in named
            if column is not None
        ):
            given = Layout(**{name: getattr(layout, name) for name in file.given_options})
            return open_table(replace(file, layout=given, layout_is_hint=False), single_precision)
        if timed and layout.time_column is None and "rate_hz" not in file.given_options:
            file = replace(file, layout=replace(layout, rate_hz=None))
    words = [column_name(code) for code in layout.missing or () if isinstance(code, str)]
    table = replace(table, blanks=(*table.blanks, *words))
    return _with_sewa_names(table) if is_label_role(file.role) else table, file


def _with_sewa_names(table: Table) -> Table:
    """Some of SEWA's label files lack their header."""
    if table.has_header or len(table.filled) != len(SEWA_COLUMNS) or table.is_numeric("0"):
        return table
    steps = np.diff(table.numbers("1")[:20]) if table.is_numeric("1") else np.zeros(1)
    if not np.allclose(steps, 0.1, atol=1e-4):
        return table
    cells = table.cells.rename(columns=dict(zip(table.order, SEWA_COLUMNS, strict=False)))
    cells["timestamp"] = cells["timestamp"].astype(float).round(3)  # it was read as float32
    return replace(table, cells=cells, order=SEWA_COLUMNS)


def one_person(table: Table, file: RoleFile) -> tuple[Table, RoleFile]:
    """Where the key names someone in a column of ids: their rows, and the file without its key."""
    if not len(table.cells):
        raise InputError(f"{file.path}: the table has no rows. Export it again.")
    if file.key is None or table.find(file.key):
        return table, file
    for name in _person_columns(table):
        if (theirs := table.words(name) == column_name(file.key)).any():
            return replace(table, cells=table.cells[theirs]), replace(file, key=None)
    return table, file


def _person_columns(table: Table) -> list[str]:
    """The columns that say whose each row is, or in a log of several sensors, which one's."""
    return [
        name
        for name in table.filled
        if bare_name(name) in PERSON_NAMES
        or (bare_name(name) in _SENSOR_NAMES and not table.is_numeric(name))
    ]


def place_rows(
    table: Table,
    file: RoleFile,
    values: np.ndarray,
    names: tuple[str, ...],
    first_row_centre: Fraction = Fraction(0),
) -> Stream:
    """Give ``(rows, channels)`` the table's times.

    Args:
        table: Where the values came from.
        file: Its role and layout.
        values: One row for each of the table's.
        names: The channels' names.
        first_row_centre: In rows, for a table with no time column.
    """
    _refuse_several_people(table, file)
    layout = file.layout
    found = (
        time_columns(table) if layout.time_column is None else [table.require(layout.time_column)]
    )
    if not found and _is_empatica(table, values):
        start, rate = read_table(file.path).numbers("0")[:2].tolist()  # again, for its precision
        return Stream(values[2:], fraction(rate), fraction(start), names)
    if not found:
        return _place_by_rate(table, file, values, names, first_row_centre)
    unit = layout.time_unit or stem_and_unit(found[0])[1]
    times = read_seconds(table, found[0], unit)
    is_muse = found[0] == "timestamp" and "segment_id" in table.order
    if is_muse and not unit and len(times) > 1 and np.median(np.diff(times)) >= 10:
        unit, times = "ms", times / 1000
    stream = regularise(file.path, times, values, names)
    _check_rate(
        file, found[0], stream.rate, unit_is_known=bool(unit) or not table.is_numeric(found[0])
    )
    return stream


def _is_empatica(table: Table, values: np.ndarray) -> bool:
    """Whether the first row is the start in epoch seconds and the second the rate, as on an E4."""
    if table.has_header or len(values) < 3 or values.shape[1] != len(table.filled):
        return False
    start, rate, sample = values[:3].real
    return bool(
        ((start > 1e9) & (start < 1e10) & np.isin(rate, (1, 4, 32, 64)) & (sample < 1e6)).all()
    )


def _place_by_rate(
    table: Table, file: RoleFile, values: np.ndarray, names: tuple[str, ...], centre: Fraction
) -> Stream:
    option = f"`data.tables.{file.role}.rate_hz`"
    if file.layout.rate_hz is None:
        raise InputError(
            f"{file.path}: no time column, so the sampling rate is unknown. Add a `time` column "
            f"or name one with {file.option('time_column')}, or set {option}."
        )
    if not 0 < file.layout.rate_hz <= MAX_RATE_HZ:
        raise InputError(f"{file.path}: {option} must be above 0 and at most {MAX_RATE_HZ:,}.")
    rate = fraction(file.layout.rate_hz)
    if counted := [name for name in table.filled if bare_name(name) in FRAME_NAMES]:
        frames = table.numbers(counted[0])
        frames -= 0 if (frames == 0).any() else 1
        stream = regularise(file.path, frames / float(rate), values, names)
        # Lost frames have no row. The stated rate is exact, and the fitted one only close.
        stride, first = (round(x) for x in (rate / stream.rate, stream.start * rate))
        return Stream(stream.values, rate / max(stride, 1), (first + centre) / rate, names)
    if table.hole_line:
        raise InputError(
            f"{file.path}: line {table.hole_line} is empty, and with no time column it may be a "
            "lost sample or a spacer. Write NaN in its cells, or delete it."
        )
    return Stream(values, rate, centre / rate, names)


def _refuse_several_people(table: Table, file: RoleFile) -> None:
    for name in _person_columns(table):
        cells = table.cells[name].dropna().unique()
        if len(cells) > min(100, len(table.cells) / 2):
            continue  # it numbers the rows or the packets
        if len(people := sorted({column_name(str(c)).removesuffix(".0") for c in cells})) > 1:
            raise InputError(
                f"{table.path}: column {name!r} names several people or sensors "
                f"({listing(people)}). Name one of them in the manifest's `{file.role}_key` column."
            )


def _check_rate(file: RoleFile, column: str, rate: Fraction, unit_is_known: bool) -> None:
    stated, remedy = file.layout.rate_hz, f"`data.tables.{file.role}.time_unit`"
    if stated and not 0.9 < rate / stated < 1.1:
        raise InputError(
            f"{file.path}: column {column!r} gives {float(rate):.6g} Hz, but `rate_hz` is "
            f"{stated:g}. Remove `rate_hz`, or set {remedy}."
        )
    if rate > MAX_RATE_HZ:
        raise InputError(
            f"{file.path}: column {column!r} gives {float(rate):.6g} Hz, over the limit of "
            f"{MAX_RATE_HZ:,}. If it counts days, as a spreadsheet's dates do, save it as seconds."
        )
    if rate <= (1 if file.role == "accel" else Fraction(1, 4)) and not (unit_is_known or stated):
        raise InputError(
            f"{file.path}: read as seconds, column {column!r} has one row every "
            f"{float(1 / rate):.6g} s, so it may be in milliseconds. Set {remedy}."
        )
