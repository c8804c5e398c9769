"""Solving a LinearPredictor and choosing its settings. Every rank takes each step on its share."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from emotion.regression.pieces import Training
from emotion.regression.predictor import LinearPredictor
from emotion.regression.selection import Candidate, Search
from emotion.regression.trees import fit_trees
from framescore.distributed import gather
from framescore.errors import InputError, listing
from framescore.specs import digest

HeldOut = Callable[[Training], Tensor]  # a recording's outputs, from a solution that never saw it


def solve_linear(
    predictor: LinearPredictor, rated: Sequence[Training], search: Search
) -> tuple[dict[str, HeldOut], float]:
    """Returns each dimension's held-out outputs, and the squared error on the training frames."""
    if predictor.fitted:
        return _fine_tune(predictor, rated, search)
    for name, stage in predictor.stages.items():
        stage.delay_frames = search.best_delay(rated, name, stage.mix)
    held_out, loss = _add_solutions(predictor, rated, search, list(predictor.stages))
    for name in predictor.trees:
        held_out[name] = fit_trees(predictor, rated, search.folds, name, held_out[name])
    return held_out, loss


def _fine_tune(
    predictor: LinearPredictor, rated: Sequence[Training], search: Search
) -> tuple[dict[str, HeldOut], float]:
    """Solve for the model's remaining errors, so that the ridge pulls towards its old weights."""
    before = {r.id: r.respond(predictor) for r in rated}
    held_out: dict[str, HeldOut] = {}
    losses = []
    for name in predictor.stages:
        share = 1 - (predictor.trees[name].share if predictor.trees else 0)
        errors = [
            replace(r, targets={name: (r.targets[name] - before[r.id][name]) / share})
            for r in rated
        ]
        fixed = replace(search, contexts=[predictor.context_frames(name)])
        change, loss = _add_solutions(predictor, errors, fixed, [name])
        outputs = {r.id: before[r.id][name] + share * change[name](r) for r in rated}
        held_out[name] = partial(lambda known, recording: known[recording.id], outputs)
        losses.append(loss * share**2)
    return held_out, sum(losses) / len(losses)


def _add_solutions(
    predictor: LinearPredictor, rated: Sequence[Training], search: Search, names: Sequence[str]
) -> tuple[dict[str, HeldOut], float]:
    """Add the best solution for each of these dimensions to its weights."""

    def targets(some: Sequence[str], one: Training) -> Tensor:
        return torch.cat([one.later_targets(n, predictor.stages[n].delay_frames) for n in some], 1)

    # Dimensions that are rated on the same frames share one Gram matrix.
    alike: dict[tuple, list[str]] = defaultdict(list)
    for name in names:
        masks = [targets([name], r).isfinite().all(1) for r in rated]
        alike[tuple(gather([digest(masks)]))].append(name)

    def respond(name: str, chosen: Candidate, span: slice, one: Training) -> Tensor:
        weights, intercepts = chosen.without.get(search.folds[one.group]) or chosen.solution
        basis = predictor.shape.basis(chosen.context_frames)
        return one.regress(predictor.stages[name], basis, (weights[:, span], intercepts[span]))

    held_out: dict[str, HeldOut] = {}
    losses = []
    for group in alike.values():
        edges = accumulate((len(predictor.stages[name].mix) for name in group), initial=0)
        columns = [slice(*span) for span in pairwise(edges)]
        if not (best := search.best_candidates(rated, partial(targets, group), columns)):
            raise InputError(f"No training frame has both features and {listing(group)}.")
        for name, span, chosen in zip(group, columns, best, strict=True):
            weights, intercepts = chosen.solution
            rows, _, _, pp, yy, py = chosen.whole.moments(weights, intercepts)[:, span]
            losses.append((pp + yy - 2 * py) / rows)
            readout = predictor.linear[name]
            readout.weights[: len(weights)] += weights[:, span]
            readout.intercepts += intercepts[span]
            readout.context_frames, readout.ridge = chosen.context_frames, chosen.ridge
            held_out[name] = partial(respond, name, chosen, span)
    return held_out, float(torch.cat(losses).mean())
