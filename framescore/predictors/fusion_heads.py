"""One score column's fusion head.

A head is fitted separately for every set of members that can be present. Where one is missing,
the score is therefore exactly that of a fusion trained without it, and just as calibrated.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from framescore.predictors.rescaling import matching_scale, paired_sums
from framescore.predictors.stored import Calibrated

_MIN_ROWS_AN_INPUT = 10
MOST_FOR_EVERY_SUBSET = 8  # members
_RIDGE = 0.01
_CHUNK_FRAMES = 8192

Labelled = tuple[Tensor, Tensor, Tensor]  # one recording's inputs, present and labels


class Head(Calibrated):
    """Inputs are ``(frames, channels)`` with gaps held, and ``present`` is ``(frames, members)``.

    Args:
        channels: For each member that scores this column, by its number, its input channels.
        together: Sets of members that were present together in training. With many members only
            these get a head, and each member alone, and all but each.
    """

    chosen = ("usable", "gains", "shifts")

    def __init__(self, channels: Mapping[int, Sequence[int]], together: Sequence = ()) -> None:
        super().__init__()
        # The fullest set that fits a frame is the one used.
        sizes: Sequence[int] = range(len(channels), 0, -1)
        seen = set()
        if (count := len(channels)) > MOST_FOR_EVERY_SUBSET:
            sizes = [count, count - 1, 1]
            seen = {tuple(member for member in channels if member in some) for some in together}
        listed = [some for size in sizes for some in combinations(channels, size)]
        listed += sorted(seen - {(), *listed})
        self.subsets = [list(some) for some in sorted(listed, key=len, reverse=True)]
        self.columns = [[c for member in some for c in channels[member]] for some in self.subsets]
        self.usable = [False] * len(self.subsets)
        self.gains, self.shifts = [1.0] * len(self.subsets), [0.0] * len(self.subsets)

    def respond(self, subset: int, inputs: Tensor, rows: Tensor) -> Tensor:
        """One subset's outputs at frames ``rows`` of a recording, in float64."""
        raise NotImplementedError

    def rows(self, subset: int, present: Tensor) -> Tensor:
        return present[:, self.subsets[subset]].all(1)

    def forward(self, inputs: Tensor, present: Tensor) -> Tensor:
        """``(frames,)``, NaN where no member has a score."""
        fused = torch.full((len(inputs),), torch.nan, dtype=torch.float64, device=inputs.device)
        for subset in np.flatnonzero(self.usable).tolist():
            (rows,) = (self.rows(subset, present) & fused.isnan()).nonzero(as_tuple=True)
            if len(rows):
                output = self.respond(subset, inputs, rows)
                fused[rows] = output * self.gains[subset] + self.shifts[subset]
        return fused

    def training_rows(
        self, subset: int, recordings: Sequence[Labelled]
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Each recording's inputs, and the rows to learn with their labels."""
        for inputs, present, labels in recordings:
            (rows,) = (self.rows(subset, present) & labels.isfinite()).nonzero(as_tuple=True)
            if len(rows):
                yield inputs, rows, labels[rows]

    def fit(self, recordings: Sequence[Labelled], cautious: bool) -> None:
        """Mark the subsets that were seen together for long enough to learn from.

        With ``cautious``, a least-squares head keeps its weights small and not negative.
        """
        for subset, columns in enumerate(self.columns):
            labels = [part[2] for part in self.training_rows(subset, recordings)]
            enough = sum(map(len, labels)) >= _MIN_ROWS_AN_INPUT * len(columns)
            self.usable[subset] = enough and bool(torch.cat(labels).std() > 0)

    def match_spread(self, recordings: Sequence[Labelled]) -> None:
        """Give each subset's outputs the labels' mean and spread."""
        for subset in np.flatnonzero(self.usable).tolist():
            sums = [
                paired_sums(self.respond(subset, inputs, rows), labels)
                for inputs, rows, labels in self.training_rows(subset, recordings)
            ]
            self.gains[subset], self.shifts[subset] = matching_scale(torch.stack(sums).sum(0))


class LinearHead(Head):
    """Least squares on the members' outputs, or plain logistic regression on their logits."""

    def __init__(
        self, channels: Mapping[int, Sequence[int]], logistic: bool, together: Sequence = ()
    ) -> None:
        super().__init__(channels, together)
        self.logistic = logistic
        self.weights = nn.ParameterList(
            torch.zeros(len(columns) + 1, dtype=torch.float64) for columns in self.columns
        )

    def fullest_weights(self) -> dict[int, float]:
        """Each input channel's weight where the most members are present, with the rescaling."""
        subset = int(np.argmax(self.usable))
        weights = (self.weights[subset][:-1] * self.gains[subset]).tolist()
        return dict(zip(self.columns[subset], weights, strict=True))

    def _design(self, subset: int, inputs: Tensor, rows: Tensor) -> Tensor:
        chosen = inputs[rows][:, self.columns[subset]].double()
        return chosen.logit(1e-12) if self.logistic else chosen

    def respond(self, subset: int, inputs: Tensor, rows: Tensor) -> Tensor:
        weights = self.weights[subset]
        output = self._design(subset, inputs, rows) @ weights[:-1] + weights[-1]
        return output.sigmoid() if self.logistic else output

    def fit(self, recordings: Sequence[Labelled], cautious: bool) -> None:
        super().fit(recordings, cautious)
        for subset in np.flatnonzero(self.usable).tolist():
            parts = list(self.training_rows(subset, recordings))
            design = torch.cat([self._design(subset, inputs, rows) for inputs, rows, _ in parts])
            labels = torch.cat([part[2] for part in parts])
            solution = self._solve(design.cpu().numpy(), labels.cpu().numpy(), cautious)
            self.weights[subset].data.copy_(torch.from_numpy(solution))

    def _solve(self, design: np.ndarray, labels: np.ndarray, cautious: bool) -> np.ndarray:
        from sklearn import linear_model  # slow to import, and scoring does not need it

        solver = linear_model.LinearRegression()
        if self.logistic:
            solver = linear_model.LogisticRegression(C=np.inf, tol=1e-8, max_iter=1000)
        elif cautious:
            # Relative to the labels, so that a member that hardly varies cannot be blown up.
            solver = linear_model.Ridge(
                _RIDGE * len(labels) * labels.var(), positive=True, tol=1e-10
            )
        solver.fit(design, labels)
        return np.append(solver.coef_, solver.intercept_)


class NetworkHead(Head):
    """One hidden layer over ``context`` frames of the members' outputs."""

    centre: Tensor
    spread: Tensor

    def __init__(
        self,
        channels: Mapping[int, Sequence[int]],
        context: int,
        units: int,
        together: Sequence = (),
    ) -> None:
        super().__init__(channels, together)
        self.context = context
        self.networks = nn.ModuleList(
            nn.Sequential(nn.Linear(len(columns) * context, units), nn.Tanh(), nn.Linear(units, 1))
            for columns in self.columns
        )
        self.register_buffer("centre", torch.tensor(0.0))
        self.register_buffer("spread", torch.tensor(1.0))

    def fit(self, recordings: Sequence[Labelled], cautious: bool) -> None:
        super().fit(recordings, cautious)
        labels = torch.cat([labels[labels.isfinite()] for _, _, labels in recordings])
        if any(self.usable):  # the inputs are on the labels' scale too
            self.centre.copy_(labels.mean())
            self.spread.copy_(labels.std())

    def _standard(self, subset: int, windows: Tensor) -> Tensor:
        # Neighbouring frames are nearly equal, so together they count as about one input.
        scaled = (windows[..., self.columns[subset]] - self.centre) / self.spread
        return self.networks[subset](scaled.flatten(1) / self.context**0.5)[:, 0]

    def loss(self, windows: Tensor, present: Tensor, labels: Tensor) -> Tensor:
        """The squared error of ``(batch, context, channels)``, summed over the subsets."""
        wanted, total = (labels.nan_to_num() - self.centre) / self.spread, windows.new_zeros(())
        for subset in range(len(self.subsets)):
            rows = self.rows(subset, present) & labels.isfinite()
            errors = (self._standard(subset, windows) - wanted) * rows
            total = total + errors.square().sum() / rows.sum().clamp_min(1)
        return total

    def respond(self, subset: int, inputs: Tensor, rows: Tensor) -> Tensor:
        windows = self.padded(inputs).unfold(0, self.context, 1).mT
        parts = [self._standard(subset, windows[some]) for some in rows.split(_CHUNK_FRAMES)]
        return (torch.cat(parts) * self.spread + self.centre).double()

    def padded(self, inputs: Tensor) -> Tensor:
        sides = (self.context // 2, (self.context - 1) // 2)
        return functional.pad(inputs.float().T, sides, mode="replicate").T
