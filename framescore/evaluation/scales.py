"""Whether two sets of ratings were made on different scales, such as 1 to 9 and 0 to 100."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

# Scales end at about 1, at up to 10 as Likert's do, or further out as sliders' do.
_ENDS = (1.5, 10.5)
_RATIO_ACROSS_ENDS, _RATIO_WITHIN_ENDS = 2.5, 10.0


def summarise_scale(values: np.ndarray) -> list[float]:
    """The ratings' range without its outer 1% on each side, or nothing if none is finite."""
    finite = np.asarray(values)[np.isfinite(values)]
    return np.quantile(finite, [0.01, 0.99]).tolist() if len(finite) else []


def reach(scale: Sequence[float]) -> float:
    """How far from 0 the ratings go. It is at least 1, since a calm person's stay near 0."""
    return max([1.0, *map(abs, scale)])


def on_other_scale(one: Sequence[float], other: Sequence[float]) -> bool:
    """Whether two results of ``summarise_scale`` differ by more than people on one scale do."""
    if not (len(one) and len(other)):
        return False
    near, far = sorted(map(reach, (one, other)))
    same_ends = bisect_left(_ENDS, near) == bisect_left(_ENDS, far)
    return far / near >= (_RATIO_WITHIN_ENDS if same_ends else _RATIO_ACROSS_ENDS)
