"""SEWA, as the AVEC challenges of 2017 to 2019 laid it out."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from emotion.corpora.feature_sets import (
    Columns,
    add_set,
    features_role,
    is_withheld,
    name_default_sets,
    numeric_columns,
)
from emotion.ratings import DIMENSIONS
from framescore.corpora.corpus import Corpus, walk
from framescore.corpora.draft import Draft
from framescore.corpora.scores import ScoreFile, as_text
from framescore.errors import InputError
from framescore.names import AUDIO_SUFFIXES, TABLE_SUFFIXES, VIDEO_SUFFIXES, stem_and_suffix
from framescore.recordings.manifest import SPLITS
from framescore.tables.clock import time_columns
from framescore.tables.devices import SEWA_COLUMNS
from framescore.tables.reading import read_table
from framescore.tables.table import Table

RATE_HZ = 10
_NAME = re.compile(r"(train|devel|test)_(?:([a-z]{2})_)?\d+", re.IGNORECASE)


def read(folder: Path, draft: Draft) -> None:
    sets: dict[Path, dict[str, Path]] = defaultdict(dict)
    for path in walk(folder):
        name, suffix = stem_and_suffix(path)
        if not (match := _NAME.fullmatch(name)):
            continue
        if suffix in TABLE_SUFFIXES and not re.search("turn|transcri", path.parent.name.lower()):
            sets[path.parent][name] = path
        elif suffix in AUDIO_SUFFIXES + VIDEO_SUFFIXES:
            draft.add(name, **{"audio" if suffix in AUDIO_SUFFIXES else "video": path})
        else:
            continue
        draft.add(name, split=SPLITS[match[1].lower()], language=match[2] and match[2].lower())
    for parent, files in sets.items():
        if _holds_labels(read_table(next(iter(files.values()))), parent == folder):
            for name, path in files.items():
                _add_labels(draft, name, read_table(path))
        else:
            role = features_role(str(parent.relative_to(folder)))
            add_set(draft, role, files, lambda table: bool(time_columns(table)), _name_columns)
    name_default_sets(draft)


def _holds_labels(table: Table, is_at_top: bool) -> bool:
    if table.has_header:
        return bool(set(DIMENSIONS) & set(table.order))
    named = re.search("label|annotation|gold|rating", table.path.parent.name.lower())
    return bool(named) or (is_at_top and len(table.order) == len(SEWA_COLUMNS))


def _add_labels(draft: Draft, name: str, table: Table) -> None:
    known = table.order if table.has_header else SEWA_COLUMNS
    columns = dict(zip(known, table.order, strict=False))
    ratings = {d: table.numbers(columns[d]) for d in DIMENSIONS if d in columns}
    given = [d for d in ratings if not is_withheld(ratings[d], draft.rows[name]["split"])]
    path = table.path
    if given and not table.has_header:
        path = draft.table(name, "ratings", {"time": table.numbers(table.order[1]), **ratings})
    draft.add(name, **dict.fromkeys(given, path))


def _name_columns(table: Table) -> Columns:
    """Features with no header: the recording's name, the time, and then the values."""
    columns = list(numeric_columns(table).items())
    if len(columns) < 2 or (np.diff(columns[0][1]) <= 0).any():
        raise InputError(f"{table.path}: expected a name, a rising time and features on each row.")
    return {"time": columns[0][1]} | {f"feature_{name}": values for name, values in columns[1:]}


def export(scores: Sequence[ScoreFile]) -> Iterator[tuple[str, str]]:
    """A file a recording, with empty cells for what was not scored."""
    for each in scores:
        name, times = each.recording.id, np.arange(each.frames(RATE_HZ)) / RATE_HZ
        columns = dict.fromkeys(SEWA_COLUMNS, times * np.nan)
        columns |= {"name": np.full(len(times), f"'{name}'"), "timestamp": times}
        columns |= {dimension: each.at(dimension, times) for dimension in each.among(*DIMENSIONS)}
        yield f"{name}.csv", as_text(columns, separator=";")


SEWA = Corpus("folders of files named like Devel_DE_01.csv", read, export)
