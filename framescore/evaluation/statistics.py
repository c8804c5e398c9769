"""AUC and CCC with jackknife intervals over groups, in time and memory linear in the data."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

Frames = np.ndarray  # (frames, 2): score, label; float64 with nothing missing
Jackknife = np.ndarray  # (1 + groups,): a figure over all the groups, then without each in turn

_MARGIN = 1.002
_EDGEWORTH_WEIGHT = (2 * 1.96**2 + 1) / 6  # how far skew moves the 97.5% point of a t statistic


def jackknife_sums(terms: np.ndarray) -> Jackknife:
    """The sum of ``(groups, ...)``, then the sum without each group."""
    total = terms.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - terms])


def jackknife_auc(groups: Sequence[Frames]) -> Jackknife:
    """The area under the ROC curve, with ties as halves. It is NaN without both classes."""
    positive = [np.sort(group[group[:, 1] == 1, 0]) for group in groups]
    negative = [np.sort(group[group[:, 1] == 0, 0]) for group in groups]
    positives, negatives = (np.array(list(map(len, part))) for part in (positive, negative))
    wins = losses = within = np.array(list(map(_wins, positive, negative)))
    if len(groups) > 1:
        every_positive, every_negative = (np.sort(np.concatenate(p)) for p in (positive, negative))
        wins = np.array([_wins(scores, every_negative) for scores in positive])
        losses = negatives * len(every_positive) - [_wins(s, every_positive) for s in negative]
    # Leaving a group out removes the pairs that its positives or its negatives are in.
    won = wins.sum() - np.append(0, wins + losses - within)
    return divide(won, jackknife_sums(positives) * jackknife_sums(negatives), np.nan)


def _wins(scores: np.ndarray, rivals: np.ndarray) -> float:
    """The pairs in which a score exceeds one of the sorted rivals, with ties as halves."""
    return (rivals.searchsorted(scores, "left") + rivals.searchsorted(scores, "right")).sum() / 2


def jackknife_ccc(groups: Sequence[Frames]) -> Jackknife:
    """Lin's concordance correlation coefficient. A constant prediction scores 0."""
    # A shift of both changes nothing, and keeps the sums of squares accurate.
    centre = next((group[0, 1] for group in groups if len(group)), 0.0)
    sums = [
        [len(x), x.sum(), y.sum(), x @ x + y @ y, x @ y]
        for x, y in ((g - centre).T for g in groups)
    ]
    totals = jackknife_sums(np.array(sums))
    x, y, squares, product = divide(totals[:, 1:], totals[:, :1], np.nan).T
    spread = squares - 2 * x * y  # both variances and the squared difference of the means
    return np.where(np.isnan(spread), np.nan, divide(2 * (product - x * y), spread, 0.0))


METRICS = {"auc": jackknife_auc, "ccc": jackknife_ccc}


def measure(metric: str, scores: np.ndarray, labels: np.ndarray) -> float:
    """``"auc"`` or ``"ccc"`` of two ``(frames,)`` arrays, where both are present."""
    frames = np.stack([scores, labels], axis=1).astype(np.float64)
    return float(METRICS[metric]([frames[np.isfinite(frames).all(axis=1)]])[0])


def best_threshold(frames: Frames) -> float:
    """The score above which "yes" has the best balanced accuracy; 0.5 if there is no choice."""
    scores, place = np.unique(frames[:, 0], return_inverse=True)
    no, yes = (np.bincount(place, frames[:, 1] == label).cumsum() for label in (0, 1))
    if len(scores) < 2 or not (no[-1] and yes[-1]):
        return 0.5
    best = int(np.argmax((no / no[-1] - yes / yes[-1])[:-1]))
    return float(scores[best : best + 2].mean())


def estimate(figures: Jackknife, metric: str | None = None) -> dict[str, float | None]:
    """A figure with its 95% interval. None stands for undefined.

    Args:
        figures: Over groups that all have data. The first alone gives no interval.
        metric: What the figures are; None for a difference.
    """
    low = high = np.nan
    if len(figures) > 2 and metric is None:
        low, high = _interval(figures, skew_weight=0)
    elif len(figures) > 2:
        # Fisher's z, or for AUC the logit. The margin keeps a perfect figure finite.
        centre, radius = (0.5, 0.5) if metric == "auc" else (0, 1)
        bounds = _interval(np.arctanh((figures - centre) / radius / _MARGIN), _EDGEWORTH_WEIGHT)
        low, high = centre + radius * np.clip(_MARGIN * np.tanh(bounds), -1, 1)
    return {"value": defined(figures[0]), "low": defined(low), "high": defined(high)}


def _interval(figures: Jackknife, skew_weight: float) -> np.ndarray:
    """Student's t on the jackknife's standard error, longer on the side that groups are skewed to.

    The variance lacks the usual factor (n - 1) / n, which makes it too small for uneven groups.
    """
    influences = figures[0] - figures[1:]
    centred = influences - influences.mean()
    skew = skew_weight * (centred**3).sum() / ((centred @ centred) ** 1.5 or 1)
    t = stdtrit(len(influences) - 1, 0.975)
    return figures[0] + np.linalg.norm(influences) * np.array([min(skew, 0) - t, max(skew, 0) + t])


def defined(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def divide(top: np.ndarray, bottom: np.ndarray, otherwise: float) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, otherwise), where=bottom > 0)
