"""A table as a stream: which columns are the signal, and when each row happened."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from framescore.data.clock import read_seconds, regularise, stem_and_unit, time_columns
from framescore.data.recording import LABEL_ROLES, Layout, RoleFile
from framescore.data.tables import Table, read_table
from framescore.errors import InputError, listing
from framescore.stream import Stream, fraction

_PERSON_NAMES = {"id", "name", "instancename", "subject", "subjectid", "participant", "faceid"}
_INDEX_NAMES = _PERSON_NAMES | {
    *("index", "idx", "row", "frame", "frameindex", "framenumber", "framelength", "sample"),
    *("segmentid", "fold", "date", "success", "confidence"),
}
_LABEL_NAMES = {
    *("label", "labels", "class", "speaking", "target"),
    *("arousal", "valence", "liking", "dominance", "goldstandard"),
}
_ZERO_ROW_CHANNELS = 16  # so many features are never all exactly 0 by measurement


def read_signal(file: RoleFile, one_channel: bool = False) -> Stream:
    """Read a table of samples, features or ratings on the file's own clock."""
    table, file = open_table(file)
    names = choose_columns(table, file, one_channel)
    if not len(table.cells):
        raise InputError(f"{file.path}: the table has no rows.")
    values = np.stack([table.numbers(name) for name in names], axis=1)
    values[np.isin(values, [v for v in file.layout.missing or () if not isinstance(v, str)])] = (
        np.nan
    )
    if "success" in table.cells:  # OpenFace leaves numbers in the rows where it lost the face
        values[table.numbers("success") == 0] = np.nan
    if len(names) >= _ZERO_ROW_CHANNELS:
        values[~values.any(axis=1)] = np.nan
    return place_rows(table, file, values.astype(np.float32), tuple(names))


def open_table(file: RoleFile) -> tuple[Table, RoleFile]:
    """Read the file, and settle which layout applies to it."""
    table, layout = read_table(file.path, file.layout.header), file.layout
    if file.layout_is_hint:
        named = [*(layout.columns or ()), layout.time_column]
        fits = all(
            table.find(column) and not (isinstance(column, int) and time_columns(table))
            for column in named
            if column is not None
        )
        if not fits:
            return table, replace(file, layout=Layout())
        if time_columns(table) and layout.time_column is None:
            return table, replace(file, layout=replace(layout, rate_hz=None))
    return table, file


def choose_columns(table: Table, file: RoleFile, one_channel: bool) -> list[str]:
    """The columns that hold this role. A label or an index is never taken as an input."""
    remedy = f"Name them in `data.tables.{file.role}.columns`."
    labels = {table.find(column) for column in file.label_columns or ()}
    if file.role not in LABEL_ROLES:
        labels |= {name for name in table.order if stem_and_unit(name)[0] in _LABEL_NAMES}
    own_names = {"speaking", "labels", "label"} if file.role == "labels" else {file.role}
    own = [name for name in table.order if name.split(" (")[0].split(" [")[0] in own_names]
    if named := ([file.key] if file.key else file.layout.columns):
        names = [table.require(column) for column in named]
        if taken := labels.intersection(names):
            raise InputError(f"{file.path}: column {listing(taken)} is a label, not an input.")
    elif own:
        names = own
    elif file.label_columns is not None and not (table.has_header and labels - {None}):
        raise InputError(
            f"{file.path}: it holds both {file.role} and labels, and which columns are the "
            f"{file.role} is unclear. {remedy}"
        )
    else:
        other_ratings = {"arousal", "valence"} - {file.role}
        names = [n for n in _candidates(table, file.layout) if n not in labels | other_ratings]
    if not names or (one_channel and len(names) > 1):
        raise InputError(
            f"{file.path}: expected {'one column' if one_channel else 'numeric columns'} of "
            f"{file.role}, and found {listing(names) or 'none among ' + listing(table.order)}. "
            + remedy
        )
    return names


def _candidates(table: Table, layout: Layout) -> list[str]:
    clocks = time_columns(table)
    if layout.time_column is not None:
        clocks.append(table.require(layout.time_column))
    names = [
        name
        for name in table.cells
        if name not in clocks
        and stem_and_unit(name)[0] not in _INDEX_NAMES
        and not name.startswith("unnamed: ")
        and table.is_numeric(name)
    ]
    return [name for name in names if len(names) == 1 or not _is_counter(table, name)]


def _is_counter(table: Table, name: str) -> bool:
    """Whether a column is an index or a clock under any name: it would give away elapsed time."""
    if len(table.cells) < 20:
        return False
    steps = np.diff(table.numbers(name))
    steps = steps[np.isfinite(steps)]
    if not len(steps) or steps.min() < 0:
        return False
    leads = not table.has_header and name == table.order[0] and (steps > 0).mean() > 0.5
    return bool(leads or (steps[0] > 0 and np.allclose(steps, steps[0], rtol=1e-3)))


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
    layout = file.layout
    found = time_columns(table)
    if layout.time_column is not None:
        found = [table.require(layout.time_column)]
    if found:
        times = read_seconds(table, found[0], layout.time_unit)
        _refuse_several_people(table, times)
        stream = regularise(file.path, times, values, names)
        _check_rate(file, found[0], stream.rate)
        return stream
    if not layout.rate_hz or layout.rate_hz < 0:
        raise InputError(
            f"{file.path}: no time column, so the sampling rate is unknown. Add a `time` column "
            f"or set `data.tables.{file.role}.rate_hz`."
        )
    if len(holes := np.flatnonzero(np.diff(table.cells.index) > 1)):
        raise InputError(
            f"{file.path}: row {table.cells.index[holes[0]] + 2} is empty, and with no time column "
            "it may be a lost sample or a spacer. Delete it, or add a `time` column."
        )
    rate = fraction(layout.rate_hz)
    return Stream(values, rate, first_row_centre / rate, names)


def _refuse_several_people(table: Table, times: np.ndarray) -> None:
    for name in table.cells:
        if stem_and_unit(name)[0] in _PERSON_NAMES:
            people = table.cells[name].dropna().unique()
            if 1 < len(people) < len(times) / 2 and len(np.unique(times)) < 0.9 * len(times):
                raise InputError(
                    f"{table.path}: column {name!r} names several people ({listing(people)}) at "
                    "the same times. Save one file for each."
                )


def _check_rate(file: RoleFile, column: str, rate: Fraction) -> None:
    stated, remedy = file.layout.rate_hz, f"`data.tables.{file.role}.time_unit`"
    if stated and not 0.9 < rate / stated < 1.1:
        raise InputError(
            f"{file.path}: column {column!r} gives {float(rate):.6g} Hz, but `rate_hz` is "
            f"{stated:g}. Remove `rate_hz`, or set {remedy}."
        )
    if rate <= Fraction(1, 4) and not (file.layout.time_unit or stem_and_unit(column)[1]):
        raise InputError(
            f"{file.path}: read as seconds, column {column!r} has one row every "
            f"{float(1 / rate):.6g} s, so it may be in milliseconds. Set {remedy}."
        )
