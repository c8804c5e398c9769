"""A forest on single frames, blended with the linear regressor where held-out groups gain."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from emotion.regression.output import OutputStage
from emotion.regression.selection import Rated, correlation
from framescore.distributed import gather, shared_seed, sum_over_ranks
from framescore.predictors.forest import Forest

_SHARES = (0.0, 0.25, 0.5, 0.75)
_STEP_SECONDS, _MOST_ROWS = 0.4, 10_000  # closer frames only repeat each other
_LEAF_ROWS, _COLUMN_SHARE = 3, 0.3


class TreeBlend(nn.Module):
    """One dimension's forest, and its ``share`` of the output.

    Each inner fold has a part of the trees that never saw it. So one forest both gives held-out
    scores and is the final one.
    """

    share: Tensor

    def __init__(self, trees: int) -> None:
        super().__init__()
        self.forest = Forest(trees)
        self.register_buffer("share", torch.zeros((), dtype=torch.float64))

    def forward(self, linear: Tensor, standardised: Tensor, stage: OutputStage) -> Tensor:
        """Blend into the linear ``(frames, outputs)``, from ``(frames, features)``."""
        if not self.share:
            return linear
        return linear.lerp(self._respond(standardised, stage, slice(None)).to(linear), self.share)

    def fit(
        self,
        rated: Sequence[Rated],
        name: str,
        stage: OutputStage,
        held_out: Callable[[Rated], Tensor],
    ) -> Callable[[Rated], Tensor]:
        """Grow the trees and choose their share. Every rank calls it, with its own recordings.

        Args:
            rated: This rank's training recordings.
            name: The dimension.
            stage: Its delay and its average over raters.
            held_out: A recording's linear outputs, from a solution that never saw it.

        Returns:
            The same for the blend.
        """
        rows, targets, folds = _sample(rated, name, stage)
        if len(present := np.unique(folds).tolist()) < 2:
            return held_out  # nothing could show that the trees help
        edges = np.linspace(0, len(self.forest), len(present) + 1).astype(int)
        parts = dict(zip(present, (slice(*ends) for ends in pairwise(edges)), strict=True))
        for fold, part in parts.items():
            others, seed = folds != fold, shared_seed() + fold
            self.forest.fit(rows[others], targets[others], seed, _LEAF_ROWS, _COLUMN_SHARE, part)

        both, shares = {}, stage.mix.new_tensor(_SHARES)
        moments = stage.mix.new_zeros(6, len(shares))
        for recording in rated:
            linear, part = held_out(recording), parts.get(recording.fold, slice(None))
            trees = self._respond(recording.standardised, stage, part).to(linear)
            both[recording.id] = linear, trees
            y = recording.later_targets(name, 0) @ stage.mix
            p = (linear @ stage.mix)[:, None].lerp(trees, shares)[y.isfinite()]
            y = y[y.isfinite(), None].expand_as(p)
            moments += torch.stack([torch.ones_like(p), p, y, p * p, y * y, p * y]).sum(1)
        self.share.copy_(shares[correlation(sum_over_ranks(moments)).argmax()])
        return lambda recording: torch.lerp(*both[recording.id], self.share)

    def _respond(self, standardised: Tensor, stage: OutputStage, part: slice) -> Tensor:
        """``(frames, 1)``, on the CPU."""
        return stage.delayed(lambda rows: self.forest(rows.cpu().numpy(), part), standardised)[
            :, None
        ]


def _sample(rated: Sequence[Rated], name: str, stage: OutputStage) -> list[np.ndarray]:
    """Evenly spaced training frames of all ranks: their features, targets and folds."""
    targets = [(r.later_targets(name, int(stage.delay_frames)) @ stage.mix).cpu() for r in rated]
    total = sum(gather([int(each.isfinite().sum()) for each in targets]))
    parts = {}
    for recording, wanted in zip(rated, targets, strict=True):
        step = max(1, round(_STEP_SECONDS * recording.grid.rate), -(-total // _MOST_ROWS))
        chosen = wanted.isfinite().nonzero()[::step, 0]
        folds = np.full(len(chosen), recording.fold)
        parts[recording.id] = recording.standardised[chosen].cpu(), wanted[chosen], folds
    in_order = (part for _, part in sorted(gather(list(parts.items())), key=lambda item: item[0]))
    return [np.concatenate(column) for column in zip(*in_order, strict=True)]
