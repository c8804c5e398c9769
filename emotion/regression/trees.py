"""A forest on single frames, blended with the linear regressor where held-out groups gain.

Each inner fold has a part of the trees that never saw it. So one forest both gives held-out scores
and is the final one.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np
from torch import Tensor

from emotion.regression.data import Rated
from emotion.regression.output import OutputStage
from emotion.regression.predictor import LinearPredictor
from framescore.distributed import gather, shared_seed, sum_over_ranks
from framescore.predictors.rescaling import correlation, paired_sums

_SHARES = (0.0, 0.25, 0.5, 0.75)
_STEP_SECONDS, _MOST_ROWS = 0.4, 10_000  # closer frames only repeat each other
_LEAF_ROWS, _COLUMN_SHARE = 3, 0.3


def fit_trees(
    predictor: LinearPredictor,
    rated: Sequence[Rated],
    folds: Mapping[str, int],
    name: str,
    held_out: Callable[[Rated], Tensor],
) -> Callable[[Rated], Tensor]:
    """Grow one dimension's trees and choose their share. Every rank calls it.

    Args:
        predictor: Whose trees they are.
        rated: This rank's training recordings.
        folds: Each group's inner fold.
        name: The dimension.
        held_out: A recording's linear outputs, from a solution that never saw it.

    Returns:
        The same for the blend.
    """
    forest, stage = predictor.trees[name], predictor.stages[name]
    rows, targets, owners = _sample(rated, folds, name, stage)
    if len(present := np.unique(owners).tolist()) < 2:
        return held_out  # nothing could show that the trees help
    edges = np.linspace(0, len(forest), len(present) + 1).astype(int)
    parts = dict(zip(present, (slice(*ends) for ends in pairwise(edges)), strict=True))
    for fold, part in parts.items():
        others, seed = owners != fold, shared_seed() + fold
        forest.fit(rows[others], targets[others], seed, _LEAF_ROWS, _COLUMN_SHARE, part)

    both, shares = {}, stage.mix.new_tensor(_SHARES)
    sums = stage.mix.new_zeros(6, len(shares))
    for recording in rated:
        linear, part = held_out(recording), parts.get(folds[recording.group], slice(None))
        votes = predictor.votes(name, recording.standardised, part).to(linear)
        both[recording.id] = linear, votes
        blends = (linear @ stage.mix)[:, None].lerp(votes, shares)
        sums += paired_sums(blends, (recording.later_targets(name, 0) @ stage.mix)[:, None])
    forest.share = _SHARES[int(correlation(sum_over_ranks(sums)).argmax())]
    return lambda recording: forest.blend(*both[recording.id])


def _sample(
    rated: Sequence[Rated], folds: Mapping[str, int], name: str, stage: OutputStage
) -> list[np.ndarray]:
    """Evenly spaced training frames of all ranks: their features, targets and folds."""
    targets = [(r.later_targets(name, stage.delay_frames) @ stage.mix).cpu() for r in rated]
    total = sum(gather([int(each.isfinite().sum()) for each in targets]))
    parts = {}
    for recording, wanted in zip(rated, targets, strict=True):
        step = max(1, round(_STEP_SECONDS * recording.grid.rate), -(-total // _MOST_ROWS))
        chosen = wanted.isfinite().nonzero()[::step, 0]
        owners = np.full(len(chosen), folds[recording.group])
        parts[recording.id] = recording.standardised[chosen], wanted[chosen], owners
    in_order = (part for _, part in sorted(gather(list(parts.items())), key=lambda item: item[0]))
    return [np.concatenate(column) for column in zip(*in_order, strict=True)]
