"""Which of a table's columns hold a role, and which are labels, clocks or bookkeeping."""

import logging
import re

import numpy as np

from framescore.errors import InputError, listing
from framescore.registry import is_label_role
from framescore.role_files import RoleFile
from framescore.tables.clock import stem_and_unit, time_columns
from framescore.tables.reading import Table

PERSON_NAMES = {
    *("id", "name", "instancename", "subject", "subjectid", "participant", "participantid"),
    *("person", "personid", "pid", "speaker", "speakerid", "faceid"),
}
FRAME_NAMES = {"frame", "frameindex", "framenumber"}
_INDEX_NAMES = {
    *PERSON_NAMES,
    *FRAME_NAMES,
    *("index", "idx", "row", "framelength", "segmentid", "fold", "date", "success", "unnamed0"),
}
_SPEAKING_NAMES = {"speaking", "isspeaking", "speakingstatus", "talking", "label", "labels"}
_RATING_NAMES = {"arousal", "valence", "liking", "dominance"}
_LABEL_NAMES = {*_SPEAKING_NAMES, *_RATING_NAMES, "class", "target", "goldstandard"}
_COUNTER_ROWS = 20  # over fewer, a signal may only rise by chance

_log = logging.getLogger(__name__)


def bare_name(name: str) -> str:
    """A column's name without punctuation, or a unit in brackets: ``eda (µS)`` is ``eda``."""
    return name if name.isalnum() else re.sub(r"[(\[].*|[\W_]", "", name)


def choose_columns(table: Table, file: RoleFile, one_channel: bool) -> list[str]:
    """The columns that hold this role. A label or an index is never taken as an input."""
    remedy = f"Name them in `data.tables.{file.role}.columns`."
    bare = {name: bare_name(name) for name in table.order}
    own = _SPEAKING_NAMES if file.role == "labels" else {file.role.removesuffix("_raters")}
    is_input = not is_label_role(file.role)
    labels = {table.find(column) for column in file.label_columns or ()} - {None}
    foreign = _LABEL_NAMES if is_input else (_SPEAKING_NAMES - {"label"} | _RATING_NAMES) - own
    known = {name for name in table.order if bare[name] in foreign}
    if named := ([file.key] if file.key else file.layout.columns):
        names = [table.require(column) for column in named]
        if is_input and (taken := (labels | known).intersection(names)):
            raise InputError(f"{file.path}: column {listing(taken)} is a label, not an input.")
    elif not (names := [name for name in table.order if bare[name] in own]):
        names = _candidates(
            table, file, [n for n in table.order if n not in labels and n not in known]
        )
        if file.label_columns is not None and not (
            table.has_header and (labels or known) and not _has_flags(table, names)
        ):
            raise InputError(
                f"{file.path}: it holds both {file.role} and labels, and which columns are the "
                f"{file.role} is unclear. {remedy}"
            )
        if file.role == "accel" and len({re.sub("[xyz]", "", name) for name in names}) == 1:
            names.sort()  # a model takes axes by position
    if not names or (one_channel and len(names) > 1):
        raise InputError(
            f"{file.path}: expected {'one column' if one_channel else 'numeric columns'} of "
            f"{file.role}, and found {listing(names) or 'none among ' + listing(table.order)}. "
            + (f"Name it in the manifest's `{file.role}_key` column." if one_channel else remedy)
        )
    return names


def _has_flags(table: Table, names: list[str]) -> bool:
    """Whether a column holds just 0 and 1, as someone else's labels would."""
    return any({*np.unique(np.nan_to_num(table.numbers(name)))} == {0, 1} for name in names)


def _candidates(table: Table, file: RoleFile, names: list[str]) -> list[str]:
    """The measurements among ``names``. It warns of any that it leaves out on their content."""
    skipped, filled = set(time_columns(table)), set(table.filled)
    if file.layout.time_column is not None:
        skipped.add(table.require(file.layout.time_column))
    if "success" in filled:
        skipped.add("confidence")  # OpenFace's, in its own tracking
    names = [n for n in names if n not in skipped and stem_and_unit(n)[0] not in _INDEX_NAMES]
    numeric = [name for name in names if table.is_numeric(name)]
    if file.role == "labels" and not numeric:
        return [name for name in names if name in filled]  # yes and no
    counters = _counters(table, numeric) if len(numeric) > 1 else []
    empty = [n for n in names if n not in filled and not n.startswith("unnamed: ")]
    for left_out, reason in (counters, "only rises, like an index"), (empty, "is empty"):
        if left_out and table.has_header:
            _log.warning(
                f"{file.path}: left out column {listing(left_out)}, which {reason}. To choose "
                f"yourself, set `data.tables.{file.role}.columns`."
            )
    return [name for name in numeric if name not in counters]


def _counters(table: Table, names: list[str]) -> list[str]:
    """Indices and clocks under any name: they would give away elapsed time."""
    if len(table.cells) < _COUNTER_ROWS:
        return []
    top = table.top(_COUNTER_ROWS).matrix(names, np.float64)
    found = []
    for position in np.flatnonzero(~(np.diff(top, axis=0) < 0).any(axis=0)):
        values = table.numbers(names[position])
        values = values[np.isfinite(values)]
        steps = np.diff(values)
        # In float32, epoch times rise only every two minutes.
        if len(steps) and steps.min() >= 0 and ((steps > 0).mean() > 0.5 or values[0] > 1e9):
            found.append(names[position])
    return found
