"""Recordings that belong together: the same content twice, and people recorded together."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from framescore.checks.correlation import (
    LAGS,
    MAX_LAG_SECONDS,
    Correlation,
    band_pass,
    beyond_chance,
    correlate,
)
from framescore.checks.description import FileSummary
from framescore.checks.findings import Findings, Problem
from framescore.checks.screening import likely_pairs
from framescore.checks.survey import IsUsed
from framescore.errors import listing
from framescore.progress import track
from framescore.recordings.cache import Cache
from framescore.recordings.fingerprints import FingerprintIndex, fingerprints
from framescore.recordings.recording import Recording
from framescore.registry import is_label_role, role_of
from framescore.stream import Stream

LEAK = Problem(
    "The same content is under several ids, in different groups",
    "A model would be tested on what it was trained on. Correct the path or the `_key`, delete the "
    "copy, or give them one `group`.",
    is_fault=True,
)
COPY = Problem(
    "The same content is under several ids",
    "Unless that is meant, correct the path or the `_key`, or delete the copy.",
)
TOGETHER = Problem(
    "People seem to have been recorded together, but are not grouped",
    "Their labels and movements are linked, so testing on one after training on another flatters "
    "the model. Give them one `group` in the manifest.",
)
_SAME_CORRELATION, _TOGETHER_CORRELATION = 0.95, 0.3
_SCALES_SECONDS = (0.3, 3.0)
_HANDOVER_SECONDS, _FEWEST_TURNS = 1.0, 20
_MARGIN = 1.2  # events coincide by chance more often than a normal distribution has it

Link = tuple[Recording, Recording, str]  # and the evidence


def find_copies(
    recordings: Sequence[Recording],
    summaries: Sequence[FileSummary],
    cache: Cache,
    is_used: IsUsed,
    findings: Findings,
) -> DisjointSet:
    """Report files with the same content, and give them as sets of ``(id, role)``."""
    labels = {(summary.recording.id, summary.role): summary.label_hashes for summary in summaries}
    index, copies = FingerprintIndex[tuple[str, str]](), DisjointSet()
    for recording in track(recordings, "Looking for copies"):
        for role in recording.files:
            copies.add(file := (recording.id, role))
            if is_label_role(role):
                found = [role + content for content in labels.get(file, ())]
            else:
                found = fingerprints(recording, role, cache)
            for fingerprint in found:
                for original in index.find(fingerprint, recording.subject):
                    copies.merge(original, file)
                index.add(fingerprint, recording.subject, file)
    by_id, sets = {recording.id: recording for recording in recordings}, defaultdict(list)
    for name, role in copies:
        sets[copies[name, role]].append((by_id[name], role))
    for same in sets.values():
        if len({recording.id for recording, _ in same}) > 1:
            _report_copies(same, any(is_used(*file) for file in same), findings)
    return copies


def _report_copies(
    same: Sequence[tuple[Recording, str]], is_used: bool, findings: Findings, remark: str = ""
) -> None:
    ids, roles = dict.fromkeys(r.id for r, _ in same), dict.fromkeys(role for _, role in same)
    # People who follow one script can have the same labels.
    is_leak = len({r.group for r, _ in same}) > 1 and not is_label_role(same[0][1])
    findings.add(LEAK if is_leak else COPY, f"{listing(roles)} of {listing(ids)}{remark}", is_used)


def find_shared_recordings(
    summaries: Sequence[FileSummary], copies: DisjointSet, findings: Findings
) -> None:
    """Report people of different groups who seem to have been recorded together."""
    links = [
        *_sharing_files(summaries, copies),
        *_moving_alike(summaries, copies, findings),
        *_taking_turns(summaries),
    ]
    clusters = DisjointSet(summary.recording.id for summary in summaries)
    for one, other, _ in links:
        clusters.merge(one.id, other.id)
    members, evidence = defaultdict(list), defaultdict[str, dict[str, None]](dict)
    for name in clusters:
        members[clusters[name]].append(name)
    for one, _, reason in links:
        evidence[clusters[one.id]][reason] = None
    for cluster, reasons in evidence.items():
        findings.add(TOGETHER, f"{listing(members[cluster], 40)}: {'; '.join(reasons)}")


def _count_pairs_across_groups(some: Sequence[FileSummary]) -> int:
    """At least 1."""
    sizes = Counter(summary.recording.group for summary in some).values()
    return max(1, (len(some) ** 2 - sum(size**2 for size in sizes)) // 2)


def _correlated(
    some: Sequence[FileSummary], curves: Sequence[Stream], likely: np.ndarray, description: str
) -> Iterator[tuple[FileSummary, FileSummary, Correlation]]:
    """The ``likely`` pairs that are in different groups, with their curves' correlation."""
    for a, b in track(np.argwhere(np.triu(likely, 1)), description):
        across_groups = some[a].recording.group != some[b].recording.group
        if across_groups and (found := correlate(curves[a], curves[b])):
            yield some[a], some[b], found


