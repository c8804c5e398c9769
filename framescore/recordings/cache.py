"""Sources' outputs on disk, keyed on content, settings and version, and read by memory map."""

import json
import os
import re
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock, Timeout

from framescore.errors import InputError
from framescore.files import HASH_NOTES, PARTIAL_PREFIX, content_hash, writing
from framescore.mapped import map_file
from framescore.progress import track
from framescore.recordings.entries import read_entry, write_entries
from framescore.recordings.recording import Recording
from framescore.recordings.reuse import reusing
from framescore.recordings.source import Source
from framescore.role_files import ManifestCells, RoleFile
from framescore.specs import digest
from framescore.threads import in_threads

_VERSION = 4  # of what all sources share: this layout, the readers of files and resampling
_WAIT_SECONDS = 1  # for another process's lock, before looking at the other recordings again


def default_folder() -> Path:
    return Path(os.environ.get("FRAMESCORE_CACHE") or Path.home() / ".cache" / "framescore")


class Cache:
    """A folder with one sub-folder for each pair of a source and a recording."""

    def __init__(self, folder: Path | str | None = None) -> None:
        self.folder = Path(folder) if folder else default_folder()
        self._headers: dict[Path, dict[str, Any]] = {}
        self._notes = self.folder / HASH_NOTES
        # By identity, since hashing settings is slow. Each holds its objects, so no id is reused.
        self._digests: dict[int, tuple[Source, str]] = {}
        self._entries: dict[tuple, tuple[list[RoleFile], Path]] = {}

    def load(self, source: Source, recording: Recording) -> Any:
        """The source's output on the recording's clock, computed if need be."""
        if isinstance(main := source.files(recording)[0], ManifestCells):  # quicker than a file
            (given,) = source.read(recording)
            return main.on_clock(given)  # type: ignore[type-var]
        entry = self._entry(source, recording)
        if not self._has(entry):
            self._compute(source, {entry: recording})
        return main.on_clock(self._read(entry))

    def pending(self, source: Source, recordings: Iterable[Recording]) -> list[list[Recording]]:
        """The recordings still to compute, in groups that share their first file."""
        groups = defaultdict(list)
        for recording in filter(source.available, recordings):
            main = source.files(recording)[0]
            if not (isinstance(main, ManifestCells) or self._has(self._entry(source, recording))):
                groups[main.path].append(recording)
        return list(groups.values())

    def fill(
        self, source: Source, groups: Sequence[Sequence[Recording]], wait: bool = True
    ) -> list[str]:
        """Compute ``pending`` groups. Bad files do not stop the rest: their errors are returned.

        Processes that fill one folder share the work, since each skips what another has in hand.
        With ``wait`` it then waits for those, and takes over any that fail or are killed. So ranks
        finish together with no collective call, which would time out.
        """
        faults: list[str] = []
        description, patience = type(source).__name__, 0
        while groups:
            attempt = partial(self._attempt, source, patience)
            with in_threads(attempt, groups, source.reads_in_threads) as attempts:
                outcomes = list(track(attempts, description, len(groups)))
            faults += [str(each) for each in outcomes if isinstance(each, InputError)]
            pairs = zip(groups, outcomes, strict=True)
            groups = [group for group, each in pairs if wait and isinstance(each, Timeout)]
            if groups and not patience and source.reads_slowly(groups[0][0]):
                print(f"{description}: waiting for other processes' files", file=sys.stderr)
            patience = _WAIT_SECONDS
        return faults

    def _attempt(
        self, source: Source, patience_seconds: float, group: Sequence[Recording]
    ) -> Exception | None:
        # Pauses are found at once, while the sound is still decoded.
        pauses = source.pauses()
        sources = [source, pauses] if pauses and pauses.roles == source.roles else [source]
        try:
            with self._lock(source, group[0], patience_seconds), reusing():
                for each in sources:
                    wanted = {self._entry(each, recording): recording for recording in group}
                    if missing := {e: r for e, r in wanted.items() if not self._has(e)}:
                        self._compute(each, missing)
        except Timeout as busy:
            return busy
        except InputError as fault:
            return InputError(str(fault))  # without the traceback, which holds the file's data
        return None

    @contextmanager
    def _lock(
        self, source: Source, recording: Recording, patience_seconds: float
    ) -> Iterator[None]:
        name = digest([self._digest(source), self._hash(source.files(recording)[0].path)])
        lock = self.folder / f"{PARTIAL_PREFIX}{name}.lock"
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            held = FileLock(lock).acquire(patience_seconds)
        try:
            with held:
                yield
        finally:
            with suppress(OSError):  # whoever holds it next finds the entries finished
                lock.unlink()

    def size_bytes(self) -> int:
        """Of the finished entries. The others may vanish while they are counted."""
        finished = (e for e in self.entries() if not e.name.startswith(PARTIAL_PREFIX))
        return sum(file.stat().st_size for entry in finished for file in entry.iterdir())

    def entries(self) -> list[Path]:
        """What the cache has written, finished or not, and nothing else in its folder."""
        return [
            path
            for path in self.folder.glob("*/")
            if path.name.startswith(PARTIAL_PREFIX)
            or (re.fullmatch("[0-9a-f]{32}", path.name) and (path / "header.json").exists())
        ]

    def clear(self) -> None:
        for entry in self.entries():
            # Renamed first, so that an interruption leaves no half of an entry to be trusted.
            shutil.rmtree(entry.rename(entry.with_name(PARTIAL_PREFIX + entry.name)))
        self._headers.clear()
        shutil.rmtree(self._notes, ignore_errors=True)

    def _writing(self) -> AbstractContextManager[None]:
        is_default = self.folder == default_folder()
        setting = "the variable FRAMESCORE_CACHE" if is_default else "`cache_dir`"
        return writing(self.folder, f"name another cache in {setting}")

    def _hash(self, path: Path) -> str:
        return content_hash(path, self._notes)

    def _digest(self, source: Source) -> str:
        if id(source) not in self._digests:
            self._digests[id(source)] = source, digest([source, source.version, _VERSION])
        return self._digests[id(source)][1]

    def _entry(self, source: Source, recording: Recording) -> Path:
        files = source.files(recording)
        hashes = [self._hash(file.path) for file in files]
        if (key := (self._digest(source), *hashes, *map(id, files))) not in self._entries:
            described = [
                {**vars(file), "path": [content, file.path.suffix.lower()]}  # it chooses the reader
                for file, content in zip(files, hashes, strict=True)
            ]
            self._entries[key] = files, self.folder / digest([key[0], described])
        return self._entries[key][1]

    def _has(self, entry: Path) -> bool:
        return entry.exists()

    def _read(self, entry: Path) -> Any:
        if entry not in self._headers:
            self._headers[entry] = json.loads((entry / "header.json").read_bytes())
        return read_entry(self._headers[entry], lambda name: map_file(os.path.join(entry, name)))

    def _compute(self, source: Source, wanted: dict[Path, Recording]) -> None:
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
        with self._writing(), TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=self.folder) as scratch:
            folders = [Path(scratch, entry.name) for entry in wanted]

            def append(index: int, name: str, content: memoryview) -> None:
                folders[index].mkdir(exist_ok=True)
                with (folders[index] / name).open("ab") as file:
                    file.write(content)

            headers = write_entries(source, list(wanted.values()), append)
            for entry, folder, header in zip(wanted, folders, headers, strict=True):
                (folder / "header.json").write_text(json.dumps(header))
                try:
                    folder.rename(entry)
                except OSError:
                    if not entry.exists():  # otherwise another run has just stored the same result
                        raise
