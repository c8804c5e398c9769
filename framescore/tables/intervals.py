"""Intervals of time in tables, RTTM and ELAN files, whatever they are intervals of."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from framescore.errors import InputError, listing
from framescore.role_files import RoleFile
from framescore.tables.clock import epoch_unit, read_seconds, stem_and_unit
from framescore.tables.table import Table
from framescore.tables.text import open_text

_STARTS = ("start", "starttime", "begin", "begintime", "onset", "tmin", "xmin")
_ENDS = ("end", "endtime", "stop", "stoptime", "offset", "tmax", "xmax")
_DURATIONS = ("duration", "dur")
RECORDING_NAMES = (
    "observationid",
    "recording",
    "recordingid",
    "file",
    "filename",
    "uri",
    "videoid",
)
_LONG_TURN = 100  # a typical turn is longer than this in milliseconds, and shorter in seconds

Tier = tuple[np.ndarray, list[str]]  # ``(intervals, 2)`` seconds, and each one's text


def _stem_and_unit(name: str) -> tuple[str, str | None]:
    """ELAN's exports add the format, as in ``begin time - ss.msec``."""
    return stem_and_unit(re.sub(r" - \S*ss\.ms(ec)?$", "_s", name))


def column_like(names: Iterable[str], stems: Sequence[str]) -> str | None:
    """The likeliest column with one of these names."""
    found = {_stem_and_unit(name)[0]: name for name in reversed(list(names))}
    return next((found[stem] for stem in stems if stem in found), None)


def is_edge(name: str) -> bool:
    """Whether a column is an interval's start, end or length."""
    return _stem_and_unit(name)[0] in (*_STARTS, *_ENDS, *_DURATIONS, "time")


def edge_columns(table: Table) -> tuple[str, str] | None:
    """The columns of the starts, and of the ends or else the lengths, if a table has them."""
    start, second = column_like(table.order, _STARTS), column_like(table.order, _ENDS + _DURATIONS)
    return (start, second) if start and second else None


def table_edges(
    table: Table, file: RoleFile, start: str, second: str, has_options: bool = True
) -> np.ndarray:
    """Every row's start and end in seconds, ``(rows, 2)``.

    Args:
        start: The column of starts.
        second: That of ends or of durations.
        has_options: Whether the command takes `--data.tables`, for a message's remedy.
    """
    unit = file.layout.time_unit or _stem_and_unit(table.titles[start])[1]
    unit = unit or (epoch_unit(table.numbers(start)) if table.is_numeric(start) else "s")
    starts, ends = (
        read_seconds(table, n, _stem_and_unit(n)[1] or unit or "s") for n in (start, second)
    )
    edges = np.stack(
        [starts, starts + ends if _stem_and_unit(second)[0] in _DURATIONS else ends], 1
    )
    bad = table.cells.index[~(edges[:, 0] <= edges[:, 1])]
    if line := table.lines[bad[0]] if len(bad) else table.cut_line:
        raise InputError(
            f"{file.path}: line {line} is cut short, lacks a start or an end, or ends before it "
            "starts. Correct or delete it."
        )
    remedy = f"Set {file.option('time_unit')} to ms or s."
    usual = np.quantile(np.diff(edges), 0.5, method="lower") if len(edges) and not unit else 0
    if usual >= _LONG_TURN * (10 if (edges % 1).any() else 1):
        raise InputError(
            f"{file.path}: read as seconds, a typical turn lasts {usual:g} s, so the times may be "
            f"in milliseconds. {remedy if has_options else 'Name the columns start_ms or start_s.'}"
        )
    return edges


def read_rttm(file: RoleFile) -> list[tuple[str, str, float, float]]:
    """The recording, speaker, start and end of each line of the type SPEAKER."""
    turns = []
    with open_text(file.path) as lines:
        for number, fields in enumerate(map(str.split, lines), 1):
            if not fields or re.fullmatch(r";.*|#.*|(?!SPEAKER)[A-Z/_-]{2,}", fields[0]):
                continue  # a comment, or another of the format's types
            try:
                start, length = (float(field.replace(",", ".")) for field in fields[3:5])
            except ValueError:
                start = length = np.nan
            if (
                fields[0] != "SPEAKER"
                or len(fields) < 8
                or not np.isfinite(start)
                or not length >= 0
            ):
                raise InputError(
                    f"{file.path}: line {number} is not `SPEAKER recording channel start duration "
                    "<NA> <NA> speaker`. Correct or delete it."
                )
            turns.append((fields[1], fields[7], start, start + length))
    return turns


def read_elan(file: RoleFile) -> dict[str, Tier]:
    """Every tier, with NaN for the times of an annotation that has none of its own."""
    from pympi import Eaf  # needed nowhere else

    try:
        document = Eaf(str(file.path), suppress_version_warning=True)
        tiers = {name: document.get_annotation_data_for_tier(name) for name in document.tiers}
    except Exception as error:  # pympi raises Exception itself
        raise InputError(f"{file.path}: not a whole ELAN file ({error}). Save it again.") from None
    # The annotations' time 0 is this far into the master medium, which is the first.
    origin = sum(float(m.get("TIME_ORIGIN") or 0) for m in document.media_descriptors[:1]) / 1000
    return {
        name: (
            np.array([each[:2] for each in tier], float).reshape(-1, 2) / 1000 + origin,
            [(each[2] or "").strip() for each in tier],
        )
        for name, tier in tiers.items()
    }


def read_elan_tier(file: RoleFile, usual_names: Sequence[str] = ()) -> Tier:
    """The tier that the key names, or else the only one in use, or the one of ``usual_names``."""
    tiers = read_elan(file)
    used = [name for name in tiers if tiers[name][1]] or list(tiers)[:1]
    used = [name for name in used if name.strip().lower() in usual_names] or used
    chosen = [name for name in tiers if name.strip() == file.key] if file.key else used
    if len(chosen) != 1:
        raise wrong_key(file, "has the tiers", list(tiers))
    edges, texts = tiers[chosen[0]]
    if not (edges[:, 0] <= edges[:, 1]).all():
        raise InputError(
            f"{file.path}: tier {chosen[0]!r} has annotations with no times of their own. "
            f"Name its parent tier {file.key_remedy}."
        )
    return edges, texts


def wrong_key(file: RoleFile, holds: str, known: Sequence[str]) -> InputError:
    """The error for a key that is absent or not among ``known``. ``holds`` is the verb."""
    return InputError(
        f"{file.path}: it {holds} {listing(known)}{f', not {file.key!r}' if file.key else ''}. "
        f"Name one of them {file.key_remedy}."
    )
