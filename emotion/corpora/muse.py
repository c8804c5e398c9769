"""The continuous tasks of the MuSe challenges."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from emotion.corpora.feature_sets import features_role, is_withheld, name_default_sets
from emotion.ratings import DIMENSIONS
from framescore.corpora.corpus import Corpus, by_stem, only, walk
from framescore.corpora.draft import Draft
from framescore.corpora.scores import ScoreFile, as_text
from framescore.errors import InputError, listing
from framescore.names import AUDIO_SUFFIXES
from framescore.recordings.manifest import SPLITS
from framescore.tables.reading import read_table

_ROW_COLUMNS = ("timestamp", "segment_id")
_PHYSIO_AROUSAL = "physio-arousal"  # the only arousal of MuSe 2023
_SHORTEST_STEP_MS = 10  # a smaller step is in seconds, since no rows are 10 s apart


def read(folder: Path, draft: Draft) -> None:
    splits = _partition(only(folder, "**/partition.csv"))

    def files(parent: Path) -> dict[str, Path]:
        found = by_stem(parent, "*")
        if unlisted := [name for name in found if name.lower() not in splits]:
            draft.note(f"Left out, as partition.csv does not list them: {listing(unlisted)}.")
        return {name: path for name, path in found.items() if name not in unlisted}

    labels = {parent: parent.name.lower() for parent in walk(folder, "**/label_segments/*")}
    for parent, dimension in labels.items():
        if dimension == _PHYSIO_AROUSAL and "arousal" not in labels.values():
            draft.note(f"The labels in {parent.name} are taken as arousal.")
            dimension = "arousal"
        if dimension not in DIMENSIONS:
            draft.note(f"Left out the labels in {parent.name}: neither arousal nor valence.")
            continue
        for name, path in files(parent).items():
            table = read_table(path)
            if not is_withheld(table.numbers(table.require("value")), splits[name.lower()]):
                draft.add(name, **{dimension: path})
    for parent in walk(folder, "**/feature_segments/*"):
        for name, path in files(parent).items():
            draft.add(name, **{features_role(parent.name): path})
    audio = by_stem(folder, "**/*", AUDIO_SUFFIXES)
    for name in list(draft.rows):
        draft.add(name, split=splits[name.lower()], audio=audio.get(name))
    name_default_sets(draft)


def _partition(path: Path) -> dict[str, str]:
    table = read_table(path, text=True)
    ids, names = (table.column(table.order[place]).fillna("") for place in (0, -1))
    rows = [
        (str(i).strip().lower(), str(n).strip().lower()) for i, n in zip(ids, names, strict=True)
    ]
    if table.order[-1] in SPLITS:  # there was no header
        rows.append((table.order[0], table.order[-1]))
    if unknown := {name for _, name in rows} - set(SPLITS):
        raise InputError(
            f"{path}: its last column holds {listing(unknown)}, not {listing(SPLITS)}."
        )
    return {key: SPLITS[name] for key, name in rows}


def export(scores: Sequence[ScoreFile]) -> Iterator[tuple[str, str]]:
    """The rows of the label file or, where that is withheld, of the features."""
    labels = (each.recording.files.get("arousal") for each in scores)
    is_physio = any(file and file.path.parent.name.lower() == _PHYSIO_AROUSAL for file in labels)
    folders = {"arousal": _PHYSIO_AROUSAL} if is_physio else {}
    for each in scores:
        files = each.recording.files
        for dimension in each.among(*DIMENSIONS):
            if not (file := files.get(dimension) or files.get("features")):
                raise InputError(
                    f"{each.path}: its recording has no table that gives the segments."
                )
            table = read_table(file.path)
            columns = {n: table.column(table.require(n)).to_numpy() for n in _ROW_COLUMNS}
            stamps = columns["timestamp"]
            in_ms = len(stamps) > 1 and np.median(np.diff(stamps)) >= _SHORTEST_STEP_MS
            columns["value"] = each.at(dimension, stamps / 1000 if in_ms else stamps)
            yield f"{folders.get(dimension, dimension)}/{each.recording.id}.csv", as_text(columns)


MUSE = Corpus("feature_segments/, label_segments/ and partition.csv", read, export)
