"""Solving the linear regressor, and choosing its settings on folds of the training groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from emotion.regression.equations import NormalEquations, Sums
from emotion.regression.readout import ContextShape
from framescore.stream import Stream, Timed

Solution = tuple[Tensor, Tensor]  # weights and intercepts


@dataclass(frozen=True)
class Rated:
    """One training recording on the model's frames.

    Attributes:
        id: Its name.
        fold: The inner fold of its group.
        grid: Its frames' times.
        features: ``(frames, channels)``, with gaps held.
        standardised: The same before PCA, if the model has trees to read them.
        usable: ``(frames,)``: whether to train on a frame.
        targets: For each dimension, ``(frames, outputs)`` with NaN where there is no rating.
        valid: ``(frames,)``: whether a frame has features.
        gold: The gold standard of each dimension that has one.
    """

    id: str
    fold: int
    grid: Timed
    features: Tensor
    standardised: Tensor
    usable: Tensor
    targets: dict[str, Tensor]
    valid: np.ndarray
    gold: dict[str, Stream]

    def later_targets(self, name: str, delay_frames: int) -> Tensor:
        """For each frame, the ratings given ``delay_frames`` later; NaN where it is not usable."""
        padded = functional.pad(self.targets[name], (0, 0, 0, delay_frames), value=torch.nan)
        return padded[delay_frames:].where(self.usable[:, None], torch.nan)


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


def correlation(moments: Tensor) -> Tensor:
    """Pearson's r from ``Sums.moments``; 0 where either side is constant."""
    _, p, y, pp, yy, py = moments / moments[0]
    return ((py - p * y) / ((pp - p * p) * (yy - y * y)).sqrt()).nan_to_num(0, 0, 0)


def fold_sums(
    recordings: Sequence[Rated], targets: Sequence[Tensor], folds: int, basis: Tensor, shape: tuple
) -> dict[int, Sums]:
    """The sums of each fold that has any rows. ``shape`` is (channels, outputs)."""
    sums = {}
    for fold in range(folds):
        equations = NormalEquations(basis, *shape)
        for recording, wanted in zip(recordings, targets, strict=True):
            if recording.fold == fold:
                equations.add(recording.features, wanted)
        if (finished := equations.finish()).rows:
            sums[fold] = finished
    return sums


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
    folds: int
    shape: ContextShape
    contexts: Sequence[int]
    ridges: Sequence[float]
    device: torch.device

    def best_delay(
        self, recordings: Sequence[Rated], name: str, mix: Tensor, delays: Sequence[int]
    ) -> int:
        """The delay at which single frames best predict the ratings. A context would blur it."""
        if len(delays) == 1:
            return delays[0]
        targets = [
            torch.stack([recording.later_targets(name, delay) @ mix for delay in delays], dim=1)
            for recording in recordings
        ]
        basis = torch.ones(1, 1, dtype=torch.float64, device=self.device)
        sums = fold_sums(recordings, targets, self.folds, basis, (self.channels, len(delays)))
        if not sums:  # every recording is shorter than the longest delay
            return min(delays)
        candidates = try_ridges(sums, 1, self.ridges)
        scores = torch.stack([candidate.correlation for candidate in candidates]).amax(0)
        if len(sums) == 1:
            whole = candidates[0].whole
            scores = correlation(whole.moments(*whole.solve(candidates[0].ridge)))
        return delays[int(scores.argmax())]

    def best_candidates(
        self, recordings: Sequence[Rated], targets: Sequence[Tensor], columns: Sequence[slice]
    ) -> list[Candidate]:
        """For each span of target columns, the best context and ridge. Empty with no rows."""
        best: list[Candidate] = []
        for frames in self.contexts:
            basis = self.shape.basis(frames).to(self.device)
            sums = fold_sums(
                recordings, targets, self.folds, basis, (self.channels, columns[-1].stop)
            )
            if not sums:
                return []
            tried = [*best, *try_ridges(sums, frames, self.ridges)]
            best = [max(tried, key=lambda c: float(c.correlation[span].mean())) for span in columns]
        return best
