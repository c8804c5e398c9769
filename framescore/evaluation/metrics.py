"""From each recording's scores and labels to the figures that are reported."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from framescore.evaluation.statistics import (
    METRICS,
    Jackknife,
    defined,
    divide,
    estimate,
    jackknife_sums,
    measure,
)
from framescore.recordings.recording import Recording
from framescore.segments import Segments
from framescore.stream import Stream

Pairs = list[tuple[Recording, Stream | Segments]]
SEGMENTS_SUFFIX = "_segments"


@dataclass(frozen=True)
class Outcome:
    """A recording's scores, if it has any, and for each score column its (score, label) pairs."""

    recording: Recording
    scores: Stream | None
    pairs: dict[str, Stream | Segments]


def by_column(outcomes: Sequence[Outcome]) -> dict[str, Pairs]:
    """Each score column's pairs. Segments are kept apart from curves' many more frames."""
    curved = {n for o in outcomes for n, pair in o.pairs.items() if isinstance(pair, Stream)}
    columns = defaultdict(list)
    for outcome in outcomes:
        for name, pair in outcome.pairs.items():
            is_apart = name in curved and isinstance(pair, Segments)
            columns[name + SEGMENTS_SUFFIX if is_apart else name].append((outcome.recording, pair))
    return dict(columns)


def summarise(outcomes: Sequence[Outcome], metric: str, intervals: bool = True) -> dict[str, Any]:
    """For each score column: the metric pooled and as a mean over subjects, and its coverage.

    Coverage is the share of labelled frames or segments that have a score. Intervals are over
    whole groups.
    """
    return {name: _summary(pairs, metric, intervals) for name, pairs in by_column(outcomes).items()}


def _summary(pairs: Pairs, metric: str, intervals: bool) -> dict[str, Any]:
    by_group, by_subject, group_of = defaultdict(list), defaultdict(list), {}
    labelled = 0
    for recording, pair in pairs:
        labelled += int(np.isfinite(pair.values[:, 1]).sum())
        frames = pair.values[pair.valid].astype(np.float64)
        by_group[recording.group].append(frames)
        by_subject[recording.subject].append(frames)
        group_of[recording.subject] = recording.group
    groups = {group: np.concatenate(by_group[group]) for group in sorted(by_group)}
    subjects = {
        s: _subject_metric(metric, np.concatenate(parts)) for s, parts in by_subject.items()
    }
    of_group = defaultdict(list)
    for subject, value in subjects.items():
        if np.isfinite(value):
            of_group[group_of[subject]].append(value)
    everything = np.concatenate(list(groups.values()))
    scored = [frames for frames in groups.values() if len(frames)]
    pooled = METRICS[metric](scored if intervals and scored else [everything])
    mean = _jackknife_mean(list(of_group.values()))
    return {
        "metric": metric,
        "pooled": estimate(pooled, metric),
        "subject_mean": estimate(mean if intervals else mean[:1], metric),
        "coverage": len(everything) / labelled if labelled else None,
        "loss": _loss(metric, *everything.T) if len(everything) else None,
        "unit": "segments" if isinstance(pairs[0][1], Segments) else "frames",
        "frames": len(everything),
        "groups": len(groups),
        "subjects": {subject: defined(value) for subject, value in subjects.items()},
    } | (_agreement(everything) if metric == "ccc" else {})


def _subject_metric(metric: str, frames: np.ndarray) -> float:
    """NaN for a subject with a single frame or clip."""
    return measure(metric, *frames.T) if len(frames) > 1 else np.nan


def _agreement(frames: np.ndarray) -> dict[str, float | None]:
    """Pearson's r, which ignores the scale, and the error on that scale."""
    varies = len(frames) > 1 and np.ptp(frames, axis=0).all()
    return {
        "pearson": defined(np.corrcoef(frames.T)[0, 1]) if varies else None,
        "rmse": _loss("ccc", *frames.T) ** 0.5 if len(frames) else None,
    }


def _jackknife_mean(groups: Sequence[Sequence[float]]) -> Jackknife:
    """The mean of all the groups' values."""
    totals, sizes = np.array(list(map(sum, groups))), np.array(list(map(len, groups)))
    return divide(jackknife_sums(totals), jackknife_sums(sizes), np.nan)


def _loss(metric: str, scores: np.ndarray, labels: np.ndarray) -> float:
    """Cross-entropy for probabilities, squared error for ratings."""
    if metric == "auc":
        return float(-np.log(np.where(labels == 1, scores, 1 - scores).clip(1e-12)).mean())
    return float(np.square(scores - labels).mean())


def logged_values(
    metrics: dict[str, Any], metric: str, pooled: dict[str, float]
) -> dict[str, float]:
    """A summary as scalars: means over the score columns, and each column's if several."""
    columns = {
        name: {
            metric: pooled[name],
            f"{metric}_subject_mean": summary["subject_mean"]["value"],
            "coverage": summary["coverage"],
            "loss": summary["loss"],
        }
        | {key: summary[key] for key in ("pearson", "rmse") if key in summary}
        for name, summary in metrics.items()
    }
    values: dict[str, float] = {}
    for key in next(iter(columns.values()), ()):
        each = np.array([column[key] for column in columns.values()], float)  # None is NaN
        values[key] = float(each.mean())
        if len(columns) > 1:
            values |= {f"{key}_{name}": float(v) for name, v in zip(columns, each, strict=True)}
    return values


def format_estimate(figure: dict[str, float | None]) -> str:
    if figure["value"] is None:
        return "undefined"
    interval = "" if figure["low"] is None else f" [{figure['low']:.3f}, {figure['high']:.3f}]"
    return f"{figure['value']:.3f}{interval}"


def format_share(share: float | None) -> str:
    """A percentage that is never rounded up to 100% or down to 0%."""
    if share in (None, 0, 1):
        return f"{share or 0:.1%}"
    return f"{min(max(share or 0, 0.001), 0.999):.1%}"


def format_metrics(metrics: dict[str, Any]) -> str:
    """One line for each score column."""
    lines = []
    for name, summary in metrics.items():
        counted = sum(value is not None for value in summary["subjects"].values())
        others = {"r": summary.get("pearson"), "RMSE": summary.get("rmse")}
        more = "".join(f"{k} {value:.3f}; " for k, value in others.items() if value is not None)
        unit = " of the clips and segments" * (summary.get("unit") == "segments")
        lines.append(
            f"{name}: {summary['metric'].upper()} {format_estimate(summary['pooled'])} pooled, "
            f"{format_estimate(summary['subject_mean'])} mean over {counted} of "
            f"{len(summary['subjects'])} subjects; {more}"
            f"coverage {format_share(summary['coverage'])}{unit}"
        )
    return "\n".join(lines)
