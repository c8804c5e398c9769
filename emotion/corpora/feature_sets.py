"""A corpus's precomputed features, under the roles that the configs read."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from framescore.corpora.draft import Draft
from framescore.progress import track
from framescore.tables.reading import read_table
from framescore.tables.table import Table

Columns = dict[str, np.ndarray]
# The words in a set's name that make it stand in for one of the paper's, the likeliest first.
_STAND_INS = {
    "features_audio": ("egemaps", "compare", "mfcc", "audio"),
    "features_video_geometric": ("geometric", "landmark", "fau", "openface", "visual"),
    "features_video_appearance": ("appearance", "vggface", "facenet", "resnet"),
    "features_ecg": ("ecg",),
    "features_eda": ("eda",),
}


def features_role(name: str) -> str:
    """The manifest column for a folder of features."""
    words = [word for word in re.findall("[a-z0-9]+", name.lower()) if word != "features"]
    return "_".join(["features", *words])


def add_set(
    draft: Draft,
    role: str,
    files: Mapping[str, Path],
    is_readable: Callable[[Table], bool],
    convert: Callable[[Table], Columns],
) -> None:
    """Add one set's files by id: unchanged if the first ``is_readable``, or else converted."""
    as_they_are = bool(files) and is_readable(read_table(next(iter(files.values()))))
    for name, path in track(files.items(), f"Importing {role}"):
        file = path if as_they_are else draft.table(name, role, convert(read_table(path)))
        draft.add(name, **{role: file})


def numeric_columns(table: Table) -> Columns:
    return {name: table.numbers(name) for name in table.cells if table.is_numeric(name)}


def name_default_sets(draft: Draft) -> None:
    """Fill `features`, and those of the paper's roles that the corpus calls something else."""
    sets = sorted({c for row in draft.rows.values() for c in row if c.startswith("features_")})
    chosen = {
        role: role if role in sets else next((s for w in words for s in sets if f"_{w}" in s), None)
        for role, words in _STAND_INS.items()
    }
    chosen["features"] = next(filter(None, [*chosen.values(), *sets]), None)
    for role, source in chosen.items():
        if source and source != role:
            draft.note(f"`{role}` is {source}.")
            for row in draft.rows.values():
                if source in row:
                    row.setdefault(role, row[source])


def is_withheld(ratings: np.ndarray, split: str | None) -> bool:
    """Whether a label file only holds the place of a challenge's hidden ratings."""
    distinct = len(np.unique(ratings[np.isfinite(ratings)]))
    return distinct == 0 or (distinct == 1 and split == "test")
