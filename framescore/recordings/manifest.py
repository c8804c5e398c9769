"""The manifest: a CSV with one row for each recording."""

import os
import re
import unicodedata
from collections import defaultdict
from difflib import SequenceMatcher, get_close_matches
from fractions import Fraction
from pathlib import Path

from framescore.errors import InputError, first_faults, listing
from framescore.recordings.clips import EDGES, cell_values, name_rows, with_file_roles
from framescore.recordings.recording import Recording
from framescore.registry import is_label_role, is_role, role_names
from framescore.role_files import ManifestCells, RoleFile
from framescore.tables.reading import read_table
from framescore.tables.table import GROUPED, plain_number

_DESCRIPTIONS = ("id", "subject", "group", "split", "fold", "language", "corpus")
_COMPANIONS = ("key", "offset", "drift")
_BLANK_CELLS = ("NA", "N/A", "n/a", "#N/A", "nan", "NaN", "None", "NULL", "-")
_MAX_ID_BYTES = 200
_MAX_OFFSET_SECONDS = 10**10
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "devel"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def read_manifest(path: Path | str) -> list[Recording]:
    """Read and check a manifest. Its paths are relative to its own folder."""
    path = Path(path)
    table = read_table(path, text=True)
    columns = _columns(path, table.order)
    cells = table.cells.filter(items=list(columns)).rename(columns=columns)
    recordings, faults = [], []
    for row, written in zip(cells.index, cells.to_dict("records"), strict=True):
        try:
            filled = with_file_roles(_row(written))
            if "id" not in cells:
                filled["id"] = "the row"
            recordings.append(_recording(filled, path.absolute(), table.separator))
        except InputError as fault:
            faults.append(f"line {table.lines[row]}: {fault}")
    if "id" not in cells:
        recordings = name_rows(recordings, path)
    faults += _conflicts(recordings)
    if faults or not recordings:
        faults = first_faults(faults) or ["it has no rows. Add one for each recording."]
        raise InputError("\n".join(f"{path}: {fault}" for fault in faults))
    return recordings


def _columns(path: Path, names: tuple[str, ...]) -> dict[str, str]:
    """The standard name of each column that means something. The rest are the user's notes."""
    columns = {name: name.replace(" ", "_") for name in names}
    if "subject" not in columns and "speaker" in columns:
        columns["speaker"] = "subject"
    if "subject" not in columns.values():
        raise InputError(
            f"{path}: no subject column. It has {listing(names)}. Add `subject` or `speaker`, so "
            "that no person is both trained and tested on."
        )
    roles = [*role_names(), *(name for name in columns.values() if _is_file(name))]
    known = [*_DESCRIPTIONS, *roles, *(f"{r}_{c}" for r in roles for c in _COMPANIONS)]
    for name in columns.values():
        written = name.split("_(")[0]  # the reader numbers a repeated column
        near = get_close_matches(written, known, n=1, cutoff=0.8)
        if near and name not in known and _is_misspelling(written, near[0]):
            raise InputError(
                f"{path}: column {name!r} would be ignored. Make it the one {near[0]!r} column, "
                "or give it a clearly different name."
            )
    has_inputs = any(_is_file(name) and not is_label_role(name) for name in columns.values())
    plain = EDGES if has_inputs else ("file", *EDGES)  # beside inputs, `file` is a note
    return {old: name for old, name in columns.items() if name in (*known, *plain)}


def _is_misspelling(name: str, meant: str) -> bool:
    """Whether a column was meant as another. Ignoring a `gruop` would leak between folds."""
    return sorted(name) == sorted(meant) or SequenceMatcher(None, name, meant).ratio() >= 0.85


def _is_file(name: str) -> bool:
    return is_role(name) and name.rpartition("_")[2] not in _COMPANIONS and "_(" not in name


