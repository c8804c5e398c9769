"""Speaking turns from tables, RTTM, TextGrid and ELAN files."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import numpy as np

from framescore.errors import InputError, listing
from framescore.role_files import RoleFile
from framescore.stream import Stream
from framescore.tables.clock import read_seconds, time_columns
from framescore.tables.columns import PERSON_NAMES, bare_name
from framescore.tables.intervals import (
    RECORDING_NAMES,
    column_like,
    edge_columns,
    is_edge,
    read_elan_tier,
    read_rttm,
    table_edges,
    wrong_key,
)
from framescore.tables.table import Table, column_name
from speechdet.label_values import (
    NAME,
    STATE_WORDS,
    as_words,
    categories,
    needs_choice,
    rasterise,
    speaking_values,
    transcript_values,
)

_STATES = (
    *(NAME, "isspeaking", "behavior", "behaviour", "label", "labels", "class", "state", "status"),
    *("activity", "event"),
)
_SPEAKERS = (PERSON_NAMES - {"id"}) | {"tier"}
_TRANSCRIPTS = ("text", "transcript", "annotation", "utterance", "word")
_REMARKS = re.compile(r"comment|note|remark|descr|conf|score|prob|count|^n_|words|index")
_SERIALS = re.compile(r"utt|seg|turn|clip|id$")


def table_turns(table: Table, file: RoleFile) -> Stream | None:
    """The turns that a table lists, or None if it has a row for each frame instead."""
    table = _paired_events(table) if table.has_header else _with_names(table, file)
    if not (columns := edge_columns(table)):
        return None
    edges = table_edges(table, file, *columns)
    others = [name for name in table.cells if not is_edge(name)]
    theirs, person, tier = _whose_rows(table, file, others)
    others = [name for name in others if name != person]
    text = tier or column_like(others, _TRANSCRIPTS)
    state = _state_column(table, file, [tier] if tier else others, text)
    table, edges = table.rows(theirs), edges[theirs]
    if state and table.column(state).notna().any():
        values = speaking_values(table, file, state)
    elif text and table.column(text).notna().any():
        # A row with no text is a turn, unless the table lists the silences too.
        blank = "" if _is_unbroken(edges) else NAME
        values = transcript_values(file, [words or blank for words in table.words(text)])
    else:
        values = np.full(len(edges), not file.layout.speaking)
    spoken = table.rows(values == 1)
    unread = [name for name in others if name not in (state, text) and not tier]
    _refuse_merging(spoken, file, unread, bool(person), bool(state or file.layout.speaking))
    return rasterise(file, edges, values)


def _whose_rows(
    table: Table, file: RoleFile, others: list[str]
) -> tuple[np.ndarray, str | None, str | None]:
    """The mask of this person's rows, the column that names people, and any column of their own."""
    people = [name for name in others if bare_name(name) in _SPEAKERS]
    people.sort(key=lambda name: not name.startswith("speaker"))
    texts = [name for name in others if not table.is_numeric(name)]
    key = column_name(file.key or "")
    if key in table.order and not table.is_numeric(key) and not people:
        return table.column(key).notna().to_numpy(), None, key
    likely = people + texts if people else texts + others
    holding = [name for name in likely if key and key in table.words(name)]
    if person := next(iter(holding or people), None):
        return _one_speaker(file, table.words(person)), person, None
    if key and len(table.cells):
        found = (categories(file, table.words(name), may_be_words=False) for name in texts)
        if names := list(chain.from_iterable(found)):
            raise wrong_key(file, "names", names)
        raise InputError(
            f"{file.path}: no `speaker` column in which to find {file.key!r}, and no text under "
            "that name. Add one, or empty the manifest's `labels_key`."
        )
    written = table.cells[texts].notna()
    if len(texts) > 1 and not written.all().any() and written.any(axis="columns").all():
        raise wrong_key(file, "has a column for each of", texts)
    return np.ones(len(table.cells), bool), None, None


def _state_column(table: Table, file: RoleFile, others: list[str], text: str | None) -> str | None:
    """The column that says which rows are speech, unless the ``text`` does."""
    if file.layout.columns:
        return table.require(file.layout.columns[0])
    named, listed = column_like(others, _STATES), as_words(file.layout.speaking or ())
    texts = [name for name in others if name != text and not table.is_numeric(name)]
    if not listed:
        return named or next((n for n in texts if STATE_WORDS & set(table.words(n))), None)
    holding = (n for n in (named, text, *texts, *others) if n and listed & set(table.words(n)))
    state = next(holding, named or text or (texts[0] if len(texts) == 1 else None))
    if not state and len(table.cells):
        raise InputError(
            f"{file.path}: no column holds {listing(sorted(listed))}. Name the column of labels in "
            f"{file.option('columns')}, or remove {file.option('speaking')}."
        )
    return None if state == text else state


def _refuse_merging(
    spoken: Table, file: RoleFile, unread: list[str], has_person: bool, has_state: bool
) -> None:
    """Refuse turns that an ``unread`` column divides, as by speaker, behaviour or recording."""
    for name in unread:
        cells, is_number = spoken.words(name), spoken.is_numeric(name)
        is_remark = bool(_REMARKS.search(name))
        if column_like([name], RECORDING_NAMES):
            if 1 < len(set(cells)) < max(3, len(cells)):  # not a clip for each turn
                raise _several_recordings(file, set(cells))
        elif _SERIALS.search(name) and len(set(cells)) == len(cells) > 2:
            continue
        elif is_number and (has_person or is_remark or (spoken.numbers(name) % 1).any()):
            continue  # a measurement
        elif has_person and has_state:
            continue
        elif names := categories(file, cells, may_be_words=is_number or is_remark):
            raise needs_choice(file, f"column {name!r}", names)


