"""Whom a model has seen. People are known by their files' content, since names recur in corpora."""

from collections.abc import Collection, Iterable, Sequence

from framescore.errors import InputError, listing
from framescore.files import content_hash
from framescore.recordings.recording import Recording, Seen
from framescore.recordings.source import Source
from framescore.specs import digest

__all__ = ["Seen", "overlap", "record", "refuse_overlap"]


def fingerprints(recording: Recording, sources: Iterable[Source]) -> set[str]:
    """A hash of each source's main file, with the keys that pick this person from it."""
    return {
        digest([content_hash(files[0].path), [file.key for file in files if file.key]])
        for source in sources
        if (files := source.files(recording)) and files[0].path.is_file()
    }


def record(recordings: Iterable[Recording], sources: Collection[Source], use: str) -> list[Seen]:
    return [
        Seen(recording.subject, recording.group, use, fingerprint)
        for recording in recordings
        for fingerprint in sorted(fingerprints(recording, sources))
    ]


def overlap(
    seen: Iterable[Seen],
    recordings: Sequence[Recording],
    sources: Collection[Source],
    uses: Collection[str],
) -> list[Recording]:
    """The recordings of every group that has a file which was put to one of ``uses``."""
    known = {entry.fingerprint for entry in seen if entry.use in uses}
    groups = {r.group for r in recordings if known & fingerprints(r, sources)}
    return [recording for recording in recordings if recording.group in groups]


def refuse_overlap(
    seen: Sequence[Seen],
    recordings: Sequence[Recording],
    sources: Collection[Source],
    uses: Collection[str],
) -> None:
    if not (found := overlap(seen, recordings, sources, uses)):
        return
    prints = set().union(*(fingerprints(recording, sources) for recording in found))
    subjects = dict.fromkeys(recording.subject for recording in found)
    earlier = {e.subject for e in seen if e.fingerprint in prints and e.use in uses}
    renamed = sorted(earlier - set(subjects))
    raise InputError(
        f"The model was fitted {'or validated ' if 'val' in uses else ''}on subject "
        f"{listing(subjects, 100)}{f' (the same files as {listing(renamed)})' if renamed else ''}, "
        "so a score on them would flatter it. Evaluate on other people: mark them in the "
        "manifest's `split` column before `fit`, or use `crossval`."
    )
