"""AUC and CCC from sums over groups, so that a thousand resamples cost one pass over the data."""

from collections.abc import Callable, Sequence

import numpy as np

Frames = np.ndarray  # (frames, 2): score, label; float64 with nothing missing
Weighted = Callable[[np.ndarray], np.ndarray]  # group counts (draws, groups) -> metric (draws,)


def weighted_auc(groups: Sequence[Frames]) -> Weighted:
    """The area under the ROC curve, with ties as halves. It is NaN without both classes."""
    positive = [np.sort(group[group[:, 1] == 1, 0]) for group in groups]
    negative = [np.sort(group[group[:, 1] == 0, 0]) for group in groups]
    positives, negatives = (np.array(list(map(len, part))) for part in (positive, negative))
    pooled, owner = np.concatenate(positive), np.arange(len(groups)).repeat(positives)
    wins = np.zeros((len(groups), len(groups)))  # [negatives' group, positives' group]
    for row, scores in zip(wins, negative, strict=True):
        beaten = np.searchsorted(scores, pooled, "left") + np.searchsorted(scores, pooled, "right")
        row += np.bincount(owner, beaten / 2, len(groups))

    def metric(counts: np.ndarray) -> np.ndarray:
        pairs = (counts @ positives) * (counts @ negatives)
        return divide((counts @ wins * counts).sum(axis=1), pairs, np.nan)

    return metric


def weighted_ccc(groups: Sequence[Frames]) -> Weighted:
    """Lin's concordance correlation coefficient. A constant prediction scores 0."""
    # A shift of both changes nothing, and keeps the sums of squares accurate.
    centre = next((group[0, 1] for group in groups if len(group)), 0.0)
    sums = np.array(
        [
            [len(x), x.sum(), y.sum(), x @ x + y @ y, x @ y]
            for x, y in ((g - centre).T for g in groups)
        ]
    )

    def metric(counts: np.ndarray) -> np.ndarray:
        totals = counts @ sums
        x, y, squares, product = divide(totals[:, 1:], totals[:, :1], np.nan).T
        spread = squares - 2 * x * y  # both variances and the squared difference of the means
        return np.where(np.isnan(spread), np.nan, divide(2 * (product - x * y), spread, 0.0))

    return metric


METRICS = {"auc": weighted_auc, "ccc": weighted_ccc}


def measure(metric: str, scores: np.ndarray, labels: np.ndarray) -> float:
    """``"auc"`` or ``"ccc"`` of two ``(frames,)`` arrays, where both are present."""
    frames = np.stack([scores, labels], axis=1).astype(np.float64)
    return float(METRICS[metric]([frames[np.isfinite(frames).all(axis=1)]])(np.ones((1, 1)))[0])


def best_threshold(frames: Frames) -> float:
    """The score above which "yes" has the best balanced accuracy; 0.5 if there is no choice."""
    scores, place = np.unique(frames[:, 0], return_inverse=True)
    no, yes = (np.bincount(place, frames[:, 1] == label).cumsum() for label in (0, 1))
    if len(scores) < 2 or not (no[-1] and yes[-1]):
        return 0.5
    best = int(np.argmax((no / no[-1] - yes / yes[-1])[:-1]))
    return float(scores[best : best + 2].mean())


def resamples(groups: int, draws: int = 2000) -> np.ndarray:
    """How often each group is drawn, ``(draws, groups)``. Fixed, so runs can be paired."""
    return np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), draws)


def estimate(metric: Weighted, groups: int, interval: bool = True) -> dict[str, float | None]:
    """A metric with its 95% percentile bootstrap interval. None stands for undefined."""
    value, low, high = metric(np.ones((1, groups)))[0], np.nan, np.nan
    if interval and groups > 1 and np.isfinite(value):
        low, high = np.nanpercentile(metric(resamples(groups)), [2.5, 97.5])
    return {"value": defined(value), "low": defined(low), "high": defined(high)}


def defined(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def divide(top: np.ndarray, bottom: np.ndarray, otherwise: float) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, otherwise), where=bottom > 0)