def _row(written: dict) -> dict[str, str]:
    """The cells that say something. R and pandas write NA and nan in the others."""
    row = {}
    for name, cell in written.items():
        cell = cell.strip() if isinstance(cell, str) else ""
        if re.search(r"[\0-\x1f\N{REPLACEMENT CHARACTER}]", cell):
            raise InputError(
                f"{name} is {cell!r}, with a character that cannot be used. Retype it, and save "
                "the file as CSV in UTF-8."
            )
        if cell and (name in ("id", "subject") or cell not in _BLANK_CELLS):
            # A path must stay as the disk has it; a name must match however it was typed.
            is_path = name == "file" or _is_file(name)
            row[name] = cell if is_path else unicodedata.normalize("NFC", cell)
    return row


def _recording(row: dict[str, str], manifest: Path, separator: str) -> Recording:
    if "id" not in row or "subject" not in row:
        raise InputError("the row has no id or no subject. Fill in both, or delete it.")
    name = row["id"]
    if re.search(r"[/\\]|^#|^\.+$", name) or len(name.encode()) > _MAX_ID_BYTES:
        raise InputError(
            f"id {name!r} cannot name a score file. Keep it short, with no slash or leading #."
        )
    split = row.get("split", "").lower()
    if split and split not in SPLITS:
        raise InputError(f"{name} has split {split!r}. Use train, val or test.")
    files: dict[str, RoleFile] = {}
    for role in filter(_is_file, row):
        file = manifest.parent / os.path.expanduser(row[role].replace("\\", "/"))
        offset, drift = (_number(row, f"{role}_{part}", separator) for part in ("offset", "drift"))
        if abs(drift) > Fraction(1, 10):
            raise InputError(
                f"{name} has {role}_drift {float(drift):g}. A drift is in seconds a second, "
                "such as 0.00005 for 50 ppm."
            )
        if cells := cell_values(row, role, file):
            files[role] = ManifestCells(manifest, role, None, offset, drift, cells=cells)
        else:
            files[role] = RoleFile(
                file, role, _without_decimal_zero(row.get(f"{role}_key")), offset, drift
            )
    subject, fold = row["subject"], _without_decimal_zero(row.get("fold"))
    group = row.get("group", subject)
    language, corpus = row.get("language"), row.get("corpus")
    return Recording(name, subject, group, files, SPLITS.get(split), fold, language, corpus)


def _without_decimal_zero(cell: str | None) -> str | None:
    """pandas writes 2.0 for 2 in a column with an empty cell."""
    return cell and re.sub(r"^(\d+)[.,]0$", r"\1", cell)


def _number(row: dict[str, str], column: str, separator: str) -> Fraction:
    if column not in row:
        return Fraction(0)
    cell = row[column].replace("\N{MINUS SIGN}", "-")
    if "," in cell and separator != ";" and re.fullmatch(GROUPED, cell):
        raise InputError(
            f"{row['id']} has {column} {cell!r}, whose comma may separate decimals or thousands. "
            "Write it with a decimal point and no grouping."
        )
    plain = plain_number(cell)
    if not re.fullmatch(r"[-+]?(\d{1,12}(\.\d{0,30})?|\.\d{1,30})(e[-+]?\d\d?)?", plain):
        raise InputError(f"{row['id']} has {column} {cell!r}. Give a number, such as -1.5.")
    number = Fraction(plain)
    if abs(number) > _MAX_OFFSET_SECONDS:
        raise InputError(f"{row['id']} has {column} {cell}, which is centuries. Give seconds.")
    return number


def _conflicts(recordings: list[Recording]) -> list[str]:
    """Anything that would overwrite a score file or put one person on both sides of a split."""
    ids = defaultdict(list)
    for recording in recordings:
        ids[recording.id.casefold()].append(recording.id)
    faults = [f"id {same[0]!r} is on several rows." for same in ids.values() if len(same) > 1]
    spellings: dict[str, dict[str, str]] = defaultdict(dict)
    for recording in recordings:
        spellings[recording.subject.casefold()][recording.subject] = recording.group
    faults += [
        f"subjects {listing(groups)} differ only in letter case. Spell one person one way."
        for groups in spellings.values()
        if len(set(groups.values())) > 1
    ]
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