def _sharing_files(summaries: Sequence[FileSummary], copies: DisjointSet) -> Iterator[Link]:
    """People in one sound or video file, whom keys or boxes tell apart."""
    sharing = defaultdict(list)
    for summary in summaries:
        if role_of(summary.role).is_slow:
            path = summary.recording.files[summary.role].path.resolve()
            sharing[summary.role, path].append(summary.recording)
    for (role, _), same in sharing.items():
        if len({r.group for r in same}) > 1 and len({copies[r.id, role] for r in same}) > 1:
            yield from ((*pair, f"they are in one {role} file") for pair in pairwise(same))


def _curves(summaries: Sequence[FileSummary], role: str) -> list[FileSummary]:
    return [s for s in summaries if s.role == role and s.activity is not None and len(s.activity)]


def _moving_alike(
    summaries: Sequence[FileSummary], copies: DisjointSet, findings: Findings
) -> Iterator[Link]:
    """People who walk, stop and laugh at the same moments, on clocks up to a minute apart."""
    worn = _curves(summaries, "accel")
    curves = [band_pass(s.activity, *_SCALES_SECONDS) for s in worn if s.activity is not None]
    chance = _MARGIN * beyond_chance(_count_pairs_across_groups(worn) * len(LAGS))
    likely = likely_pairs(curves, MAX_LAG_SECONDS, chance, _TOGETHER_CORRELATION, _SAME_CORRELATION)
    for one, other, found in _correlated(worn, curves, likely, "Comparing movements"):
        if copies.connected((one.recording.id, one.role), (other.recording.id, other.role)):
            continue
        if found.values.max() > _SAME_CORRELATION:  # trimmed, rescaled or resampled
            same = [(one.recording, one.role), (other.recording, other.role)]
            _report_copies(
                same, one.is_used or other.is_used, findings, ", though the files differ"
            )
        elif found.values.max() > _TOGETHER_CORRELATION and found.scores.max() > chance:
            yield one.recording, other.recording, "they move at the same moments"


def _taking_turns(summaries: Sequence[FileSummary]) -> Iterator[Link]:
    """People of whom one starts to speak when the other stops, and stops when the other starts."""
    labelled = [s for s in _curves(summaries, "labels") if _turn_count(s) >= _FEWEST_TURNS]
    curves = [_turn_changes(s.activity) for s in labelled if s.activity is not None]
    near = np.abs(LAGS) <= _HANDOVER_SECONDS
    chance = _MARGIN * beyond_chance(_count_pairs_across_groups(labelled) * near.sum())
    likely = likely_pairs(curves, _HANDOVER_SECONDS, -chance, 0, 1)
    for one, other, found in _correlated(labelled, curves, likely, "Comparing turns"):
        if -found.scores[near].min() > chance:
            yield one.recording, other.recording, "they take turns to speak"


def _turn_changes(labels: Stream) -> Stream:
    """A smooth curve that is positive where a turn starts, and negative where it stops."""
    steps = np.diff(labels.values, axis=0, prepend=labels.values[:1])
    return band_pass(replace(labels, values=steps), _HANDOVER_SECONDS / 2, _SCALES_SECONDS[1])


def _turn_count(labels: FileSummary) -> int:
    assert labels.activity is not None
    return int((np.diff(labels.activity.values[:, 0] > 0.5, prepend=False)).sum() // 2)
