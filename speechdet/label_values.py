"""What a label's number or text says about speech, and the share of every 10 ms that is speech."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import compress, product

import numpy as np

from framescore.errors import InputError, listing
from framescore.role_files import RoleFile
from framescore.stream import Stream
from framescore.tables.grid import check_span
from framescore.tables.table import Table, column_name

NAME = "speaking"
_RASTER_HZ = 100
_MOST_NAMES = 20
_CHUNK = 2**18
_YES = {
    *("1", "1.0", "true", "yes", "y", NAME, "speak", "speech", "talk", "talking", "sounding"),
    *("speaking_audible", "speaking_not_audible"),  # AVA's
}
_NO = {"0", "0.0", "false", "no", "n", "sil", "silence", "silent", "pause", "nonspeech"}
_NO |= set(map("".join, product(("no", "not", "non"), " -_", (NAME, "speech", "talking"))))
# In a transcript, "no" is a word and <unk> is one that nobody could make out.
_SILENCES = (_NO - {"no", "n"}) | {"sp", "#", "_", "-"}
# Those that mark a column as one of states, unlike 1, yes or pause.
STATE_WORDS = {word for word in _YES | _NO if word.endswith(("ing", "ech", "ence", "ent"))}
_NOISE = re.compile(r"[<\[({](?!unk|unintel|inaudible|speech)[^>\])}]*[>\])}]")


def speaking_values(table: Table, file: RoleFile, name: str) -> np.ndarray:
    """A label column as 1, 0 or NaN."""
    words, listed = table.words(name), file.layout.speaking
    if name in table.cells and table.cells[name].dtype.kind != "f" and table.is_numeric(name):
        words = replace(table, cells=table.cells.assign(**{name: table.numbers(name)})).words(name)
    missing = {*table.blanks, *as_words(file.layout.missing or ())}
    yes = as_words(listed) if listed else _YES
    meaning = {word: np.nan if word in missing else float(word in yes) for word in set(words)}
    if not listed and (other := sorted(meaning.keys() - missing - _YES - _NO)):
        raise InputError(
            f"{file.path}: column {name!r} holds {listing(other, 6)}, but labels are 0 or 1. List "
            f"which of {listing(sorted(meaning.keys() - missing), _MOST_NAMES)} mean speaking in "
            f"{file.option('speaking')} or, if they are people, name one {file.key_remedy}."
        )
    return np.fromiter(map(meaning.get, words), np.float32, len(words))


def as_words(values: Sequence[float | str]) -> set[str]:
    """A layout's values as `Table.words` spells cells."""
    words = {column_name(value) if isinstance(value, str) else f"{value:.15g}" for value in values}
    return words | {digit for word, digit in (("true", "1"), ("false", "0")) if word in words}


def transcript_values(file: RoleFile, texts: Sequence[str]) -> np.ndarray:
    """1 for text with words in it, 0 for none or only marks such as ``<laugh>``, or NaN."""
    words = [column_name(text) for text in texts]
    if file.layout.speaking:
        yes = as_words(file.layout.speaking)
        speaks = [word in yes for word in words]
    else:
        silences = {"", *_SILENCES, *(_NO if set(words) <= {"", *_YES, *_NO} else ())}
        speaks = [_NOISE.sub("", word).strip() not in silences for word in words]
        if names := categories(file, compress(words, speaks), may_be_words=True):
            raise needs_choice(file, "its text", names)
    missing = as_words(file.layout.missing or ())
    return np.where([word in missing for word in words], np.nan, speaks)


def categories(file: RoleFile, cells: Iterable[str], may_be_words: bool) -> list[str]:
    """The people or behaviours that cells tell apart. Empty for one, prose or serial numbers.

    Where ``may_be_words``, as in a transcript, only codes such as ``P1`` or much repetition count.
    """
    unknown = {"", *as_words(file.layout.missing or ())}
    cells = [cell for cell in cells if cell not in unknown]
    names = list(dict.fromkeys(cells))
    if len(names) < 2 or _YES.issuperset(names) or any(len(name.split()) > 3 for name in names):
        return []
    are_codes = all(re.fullmatch(r"[a-z]|\D+\d+", name) for name in names)
    is_few, repeats = len(names) <= _MOST_NAMES, len(names) <= 0.75 * len(cells)
    are_categories = (is_few and (repeats or are_codes)) if may_be_words else (is_few or repeats)
    return names if are_categories else []


def needs_choice(file: RoleFile, where: str, names: Sequence[str]) -> InputError:
    return InputError(
        f"{file.path}: {where} tells apart {listing(names, _MOST_NAMES)}. If those are people, "
        f"name one {file.key_remedy}. Otherwise list those that are speech in "
        f"{file.option('speaking')}."
    )


def rasterise(file: RoleFile, intervals: np.ndarray, values: np.ndarray | float = 1) -> Stream:
    """The share of every 10 ms that is speech.

    Args:
        intervals: ``(intervals, 2)`` seconds. They may overlap, in any order.
        values: For all or for each: 1 for speech, 0 for silence, NaN for unknown.
    """
    values = np.broadcast_to(values, len(intervals))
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
