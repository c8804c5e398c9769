"""Speaking turns from tables, RTTM, TextGrid and ELAN files, and their share of every 10 ms."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from framescore.data.clock import check_span, epoch_unit, read_seconds, stem_and_unit
from framescore.data.columns import PERSON_NAMES, bare_name
from framescore.data.recording import RoleFile
from framescore.data.tables import Table, column_name, open_text
from framescore.errors import InputError, listing
from framescore.stream import Stream

NAME = "speaking"
_RASTER_HZ = 100
_CHUNK = 2**18
_YES = {"1", "1.0", "true", "yes", "y", NAME, "speech", "talking", "sounding"}
_NO = {
    *("0", "0.0", "false", "no", "n", "sil", "silence", "silent", "pause"),
    *(
        f"no{t}{space}{word}"
        for t in ("", "t", "n")
        for space in " -_"
        for word in (NAME, "speech")
    ),
    "nonspeech",
}
# In a transcript, "no" is a word and <unk> is one that nobody could make out.
_SILENCES = _NO - {"no", "n"} | {"sp", "#", "_", "-"}
_NOISE = re.compile(r"[<\[({](?!unk|unintel|inaudible|speech)[^>\])}]*[>\])}]")
_STARTS = ("start", "starttime", "begin", "begintime", "onset", "tmin", "xmin")
_ENDS = ("end", "endtime", "stop", "stoptime", "offset", "tmax", "xmax")
_STATES = (NAME, "isspeaking", "label", "labels", "class", "state", "status", "activity", "event")
_TRANSCRIPTS = ("text", "transcript", "annotation", "utterance", "word")


def speaking_values(table: Table, file: RoleFile, name: str) -> np.ndarray:
    """A label column as 1, 0 or NaN."""
    words, listed = table.words(name), file.layout.speaking
    if name in table.cells and table.cells[name].dtype.kind != "f" and table.is_numeric(name):
        words = replace(table, cells=table.cells.assign(**{name: table.numbers(name)})).words(name)
    missing = {*table.blanks, *_as_words(file.layout.missing or ())}
    yes = _as_words(listed) if listed else _YES
    meaning = {word: np.nan if word in missing else float(word in yes) for word in set(words)}
    if not listed and (other := sorted(meaning.keys() - missing - _YES - _NO)):
        raise InputError(
            f"{file.path}: column {name!r} holds {listing(other, 6)}, but labels are 0 or 1. "
            "List the values that mean speaking in `data.tables.labels.speaking`."
        )
    return np.fromiter(map(meaning.get, words), np.float32, len(words))


def _as_words(values: Sequence[float | str]) -> set[str]:
    words = {column_name(value) if isinstance(value, str) else f"{value:.15g}" for value in values}
    return words | {digit for word, digit in (("true", "1"), ("false", "0")) if word in words}


def _transcript_values(file: RoleFile, texts: Sequence[str]) -> np.ndarray:
    """1 for text with words in it, 0 for none or only marks such as ``<laugh>``, or NaN."""
    words = [column_name(text) for text in texts]
    if file.layout.speaking:
        yes = _as_words(file.layout.speaking)
        speaks = [word in yes for word in words]
    else:
        silences = {"", *_SILENCES, *(_NO if set(words) <= {"", *_YES, *_NO} else ())}
        speaks = [_NOISE.sub("", word).strip() not in silences for word in words]
    missing = _as_words(file.layout.missing or ())
    return np.where([word in missing for word in words], np.nan, speaks)


def _column_like(table: Table, stems: Sequence[str]) -> str | None:
    """The likeliest column with one of these names. ELAN adds the time format after a dash."""
    found = {stem_and_unit(name.split(" - ")[0])[0]: name for name in reversed(table.order)}
    return next((found[stem] for stem in stems if stem in found), None)


def table_turns(table: Table, file: RoleFile) -> Stream | None:
    """The turns that a table lists, or None if it has a row for each frame instead."""
    table = table if table.has_header else _with_audacity_names(table, file)
    start, end = _column_like(table, _STARTS), _column_like(table, _ENDS)
    length = None if end else _column_like(table, ("duration", "dur"))
    if not start or not (end or length):
        return None
    stated = file.layout.time_unit or stem_and_unit(start)[1]
    is_numeric = table.is_numeric(start)
    unit = stated or (epoch_unit(table.numbers(start)) if is_numeric else "s")
    second = str(end or length)
    edges = np.stack(
        [read_seconds(table, name, stem_and_unit(name)[1] or unit) for name in (start, second)], 1
    )
    edges[:, 1] += edges[:, 0] if length else 0
    bad = table.cells.index[~(edges[:, 0] <= edges[:, 1])]
    if line := table.lines[bad[0]] if len(bad) else table.cut_line:
        raise InputError(
            f"{file.path}: line {line} is cut short, lacks a start or an end, or ends before it "
            "starts. Correct or delete it."
        )
    if is_numeric and not stated:
        _refuse_milliseconds(file, edges)
    theirs = np.ones(len(edges), bool)
    people = (name for name in table.order if bare_name(name) in PERSON_NAMES - {"id"} | {"tier"})
    speaker = _column_like(table, ("speaker", "speakerid")) or next(people, None)
    if speaker := speaker or (table.find("id") if file.key else None):
        theirs = _one_speaker(file, table.words(speaker))
    elif file.key:
        raise InputError(
            f"{file.path}: no `speaker` column in which to find {file.key!r}. Add one, or empty "
            "the manifest's `labels_key`."
        )
    table = replace(table, cells=table.cells[theirs])
    state = table.require(file.layout.columns[0]) if file.layout.columns else None
    if (state := state or _column_like(table, _STATES)) and table.column(state).notna().any():
        values = speaking_values(table, file, state)
    elif (text := _column_like(table, _TRANSCRIPTS)) and table.column(text).notna().any():
        # A row with no text is a turn, unless the table lists the silences too.
        blank = "" if _is_unbroken(edges[theirs]) else NAME
        values = _transcript_values(file, [words or blank for words in table.words(text)])
    else:
        values = np.ones(theirs.sum())
    return _rasterise_values(file, edges[theirs], values)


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
    from framescore.data.textgrid import read_tier  # its library is needed nowhere else

    tier = read_tier(file, (NAME, "speech", "silences"))
    edges = np.reshape([interval[:2] for interval in tier], (-1, 2))
    values = _transcript_values(file, [interval.label for interval in tier])
    # Some tools leave the silences out, and then the tier says nothing of its length.
    if _is_unbroken(edges) and (edges[0, 0] <= 0 or not values.all()):
        return replace(_rasterise_values(file, edges, values), outside=np.nan)
    return _rasterise_values(file, edges, values)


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
    return _rasterise_values(file, edges, _transcript_values(file, texts))


def rasterise(file: RoleFile, intervals: np.ndarray) -> Stream:
    """The share of every 10 ms that ``(intervals, 2)`` cover. They may overlap, in any order."""
    return _rasterise_values(file, intervals, np.ones(len(intervals)))


def _rasterise_values(file: RoleFile, intervals: np.ndarray, values: np.ndarray) -> Stream:
    """Likewise for intervals of speech (1), of silence (0) and of no knowledge (NaN)."""
    if not len(intervals):
        return Stream(np.zeros((0, 1), np.float32), Fraction(_RASTER_HZ), names=(NAME,), outside=0)
    check_span(file.path, intervals.min(), intervals.max())
    first = int(np.floor(intervals.min() * _RASTER_HZ + 1e-4))
    edges = np.round(intervals * _RASTER_HZ - first, 4)
    frames = max(1, int(np.ceil(edges.max())))
    shares = _coverage(edges[values == 1], frames)
    if np.isnan(values).any():
        shares[_coverage(edges[np.isnan(values)], frames) >= 0.5] = np.nan
    start = Fraction(2 * first + 1, 2 * _RASTER_HZ)
    return Stream(shares[:, None], Fraction(_RASTER_HZ), start, (NAME,), outside=0)


def _coverage(edges: np.ndarray, frames: int) -> np.ndarray:
    """How much of each frame lies within ``(intervals, 2)``, which are counted in frames."""
    shares = np.zeros(frames, np.float32)
    if not len(edges):
        return shares
    starts, ends = edges[edges[:, 0].argsort()].T
    ends = np.maximum.accumulate(ends)
    starts = np.maximum(starts, np.concatenate([starts[:1], ends[:-1]]))
    covered = np.concatenate([[0], np.cumsum(ends - starts)])
    knots = np.stack([starts, ends], axis=1).ravel()
    so_far = np.stack([covered[:-1], covered[1:]], axis=1).ravel()
    for first in range(0, frames, _CHUNK):
        bounds = np.arange(first, min(first + _CHUNK, frames) + 1)
        shares[first : first + _CHUNK] = np.diff(np.interp(bounds, knots, so_far)).round(6)
    return shares
