"""The report's curves: ROC, calibration, scores against ratings and in time, and sweeps."""

import math
from collections.abc import Sequence

import numpy as np

from framescore.evaluation.statistics import Frames, divide
from framescore.report.charts import Axis, Chart
from framescore.report.comparison import SystemResult
from framescore.report.folders import ColumnMetrics, TimedFrames

TIME_STEPS = 500
MOST_DOTS = 2000
_ROC_STEPS = 300
_CALIBRATION_BINS = 10
_COLOURS = 10  # the page's classes c0 to c9


def roc_curve(frames: Frames) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates, thinned to even steps along the curve."""
    _, place = np.unique(-frames[:, 0], return_inverse=True)
    no, yes = (np.r_[0, np.bincount(place, frames[:, 1] == label).cumsum()] for label in (0, 1))
    if not (no[-1] and yes[-1]):
        return np.empty(0), np.empty(0)
    no, yes = no / no[-1], yes / yes[-1]
    after = np.searchsorted(no + yes, np.linspace(0, 2, _ROC_STEPS + 1))
    kept = np.union1d(after, np.maximum(after - 1, 0))  # both ends of the long steps of ties
    return no[kept], yes[kept]


def calibration_curve(frames: Frames) -> tuple[np.ndarray, np.ndarray]:
    """The mean score and the share of positive labels, in bins of equally many frames."""
    if not len(frames):
        return np.empty(0), np.empty(0)
    edges = np.quantile(frames[:, 0], np.linspace(0, 1, _CALIBRATION_BINS + 1)[1:-1])
    _, bins, counts = np.unique(
        np.searchsorted(edges, frames[:, 0]), return_inverse=True, return_counts=True
    )
    return np.bincount(bins, frames[:, 0]) / counts, np.bincount(bins, frames[:, 1]) / counts


def probability_charts(systems: Sequence[SystemResult]) -> dict[str, Chart]:
    roc = Chart(Axis(0, 1, "false positive rate"), Axis(0, 1, "true positive rate"))
    calibration = Chart(Axis(0, 1, "mean score"), Axis(0, 1, "share that is speaking"))
    for chart in (roc, calibration):
        chart.line("guide", [0, 1], [0, 1])
    for number, system in enumerate(systems):
        colour = f"c{number % _COLOURS}"
        frames = np.concatenate([np.empty((0, 2)), *system.scored.values()])
        roc.line(colour, *roc_curve(frames))
        points = calibration_curve(frames)
        calibration.line(colour, *points)
        calibration.dots(colour, *points)
        for chart in (roc, calibration):
            chart.legend.append((colour, system.title))
    return {"ROC": roc, "Calibration": calibration}


def scores_against_ratings(system: SystemResult) -> Chart:
    """Up to ``MOST_DOTS`` evenly spaced frames or segments, on equal axes."""
    frames = np.concatenate([np.empty((0, 2)), *system.scored.values()])
    scores, ratings = frames[:: max(1, math.ceil(len(frames) / MOST_DOTS))].T
    ends = [frames.min(), frames.max()] if len(frames) else []
    chart = Chart(Axis.around(ends, "rating"), Axis.around(ends, "score"))
    chart.line("guide", [chart.x.low, chart.x.high], [chart.x.low, chart.x.high])
    chart.dots("c0 many", ratings, scores)
    return chart


def timeline(track: TimedFrames, metric: str) -> Chart:
    """Scores over labels, as means over at most ``TIME_STEPS`` steps. No gap is averaged away."""
    times, scores, labels = track.T
    steps = min(len(track), TIME_STEPS)
    step_of = np.arange(len(track)) * steps // len(track)
    hop = (times[-1] - times[0]) / (len(track) - 1) if len(track) > 1 else 1.0
    edges = np.r_[times[np.searchsorted(step_of, np.arange(steps))], times[-1] + hop] - hop / 2
    unit, seconds = ("min", 60) if edges[-1] - edges[0] > 240 else ("s", 1)
    edges /= seconds
    middles = (edges[:-1] + edges[1:]) / 2

    def means(values: np.ndarray) -> np.ndarray:
        known = np.isfinite(values)
        totals = np.bincount(step_of, np.where(known, values, 0))
        return divide(totals, np.bincount(step_of, known), np.nan)

    score, label = means(scores), means(labels)
    both = np.ma.masked_invalid(np.r_[score, label]).compressed()
    y = Axis(0, 1) if metric == "auc" or not len(both) else Axis.around([both.min(), both.max()])
    chart = Chart(Axis(edges[0], edges[-1], f"time ({unit})"), y)
    chart.bands("unlabelled", edges, np.bincount(step_of, np.isnan(labels)) > 0)
    if metric == "auc":
        chart.area("label", edges.repeat(2)[1:-1], label.repeat(2))
    chart.bands("unscored", edges, np.bincount(step_of, np.isnan(scores) & ~np.isnan(labels)) > 0)
    if metric != "auc":
        chart.line("label", middles, label)
    chart.line("score", middles, score)
    return chart


def sweep_curve(setting: str, points: Sequence[tuple[str, ColumnMetrics]]) -> Chart | None:
    """The pooled metric and its intervals against a setting, if all its values are numbers."""
    try:
        values = np.array([float(value) for value, _ in points])
    except ValueError:
        return None
    if not np.isfinite(values).all():
        return None
    if values.min() > 0 and values.max() >= 1000 * values.min():
        values, setting = np.log10(values), f"log10 of {setting}"
    order = np.argsort(values)
    pooled = [points[index][1].pooled for index in order]
    x, figures = values[order], np.array([(e.value, e.low, e.high) for e in pooled], dtype=float)
    y = Axis.around(figures.ravel(), f"pooled {points[0][1].metric.upper()}")
    chart = Chart(Axis.around(x, setting), y)
    ends = np.c_[figures[:, 1:], np.full(len(x), np.nan)]
    chart.line("interval c0", x.repeat(3), ends.ravel())
    chart.line("c0", x, figures[:, 0])
    chart.dots("c0", x, figures[:, 0])
    return chart
