"""Rated clips and segments as rows of a linear regression.

A segment is judged by the mean of its frames' scores, and the regressor is linear, so that mean is
its output for the mean of the frames' stacked context. Only such means are kept. A long segment is
cut into pieces, which share its weight: a mean over minutes would hide how much frames vary.
"""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from emotion.context import pad_context
from emotion.regression.data import SEGMENT_SECONDS, Rated
from emotion.regression.equations import NormalEquations, Solution
from emotion.regression.output import Compared, OutputStage
from emotion.regression.predictor import LinearPredictor
from framescore.segments import Segments
from framescore.stream import Stream, fraction, stretches

_PIECE_SECONDS = 4
TREE_FRAMES = 4  # of each piece, which stand for all of its frames


@dataclass(frozen=True)
class Pieces:
    """The pieces of one inner fold on one rank. They are fitted as a `Rated` is, with no delay.

    Attributes:
        id: A name that no recording has.
        group: One of the fold's.
        stacked: For each length of context, the mean inputs ``(pieces, channels * functions)``.
        standardised: For trees, a few frames before PCA, ``(pieces, frames, channels)``.
        targets: For each dimension, ``(pieces, outputs)`` with NaN where there is no rating.
        weight: ``(pieces, 1)``: how many frames of a curve each counts for.
        keys: ``(pieces,)``: numbers that do not depend on the rank.
        firsts: The first piece of each segment.
    """

    id: str
    group: str
    stacked: dict[int, Tensor]
    standardised: Tensor
    targets: dict[str, Tensor]
    weight: Tensor
    keys: Tensor
    firsts: np.ndarray

    def later_targets(self, name: str, delay_frames: int) -> Tensor:
        return self.targets[name]

    def add_to(self, equations: NormalEquations, targets: Tensor) -> None:
        equations.add_stacked(self.stacked[equations.context], targets, self.weight)

    def regress(self, stage: OutputStage, basis: Tensor, solution: Solution) -> Tensor:
        weights, intercepts = solution
        rows = self.stacked[basis.shape[1]]
        return torch.cat([part.double() @ weights for part in rows.split(4096)]) + intercepts

    def votes(self, predictor: LinearPredictor, name: str, part: slice = slice(None)) -> Tensor:
        votes = predictor.trees[name](self.standardised.flatten(0, 1).numpy(), part)
        return votes.view(-1, TREE_FRAMES).mean(1, keepdim=True)

    def respond(self, predictor: LinearPredictor) -> dict[str, Tensor]:
        outputs = {}
        for name, readout in predictor.linear.items():
            basis = predictor.shape.basis(readout.context_frames)
            weights = readout.weights[: predictor.projection.outputs * len(basis)]
            linear = self.regress(predictor.stages[name], basis, (weights, readout.intercepts))
            if predictor.trees and predictor.trees[name].share:
                linear = predictor.trees[name].blend(linear, self.votes(predictor, name))
            outputs[name] = linear
        return outputs

    def compared(self, name: str, scores: np.ndarray) -> Compared:
        """Pieces as the frames of a stream, so that each segment spans its own."""
        edges = np.column_stack([self.firsts, [*self.firsts[1:], len(scores)]]).astype(float)
        ratings = Segments(self.targets[name][self.firsts, :1].cpu().numpy(), edges, (name,))
        weights = np.add.reduceat(self.weight.cpu().numpy(), self.firsts)
        return Compared(Stream(scores[:, None], fraction(1)), ratings, weights, is_timed=False)


class PieceCutter:
    """Takes the clips and segments out of recordings, one at a time.

    Args:
        predictor: What they are to train.
        contexts: The lengths of context to be tried, in frames.
        folds: Each group's inner fold.
    """

    def __init__(
        self, predictor: LinearPredictor, contexts: Sequence[int], folds: Mapping[str, int]
    ) -> None:
        self.predictor, self.folds, self.longest = predictor, folds, max(contexts)
        self.bases = {frames: predictor.shape.basis(frames) for frames in contexts}
        centred = []
        for frames, basis in self.bases.items():
            before = self.longest // 2 - frames // 2
            centred.append(functional.pad(basis, (before, self.longest - frames - before)))
        self.basis = torch.cat(centred).to(predictor.device)
        self.rows: dict[int, list[tuple]] = defaultdict(list)

    def cut(self, recording: Rated) -> Rated | None:
        """Keep a recording's pieces. Returns it with only its curves, if it has any."""
        gold = recording.gold
        if not (segments := {n: each for n, each in gold.items() if isinstance(each, Segments)}):
            return recording
        ratings: dict[tuple, dict[str, float]] = defaultdict(dict)  # dimensions share their rows
        for name, each in segments.items():
            spans = each.frames_of(recording.grid).tolist()
            for number in np.flatnonzero(each.valid):
                ratings[number, *spans[number]][name] = float(each.values[number, 0])
        self._add(recording, ratings)
        if not (curves := {name: each for name, each in gold.items() if name not in segments}):
            return None
        unrated = {name: recording.targets[name] * torch.nan for name in segments}
        return replace(recording, gold=curves, targets=recording.targets | unrated)

    def _add(self, recording: Rated, ratings: Mapping[tuple, dict[str, float]]) -> None:
        padded = pad_context(recording.features.components, self.longest)
        running = functional.pad(padded, (0, 0, 1, 0)).cumsum(0, dtype=torch.float64)
        rate, usable = float(recording.grid.rate), recording.usable.cpu().numpy()
        rows, key = self.rows[self.folds[recording.group]], zlib.crc32(recording.id.encode()) << 24
        for (_, begin, end), values in ratings.items():
            spans: list[tuple[int, int]] = []
            for first, stop in stretches(usable[begin:end]) + begin:
                count = min(max(1, round((stop - first) / rate / _PIECE_SECONDS)), stop - first)
                spans += pairwise(np.linspace(first, stop, count + 1).astype(int).tolist())
            for number, (first, stop) in enumerate(spans):
                window = running[stop : stop + self.longest] - running[first : first + self.longest]
                stacked = (self.basis @ window / (stop - first)).T.float()
                frames = recording.features.standardised
                if len(frames):
                    places = (np.arange(TREE_FRAMES) + 0.5) / TREE_FRAMES * (stop - first)
                    frames = frames[first + places.astype(int)]
                share = (stop - first) / usable[begin:end].sum()
                weight, key = recording.weight * SEGMENT_SECONDS * rate * share, key + 1
                rows.append((recording.group, stacked, frames, values, weight, key, not number))

    def finish(self) -> list[Pieces]:
        found, predictor = [], self.predictor
        for fold in sorted(fold for fold in self.rows if self.rows[fold]):
            groups, stacked, frames, values, weights, keys, starts = zip(
                *self.rows.pop(fold), strict=True
            )
            parts = torch.stack(stacked).split([len(basis) for basis in self.bases.values()], 2)
            column = self.basis.new_tensor
            targets = {
                name: column([[each.get(name, torch.nan)] * size for each in values])
                for name, size in zip(predictor.stages, predictor.sizes, strict=True)
            }
            inputs = {n: part.flatten(1) for n, part in zip(self.bases, parts, strict=True)}
            rest = column(weights)[:, None], torch.tensor(keys), np.flatnonzero(starts)
            found.append(Pieces(f"/{fold}", groups[0], inputs, torch.stack(frames), targets, *rest))
        return found


Training = Rated | Pieces
