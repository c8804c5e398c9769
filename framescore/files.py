"""Writing files whole or not at all, and knowing them by their content."""

import errno
import hashlib
import os
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir
from typing import IO

PARTIAL_PREFIX = ".partial-"
HASH_NOTES = ".hashes"  # the usual name of `content_hash`'s folder of notes
_LEAST_NOTED_BYTES = 2**22  # a smaller file is hashed about as quickly as its note is found
_SETTLING_SECONDS = 3  # a file system's times can be too coarse to show a change any sooner
_hashes: dict[str, str] = {}
_FULL = {errno.ENOSPC, errno.EDQUOT}
_CANNOT_WRITE = {*_FULL, errno.EROFS, errno.EACCES, errno.EPERM}


class WriteError(OSError):
    """A full disk or a folder that cannot be written to, told with the path and a remedy."""

    def __str__(self) -> str:
        return self.strerror or ""


@contextmanager
def writing(path: Path, elsewhere: str = "write to another folder") -> Iterator[None]:
    """Raise WriteError if ``path`` cannot be written.

    Args:
        elsewhere: How to choose another place, as the end of a sentence.
    """
    try:
        yield
    except OSError as error:
        name = str(error.filename or path)
        is_own = PARTIAL_PREFIX in name or path.is_relative_to(name)  # and not some input
        if error.errno not in _CANNOT_WRITE or not is_own:
            raise
        remedy = "Free some space" if error.errno in _FULL else "Make the folder writable"
        message = f"{path}: cannot write ({os.strerror(error.errno)}). {remedy}, or {elsewhere}."
        raise WriteError(error.errno, message, str(path)) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a temporary name for a file or folder, and rename it to ``path`` on success."""
    # The suffix stays, because writers choose a format by it.
    temporary = path.with_name(f"{_partial_stem(path)}{uuid.uuid4().hex}{path.suffix}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            temporary.replace(path)
    finally:
        if os.path.isdir(temporary):
            shutil.rmtree(temporary)
        elif os.path.exists(temporary):  # on a read-only disk, even unlinking nothing fails
            temporary.unlink()


def remove_partial_files(path: Path) -> None:
    """Delete what `atomic` left behind in a process that was killed while it wrote ``path``."""
    for partial in path.parent.glob(f"{_partial_stem(path)}*"):
        partial.unlink(missing_ok=True)


def _partial_stem(path: Path) -> str:
    return f"{PARTIAL_PREFIX}{zlib.crc32(os.fsencode(path.name)):08x}-"


def write_spool(spool: IO[bytes], content: bytes | memoryview) -> None:
    with writing(Path(gettempdir()), "set TMPDIR to another folder"):
        spool.write(content)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def content_hash(path: Path, notes: Path | None = None) -> str:
    """SHA-256 of a file, read once a process unless the file changes.

    Args:
        path: The file.
        notes: A folder that keeps the hashes of large files for later processes.
    """
    if (version := file_version(path)) not in _hashes:
        _hashes[version] = read_hash(path, notes)
    return _hashes[version]


def read_hash(path: Path, notes: Path | None = None) -> str:
    """`content_hash` for a file that is met once, which this process need not remember."""
    status = path.stat()
    settled = time.time() - max(status.st_mtime, status.st_ctime) > _SETTLING_SECONDS
    if notes and settled and status.st_size >= _LEAST_NOTED_BYTES:
        return _noted(path, notes / hashlib.sha256(file_version(path).encode()).hexdigest())
    return _hash(path)


def file_version(path: Path) -> str:
    """What tells a file from any other, and from itself before a change, without reading it."""
    status = path.stat()
    times = status.st_mtime_ns, status.st_ctime_ns
    return repr((str(path.absolute()), status.st_ino, status.st_size, times))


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
