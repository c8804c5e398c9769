"""Which of a table's columns hold a role, and which are labels, clocks or bookkeeping."""

import logging
import re

import numpy as np

from framescore.errors import InputError, listing
from framescore.registry import is_label_role
from framescore.role_files import RoleFile
from framescore.tables.clock import Clock, stem_and_unit, time_columns
from framescore.tables.table import Table

PERSON_NAMES = {
    *("id", "name", "instancename", "subject", "subjectid", "participant", "participantid"),
    *("person", "personid", "pid", "speaker", "speakerid", "faceid"),
}
FRAME_NAMES = {"frame", "frameindex", "framenumber"}
_SENSOR_NAMES = {"sensor", "sensortype", "device", "deviceid", "channel"}
_INDEX_NAMES = {"index", "idx", "row", "framelength", "segmentid", "fold", "date", "unnamed0"}
_SPEAKING_NAMES = {"speaking", "isspeaking", "speakingstatus", "talking", "label", "labels"}
_RATING_NAMES = {"arousal", "valence", "liking", "dominance"}
_LABEL_NAMES = {*_SPEAKING_NAMES, *_RATING_NAMES, "class", "target", "goldstandard"}
RESISTANCE = r"ohm|ω|resist"
_SIGNALS = {  # patterns of a role's columns, the surest first
    "eda": (r"conduct|siemens|micromho", r"\b(eda|gsr|sc)(?![a-z]| range)", RESISTANCE),
    "ecg": (r"\be[ck]g",),
    "accel": (r"\bacc|\bxyz",),
}
_NOT_SIGNALS = {
    "accel": r"\b(batt|temp|light|lux|button|magnitude|absolute|vm\b|steps|status|rssi)",
    "raters": r"\b(mean|average|avg|median|std|stdev|sd|sem|var|variance|min|max|gold|ewe)\b",
}
# Of column titles in which @ stands for the axis's letter.
_ACCELERATION = r"acc|^gf@|^a ?@|\bm?g\b|m/\W?s\W?2"
_OTHER_AXES = r"gyr|\bmag|rot|euler|quat|deg|\brad\b|dps|grav|orient|vel|pos"
_said: set[tuple] = set()  # the choices of columns that have been warned of


def bare_name(name: str) -> str:
    """A column's name without punctuation, or a unit in brackets: ``eda (µS)`` is ``eda``."""
    return name if name.isalnum() else re.sub(r"[(\[].*|[\W_]", "", name)


def person_columns(table: Table) -> list[str]:
    """The columns that say whose each row is, or in a log of several sensors, which one's."""
    names = (n for n in table.cells if bare_name(n) in PERSON_NAMES | _SENSOR_NAMES)
    return [name for name in names if bare_name(name) in PERSON_NAMES or not table.is_numeric(name)]


def choose_columns(
    table: Table, file: RoleFile, one_channel: bool, clock: Clock | None = None
) -> list[str]:
    """The columns that hold this role. A label, an index or the ``clock`` is never an input."""
    remedy = f"Name them in {file.option('columns')}."
    bare = {name: bare_name(name) for name in table.order}
    own = _SPEAKING_NAMES if file.role == "labels" else {file.role.removesuffix("_raters")}
    is_input = not is_label_role(file.role)
    labels = {name for column in file.label_columns or () for name in table.expand(column)}
    others = _LABEL_NAMES if is_input else ((_SPEAKING_NAMES - {"label"}) | _RATING_NAMES) - own
    labels |= {name for name in table.order if bare[name] in others}
    skipped = {clock and clock.column, *time_columns(table), *labels}
    skipped |= {"success", "confidence"} if "success" in table.cells else set()  # OpenFace's
    ids = {*PERSON_NAMES, *FRAME_NAMES, *_INDEX_NAMES}
    rest = [n for n in table.order if n not in skipped and stem_and_unit(n)[0] not in ids]
    if named := file.named_columns:
        names = []
        for column in named:  # a pattern or a range passes over labels and clocks
            several = [] if table.find(column) else table.expand(column)
            names += [n for n in several if n not in skipped] or [table.require(column)]
        names = list(dict.fromkeys(names))
        if is_input and (taken := labels.intersection(names)):
            raise InputError(f"{file.path}: column {listing(taken)} is a label, not an input.")
        if not file.layout_is_hint or file.key or "columns" in file.given_options:
            rest = []  # the user's own choice
    elif not (names := [name for name in table.order if bare[name] in own]):
        names = _signals(table, file, rest, is_timed=clock is not None)
        is_told_apart = table.has_header and labels
        if file.label_columns is not None and (not is_told_apart or _has_flags(table, names)):
            raise InputError(
                f"{file.path}: it holds both {file.role} and labels, and which columns are the "
                f"{file.role} is unclear. {remedy}"
            )
    if not names or (one_channel and len(names) > 1):
        raise InputError(
            f"{file.path}: expected {'one column' if one_channel else 'numeric columns'} of "
            f"{file.role}, and found {listing(names) or 'none among ' + listing(table.order)}. "
            + (f"Name one {file.key_remedy}." if one_channel else remedy)
        )
    if is_input or not one_channel:
        _warn_of_unused(table, file, names, [name for name in rest if name not in names])
    return names


