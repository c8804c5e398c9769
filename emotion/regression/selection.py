"""Solving the linear regressor, and choosing its settings on folds of the training groups."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from emotion.regression.data import Rated
from emotion.regression.equations import NormalEquations, Solution, Sums
from emotion.regression.pieces import Training
from emotion.regression.readout import ContextShape
from framescore.distributed import sum_over_ranks
from framescore.predictors.rescaling import correlation, paired_sums
from framescore.progress import track
from framescore.resample import nearest_valid

Targets = Callable[[Any], Tensor]  # what a recording or its pieces are to learn, (rows, outputs)


@dataclass(frozen=True)
class Candidate:
    """A solved setting.

    Attributes:
        context_frames: The context's length.
        ridge: The relative penalty.
        whole: The sums over all folds.
        without: For each fold, the solution that never saw it. Empty if nothing was held out.
        correlation: Of the held-out predictions with the targets, ``(outputs,)``.
    """

    context_frames: int
    ridge: float
    whole: Sums
    without: dict[int, Solution]
    correlation: Tensor

    @cached_property
    def solution(self) -> Solution:
        return self.whole.solve(self.ridge)


def try_ridges(
    sums: dict[int, Sums], context_frames: int, ridges: Sequence[float]
) -> list[Candidate]:
    """Each ridge, judged on held-out folds. With one fold, the middle one is the only candidate."""
    first, *others = sums.values()
    whole = sum(others, first)
    if not others:
        unjudged = first.cross.new_zeros(first.cross.shape[1] - 1)
        return [Candidate(context_frames, sorted(ridges)[len(ridges) // 2], whole, {}, unjudged)]
    solutions: list[dict[int, Solution]] = [{} for _ in ridges]
    for fold, held_out in sums.items():
        rest = whole - held_out
        for ridge, without in zip(ridges, solutions, strict=True):
            without[fold] = rest.solve(ridge)
    candidates = []
    for ridge, without in zip(ridges, solutions, strict=True):
        moments = torch.stack([sums[fold].moments(*without[fold]) for fold in sums]).sum(0)
        candidates.append(Candidate(context_frames, ridge, whole, without, correlation(moments)))
    return candidates


@dataclass(frozen=True)
class Search:
    """The settings to choose among, and what every rank must know even with no recording."""

    channels: int
    folds: Mapping[str, int]  # by group
    shape: ContextShape
    delays: Sequence[int]
    contexts: Sequence[int]
    ridges: Sequence[float]
    device: torch.device

    def best_delay(self, training: Sequence[Training], name: str, mix: Tensor) -> int:
        """The delay at which single frames best predict the ratings. A context would blur it.

        Every delay is judged on every rated frame, as it would be scored. A long one therefore
        pays for the start of each recording. Only curves have a delay.
        """
        if len(self.delays) == 1:
            return self.delays[0]
        recordings = [each for each in training if isinstance(each, Rated)]
        delays = torch.tensor(self.delays, device=self.device)

        def targets(recording: Rated) -> Tensor:
            curve = recording.targets[name] @ mix
            held = curve[nearest_valid(curve.isfinite().cpu().numpy())]
            rows = (curve.isfinite() & recording.usable)[:, None]
            return held[_shifted(len(held), delays)].where(rows, torch.nan)

        if not (sums := self._fold_sums(recordings, targets, ContextShape().basis(1), len(delays))):
            return self.delays[0]
        candidates = try_ridges(sums, 1, self.ridges)
        moments = mix.new_zeros(len(candidates), 6, len(delays))
        for recording in track(recordings, "Trying delays"):
            features, curve = recording.features.components, recording.targets[name] @ mix
            earlier, fold = _shifted(len(curve), -delays), self.folds[recording.group]
            for candidate, total in zip(candidates, moments, strict=True):
                weights, intercepts = candidate.without.get(fold) or candidate.solution
                outputs = features @ weights.to(features) + intercepts
                outputs = outputs.where(recording.usable[:, None], torch.nan).gather(0, earlier)
                total += paired_sums(outputs, curve[:, None], recording.weight)
        scores = correlation(sum_over_ranks(moments).transpose(0, 1))
        return self.delays[int(scores.amax(0).argmax())]

    def _fold_sums(
        self, recordings: Sequence[Training], targets: Targets, basis: Tensor, outputs: int
    ) -> dict[int, Sums]:
        """The sums of each fold that has any rows."""
        sums = {}
        for fold in track(sorted(set(self.folds.values())), "Summing inner folds"):
            equations = NormalEquations(basis.to(self.device), self.channels, outputs)
            for recording in recordings:
                if self.folds[recording.group] == fold:
                    recording.add_to(equations, targets(recording))
            if (finished := equations.finish()).rows:
                sums[fold] = finished
        return sums

    def best_candidates(
        self, recordings: Sequence[Training], targets: Targets, columns: Sequence[slice]
    ) -> list[Candidate]:
        """For each span of target columns, the best context and ridge. Empty with no rows."""
        best: list[Candidate] = []
        for frames in self.contexts:
            sums = self._fold_sums(recordings, targets, self.shape.basis(frames), columns[-1].stop)
            if not sums:
                return []
            tried = [*best, *try_ridges(sums, frames, self.ridges)]
            best = [max(tried, key=lambda c: float(c.correlation[span].mean())) for span in columns]
        return best


def _shifted(frames: int, shifts: Tensor) -> Tensor:
    """Each frame's number plus each shift, kept within the recording, ``(frames, shifts)``."""
    return (torch.arange(frames, device=shifts.device)[:, None] + shifts).clamp(0, frames - 1)
