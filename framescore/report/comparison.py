"""Two systems' difference, on the frames both scored and with an interval over groups."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from framescore.evaluation.statistics import METRICS, Frames, Jackknife, estimate
from framescore.report.folders import ColumnMetrics, Estimate, Run, TimedFrames
from framescore.report.sections import same_data

# By chance alone, four groups all favour one system one time in eight.
FEWEST_GROUPS = 5
_UNDEFINED = Estimate(None, None, None)


class SystemResult:
    """One run's results for one score column."""

    def __init__(self, run: Run, column: str) -> None:
        self.run, self.title, self.column = run, run.title, column
        self.summary: ColumnMetrics = run.summaries[column]
        self.published = run.published.get(column, {})
        self.tracks = run.tracks(column)

    @cached_property
    def scored(self) -> dict[str, Frames]:
        """Each recording's frames that have both a score and a label."""
        return {id: track[_scored(track), 1:] for id, track in self.tracks.items()}

    @cached_property
    def choices(self) -> dict[str, list[float | None]]:
        """Each chosen setting's value in each fold."""
        folds = [each.get(self.column, {}) for each in self.run.choices.values()]
        return {name: [fold.get(name) for fold in folds] for some in folds for name in some}

    @cached_property
    def subject_coverage(self) -> dict[str, float]:
        counts: dict[str, np.ndarray] = {}
        for id, track in self.tracks.items():
            total = counts.setdefault(self.run.rows[id].subject, np.zeros(2))
            total += len(self.scored[id]), np.isfinite(track[:, 2]).sum()
        return {subject: some / every for subject, (some, every) in counts.items() if every}

    def metric_on(self, frames: Mapping[str, Frames]) -> Jackknife:
        """The metric over some of the scored frames."""
        everything = _count(frames.values()) == _count(self.scored.values())
        return self._whole_metric if everything else self._metric(frames)

    @cached_property
    def _whole_metric(self) -> Jackknife:
        return self._metric(self.scored)

    def _metric(self, frames: Mapping[str, Frames]) -> Jackknife:
        parts = defaultdict(list)
        for id, part in frames.items():
            if len(part):
                parts[self.run.rows[id].group].append(part)
        return METRICS[self.summary.metric]([np.concatenate(parts[g]) for g in sorted(parts)])


@dataclass(frozen=True)
class Difference:
    """One system's pooled metric less another's.

    Attributes:
        verdict: What it shows, in words, or why there is none.
        coverage: The share of labelled frames that both scored.
    """

    verdict: str
    estimate: Estimate = _UNDEFINED
    coverage: float | None = None
    clear: bool = False


def difference(first: SystemResult, second: SystemResult) -> Difference:
    if not same_data(first.run, second.run) or first.tracks.keys() != second.tracks.keys():
        return Difference("not compared: other recordings or labels")
    ours, theirs = {}, {}
    for id, track in first.tracks.items():
        one, other = _at_shared_times(track, second.tracks[id])
        both = _scored(one) & _scored(other)
        ours[id], theirs[id] = one[:, 1:].compress(both, 0), other[:, 1:].compress(both, 0)
        if np.abs(ours[id][:, 1] - theirs[id][:, 1]).max(initial=0) > 1e-6:
            return Difference("not compared: other labels")
    if not (shared := _count(ours.values())):
        return Difference("not compared: no frame was scored by both")
    differences = first.metric_on(ours) - second.metric_on(theirs)
    found = Estimate(**estimate(differences))
    coverage = shared / max(
        sum(int(np.isfinite(track[:, 2]).sum()) for track in system.tracks.values())
        for system in (first, second)
    )
    if found.value is None:
        return Difference("undefined on the frames that both scored", found, coverage)
    if len(differences) - 1 < FEWEST_GROUPS or found.low is None or found.high is None:
        return Difference("too few groups to tell", found, coverage)
    if round(found.low, 3) > 0 or round(found.high, 3) < 0:  # as they are shown
        verdict = "clearly better" if found.low > 0 else "clearly worse"
        return Difference(verdict, found, coverage, clear=True)
    return Difference("no clear difference", found, coverage)


def _scored(track: TimedFrames) -> np.ndarray:
    return np.isfinite(track[:, 1]) & np.isfinite(track[:, 2])


def _count(parts: Iterable[Frames]) -> int:
    return sum(map(len, parts))


def _at_shared_times(one: TimedFrames, other: TimedFrames) -> tuple[TimedFrames, TimedFrames]:
    if np.array_equal(one[:, 0], other[:, 0]) or len(one) == len(other) == 1:  # one clip
        return one, other
    microseconds = (np.rint(track[:, 0] * 1e6) for track in (one, other))
    _, here, there = np.intersect1d(*microseconds, return_indices=True)
    return one[here], other[there]
