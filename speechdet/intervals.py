"""Speaking turns from tables, RTTM, TextGrid and ELAN files."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from framescore.errors import InputError, listing
from framescore.role_files import RoleFile
from framescore.stream import Stream
from framescore.tables.clock import epoch_unit, read_seconds, stem_and_unit
from framescore.tables.columns import PERSON_NAMES, bare_name
from framescore.tables.reading import Table, column_name, open_text
from speechdet.label_values import (
    NAME,
    STATE_WORDS,
    rasterise,
    rasterise_values,
    speaking_values,
    transcript_values,
)

_STARTS = ("start", "starttime", "begin", "begintime", "onset", "tmin", "xmin")
_ENDS = ("end", "endtime", "stop", "stoptime", "offset", "tmax", "xmax")
_STATES = (NAME, "isspeaking", "label", "labels", "class", "state", "status", "activity", "event")
_TRANSCRIPTS = ("text", "transcript", "annotation", "utterance", "word")


def _stem_and_unit(name: str) -> tuple[str, str | None]:
    """ELAN's exports add the format, as in ``begin time - ss.msec``."""
    return stem_and_unit(re.sub(r" - \S*ss\.msec?$", "", name))


def _column_like(table: Table, stems: Sequence[str]) -> str | None:
    """The likeliest column with one of these names."""
    found = {_stem_and_unit(name)[0]: name for name in reversed(table.order)}
    return next((found[stem] for stem in stems if stem in found), None)


def table_turns(table: Table, file: RoleFile) -> Stream | None:
    """The turns that a table lists, or None if it has a row for each frame instead."""
    table = table if table.has_header else _with_audacity_names(table, file)
    start, end = _column_like(table, _STARTS), _column_like(table, _ENDS)
    second = end or _column_like(table, ("duration", "dur"))
    if not start or not second:
        return None
    edges = _edges(table, file, start, second, is_duration=not end)
    times = {start, second, *(name for name in table.order if " - " in name)}
    texts = [name for name in table.filled if name not in times and not table.is_numeric(name)]
    theirs, tier = _whose_rows(table, file, texts)
    table, edges = replace(table, cells=table.cells[theirs]), edges[theirs]
    named = table.require(file.layout.columns[0]) if file.layout.columns else None
    text = tier or _column_like(table, _TRANSCRIPTS)
    telling = (name for name in texts if name != text and STATE_WORDS & set(table.words(name)))
    state = named or _column_like(table, _STATES) or next(telling, None)
    if state and table.column(state).notna().any():
        values = speaking_values(table, file, state)
    elif text and table.column(text).notna().any():
        # A row with no text is a turn, unless the table lists the silences too.
        blank = "" if _is_unbroken(edges) else NAME
        values = transcript_values(file, [words or blank for words in table.words(text)])
    else:
        values = np.ones(len(edges))
    return rasterise_values(file, edges, values)


def _edges(table: Table, file: RoleFile, start: str, second: str, is_duration: bool) -> np.ndarray:
    """Every row's start and end in seconds, ``(rows, 2)``."""
    stated, is_numeric = file.layout.time_unit or _stem_and_unit(start)[1], table.is_numeric(start)
    unit = stated or (epoch_unit(table.numbers(start)) if is_numeric else "s")
    edges = np.stack(
        [read_seconds(table, name, _stem_and_unit(name)[1] or unit) for name in (start, second)], 1
    )
    edges[:, 1] += edges[:, 0] if is_duration else 0
    bad = table.cells.index[~(edges[:, 0] <= edges[:, 1])]
    if line := table.lines[bad[0]] if len(bad) else table.cut_line:
        raise InputError(
            f"{file.path}: line {line} is cut short, lacks a start or an end, or ends before it "
            "starts. Correct or delete it."
        )
    if is_numeric and not stated:
        _refuse_milliseconds(file, edges)
    return edges


def _whose_rows(table: Table, file: RoleFile, texts: list[str]) -> tuple[np.ndarray, str | None]:
    """The mask of this person's rows, and their own column if each person has one."""
    people = (name for name in table.order if bare_name(name) in PERSON_NAMES - {"id"} | {"tier"})
    speaker = _column_like(table, ("speaker", "speakerid")) or next(people, None)
    if speaker := speaker or (table.find("id") if file.key else None):
        return _one_speaker(file, table.words(speaker)), None
    if file.key and (tier := table.find(file.key)) in texts:
        return table.cells[tier].notna().to_numpy(), tier
    if file.key:
        raise InputError(
            f"{file.path}: no `speaker` column in which to find {file.key!r}, and no text under "
            "that name. Add one, or empty the manifest's `labels_key`."
        )
    written = table.cells[texts].notna()
    if len(texts) > 1 and not written.all().any() and written.any(axis="columns").all():
        raise _wrong_key(file, "has a column for each of", texts)
    return np.ones(len(table.cells), bool), None


