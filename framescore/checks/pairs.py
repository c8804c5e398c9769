"""Recordings that belong together: the same content twice, and people who met."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from framescore.checks.correlation import (
    LAGS,
    MAX_LAG_SECONDS,
    Correlation,
    beyond_chance,
    changes,
    correlate,
)
from framescore.checks.findings import Findings, Problem
from framescore.checks.screening import likely_pairs
from framescore.checks.survey import Summary
from framescore.errors import listing
from framescore.progress import track
from framescore.recordings.recording import Recording
from framescore.registry import is_label_role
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


def find_copies(summaries: Sequence[Summary], findings: Findings) -> None:
    alike = defaultdict(list)
    for summary in summaries:
        if summary.fingerprint:
            alike[summary.role, summary.fingerprint].append(summary)
    for same in alike.values():
        if len(same) > 1:
            _report_copies(same, findings)


def _report_copies(same: Sequence[Summary], findings: Findings, remark: str = "") -> None:
    role, groups = same[0].role, {summary.recording.group for summary in same}
    # People who follow one script can have the same labels.
    problem = LEAK if len(groups) > 1 and not is_label_role(role) else COPY
    case = f"{role} of {listing(summary.recording.id for summary in same)}{remark}"
    findings.add(problem, case, any(summary.matters for summary in same))


def find_shared_recordings(summaries: Sequence[Summary], findings: Findings) -> None:
    links = [
        *_sharing_files(summaries),
        *_moving_alike(summaries, findings),
        *_taking_turns(summaries),
    ]
    circles = DisjointSet(recording.id for link in links for recording in link[:2])
    for one, other, _ in links:
        circles.merge(one.id, other.id)
    order = dict.fromkeys(summary.recording.id for summary in summaries)
    for circle in circles.subsets():
        evidence = dict.fromkeys(why for one, _, why in links if one.id in circle)
        members = listing((name for name in order if name in circle), 40)
        findings.add(TOGETHER, f"{members}: {'; '.join(evidence)}")


def _strangers(some: Iterable[Summary]) -> list[tuple[Summary, Summary]]:
    return [(a, b) for a, b in combinations(some, 2) if a.recording.group != b.recording.group]


def _stranger_count(some: Sequence[Summary]) -> int:
    """The length of ``_strangers``, and at least 1."""
    sizes = Counter(summary.recording.group for summary in some).values()
    return max(1, (len(some) ** 2 - sum(size**2 for size in sizes)) // 2)


def _correlated(
    some: Sequence[Summary], curves: Sequence[Stream], likely: np.ndarray, description: str
) -> Iterator[tuple[Summary, Summary, Correlation]]:
    """The strangers among the ``likely`` pairs, with their curves' correlation."""
    for a, b in track(np.argwhere(np.triu(likely, 1)), description):
        strangers = some[a].recording.group != some[b].recording.group
        if strangers and (found := correlate(curves[a], curves[b])):
            yield some[a], some[b], found


def _sharing_files(summaries: Sequence[Summary]) -> Iterator[Link]:
    sharing = defaultdict(list)
    for summary in summaries:
        if summary.role in ("video", "audio"):
            sharing[summary.role, summary.recording.files[summary.role].path.resolve()].append(
                summary
            )
    for (role, _), same in sharing.items():
        for one, other in _strangers(same):
            if one.fingerprint != other.fingerprint:
                yield one.recording, other.recording, f"they are in one {role} file"


def _curves(summaries: Sequence[Summary], role: str) -> list[Summary]:
    return [s for s in summaries if s.role == role and s.activity is not None and len(s.activity)]


def _moving_alike(summaries: Sequence[Summary], findings: Findings) -> Iterator[Link]:
    """People who walk, stop and laugh at the same moments, on clocks up to a minute apart."""
    worn = _curves(summaries, "accel")
    curves = [changes(s.activity, *_SCALES_SECONDS) for s in worn if s.activity is not None]
    chance = _MARGIN * beyond_chance(_stranger_count(worn) * len(LAGS))
    likely = likely_pairs(curves, MAX_LAG_SECONDS, chance, _TOGETHER_CORRELATION, _SAME_CORRELATION)
    for one, other, found in _correlated(worn, curves, likely, "Comparing movements"):
        if one.fingerprint == other.fingerprint:
            continue
        if found.values.max() > _SAME_CORRELATION:  # trimmed, rescaled or resampled
            _report_copies([one, other], findings, ", though the files differ")
        elif found.values.max() > _TOGETHER_CORRELATION and found.scores.max() > chance:
            yield one.recording, other.recording, "they move at the same moments"


def _taking_turns(summaries: Sequence[Summary]) -> Iterator[Link]:
    """People of whom one starts to speak when the other stops, and stops when the other starts."""
    labelled = [s for s in _curves(summaries, "labels") if _turn_count(s) >= _FEWEST_TURNS]
    curves = [_edges(s.activity) for s in labelled if s.activity is not None]
    near = np.abs(LAGS) <= _HANDOVER_SECONDS
    chance = _MARGIN * beyond_chance(_stranger_count(labelled) * near.sum())
    likely = likely_pairs(curves, _HANDOVER_SECONDS, -chance, 0, 1)
    for one, other, found in _correlated(labelled, curves, likely, "Comparing turns"):
        if -found.scores[near].min() > chance:
            yield one.recording, other.recording, "they take turns to speak"


def _edges(labels: Stream) -> Stream:
    steps = np.diff(labels.values, axis=0, prepend=labels.values[:1])
    return changes(replace(labels, values=steps), _HANDOVER_SECONDS / 2, _SCALES_SECONDS[1])


def _turn_count(labels: Summary) -> int:
    assert labels.activity is not None
    return int((np.diff(labels.activity.values[:, 0] > 0.5, prepend=False)).sum() // 2)
