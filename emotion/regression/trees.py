"""A forest on single frames, blended with the linear regressor where held-out groups gain.

Each inner fold has a part of the trees that never saw it. So one forest both gives held-out scores
and is the final one.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from emotion.regression.output import OutputStage
from emotion.regression.pieces import TREE_FRAMES, Pieces, Training
from emotion.regression.predictor import LinearPredictor
from framescore.distributed import gather, shared_seed, sum_over_ranks
from framescore.predictors.rescaling import correlation, paired_sums
from framescore.progress import track

_SHARES = (0.0, 0.25, 0.5, 0.75)
_STEP_SECONDS, _MOST_ROWS = 0.4, 10_000  # closer frames only repeat each other
_LEAF_ROWS, _COLUMN_SHARE = 3, 0.3


def fit_trees(
    predictor: LinearPredictor,
    rated: Sequence[Training],
    folds: Mapping[str, int],
    name: str,
    held_out: Callable[[Training], Tensor],
) -> Callable[[Training], Tensor]:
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
    rows, targets, owners, weights = _sample(rated, folds, name, stage)
    if len(present := np.unique(owners).tolist()) < 2:
        return held_out  # nothing could show that the trees help
    edges = np.linspace(0, len(forest), len(present) + 1).astype(int)
    parts = dict(zip(present, (slice(*ends) for ends in pairwise(edges)), strict=True))
    for fold, part in parts.items():
        others, seed = owners != fold, shared_seed() + fold
        uneven = weights[others] / weights.mean() if np.ptp(weights) else None
        forest.fit(rows[others], targets[others], seed, _LEAF_ROWS, _COLUMN_SHARE, part, uneven)

    both, shares = {}, stage.mix.new_tensor(_SHARES)
    sums = stage.mix.new_zeros(6, len(shares))
    for recording in track(rated, "Trying the trees"):
        linear, part = held_out(recording), parts.get(folds[recording.group], slice(None))
        votes = recording.votes(predictor, name, part).to(linear)
        both[recording.id] = linear, votes
        blends = (linear @ stage.mix)[:, None].lerp(votes, shares)
        wanted = (recording.later_targets(name, 0) @ stage.mix)[:, None]
        sums += paired_sums(blends, wanted, recording.weight)
    forest.share = _SHARES[int(correlation(sum_over_ranks(sums)).argmax())]
    return lambda recording: forest.blend(*both[recording.id])


def _sample(
    rated: Sequence[Training], folds: Mapping[str, int], name: str, stage: OutputStage
) -> list[np.ndarray]:
    """Evenly spaced training frames of all ranks: their features, targets, folds and weights."""
    targets = [(r.later_targets(name, stage.delay_frames) @ stage.mix).cpu() for r in rated]
    counts = np.zeros(2, int)  # of curves' frames, and of those that stand for pieces
    for each, wanted in zip(rated, targets, strict=True):
        is_pieces = isinstance(each, Pieces)
        counts[int(is_pieces)] += int(wanted.isfinite().sum()) * (TREE_FRAMES if is_pieces else 1)
    curve_step, piece_step = (-(-np.sum(gather([counts]), axis=0) // _MOST_ROWS)).clip(1).tolist()
    parts = []
    for each, wanted in zip(rated, targets, strict=True):
        if isinstance(each, Pieces):
            keys = each.keys[:, None] * TREE_FRAMES + torch.arange(TREE_FRAMES)
            # The high bits are a recording's own, so clips give frames from all over their length.
            taken = ((keys + (keys >> 26)) % piece_step == 0) & wanted.isfinite()[:, None]
            chosen, frames, order = taken.nonzero()[:, 0], each.standardised[taken], keys[taken]
            weights = each.weight.cpu()[chosen, 0].numpy() * piece_step / TREE_FRAMES
        else:
            step = max(curve_step, round(_STEP_SECONDS * each.grid.rate))
            chosen = wanted.isfinite().nonzero()[::step, 0]
            frames, order = each.features.standardised[chosen], torch.zeros_like(chosen)
            weights = np.full(len(chosen), each.weight * step)
        owners = np.full(len(chosen), folds[each.group])
        parts.append((each.id, order, frames, wanted[chosen], owners, weights))
    _, *columns = zip(*sorted(gather(parts), key=lambda part: part[0]), strict=True)
    every_key, *rest = map(np.concatenate, columns)
    return [column[every_key.argsort(kind="stable")] for column in rest]
