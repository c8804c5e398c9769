"""Dividing recordings by group, before any window exists."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from framescore.errors import InputError, listing
from framescore.recordings.recording import Recording
from framescore.specs import digest


def _shuffled_groups(recordings: Sequence[Recording]) -> list[str]:
    """An order that depends on names only: not on rows, ranks or the training seed."""
    return sorted({recording.group for recording in recordings}, key=digest)


def hold_out(
    recordings: Sequence[Recording], share: float
) -> tuple[list[Recording], list[Recording]]:
    """Split off a share of the groups, at least one if any can go, but never a language's last."""
    languages = defaultdict(set)
    for recording in recordings:
        languages[recording.group].add(recording.language)
    left = Counter(language for some in languages.values() for language in some)
    groups = _shuffled_groups(recordings)
    wanted = max(1, round(share * len(groups))) if share else 0
    held: set[str] = set()
    for group in groups:
        if len(held) < wanted and all(left[language] > 1 for language in languages[group]):
            held.add(group)
            left.subtract(languages[group])
    kept = [recording for recording in recordings if recording.group not in held]
    return kept, [recording for recording in recordings if recording.group in held]


def deal_folds(recordings: Sequence[Recording], count: int) -> dict[str, int]:
    """Deal groups into at most ``count`` folds, as each group's fold number."""
    return {group: place % count for place, group in enumerate(_shuffled_groups(recordings))}


def inner_folds(recordings: Sequence[Recording], count: int) -> list[list[Recording]]:
    """At most ``count`` folds. Those given are kept whole, so that outer folds share models."""
    names = sorted({str(recording.fold) for recording in recordings})
    given = len(names) > 1 and all(recording.fold for recording in recordings)
    dealt = deal_folds(recordings, count)
    parts = defaultdict(list)
    for recording in recordings:
        place = names.index(str(recording.fold)) % count if given else dealt[recording.group]
        parts[place].append(recording)
    return list(parts.values())


def folds(recordings: Sequence[Recording], count: int) -> dict[str, list[Recording]]:
    """Each fold's recordings: by the manifest's ``fold`` column, or else dealt by group."""
    unassigned = [recording.id for recording in recordings if recording.fold is None]
    if 0 < len(unassigned) < len(recordings):
        raise InputError(f"No fold is given for {listing(unassigned)}. Fill the column or drop it.")
    dealt = deal_folds(recordings, count)
    members = defaultdict(list)
    for recording in recordings:
        members[recording.fold or str(dealt[recording.group])].append(recording)
    if len(members) < 2:
        raise InputError("Cross-validation needs at least two folds, so at least two groups.")
    return dict(sorted(members.items(), key=lambda fold: (len(fold[0]), fold[0])))
