"""Solving the linear regressor, and choosing its settings on folds of the training groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from emotion.regression.data import Rated
from emotion.regression.equations import NormalEquations, Solution, Sums
from emotion.regression.pieces import Training
from emotion.regression.readout import ContextShape
from framescore.distributed import sum_over_ranks
from framescore.predictors.rescaling import correlation, paired_sums
from framescore.resample import nearest_valid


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
        delays, curves = torch.tensor(self.delays, device=self.device), []
        targets = []
        for recording in recordings:
            curves.append(curve := recording.targets[name] @ mix)
            held = curve[nearest_valid(curve.isfinite().cpu().numpy())]
            rows = (curve.isfinite() & recording.usable)[:, None]
            targets.append(held[_shifted(len(held), delays)].where(rows, torch.nan))
        if not (sums := self._fold_sums(recordings, targets, ContextShape().basis(1), len(delays))):
            return self.delays[0]
        scores = []
        for candidate in try_ridges(sums, 1, self.ridges):
            moments = mix.new_zeros(6, len(delays))
            for recording, curve in zip(recordings, curves, strict=True):
                fold = self.folds[recording.group]
                weights, intercepts = candidate.without.get(fold) or candidate.solution
                outputs = (recording.features @ weights.to(recording.features)) + intercepts
                outputs = outputs.where(recording.usable[:, None], torch.nan)
                moments += paired_sums(
                    outputs.gather(0, _shifted(len(curve), -delays)),
                    curve[:, None],
                    recording.weight,
                )
            scores.append(correlation(sum_over_ranks(moments)))
        return self.delays[int(torch.stack(scores).amax(0).argmax())]

    def _fold_sums(
        self, recordings: Sequence[Training], targets: Sequence[Tensor], basis: Tensor, outputs: int
    ) -> dict[int, Sums]:
        """The sums of each fold that has any rows."""
        sums = {}
        for fold in sorted(set(self.folds.values())):
            equations = NormalEquations(basis.to(self.device), self.channels, outputs)
            for recording, wanted in zip(recordings, targets, strict=True):
                if self.folds[recording.group] == fold:
                    recording.add_to(equations, wanted)
            if (finished := equations.finish()).rows:
                sums[fold] = finished
        return sums

    def best_candidates(
        self, recordings: Sequence[Training], targets: Sequence[Tensor], columns: Sequence[slice]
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