def _warn_of_unused(table: Table, file: RoleFile, used: list[str], unused: list[str]) -> None:
    """Name the numeric or empty columns that were left out, once for files of one kind."""
    empty = {n for n in unused if n not in table.cells and not re.match(r"unnamed: |\d+$", n)}
    left_out = [name for name in unused if name in empty or table.is_numeric(name)]
    if left_out and (kind := (file.role, *used, None, *left_out)) not in _said:
        _said.add(kind)
        logging.getLogger(__name__).warning(
            f"{file.path} and files like it: took {listing(used, 6)} as {file.role}, and left out "
            f"column {listing(left_out)}. To choose yourself, set {file.option('columns')}."
        )


def _has_flags(table: Table, names: list[str]) -> bool:
    """Whether a column holds just 0 and 1, as someone else's labels would."""
    return any({*np.unique(np.nan_to_num(table.numbers(name)))} == {0, 1} for name in names)


def _signals(table: Table, file: RoleFile, names: list[str], is_timed: bool) -> list[str]:
    """The measurements of this role among ``names``."""
    numeric = [name for name in names if table.is_numeric(name)]
    if file.role == "labels" and not numeric:
        return [name for name in names if name in table.cells]  # yes and no
    titles = {name: table.titles[name].replace("_", " ") for name in numeric}
    if file.role == "accel" and (axes := _axes(titles)):
        return axes
    for pattern in _SIGNALS.get(file.role, ()):
        if found := [name for name in numeric if re.search(pattern, titles[name])]:
            return found
    other = _NOT_SIGNALS.get(file.role.rpartition("_")[2], r"\bbatt")
    numeric = [name for name in numeric if not re.search(other, titles[name])] or numeric
    kept = [name for name in numeric if len(numeric) < 2 or not is_counter(table, name)]
    # Loggers that write no header put the axes first, then a gyroscope, light or temperature.
    is_logger = file.role == "accel" and is_timed and not table.has_header and len(kept) < 13
    return kept[:3] if is_logger else kept


def _axes(titles: dict[str, str]) -> list[str]:
    """The accelerometer's three among columns whose titles differ only in an x, a y and a z."""
    names = {title: name for name, title in titles.items()}
    triples: dict[str, list[str]] = {}
    for title in names:
        for mark in re.finditer("x", title):
            form = f"{title[: mark.start()]}@{title[mark.end() :]}"
            axes = [names.get(form.replace("@", axis), "") for axis in "xyz"]
            if all(axes) and not re.search(_OTHER_AXES, form):
                triples[form] = axes
    forms = [form for form in triples if re.search(_ACCELERATION, form) or bare_name(form) == ""]
    if forms:  # those with gravity taken out come last
        return triples[min(forms, key=lambda form: bool(re.search("user|lin|free", form)))]
    return next(iter(triples.values())) if len(triples) == 1 else []


def is_counter(table: Table, name: str, ignore_row_numbers: bool = False) -> bool:
    """Whether a column is an index or a clock under any name, and so gives away elapsed time."""
    values = table.numbers(name) if table.is_numeric(name) else np.empty(0)
    values = values[np.isfinite(values)]
    if len(values) < 20:  # so few may rise by chance
        return False
    steps = np.diff(values)
    if steps.min() < 0 or (ignore_row_numbers and np.median(steps) == 1):
        return False
    return (steps > 0).mean() > 0.5 or values[0] > 1e9
