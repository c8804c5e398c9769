"""Writing files whole or not at all, and knowing them by their content."""

import hashlib
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

PARTIAL_PREFIX = ".partial-"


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


def content_hash(path: Path) -> str:
    """SHA-256 of a file, read once a process unless the file changes."""
    status = path.stat()
    return _hash(path.absolute(), (status.st_ino, status.st_size, status.st_ctime_ns))


@cache
def _hash(path: Path, _version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
