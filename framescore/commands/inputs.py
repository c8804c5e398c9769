"""Recordings named on the command line, and the files that are written for them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from framescore.errors import InputError, listing
from framescore.names import stem_and_suffix
from framescore.recordings.manifest import read_manifest
from framescore.recordings.recording import Recording
from framescore.registry import is_role


def named_recordings(
    files: Sequence[str], manifest: str | None, role: str | None
) -> list[Recording]:
    """Recordings from ``FILE...``, ``ROLE=FILE...`` or a manifest.

    Args:
        files: Plain files are one recording each; those with roles make one together.
        manifest: Instead of files.
        role: What a plain file is. None if that cannot be told.
    """
    if bool(files) == bool(manifest):
        raise InputError("Give either files or `--manifest`.")
    if manifest:
        return read_manifest(manifest)
    splits = [file.partition("=") for file in files]
    roles = [(name, path) for name, equals, path in splits if equals and is_role(name)]
    if not roles and role:
        return [Recording.of_files(_stem(file), **{role: file}) for file in files]
    if len(dict(roles)) < len(files):
        raise InputError(
            "Write each file of one recording as ROLE=FILE, such as `accel=a.csv video=a.mp4`, "
            "with each role once. For several such recordings, use `--manifest`."
        )
    return [Recording.of_files(_stem(dict(roles).get(role or "", roles[0][1])), **dict(roles))]


def _stem(file: str) -> str:
    return stem_and_suffix(Path(file))[0]


def require_distinct(recordings: Iterable[Recording]) -> None:
    counts = Counter(recording.id.casefold() for recording in recordings)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(
            f"Several inputs are called {listing(repeated)}, so their results would share a file. "
            "Rename them, or give them ids in a `--manifest`."
        )


def protect(outputs: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Never replace an input, and replace nothing else unasked."""
    existing = [path for path in outputs if path.exists()]
    reading = {path.resolve() for path in inputs} if existing else set()
    if clashes := [path for path in existing if path.resolve() in reading]:
        raise InputError(
            f"{listing(clashes)}: the result would replace this input. Change `--out`."
        )
    if existing and not overwrite:
        raise InputError(
            f"{listing(existing)}: already there. Change `--out` or add `--overwrite`."
        )
