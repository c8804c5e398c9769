"""Whom a model has seen. People are known by their files' content, since names recur in corpora."""

import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from framescore.errors import InputError, listing
from framescore.progress import track
from framescore.recordings.cache import Cache
from framescore.recordings.fingerprints import FingerprintIndex, file_hash, fingerprints
from framescore.recordings.recording import Recording, Seen
from framescore.recordings.source import Source
from framescore.registry import is_label_role
from framescore.specs import digest

HEARD = "heard"  # the use of a recording that was learned from with no labels

_noted_fingerprints: set[str] = set()  # of the models on which a note has been printed


def _with_fingerprints(
    recordings: Iterable[Recording], sources: Collection[Source], cache: Cache
) -> Iterator[tuple[Recording, list[str]]]:
    """Every input that a source could read counts, also one that another file stands in for."""
    roles = {role for source in sources for role in (*source.roles, *source.optional_roles)}
    for recording in track(recordings, "Recognising recordings"):
        read = {file.role for source in sources for file in source.files(recording)}
        inputs = [r for r in (recording.files.keys() & roles) | read if not is_label_role(r)]
        found = {each for role in inputs for each in fingerprints(recording, role, cache)}
        yield recording, sorted(found)


def _file_fingerprints(
    recording: Recording, sources: Collection[Source], cache: Cache
) -> list[str]:
    """What checkpoints of 0.2.0 hold: a hash of each source's main file, with its keys."""
    return [
        digest([file_hash(files[0], cache), [file.key for file in files if file.key]])
        for source in sources
        if (files := source.files(recording)) and files[0].path.is_file()
    ]


def record(
    recordings: Iterable[Recording], sources: Collection[Source], use: str, cache: Cache
) -> list[Seen]:
    """What a checkpoint keeps of these recordings: one entry a subject, since many load slowly."""
    subjects: dict[tuple[str, str], list[str]] = defaultdict(list)
    for recording, found in _with_fingerprints(recordings, sources, cache):
        subjects[recording.subject, recording.group] += found
    return [Seen(*names, use, " ".join(found)) for names, found in subjects.items()]


def _matches(
    seen: Iterable[Seen], recordings: Sequence[Recording], sources: Collection[Source], cache: Cache
) -> list[tuple[Recording, Seen]]:
    index = FingerprintIndex[Seen]()
    for entry in seen:
        for fingerprint in entry.fingerprint.split():
            index.add(fingerprint, entry.subject, entry)
    return [
        (recording, entry)
        for recording, found in _with_fingerprints(recordings, sources, cache)
        for fingerprint in found + _file_fingerprints(recording, sources, cache)
        for entry in index.find(fingerprint, recording.subject)
    ]


def overlap(
    seen: Iterable[Seen],
    recordings: Sequence[Recording],
    sources: Collection[Source],
    uses: Collection[str],
    cache: Cache,
) -> list[Recording]:
    """The recordings of every group that has an input which was put to one of ``uses``."""
    used = (entry for entry in seen if entry.use in uses)
    groups = {recording.group for recording, _ in _matches(used, recordings, sources, cache)}
    return [recording for recording in recordings if recording.group in groups]


def refuse_overlap(
    seen: Sequence[Seen],
    recordings: Sequence[Recording],
    sources: Collection[Source],
    uses: Collection[str],
    cache: Cache,
) -> None:
    """Raise InputError for any ``overlap``. Note recurring names, and voices that were heard."""
    used = [entry for entry in seen if entry.use in uses]
    fitted = "fitted or validated" if "val" in uses else "fitted"
    if not (matches := _matches(used, recordings, sources, cache)):
        _note_heard([entry for entry in seen if entry.use == HEARD], recordings, sources, cache)
        return _note_recurring_names(used, recordings, fitted)
    groups = {recording.group for recording, _ in matches}
    subjects = dict.fromkeys(r.subject for r in recordings if r.group in groups)
    renamed = sorted({entry.subject for _, entry in matches} - set(subjects))
    raise InputError(
        f"The model was {fitted} on subject "
        f"{listing(subjects, 100)}{f' (the same files as {listing(renamed)})' if renamed else ''}, "
        "so a score on them would flatter it. Evaluate on other people: mark them in the "
        "manifest's `split` column before `fit`, or use `crossval`."
    )


def _note_heard(
    heard: Sequence[Seen],
    recordings: Sequence[Recording],
    sources: Collection[Source],
    cache: Cache,
) -> None:
    if not heard or not (matches := _matches(heard, recordings, sources, cache)):
        return
    subjects = dict.fromkeys(recording.subject for recording, _ in matches)
    _say_once(
        heard,
        f"The model's extractor heard subject {listing(subjects)} in training, without labels. "
        "No label leaks, but scores on voices that are new to it may be lower.",
    )


def _note_recurring_names(
    seen: Sequence[Seen], recordings: Sequence[Recording], fitted: str
) -> None:
    known = {entry.subject for entry in seen}
    if not (names := dict.fromkeys(r.subject for r in recordings if r.subject in known)):
        return
    _say_once(
        seen,
        f"The model was {fitted} on other recordings of a subject named {listing(names)}. They "
        "are taken for other people; if they are the same, these scores flatter it.",
    )


def _say_once(seen: Sequence[Seen], note: str) -> None:
    """Once for all the models that have training data in common, as those of folds do."""
    own = {entry.fingerprint for entry in seen}
    if _noted_fingerprints.isdisjoint(own) and os.environ.get("LOCAL_RANK", "0") == "0":
        print(note, file=sys.stderr)
    _noted_fingerprints.update(own)


def refuse_copies(
    parts: Sequence[Sequence[Recording]], sources: Collection[Source], cache: Cache
) -> None:
    """Raise InputError if an input has the same content in two parts, such as two folds."""
    index, copies = FingerprintIndex[str](), dict[str, None]()
    for part in parts:
        own = [(r, f) for r, found in _with_fingerprints(part, sources, cache) for f in found]
        for recording, fingerprint in own:
            for original in index.find(fingerprint, recording.subject):
                copies[f"{original} and {recording.id}"] = None
        for recording, fingerprint in own:
            index.add(fingerprint, recording.subject, recording.id)
    if copies:
        raise InputError(
            f"The same input is under the ids {listing(copies)}, so a model would be evaluated on "
            "what it was trained on. In the manifest, correct the path or the `_key`, delete the "
            "copy, or give both one `group` (and one `fold` or `split`)."
        )
