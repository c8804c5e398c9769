"""A plain folder, whose files are matched by name."""

import re
from pathlib import Path

from framescore.corpora.corpus import Corpus, walk
from framescore.corpora.draft import Draft
from framescore.errors import InputError, listing
from framescore.names import AUDIO_SUFFIXES, TABLE_SUFFIXES, VIDEO_SUFFIXES, stem_and_suffix
from framescore.progress import track
from framescore.recordings.manifest import SPLITS
from framescore.registry import is_label_role, role_names
from framescore.tables.clock import stem_and_unit, time_columns
from framescore.tables.intervals import edge_columns, is_edge
from framescore.tables.reading import read_table
from framescore.tables.segments import TIER_SUFFIXES

_RATINGS = [name for name in role_names() if is_label_role(f"{name}_raters")]
_ROLE_WORDS = {
    **{role: role for role in role_names()},
    **dict.fromkeys(("acc", "acceleration", "accelerometer"), "accel"),
    **dict.fromkeys(("label", "speaking", "annotations", "ratings", "turns"), "labels"),
    **{"videos": "video", "wav": "audio", "gsr": "eda", "openface": "landmarks"},
}
_SUFFIX_ROLES = {
    **dict.fromkeys(AUDIO_SUFFIXES, "audio"),
    **dict.fromkeys(VIDEO_SUFFIXES, "video"),
    **dict.fromkeys((".rttm", ".eaf", ".textgrid"), "labels"),
    **dict.fromkeys((".lab", ".ctm"), "phones"),
}
# A table that has all of these columns says what it is.
_COLUMN_ROLES = (
    *(({name}, name) for name in ("arousal", "valence", "eda", "ecg")),
    ({"start", "end"}, "labels"),
    ({"speaking"}, "labels"),
    ({"x", "y", "z"}, "accel"),
    ({"x0", "y0", "x48"}, "landmarks"),
    ({"left", "top", "width", "height"}, "boxes"),
)
_WORD = "|".join(map(re.escape, sorted(_ROLE_WORDS, key=len, reverse=True)))
_NAMES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<role>features_\w+|{_WORD})",
        rf"(?P<id>.+?)[-_. ](?P<role>features_\w+|{_WORD})",
        rf"(?P<role>{_WORD})[-_. ](?P<id>.+)",
    )
]


def _role_named(word: str) -> str | None:
    return word.lower() if word.lower().startswith("features_") else _ROLE_WORDS.get(word.lower())


def _id_and_role(path: Path, folders: tuple[str, ...]) -> tuple[str, str | None]:
    """From ``ROLE/ID.csv``, ``ID/ROLE.csv``, ``ID_ROLE.csv`` or ``ROLE_ID.csv``."""
    stem = stem_and_suffix(path)[0]
    if match := next(filter(None, (pattern.fullmatch(stem) for pattern in _NAMES)), None):
        owners = [name for name in folders if not _role_named(name) and name.lower() not in SPLITS]
        return match.groupdict().get("id") or "_".join(owners), _role_named(match["role"])
    return stem, next(filter(None, map(_role_named, reversed(folders))), None)


def _roles(path: Path, named: str | None) -> list[str]:
    """What a file is, by its suffix, the role in its path and its columns."""
    suffix = stem_and_suffix(path)[1]
    if suffix in _SUFFIX_ROLES:
        is_rated = suffix in TIER_SUFFIXES and named in (*_RATINGS, "emotion")
        is_phones = (suffix, named) == (".textgrid", "phones")
        return [str(named) if is_rated or is_phones else _SUFFIX_ROLES[suffix]]
    if suffix not in (*TABLE_SUFFIXES, ".txt"):
        return ["trajectories"] if named == "trajectories" else []
    if named not in (None, "labels", *_RATINGS, "emotion", "audio", "video"):
        return [str(named)]
    if suffix == ".txt" and named in (None, "audio", "video"):
        return []  # notes, more often than not
    table = read_table(path)
    stems = {stem_and_unit(name)[0] for name in table.order}
    if named in _RATINGS:
        curves = set(filter(table.is_numeric, table.cells)) - set(time_columns(table))
        is_one_curve = sum(not is_edge(name) for name in curves) < 2
        is_gold = is_one_curve or named in stems or not table.has_header
        return [named if is_gold else f"{named}_raters"]
    found = list(dict.fromkeys(role for columns, role in _COLUMN_ROLES if columns <= stems))
    if edge_columns(table):  # of ratings, and otherwise of speaking turns
        rated = [role for role in _RATINGS if role in stems]
        found = rated or (["emotion"] if "emotion" in (named, *stems) else found)
    if named == "labels":
        return [role for role in found if is_label_role(role)] or [named]
    if {"id", "subject"} <= stems and not found:
        return []  # a manifest
    return found or (["features"] if suffix == ".arff" else [])


def read(folder: Path, draft: Draft) -> None:
    files: dict[tuple[str, str], Path] = {}
    unknown = []
    for path in track([path for path in walk(folder) if path.is_file()], "Matching files"):
        folders = path.relative_to(folder).parts[:-1]
        name, named = _id_and_role(path, folders)
        try:
            roles = _roles(path, named) if name else []
        except InputError as fault:
            draft.note(f"Left out {fault}")
            continue
        if not roles:
            unknown.append(path.relative_to(folder))
        split = next((SPLITS[part.lower()] for part in folders if part.lower() in SPLITS), None)
        for role in roles:
            if files.setdefault((name, role), path) != path:
                raise InputError(
                    f"{files[name, role]} and {path} would both be the {role} of {name!r}. "
                    "Rename or move one of them."
                )
            draft.add(name, split=split, **{role: path})
    for row in draft.rows.values():  # a TextGrid beside sound alone holds phones, not turns
        is_sound_only = "audio" in row and not {"accel", "video", "phones"} & set(row)
        if is_sound_only and row.get("labels", "").lower().endswith(".textgrid"):
            row["phones"] = row.pop("labels")
    if unknown:
        draft.note(f"Left out, as neither name nor columns give a role: {listing(unknown, 6)}.")
    draft.note("Each id is taken for another person. If not, edit `subject`, and add `group`.")


FOLDER = Corpus("files named ROLE/ID, ID/ROLE or ID_ROLE, such as accel/7.csv", read)
