"""What lets a manifest be as plain as `file,speaker,arousal,valence`."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from framescore.errors import InputError, listing
from framescore.names import stem_and_suffix
from framescore.recordings.recording import Recording
from framescore.registry import entries, is_label_role, is_role, role_of
from framescore.role_files import ManifestCells
from framescore.segments import WHOLE

EDGES = ("start", "end")


def with_file_roles(row: dict[str, str]) -> dict[str, str]:
    """A row whose `file` is under the roles that its suffix suits."""
    if "file" not in row or is_role("file"):
        return row
    suffix = stem_and_suffix(Path(row["file"]))[1]
    roles = [name for name, role in entries("roles").items() if suffix in role.suffixes]
    if not roles:
        raise InputError(
            f"file {row['file']!r} has no suffix that says what it holds. Give its whole name, or "
            "name the column by its role, such as `audio`."
        )
    return row | dict.fromkeys(roles, row["file"])


def cell_values(row: dict[str, str], role: str, file: Path) -> tuple[tuple[float, float, str], ...]:
    """A cell with the time that it holds for, if it is a value and not the name of ``file``."""
    cell = row[role]
    if not role_of(role).in_cells or re.search(r"[/\\]|\.[a-zA-Z]\w+$", cell):
        return ()
    if not re.fullmatch(r"[-+.,\d]+", cell) and os.path.isfile(file):
        return ()
    if not row.keys() & EDGES:
        return ((*WHOLE, cell),)
    try:
        start, end = (float(row[name].replace(",", ".")) for name in EDGES)
    except (KeyError, ValueError):
        start = end = 0
    if not start < end:
        raise InputError(
            f"its start and end are {listing(repr(row.get(name, '')) for name in EDGES)}. Give "
            "rising seconds in the file, or rename these columns if the whole file is rated."
        )
    return ((start, end, cell),)


def name_rows(rows: Sequence[Recording], manifest: Path) -> list[Recording]:
    """Rows with no id, named after their files. Those of one person's segments become one."""
    merged: dict[tuple, list[Recording]] = {}
    for number, row in enumerate(rows):
        inputs = [file for role, file in row.files.items() if not is_label_role(role)]
        if not inputs:
            raise InputError(
                f"{manifest}: no id column, and a row of {row.subject} has no file to take its "
                "name from. Add a `file` or an `id` to every row."
            )
        rated = [file for file in row.files.values() if isinstance(file, ManifestCells)]
        is_segment = rated and all(file.cells[0][:2] != WHOLE for file in rated)
        places = tuple((file.path, file.key) for file in inputs)
        key = places, row.subject, row.group, row.split, row.fold, None if is_segment else number
        merged.setdefault(key, []).append(row)
    paths = [places[0][0] for places, *_ in merged]
    names = [stem_and_suffix(path)[0].lstrip("#") for path in paths]
    names = _told_apart(names, [same[0].subject for same in merged.values()])
    names = _told_apart(names, [path.parent.name for path in paths])
    return [_joined(name, same) for name, same in zip(names, merged.values(), strict=True)]


def _told_apart(names: Sequence[str], suffixes: Sequence[str]) -> list[str]:
    """Add its suffix to each name that recurs with different ones."""
    pairs = list(zip(names, suffixes, strict=True))
    counts = Counter(name for name, _ in {(name.casefold(), suffix) for name, suffix in pairs})
    return [
        re.sub(r"[/\\]", "-", f"{name}_{suffix}") if counts[name.casefold()] > 1 else name
        for name, suffix in pairs
    ]


def _joined(name: str, rows: Sequence[Recording]) -> Recording:
    files = {role: file for row in rows for role, file in row.files.items()}
    for role, file in files.items():
        if isinstance(file, ManifestCells):
            cells = (cell for row in rows for cell in getattr(row.files.get(role), "cells", ()))
            files[role] = replace(file, cells=tuple(cells))
    return replace(rows[0], id=name, files=files)
