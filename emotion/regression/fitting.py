"""Fitting a ContextRegressor to its training recordings, shared among ranks."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from emotion.context import pad_context
from emotion.regression.readout import linear_response
from emotion.regression.selection import Candidate, Rated, Search
from framescore.distributed import gather, say, shard
from framescore.errors import InputError, listing
from framescore.progress import track
from framescore.recordings.examples import Example
from framescore.recordings.splits import deal_folds
from framescore.resample import align
from framescore.specs import digest
from framescore.stream import Stream, frames_in
from framescore.tables.reading import column_name
from framescore.training.windows import Windows

if TYPE_CHECKING:
    from emotion.regression.model import ContextRegressor

_INNER_FOLDS = 5
# Of the usual variance, added to each recording's, so that a flat curve's jitter is not blown up.
_VARIANCE_FLOOR = 0.1


class Fitting:
    """The steps of one fit. Every rank takes each step, on its share of the recordings.

    Attributes:
        loss: The linear solution's squared error on the training frames.
    """

    def __init__(self, model: "ContextRegressor", examples: Sequence[Example]) -> None:
        self.model, self.examples = model, examples
        count = _INNER_FOLDS if model.chooses and not model.hidden_units else 1
        self.folds = deal_folds([example.recording for example in examples], count)
        self.loss: Tensor | None = None
        self._own_share: list[Rated] = []
        for example in examples:  # on every rank, so that all stop together
            self._check(example)
        for name in filter(model.raters.get, model.target.names):
            if any(set(e.recording.files) & {name, f"{name}_raters"} == {name} for e in examples):
                say(f"Where no single raters' {name} is given, its gold standard is learned.")

    def fit_projection(self) -> None:
        moments = self.model.projection.moments()
        for example in shard(self.examples):
            self.model.frames(self.model.inputs_of(example)).add_to(moments)
        if not moments.reduce().count:
            raise InputError("Every frame of the training features is missing.")
        self.model.projection.fit(moments)

    @torch.no_grad()
    def solve(self) -> None:
        """Choose the linear regressor's settings, and solve it."""
        model, rated = self.model, self._rated(shard(self.examples))
        search = Search(
            channels=model.projection.outputs,
            folds=max(self.folds.values()) + 1,
            shape=model.shape,
            contexts=model.context_frames(),
            ridges=model.ridges,
            device=model.device,
        )
        delays = sorted({frames_in(seconds, model.rate) for seconds in model.delays})
        # Dimensions that are rated on the same frames share one Gram matrix.
        alike = defaultdict(dict)  # type: ignore[var-annotated]
        for name, stage in model.stages.items():
            stage.delay_frames.fill_(delay := search.best_delay(rated, name, stage.mix, delays))
            targets = [recording.later_targets(name, delay) for recording in rated]
            alike[tuple(gather([digest([t.isfinite().all(1) for t in targets])]))][name] = targets
        losses = []
        for group in alike.values():
            edges = accumulate((len(model.stages[name].mix) for name in group), initial=0)
            columns = [slice(*span) for span in pairwise(edges)]
            targets = [torch.cat(parts, dim=1) for parts in zip(*group.values(), strict=True)]
            if not (best := search.best_candidates(rated, targets, columns)):
                raise InputError(f"No training frame has both features and {listing(group)}.")
            solved = {
                id(each): each.whole.solve(each.ridge) for each in {id(c): c for c in best}.values()
            }
            for name, span, candidate in zip(group, columns, best, strict=True):
                weights, intercepts = solved[id(candidate)]
                rows, _, _, pp, yy, py = candidate.whole.moments(weights, intercepts)[:, span]
                losses.append((pp + yy - 2 * py) / rows)
                self._adopt(name, candidate, (weights, intercepts), span, rated)
        self.loss = torch.cat(losses).mean()

    def _adopt(
        self, name: str, chosen: Candidate, solution: tuple, span: slice, rated: Sequence[Rated]
    ) -> None:
        readout = self.model.linear[name]
        readout.weights[: len(solution[0])] = solution[0][:, span]
        readout.intercepts.copy_(solution[1][span])
        readout.context_frames.fill_(chosen.context_frames)
        readout.ridge.fill_(chosen.ridge)
        basis = readout.shape.basis(chosen.context_frames)

        def held_out(recording: Rated) -> Tensor:
            weights, intercepts = chosen.without.get(recording.fold, solution)
            return self.model.stages[name].delayed(
                lambda features: linear_response(
                    features, basis, weights[:, span], intercepts[span]
                ),
                recording.features,
            )

        outputs: Callable[[Rated], Tensor] = held_out
        if self.model.trees:
            outputs = self.model.trees[name].fit(rated, name, self.model.stages[name], held_out)
        self._calibrate(name, rated, outputs)

    def windows(self) -> Windows:
        """Every training frame's context and targets, for the network."""
        model, pieces = self.model, []
        (context,), delay = model.context_frames(), frames_in(model.delays[0], model.rate)
        rated = self._rated(self.examples)
        self._own_share = list(shard(rated))
        for recording in rated:
            targets = torch.cat([recording.later_targets(n, delay) for n in model.stages], dim=1)
            (firsts,) = targets.isfinite().any(1).nonzero(as_tuple=True)
            pieces.append(
                (pad_context(recording.features, context), firsts, targets[firsts].float())
            )
        windows = Windows(pieces, context, model.device)
        mean = windows.targets.nanmean(0)
        if mean.isnan().any():
            raise InputError(f"The training frames lack ratings of {listing(model.stages)}.")
        model.network.target_mean.copy_(mean)
        model.network.target_spread.copy_(
            (windows.targets - mean).square().nanmean(0).sqrt() + 1e-9
        )
        for stage in model.stages.values():
            stage.delay_frames.fill_(delay)
        return windows

    @torch.no_grad()
    def calibrate_network(self) -> None:
        for name in self.model.stages:
            self._calibrate(name, self._own_share, lambda r, n=name: self.model(r.features)[n])

    def _calibrate(self, name: str, rated: Sequence[Rated], outputs: Callable[..., Tensor]) -> None:
        stage, medians, curves = self.model.stages[name], self.model.medians[name], []
        for recording in rated if self.model.rescale or len(medians) > 1 else ():
            if name in recording.gold:
                values = (outputs(recording) @ stage.mix).cpu().numpy()
                values[~recording.valid] = np.nan
                curve = Stream(values[:, None], recording.grid.rate, recording.grid.start)
                curves.append((curve, recording.gold[name]))
        if self.model.rescale and self.model.saturate:
            stage.fit_bounds(curves)
        stage.calibrate(curves, medians, self.model.rescale)

    def _rated(self, examples: Sequence[Example]) -> list[Rated]:
        model, rated = self.model, []
        for example in track(examples, "Reading features"):
            frames, labels = model.frames(model.inputs_of(example)), example.labels
            if not frames.valid.any():
                continue
            usable = frames.valid
            if "speech" in labels:
                usable = usable & (align(labels["speech"], frames.grid).values[:, 0] > 0.5)
            targets = {}
            for name, size in zip(model.stages, model.sizes, strict=True):
                values = np.full((len(frames.grid), size), np.nan)
                if name in labels:
                    values[:] = align(self._wanted(example, labels, name), frames.grid).values
                targets[name] = torch.from_numpy(values).to(model.device)
            rated.append(
                Rated(
                    id=example.recording.id,
                    fold=self.folds[example.recording.group],
                    grid=frames.grid,
                    features=frames.projected(model.projection, model.limit),
                    standardised=model.tree_inputs(frames),
                    usable=torch.from_numpy(usable).to(model.device),
                    targets=targets,
                    valid=frames.valid,
                    gold={name: labels[name] for name in model.stages if name in labels},
                )
            )
        if model.normalise_recordings and model.rescale:
            for name in model.stages:
                _standardise([recording.targets[name] for recording in rated])
        return rated

    def _check(self, example: Example) -> None:
        labels = example.labels
        if "speech" in example.label_sources and "speech" not in labels:
            raise InputError(f"`speech_only` needs audio, and {example.recording.id} has none.")
        for name in self.model.target.names:
            if name in labels:
                self._wanted(example, labels, name)

    def _wanted(self, example: Example, labels: dict[str, Stream], name: str) -> Stream:
        """The curves to learn: the chosen raters', or the gold standard."""
        role, chosen = f"{name}_raters", self.model.raters[name]
        if not chosen or role not in labels:
            return labels[name]
        curves = labels[role]
        known = dict(zip(curves.names, curves.names, strict=True))
        known |= {str(number): rater for number, rater in enumerate(curves.names, 1)}
        if absent := [rater for rater in chosen if column_name(str(rater)) not in known]:
            raise InputError(
                f"{example.recording.files[role].path}: no rater {listing(absent)}. It has "
                f"{listing(curves.names)}, numbered from 1. Change `raters`."
            )
        return curves.select(tuple(known[column_name(str(rater))] for rater in chosen))


def _standardise(ratings: Sequence[Tensor]) -> None:
    """Standardise each recording's ``(frames, outputs)`` in place, as its features are.

    Such features cannot tell a recording's level or range, and whoever used the widest range
    would otherwise outweigh the rest. Every rank calls it, with its own recordings.
    """
    variances = [curves.sub_(curves.nanmean(0)).square().nanmean(0) for curves in ratings]
    usual = torch.stack(gather([variance.cpu() for variance in variances])).nanmean(0)
    for curves, variance in zip(ratings, variances, strict=True):
        curves /= (variance + _VARIANCE_FLOOR * usual.to(variance)).sqrt().clamp_min(1e-12)
