"""From the files and folders that `score` is given to jobs, found as they are needed."""

import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from framescore.errors import InputError, listing
from framescore.names import TABLE_SUFFIXES, natural, stem_and_suffix
from framescore.recordings.recording import Recording
from framescore.registry import role_of

_SIGNAL_SUFFIXES = (*TABLE_SUFFIXES, ".txt", ".edf", ".bdf")


@dataclass(frozen=True)
class Job:
    """Recordings that are scored together, or not at all.

    Attributes:
        rows: An id that has slashes puts its results in subfolders.
        rivals: Other jobs' ids, in lower case, that the name of a channel or face might take.
        fault: What is already known to be wrong with it.
    """

    rows: Sequence[Recording]
    rivals: Sequence[str] = ()
    fault: str = ""

    @property
    def name(self) -> str:
        """For messages: its first file."""
        return str(next((f.path for row in self.rows for f in row.files.values()), self.rows[0].id))

    @property
    def size_bytes(self) -> int:
        paths = {file.path for row in self.rows for file in row.files.values()}
        return sum(path.stat().st_size for path in paths if os.path.isfile(path))


def as_jobs(groups: Sequence[Sequence[Recording]]) -> Iterator[Job]:
    """A job for each group of recordings whose results share a folder."""
    ids = sorted(row.id.casefold() for rows in groups for row in rows)
    for rows in groups:
        own = {row.id.casefold() for row in rows}
        rivals = {rival for name in own for rival in _beginning_with(f"{name}_", ids)}
        yield Job(rows, sorted(rivals - own))


def _beginning_with(prefix: str, ascending: Sequence[str]) -> Sequence[str]:
    return ascending[bisect_left(ascending, prefix) : bisect_left(ascending, prefix + "\U0010ffff")]


class Archive:
    """The files of one role in folders of any depth. Each iteration lists a folder at a time.

    Args:
        paths: Files and folders. A folder's own name is kept in ids unless it is the only path.
        role: What the files are.
        out: Where results go. It is not searched.

    Attributes:
        ignored: By suffix, how many files of other kinds the last iteration met.
    """

    def __init__(self, paths: Sequence[Path], role: str, out: Path) -> None:
        self.paths, self.role, self.out = paths, role, out.resolve()
        self.suffixes = role_of(role).suffixes or _SIGNAL_SUFFIXES
        self.ignored = Counter[str]()
        folders = [path for path in paths if path.is_dir()]
        names = Counter(_name(folder).casefold() for folder in folders)
        if repeated := [name for name, count in names.items() if count > 1]:
            raise InputError(
                f"Several folders are called {listing(repeated)}, so their results would mix. "
                "Give the folder that holds them, or score each to its own `--out`."
            )
        if ".csv" in self.suffixes and any(f.resolve().is_relative_to(self.out) for f in folders):
            raise InputError(f"{out}: results could replace the inputs in it. Change `--out`.")

    def __iter__(self) -> Iterator[Job]:
        self.ignored.clear()
        yield from self._jobs([path for path in self.paths if not path.is_dir()], "")
        for folder in filter(Path.is_dir, self.paths):
            yield from self._walk(folder, f"{_name(folder)}/" * (len(self.paths) > 1), ())

    def _walk(self, folder: Path, prefix: str, above: tuple[Path, ...]) -> Iterator[Job]:
        if (real := folder.resolve()) in above or (above and real == self.out):
            return  # a link back to a folder that holds it, or the results
        files, folders = list[str](), list[str]()
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if not entry.name.startswith(".") and entry.name != "__MACOSX":
                        (folders if entry.is_dir() else files).append(entry.name)
        except OSError as error:
            yield Job((), fault=f"{folder}: cannot be listed ({error.strerror}).")
            return
        yield from self._jobs(self._readable(folder, sorted(files, key=natural)), prefix)
        for name in sorted(folders, key=natural):
            yield from self._walk(folder / name, f"{prefix}{name}/", (*above, real))

    def _readable(self, folder: Path, names: Iterable[str]) -> list[Path]:
        found = []
        for name in names:
            if (suffix := stem_and_suffix(path := folder / name)[1]) in self.suffixes:
                found.append(path)
            else:
                self.ignored[suffix or "no suffix"] += 1
        return found

    def _jobs(self, files: Sequence[Path], prefix: str) -> Iterator[Job]:
        """Files with one stem, as `a.wav` and `a.mp3`, keep their suffixes in their ids."""
        stems = [stem_and_suffix(file)[0] for file in files]
        counts = Counter(map(str.casefold, stems))
        ids = [
            prefix + (stem if counts[stem.casefold()] == 1 else file.name)
            for file, stem in zip(files, stems, strict=True)
        ]
        ascending = sorted(map(str.casefold, ids))
        counts = Counter(ascending)
        for name, file in zip(ids, files, strict=True):
            fault = f"{file}: another input has this name, so their results would share a file."
            yield Job(
                [Recording.of_files(name, **{self.role: file})],
                _beginning_with(f"{name.casefold()}_", ascending),
                f"{fault} Rename it." * (counts[name.casefold()] > 1),
            )


def _name(folder: Path) -> str:
    return Path(os.path.abspath(folder)).name
