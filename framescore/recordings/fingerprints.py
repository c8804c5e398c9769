"""Recognising a recording by the content of its files, for leak checks and for `check`.

A fingerprint is one hash of a file's content or, where other files pick one person out of it as
boxes do from a video, ``content/person``.
"""

from collections.abc import Iterator
from contextlib import suppress
from pkgutil import resolve_name
from typing import Generic, TypeVar

from framescore import __version__
from framescore.errors import InputError
from framescore.files import HASH_NOTES, content_hash, write_text
from framescore.recordings.cache import Cache
from framescore.recordings.recording import Recording
from framescore.registry import role_of
from framescore.role_files import RoleFile
from framescore.specs import digest

Owner = TypeVar("Owner")
_hashes: dict[str, list[str]] = {}


def fingerprints(recording: Recording, role: str, cache: Cache) -> list[str]:
    """Those of one input file. There are none if it is missing or its content never changes."""
    if not role_of(role).identifies_alone:
        return []
    people = [
        person
        for file in recording.files.values()
        if role_of(file.role).part_of == role
        for person in _content_hashes(file, cache) or [digest([file.path, file.key])]
    ]
    hashes = _content_hashes(recording.files[role], cache)
    return [f"{content}/{person}" for content in hashes for person in people] or hashes


def file_hash(file: RoleFile, cache: Cache) -> str:
    return content_hash(file.path, cache.folder / HASH_NOTES)


def _content_hashes(file: RoleFile, cache: Cache) -> list[str]:
    """Computed once for each content and way of reading it, and kept in the cache."""
    if not file.path.is_file():
        return []
    stored = file_hash(file, cache)
    reading = {**vars(file), "path": [stored, file.path.suffix.lower()], "offset": 0, "drift": 0}
    if (name := digest([reading, __version__])) not in _hashes:
        note = cache.folder / HASH_NOTES / name
        if note.is_file():
            _hashes[name] = note.read_text().split()
        else:
            _hashes[name] = _compute(file, stored)
            with suppress(OSError):  # a full cache may well be read-only
                write_text(note, " ".join(_hashes[name]))
    return _hashes[name]


def _compute(file: RoleFile, stored: str) -> list[str]:
    # The very same file is known even where another release or layout decodes it otherwise.
    as_stored = digest(["bytes", stored, file.key])
    role = role_of(file.role)
    if role.is_slow and not role.identify:
        return [as_stored]
    try:
        decoded = resolve_name(role.identify or "framescore.recordings.content:table")(file)
    except InputError:  # a format that only its source reads, or a fault that the source reports
        return [as_stored]
    return [*decoded, as_stored] if decoded else []


class FingerprintIndex(Generic[Owner]):
    """Finds who first had a fingerprint, in constant time.

    A whole video matches everyone in it. Two people in one video match if the same boxes, landmarks
    or tracks pick them, or if they have one subject's name.
    """

    def __init__(self) -> None:
        self._owners: dict[tuple[str, ...], Owner] = {}

    def add(self, fingerprint: str, subject: str, owner: Owner) -> None:
        content, _, person = fingerprint.partition("/")
        for key in (content,), (content, person), (content, "subject", subject):
            self._owners.setdefault(key, owner)

    def find(self, fingerprint: str, subject: str) -> Iterator[Owner]:
        content, _, person = fingerprint.partition("/")
        keys: list[tuple[str, ...]] = [(content,)]
        if person:
            keys = [(content, ""), (content, person), (content, "subject", subject)]
        return (self._owners[key] for key in keys if key in self._owners)
