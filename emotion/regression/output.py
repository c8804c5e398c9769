"""From one dimension's raw outputs to its score: delay, average, median filter and scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from emotion.ratings import at_ratings
from framescore.distributed import gather
from framescore.predictors.rescaling import correlation, matching_scale, paired_sums
from framescore.predictors.smoothing import median_filter
from framescore.predictors.stored import Calibrated
from framescore.segments import Segments
from framescore.stream import Stream


@dataclass(frozen=True)
class Compared:
    """Averaged outputs on training data, with their ratings.

    Attributes:
        weight: Of every rating, or ``(ratings, 1)``.
        is_timed: Whether the outputs follow each other in time, and so can be smoothed.
    """

    raw: Stream
    gold: Stream | Segments
    weight: np.ndarray | float
    is_timed: bool = True


class OutputStage(Calibrated):
    """The learned or chosen numbers that follow the regressor.

    Args:
        weights: Of each output in the average.
    """

    mix: Tensor
    chosen = ("delay_frames", "median_seconds", "middle", "reach", "gain", "shift")

    def __init__(self, weights: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mix", torch.tensor(weights, dtype=torch.float64) / sum(weights))
        self.delay_frames, self.median_seconds = 0, 0.0
        self.middle, self.reach, self.gain, self.shift = 0.0, 0.0, 1.0, 0.0

    def delayed(self, regress: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
        """A regressor's ``(frames, outputs)`` at the times when the raters would give them."""
        before = features[:1].expand(self.delay_frames, -1)
        return regress(torch.cat([before, features]))[: len(features)]

    def finish(self, raw: Stream) -> np.ndarray:
        """One channel of averaged outputs, smoothed and scaled, ``(frames, 1)``."""
        smooth = self._smooth(raw, self.median_seconds)
        return smooth.values * self.gain + self.shift

    def calibrate(
        self, curves: Sequence[Compared], medians: Sequence[float], rescale: bool
    ) -> None:
        """Choose the median filter and match the ratings' mean and spread.

        Args:
            curves: This rank's training data.
            medians: The lengths to choose among, in seconds.
            rescale: Whether to change the scale.
        """
        sums = torch.zeros(6, len(medians), dtype=torch.float64)
        for each in curves:
            smooth = (self._smooth(each.raw, seconds * each.is_timed) for seconds in medians)
            scores = np.hstack([at_ratings(one, each.gold).values for one in smooth])
            sums += paired_sums(*map(torch.as_tensor, (scores, each.gold.values, each.weight)))
        sums = torch.stack(gather([sums])).sum(0)
        best = int(correlation(sums).argmax())
        self.median_seconds = float(medians[best])
        if rescale:
            self.gain, self.shift = matching_scale(sums[:, best])

    def fit_bounds(self, curves: Sequence[Compared]) -> None:
        """Squash outputs into two standard deviations of those in ``calibrate``'s curves."""
        sums = np.zeros(3)
        for each in curves:
            values = each.raw.values[each.raw.valid, 0]
            weight = 1 if each.is_timed else np.sum(each.weight) / len(values)
            sums += weight * np.array([len(values), values.sum(), values @ values])
        count, total, squares = np.sum(gather([sums]), axis=0)
        self.middle = float(total / max(count, 1))
        self.reach = float(2 * max(squares / max(count, 1) - self.middle**2, 0) ** 0.5)

    def _smooth(self, raw: Stream, seconds: float) -> Stream:
        if self.reach:
            squashed = self.reach * np.tanh((raw.values - self.middle) / self.reach)
            raw = replace(raw, values=self.middle + squashed)
        return median_filter(replace(raw, names=("score",)), {"score": seconds})
