"""The manifest: a CSV with one row for each recording."""

from collections import defaultdict
from difflib import get_close_matches
from fractions import Fraction
from pathlib import Path

from framescore.data.recording import INPUT_ROLES, LABEL_ROLES, Recording, RoleFile, is_role
from framescore.data.tables import read_table
from framescore.errors import InputError, listing

_DESCRIPTIONS = ("id", "subject", "group", "split", "fold", "language")
_COMPANIONS = ("key", "offset", "drift")
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "devel"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def read_manifest(path: Path | str) -> list[Recording]:
    """Read and check a manifest. Its paths are relative to its own folder."""
    path = Path(path)
    table = read_table(path, text=True)
    columns = {name: name.replace(" ", "_") for name in table.order}
    _check_columns(path, list(columns.values()))
    recordings, faults = [], []
    for cells in table.cells.rename(columns=columns).to_dict("records"):
        row = {name: cell.strip() for name, cell in cells.items() if isinstance(cell, str)}
        if row := {name: cell for name, cell in row.items() if cell}:
            try:
                recordings.append(_recording(row, path.absolute().parent))
            except InputError as fault:
                faults.append(str(fault))
    faults += _conflicts(recordings)
    if faults or not recordings:
        raise InputError("\n".join(f"{path}: {fault}" for fault in faults or ["it has no rows."]))
    return recordings


def _check_columns(path: Path, columns: list[str]) -> None:
    if absent := [name for name in ("id", "subject") if name not in columns]:
        raise InputError(f"{path}: no {listing(absent)} column. It has {listing(columns)}.")
    roles = [*INPUT_ROLES, *LABEL_ROLES]
    known = [*_DESCRIPTIONS, *roles, *(f"{r}_{c}" for r in roles for c in _COMPANIONS)]
    for name in columns:
        # Other columns are the user's own notes, but a misspelt `group` would leak.
        near = get_close_matches(name.split("_(")[0], known, n=1, cutoff=0.85)
        if near and name not in known and not is_role(name):
            raise InputError(
                f"{path}: column {name!r} would be ignored. Make it the one {near[0]!r} column, "
                "or give it a clearly different name."
            )


def _recording(row: dict[str, str], folder: Path) -> Recording:
    if "id" not in row or "subject" not in row:
        raise InputError(f"the row {listing(row.values(), 3)} has no id or no subject.")
    name = row["id"]
    if "/" in name or "\\" in name:
        raise InputError(f"id {name!r} holds a slash, and ids become file names. Replace it.")
    split = row.get("split", "").lower()
    if split and split not in _SPLITS:
        raise InputError(f"{name} has split {split!r}. Use train, val or test.")
    files = {}
    for role, cell in row.items():
        if is_role(role) and role.rpartition("_")[2] not in _COMPANIONS:
            file = folder / Path(cell.replace("\\", "/")).expanduser()
            offset, drift = (_number(row, f"{role}_{part}") for part in ("offset", "drift"))
            if abs(drift) > Fraction(1, 10):
                raise InputError(
                    f"{name} has {role}_drift {float(drift):g}. A drift is in seconds a second, "
                    "such as 0.00005 for 50 ppm."
                )
            files[role] = RoleFile(file, role, row.get(f"{role}_key"), offset, drift)
    subject = row["subject"]
    fold = row["fold"].removesuffix(".0") if "fold" in row else None
    group = row.get("group", subject)
    return Recording(name, subject, group, files, _SPLITS.get(split), fold, row.get("language"))


def _number(row: dict[str, str], column: str) -> Fraction:
    try:
        return Fraction(row.get(column, "0").replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{row['id']} has {column} {row[column]!r}, not a number.") from None


def _conflicts(recordings: list[Recording]) -> list[str]:
    """Anything that would overwrite a score file or put one person on both sides of a split."""
    ids = defaultdict(list)
    for recording in recordings:
        ids[recording.id.casefold()].append(recording.id)
    faults = [f"id {same[0]!r} is on several rows." for same in ids.values() if len(same) > 1]
    for owner, held in (("subject", "group"), ("group", "split"), ("group", "fold")):
        values = defaultdict(set)
        for recording in recordings:
            value = getattr(recording, held) or ("train" if held == "split" else "none")
            values[getattr(recording, owner)].add(value)
        faults += [
            f"{owner} {name!r} is in several {held}s ({listing(sorted(found))}). Keep it in one."
            for name, found in values.items()
            if len(found) > 1
        ]
    return faults
