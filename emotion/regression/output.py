"""From one dimension's raw outputs to its score: delay, average, median filter and scale."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from framescore.distributed import gather
from framescore.predictors.smoothing import median_filter
from framescore.resample import align
from framescore.stream import Stream


class OutputStage(nn.Module):
    """The learned or chosen numbers that follow the regressor.

    Args:
        weights: Of each output in the average.
    """

    mix: Tensor
    delay_frames: Tensor
    median_seconds: Tensor
    middle: Tensor
    reach: Tensor
    gain: Tensor
    shift: Tensor

    def __init__(self, weights: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mix", torch.tensor(weights, dtype=torch.float64) / sum(weights))
        self.register_buffer("delay_frames", torch.tensor(0))
        for name in ("median_seconds", "middle", "reach", "shift"):
            self.register_buffer(name, torch.zeros((), dtype=torch.float64))
        self.register_buffer("gain", torch.ones((), dtype=torch.float64))

    def delayed(self, regress: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
        """A regressor's ``(frames, outputs)`` at the times when the raters would give them."""
        before = features[:1].expand(int(self.delay_frames), -1)
        return regress(torch.cat([before, features]))[: len(features)]

    def finish(self, raw: Stream) -> np.ndarray:
        """One channel of averaged outputs, smoothed and scaled, ``(frames, 1)``."""
        smooth = self._smooth(raw, float(self.median_seconds))
        return smooth.values * float(self.gain) + float(self.shift)

    def calibrate(
        self, curves: Sequence[tuple[Stream, Stream]], medians: Sequence[float], rescale: bool
    ) -> None:
        """Choose the median filter and match the ratings' mean and spread.

        Args:
            curves: This rank's training recordings, as averaged outputs and the gold standard.
            medians: The lengths to choose among, in seconds.
            rescale: Whether to change the scale.
        """
        sums = np.zeros((len(medians), 6))
        for raw, gold in curves:
            for row, seconds in zip(sums, medians, strict=True):
                pair = np.hstack([align(self._smooth(raw, seconds), gold).values, gold.values])
                p, y = pair[np.isfinite(pair).all(axis=1)].T
                row += [len(p), p.sum(), y.sum(), p @ p, y @ y, p @ y]
        sums = np.sum(gather([sums]), axis=0)
        _, p, y, pp, yy, py = (sums / sums[:, :1].clip(1)).T
        spread, wanted = np.sqrt((pp - p * p).clip(0)), np.sqrt((yy - y * y).clip(0))
        varies = spread > 1e-6 * wanted
        best = int(np.argmax((py - p * y) / np.where(varies, spread, np.inf)))
        self.median_seconds.fill_(medians[best])
        if rescale and varies[best]:
            gain = wanted[best] / spread[best]
            self.gain.fill_(gain)
            self.shift.fill_(y[best] - gain * p[best])

    def fit_bounds(self, curves: Sequence[tuple[Stream, Stream]]) -> None:
        """Squash outputs into two standard deviations of those in ``calibrate``'s curves."""
        sums = np.zeros(3)
        for raw, _ in curves:
            values = raw.values[raw.valid, 0]
            sums += [len(values), values.sum(), values @ values]
        count, total, squares = np.sum(gather([sums]), axis=0)
        self.middle.fill_(mean := total / max(count, 1))
        self.reach.fill_(2 * max(squares / max(count, 1) - mean**2, 0) ** 0.5)

    def _smooth(self, raw: Stream, seconds: float) -> Stream:
        if reach := float(self.reach):
            middle = float(self.middle)
            raw = replace(raw, values=middle + reach * np.tanh((raw.values - middle) / reach))
        return median_filter(replace(raw, names=("score",)), {"score": seconds})
