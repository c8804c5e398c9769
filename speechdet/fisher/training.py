"""The paper's recipe in three steps: sample windows, fit the mixture, solve the SVM."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np
import torch
from torch import Tensor

from framescore.distributed import shard
from framescore.errors import InputError
from framescore.progress import track
from framescore.recordings.examples import Example
from framescore.recordings.recording import Recording
from framescore.recordings.splits import deal_folds
from framescore.stream import Bags
from speechdet.fisher import svm
from speechdet.fisher.classifier import WindowClassifier
from speechdet.fisher.matrix import BlockMatrix
from speechdet.fisher.predictor import INPUT, FisherPredictor
from speechdet.fisher.statistics import chunk_rows
from speechdet.fisher.windows import Cells, Timeline, WindowBatch, join
from speechdet.labels import NAME

FOLDS = 4


@dataclass(frozen=True)
class LabelledWindows:
    """Training windows, in order of recording and time. Descriptors stay on disk until cut.

    Attributes:
        recordings: The training recordings.
        load: Gives the trajectories of a recording, by its index.
        cells: Each cell's start and end, in seconds from a window's centre.
        owners: ``(windows,)``, the index of each window's recording.
        centres: ``(windows,)``, seconds on that recording's clock.
        speaking: ``(windows,)`` booleans.
    """

    recordings: Sequence[Recording]
    load: Callable[[int], Bags]
    cells: Cells
    owners: np.ndarray
    centres: np.ndarray
    speaking: np.ndarray

    @classmethod
    def of(cls, predictor: FisherPredictor, examples: Sequence[Example], hop: Fraction) -> Self:
        """The windows, ``hop`` seconds apart, that have a label and the person in view."""
        cells, target, parts = predictor.classifier.cells, predictor.target, []
        for owner, example in enumerate(examples):
            grid = target.grid(bags := example.inputs[INPUT], hop)
            labels = target.on(example.labels[NAME], grid).values[:, 0]
            usable = ~np.isnan(labels) & predictor.visible(Timeline(bags, cells), grid.times)
            parts.append((np.full(usable.sum(), owner), grid.times[usable], labels[usable] == 1))
        recordings, columns = [e.recording for e in examples], zip(*parts, strict=True)
        return cls(
            recordings, lambda i: examples[i].inputs[INPUT], cells, *map(np.concatenate, columns)
        )

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, index: Tensor) -> tuple[WindowBatch, Tensor]:
        batch = self._subset(index.numpy())
        parts = [timeline.cut(batch.centres[run]) for timeline, run in map(batch.run, batch.used())]
        return join(parts), torch.from_numpy(batch.speaking)

    def used(self) -> list[int]:
        """The indices of the recordings that have any window."""
        return np.unique(self.owners).tolist()

    def run(self, owner: int) -> tuple[Timeline, slice]:
        """One recording's timeline, and where its windows are."""
        first, stop = np.searchsorted(self.owners, [owner, owner + 1]).tolist()
        return Timeline(self.load(owner), self.cells), slice(first, stop)

    def sample(self, per_person: int, most: int, rng: np.random.Generator) -> "LabelledWindows":
        """Draw up to `per_person` windows of each subject, and fewer if `most` is exceeded."""
        _, subjects = np.unique([r.subject for r in self.recordings], return_inverse=True)
        order = np.lexsort([rng.random(len(self)), subjects[self.owners]])
        people = subjects[self.owners][order]
        ranks = np.arange(len(self)) - np.searchsorted(people, people)  # within each subject
        count = min(most, int((ranks < per_person).sum()))
        return self._subset(order[np.argsort(ranks, kind="stable")[:count]])

    def folds(self) -> np.ndarray:
        """Each window's fold: by group, or by time if there is only one group."""
        dealt = deal_folds([self.recordings[owner] for owner in self.used()], FOLDS)
        if len(dealt) == 1:
            return np.arange(len(self)) * FOLDS // len(self)
        return np.array([dealt[self.recordings[owner].group] for owner in self.owners])

    def _subset(self, index: np.ndarray) -> "LabelledWindows":
        index = np.sort(index)
        owners, centres, speaking = self.owners[index], self.centres[index], self.speaking[index]
        return replace(self, owners=owners, centres=centres, speaking=speaking)


@torch.no_grad()
def fit_mixture(
    classifier: WindowClassifier, windows: LabelledWindows, tracks: int, rng: np.random.Generator
) -> None:
    """Fit the PCA and the mixture to a sample of the recordings' tracks, the same on every rank."""
    mixture, projection = classifier.fisher.mixture, classifier.projection
    sizes = np.array([len(windows.load(owner).values) for owner in windows.used()])
    if sizes.sum() < (needed := mixture.fewest_rows):
        raise InputError(
            f"The training videos hold {sizes.sum()} tracks, and {len(mixture.logits)} components "
            f"need at least {needed}. Lower `components`, or the source's `static_pixels`."
        )
    chosen = np.sort(rng.choice(sizes.sum(), min(max(tracks, needed), sizes.sum()), replace=False))
    firsts = sizes.cumsum() - sizes
    shares = np.split(chosen, chosen.searchsorted(firsts[1:]))
    places = zip(windows.used(), shares, firsts, strict=True)
    cached = torch.cat([torch.from_numpy(windows.load(i).values[r - f]) for i, r, f in places])

    moments = projection.moments()
    for chunk in shard(cached.split(chunk_rows(mixture.means.device))):
        moments.add(classifier.select(chunk))
    projection.fit(moments.reduce())
    sample = classifier.project(cached)
    mixture.initialise(sample, seed=int(rng.integers(2**31)))
    mixture.fit(sample)


@torch.no_grad()
def fit_svm(
    classifier: WindowClassifier, windows: LabelledWindows, costs: Sequence[float]
) -> tuple[svm.Selection, float]:
    """Set the linear layer to the SVM whose C does best on held-out people, and give its loss."""
    device = classifier.weight.device
    matrix = BlockMatrix(len(windows), *classifier.weight.shape)
    for owner in track(shard(windows.used()), "Encoding windows"):
        timeline, run = windows.run(owner)
        first = run.start
        for batch in timeline.batches(windows.centres[run], device):
            matrix.add(first, classifier.vectors(batch))
            first += len(batch.spans)
    labels, folds = (torch.from_numpy(a).to(device) for a in (windows.speaking, windows.folds()))
    selection = svm.select(gram := matrix.gram(device), labels, folds, costs)
    classifier.weight.copy_(matrix.combine(selection.coefficients))
    classifier.bias.copy_(selection.coefficients.sum())
    decisions = gram @ selection.coefficients.to(gram) + classifier.bias
    return selection, float((1 - (2 * labels - 1) * decisions).relu().square().mean())