def _several_recordings(file: RoleFile, names: set[str]) -> InputError:
    return InputError(
        f"{file.path}: it covers several recordings ({listing(sorted(names))}). "
        "Save one file for each."
    )


def _is_unbroken(edges: np.ndarray) -> bool:
    """Whether each interval starts where the last one ended."""
    return len(edges) > 0 and np.allclose(edges[1:, 0], edges[:-1, 1], rtol=0, atol=1e-4)


def _paired_events(table: Table) -> Table:
    """A row for each turn, where a table has one for each START and STOP, as BORIS's does."""
    texts = (name for name in table.cells if not table.is_numeric(name))
    marks = next((n for n in texts if set(table.words(n)) - {"point"} == {"start", "stop"}), None)
    if not marks or not (clocks := time_columns(table)):
        return table
    # A STOP ends the START before it of the same person, behaviour and recording.
    kind = [n for n in table.cells if bare_name(n) in (*PERSON_NAMES, *_STATES, *RECORDING_NAMES)]
    events = table.cells.assign(**{marks: table.words(marks)})
    rows = events.groupby([np.zeros(len(events)), *map(table.words, {*kind} - {marks, "id"})])
    is_start, is_stop = (events[marks] == mark for mark in ("start", "stop"))
    after, before = rows[marks].shift(-1), rows[marks].shift()
    if (unpaired := (is_start & (after != "stop")) | (is_stop & (before != "start"))).any():
        raise table.fault(marks, unpaired.to_numpy(), "but START and STOP rows must alternate.")
    events = events.assign(start=events[clocks[0]], end=rows[clocks[0]].shift(-1))
    cells = events[is_start].drop(columns=[marks, clocks[0]]).dropna(axis="columns", how="all")
    return replace(table, cells=cells, order=tuple(cells), units=())


def _with_names(table: Table, file: RoleFile) -> Table:
    """Name ``[tier] start end [text]`` with no header, as Audacity, ELAN and NOVA write turns."""
    if file.layout.rate_hz or file.layout.time_column is not None or table.order[0] != "0":
        return table
    numbers = [name for name in table.cells if table.is_numeric(name)]
    texts = [name for name in table.cells if name not in numbers]
    stamps = [name for name in texts if all(re.search(r"\d:\d\d", c) for c in table.words(name))]
    texts = [name for name in texts if name not in stamps]
    if len(times := stamps if len(stamps) > 1 else numbers) < 2:
        return table
    starts, ends = (read_seconds(table, name) for name in times[:2])
    if len(times) > 3 and np.allclose(ends, 1000 * starts):  # in seconds and in milliseconds
        times, ends = times[::2], read_seconds(table, times[2])
    if (np.isin(ends, (0, 1)).all() and not texts) or (starts <= ends).mean() < 0.9:
        return table
    cells, names = table.cells, {times[0]: "start", times[1]: "end"}
    if texts and int(texts[0]) < int(times[0]):  # ELAN, whose other numbers are times too
        cells, names = cells[[*texts, *names]], names | {texts[0]: "tier"}
    later = [name for name in texts if int(name) > int(times[1])]
    if later or len(cells.columns) == 3:
        names.setdefault((later or cells.columns[2:])[0], "text")
    order = tuple(names.get(name, name) for name in table.order)
    return replace(table, cells=cells.rename(columns=names), order=order)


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
        raise wrong_key(file, "lists the turns of", known)
    return speakers == key


def rttm_turns(file: RoleFile) -> Stream:
    """Read the lines ``SPEAKER recording channel start duration <NA> <NA> speaker ...``."""
    turns = read_rttm(file)
    if len(recordings := {turn[0] for turn in turns}) > 1:
        raise _several_recordings(file, recordings)
    theirs = _one_speaker(file, [column_name(turn[1]) for turn in turns])
    return rasterise(file, np.reshape([turn[2:] for turn in turns], (-1, 2))[theirs])


def textgrid_turns(file: RoleFile) -> Stream:
    """Read a tier. Praat knows how long the recording is, so the time beyond is unlabelled."""
    from framescore.tables.textgrid import read_tier  # its library is needed nowhere else

    tier = read_tier(file, (NAME, "speech", "silences"))
    edges = np.reshape([interval[:2] for interval in tier], (-1, 2))
    values = transcript_values(file, [interval.label for interval in tier])
    # Some tools leave the silences out, and then the tier says nothing of its length.
    if _is_unbroken(edges) and (edges[0, 0] <= 0 or not values.all()):
        return replace(rasterise(file, edges, values), outside=np.nan)
    return rasterise(file, edges, values)


def elan_turns(file: RoleFile) -> Stream:
    """Read a tier. An annotation with no text yet is a turn."""
    edges, texts = read_elan_tier(file)
    return rasterise(file, edges, transcript_values(file, [text or NAME for text in texts]))
