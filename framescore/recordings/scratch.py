"""Sources' outputs for recordings that are scored once. A killed run leaves none behind."""

from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Any

import numpy as np

from framescore.files import write_spool
from framescore.mapped import map_file
from framescore.recordings.cache import Cache
from framescore.recordings.entries import Header, read_entry, write_entries
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source

_MOST_HELD_BYTES = 2**22


class Scratch(Cache):
    """A cache that holds short entries in memory, and long ones in files that have no name."""

    def __init__(self) -> None:
        super().__init__(gettempdir())
        self._stored: dict[Path, tuple[Header, dict[str, Any]]] = {}

    def clear(self) -> None:
        for _, spools in self._stored.values():
            for spool in spools.values():
                spool.close()
        self._stored.clear()

    def _lock(self, *_arguments: Any) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()

    def _entry(self, source: Source, recording: Recording) -> Any:
        """By the files' names, since nothing is kept long enough to go stale."""
        return self._digest(source), repr(source.files(recording))

    def _has(self, entry: Path) -> bool:
        return entry in self._stored

    def _read(self, entry: Path) -> Any:
        header, spools = self._stored[entry]
        return read_entry(header, lambda name: _content(spools[name]))

    def _compute(self, source: Source, wanted: dict[Path, Recording]) -> None:
        spools: list[dict[str, Any]] = [defaultdict(_spool) for _ in wanted]
        headers = write_entries(
            source,
            list(wanted.values()),
            lambda index, name, content: write_spool(spools[index][name], content),
        )
        self._stored.update(zip(wanted, zip(headers, spools, strict=True), strict=True))


def _spool() -> SpooledTemporaryFile:
    return SpooledTemporaryFile(_MOST_HELD_BYTES)


def _content(spool: SpooledTemporaryFile) -> np.ndarray:
    if spool.seek(0, 2) > _MOST_HELD_BYTES:
        return map_file(spool)
    spool.seek(0)
    return np.frombuffer(spool.read(), np.uint8).copy()