def _is_unbroken(edges: np.ndarray) -> bool:
    """Whether each interval starts where the last one ended."""
    return len(edges) > 0 and np.allclose(edges[1:, 0], edges[:-1, 1], rtol=0, atol=1e-4)


def _with_audacity_names(table: Table, file: RoleFile) -> Table:
    """Name the columns of ``start end [text]`` with no header, as Audacity writes labels."""
    layout, order = file.layout, table.order
    if layout.rate_hz or layout.time_column is not None or not 2 <= len(table.filled) <= 3:
        return table
    if not all(map(table.is_numeric, order[:2])):
        return table
    starts, ends = (table.numbers(name) for name in order[:2])
    if np.isin(ends, (0, 1)).all() or (starts <= ends).mean() < 0.9:
        return table
    names = ("start", "end", "speaker" if file.key else "text", *order[3:])[: len(order)]
    cells = table.cells.rename(columns=dict(zip(order, names, strict=True)))
    return replace(table, cells=cells, order=names)


def _refuse_milliseconds(file: RoleFile, edges: np.ndarray) -> None:
    if len(edges) >= 3 and (edges % 1 == 0).all() and (usual := np.median(np.diff(edges))) >= 300:
        raise InputError(
            f"{file.path}: read as seconds, a typical turn lasts {usual:g} s, so the times may be "
            "in milliseconds. Set `data.tables.labels.time_unit`."
        )


def _one_speaker(file: RoleFile, written: Iterable[str]) -> np.ndarray:
    """The mask of the key's rows, or of all rows if they are one person's."""
    speakers = np.array([speaker.rstrip(".") for speaker in written], object)
    key = column_name(file.key or "").rstrip(".")
    known = list(dict.fromkeys(speakers))
    if not known or (file.key is None and len(known) == 1):
        return np.ones(len(speakers), bool)
    if "" in known:
        raise InputError(f"{file.path}: some turns have no speaker. Name one on every row.")
    if key not in known:
        raise _wrong_key(file, "lists the turns of", known)
    return speakers == key


def _wrong_key(file: RoleFile, holds: str, known: Sequence[str]) -> InputError:
    return InputError(
        f"{file.path}: it {holds} {listing(known)}{f', not {file.key!r}' if file.key else ''}. "
        "Name one of them in the manifest's `labels_key` column."
    )


def rttm_turns(file: RoleFile) -> Stream:
    """Read the lines ``SPEAKER recording channel start duration <NA> <NA> speaker ...``."""
    turns, speakers, recordings = [], [], set()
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
            turns.append((start, start + length))
            speakers.append(column_name(fields[7]))
            recordings.add(fields[1])
    if len(recordings) > 1:
        raise InputError(
            f"{file.path}: it covers several recordings ({listing(sorted(recordings))}). "
            "Save one file for each."
        )
    return rasterise(file, np.reshape(turns, (-1, 2))[_one_speaker(file, speakers)])


def textgrid_turns(file: RoleFile) -> Stream:
    """Read a tier. Praat knows how long the recording is, so the time beyond is unlabelled."""
    from framescore.tables.textgrid import read_tier  # its library is needed nowhere else

    tier = read_tier(file, (NAME, "speech", "silences"))
    edges = np.reshape([interval[:2] for interval in tier], (-1, 2))
    values = transcript_values(file, [interval.label for interval in tier])
    # Some tools leave the silences out, and then the tier says nothing of its length.
    if _is_unbroken(edges) and (edges[0, 0] <= 0 or not values.all()):
        return replace(rasterise_values(file, edges, values), outside=np.nan)
    return rasterise_values(file, edges, values)


def elan_turns(file: RoleFile) -> Stream:
    """Read a tier. An annotation with no text yet is a turn."""
    from pympi import Eaf  # as above

    try:
        document = Eaf(str(file.path), suppress_version_warning=True)
        tiers = {name: document.get_annotation_data_for_tier(name) for name in document.tiers}
    except Exception as error:  # pympi raises Exception itself
        raise InputError(f"{file.path}: not a whole ELAN file ({error}). Save it again.") from None
    used = [name for name in tiers if tiers[name]] or list(tiers)[:1]
    chosen = [name for name in tiers if name.strip() == file.key] if file.key else used
    if len(chosen) != 1:
        raise _wrong_key(file, "has the tiers", list(tiers))
    annotations = tiers[chosen[0]]
    edges = np.array([each[:2] for each in annotations], float).reshape(-1, 2) / 1000
    if not (edges[:, 0] <= edges[:, 1]).all():
        raise InputError(
            f"{file.path}: tier {chosen[0]!r} has annotations with no times of their own. "
            "Name its parent tier in the manifest's `labels_key` column."
        )
    texts = [(each[2] or "").strip() or NAME for each in annotations]
    return rasterise_values(file, edges, transcript_values(file, texts))
