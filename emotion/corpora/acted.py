"""Corpora of acted clips, whose file names say who speaks and with which emotion."""

import re
from collections.abc import Iterator
from pathlib import Path

from framescore.corpora.corpus import Corpus, by_stem, walk
from framescore.corpora.draft import Draft
from framescore.errors import InputError, listing
from framescore.names import AUDIO_SUFFIXES
from framescore.tables.reading import read_table

_CREMAD_WORDS = ("anger", "disgust", "fear", "happiness", "neutral", "sadness")
_BANGLASER_WORDS = ("happiness", "sadness", "anger", "surprise", "neutral")


def _clips(folder: Path, pattern: str, draft: Draft) -> Iterator[tuple[re.Match, Path]]:
    files = by_stem(folder, "**/*", AUDIO_SUFFIXES)
    matches = {name: re.fullmatch(pattern, name, re.IGNORECASE) for name in files}
    if others := [name for name, match in matches.items() if not match]:
        draft.note(f"Left out, as their names do not fit the corpus: {listing(others)}.")
    return ((match, files[name]) for name, match in matches.items() if match)


def read_cremad(folder: Path, draft: Draft) -> None:
    """Listeners who hear only the voice often miss the acted emotion, so their votes are used."""
    tables = walk(folder, "**/tabulatedVotes.csv")
    votes = _voice_votes(tables[0]) if tables else {}
    acted = {word[:3]: word for word in _CREMAD_WORDS}
    for name, path in _clips(folder, rf"(\d{{4}})_[a-z]{{3}}_({'|'.join(acted)})_[a-z]+", draft):
        word = acted[name[2].lower()]
        emotion = votes.get(name[0].lower().rstrip("x")) if tables else word
        cells = {"corpus": "cremad", "language": "en", "acted": word, "emotion": emotion}
        draft.add(name[0], subject=f"cremad-{name[1]}", audio=path, **cells)
    draft.note(
        "`emotion` holds the votes of listeners who heard the voice alone."
        if tables
        else "No tabulatedVotes.csv was found, so `emotion` holds the acted emotions."
    )


def _voice_votes(path: Path) -> dict[str, str]:
    """Rows are numbered from 100001 for the voice, 200001 for the face and 300001 for both."""
    table = read_table(path)
    voice = table.rows(table.numbers(table.order[0]) // 100_000 == 1)
    if not len(voice.cells):
        raise InputError(f"{path}: no row is numbered from 100001, as votes on the voice are.")
    counts = voice.matrix([voice.require(word[0]) for word in _CREMAD_WORDS])
    # One clip's file has lost the last X of its name.
    names = [name.rstrip("x") for name in voice.words(voice.require("fileName"))]
    votes = (zip(_CREMAD_WORDS, row, strict=True) for row in counts)
    cells = (" ".join(f"{word}:{n:g}" for word, n in row if n > 0) for row in votes)
    return dict(zip(names, cells, strict=True))


def read_banglaser(folder: Path, draft: Draft) -> None:
    for name, path in _clips(folder, r"\d\d-\d\d-0([1-5])(?:-\d\d){3}-(\d\d)", draft):
        cells = {"corpus": "banglaser", "language": "bn"}
        cells["emotion"] = _BANGLASER_WORDS[int(name[1]) - 1]
        draft.add(name[0], subject=f"banglaser-{name[2]}", audio=path, **cells)


CREMAD = Corpus("AudioWAV/ and processedResults/tabulatedVotes.csv", read_cremad)
BANGLASER = Corpus("clips named like 03-01-04-02-03-02-33.wav", read_banglaser)
