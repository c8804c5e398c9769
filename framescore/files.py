"""Writing files whole or not at all, and knowing them by their content."""

import hashlib
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL_PREFIX = ".partial-"
_LEAST_NOTED_BYTES = 2**22  # a smaller file is hashed about as quickly as its note is found
_SETTLING_SECONDS = 3  # a file system's times can be too coarse to show a change any sooner
_hashes: dict[str, str] = {}


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a temporary name for a file or folder, and rename it to ``path`` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The suffix stays, because writers choose a format by it.
    temporary = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        if temporary.is_dir():
            shutil.rmtree(temporary)
        else:
            temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def content_hash(path: Path, notes: Path | None = None) -> str:
    """SHA-256 of a file, read once a process unless the file changes.

    Args:
        path: The file.
        notes: A folder that keeps the hashes of large files for later processes.
    """
    status = path.stat()
    times = status.st_mtime_ns, status.st_ctime_ns
    version = repr((str(path.absolute()), status.st_ino, status.st_size, times))
    if version not in _hashes:
        settled = time.time() - max(times) / 1e9 > _SETTLING_SECONDS
        if notes and settled and status.st_size >= _LEAST_NOTED_BYTES:
            _hashes[version] = _noted(path, notes / hashlib.sha256(version.encode()).hexdigest())
        else:
            _hashes[version] = _hash(path)
    return _hashes[version]


def _noted(path: Path, note: Path) -> str:
    if note.is_file() and (found := note.read_text()):
        return found
    found = _hash(path)
    with suppress(OSError):  # a full cache may well be read-only
        write_text(note, found)
    return found


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
