"""What a layout provides, and how its files are found."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from framescore.corpora.draft import Draft
from framescore.corpora.scores import ScoreFile
from framescore.errors import InputError
from framescore.names import TABLE_SUFFIXES, natural, stem_and_suffix


@dataclass(frozen=True)
class Corpus:
    """One layout.

    Attributes:
        summary: What FOLDER holds, for the help and for the error if it holds no recordings.
        read: Adds the recordings in a folder to a draft manifest.
        export: Gives the relative path and the text of each file in the corpus's label format.
    """

    summary: str
    read: Callable[[Path, Draft], None]
    export: Callable[[Sequence[ScoreFile]], Iterable[tuple[str, str]]] | None = None


def walk(folder: Path, pattern: str = "**/*") -> list[Path]:
    """What matches a glob in any letter case, without hidden files and earlier imports."""
    any_case = re.sub("[a-z]", lambda m: f"[{m[0]}{m[0].upper()}]", pattern.lower())
    found = [
        path
        for path in folder.glob(any_case)
        if not any(
            part.startswith((".", "__MACOSX")) or part.endswith(Draft.TABLES_SUFFIX)
            for part in path.relative_to(folder).parts
        )
    ]
    return sorted(found, key=lambda path: natural(str(path)))


def by_stem(
    folder: Path, pattern: str, suffixes: Collection[str] = TABLE_SUFFIXES
) -> dict[str, Path]:
    """The matching files by name. Of one name in several formats, the earliest suffix is taken."""
    found = [(*stem_and_suffix(path), path) for path in walk(folder, pattern)]
    files: dict[str, Path] = {}
    for wanted in suffixes:
        for stem, suffix, path in found:
            if suffix == wanted:
                files.setdefault(stem, path)
    return dict(sorted(files.items(), key=lambda item: natural(item[0])))


def only(folder: Path, pattern: str) -> Path:
    """The one file that the layout needs here."""
    found = walk(folder, pattern)
    if len(found) != 1:
        raise InputError(
            f"{folder}: expected one {pattern.removeprefix('**/')}, and found {len(found)}. "
            "Give the corpus's top folder."
        )
    return found[0]
