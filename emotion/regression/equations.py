"""The normal equations of a regression on stacked context, without stacking it.

Over all the windows of a signal read as a loop, the products of any two context positions depend
only on their distance. So the whole Gram matrix follows from the signal's lagged products, less
the few windows that are not wanted: those that wrap around, and those with no target.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from emotion.context import pad_context, project_windows
from framescore.distributed import sum_over_ranks

Solution = tuple[Tensor, Tensor]  # weights and intercepts

_CHUNK_VALUES = 2**22  # bounds the temporary arrays
_MAX_SPECTRA_VALUES = 2**25
_STRIPE_ROWS = 128  # of the Gram matrix, that are multiplied at once
_MIN_RIDGE = 1e-10  # keeps collinear features solvable


def _transform_size(lags: int) -> int:
    return 1 << (2 * lags - 1).bit_length()


def lagged_products(first: Tensor, second: Tensor, lags: int) -> Tensor:
    """``sum over t of first[t, i] * second[t + lag, j]``, as ``(lags, i, j)``, by blockwise FFT.

    ``second`` has ``lags - 1`` more frames than ``first``.
    """
    if lags == 1:
        return (first.T @ second)[None]
    size = _transform_size(lags)
    hop = size - lags + 1
    spare = -len(first) % hop
    left = functional.pad(first.T, (0, spare)).unfold(1, hop, hop)
    right = functional.pad(second.T, (0, spare)).unfold(1, size, hop)
    spectra = first.new_zeros(size // 2 + 1, len(left), len(right), dtype=torch.complex128)
    blocks = max(1, _CHUNK_VALUES // (size * len(right)))
    for a, b in zip(left.split(blocks, 1), right.split(blocks, 1), strict=True):
        a, b = torch.fft.rfft(a, size).conj_physical(), torch.fft.rfft(b)
        spectra.baddbmm_(a.permute(2, 0, 1).contiguous(), b.permute(2, 1, 0).contiguous())
    return torch.fft.irfft(spectra, size, dim=0)[:lags]


@dataclass(frozen=True)
class Sums:
    """Sums over rows, for inputs z and targets y that have a column of ones appended.

    Attributes:
        inputs: z'z, ``(width, width)``.
        cross: z'y, ``(width, outputs + 1)``.
        targets: y'y, ``(outputs + 1, outputs + 1)``.
    """

    inputs: Tensor
    cross: Tensor
    targets: Tensor

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.inputs + other.inputs, self.cross + other.cross, self.targets + other.targets
        )

    def __sub__(self, other: "Sums") -> "Sums":
        return Sums(
            self.inputs - other.inputs, self.cross - other.cross, self.targets - other.targets
        )

    @property
    def rows(self) -> float:
        return float(self.targets[-1, -1])

    def solve(self, ridge: float) -> Solution:
        """Weights ``(width, outputs)`` and intercepts ``(outputs,)``.

        The penalty is ``ridge`` times the mean diagonal of the centred Gram matrix, so it depends
        neither on the number of rows nor on the features' unit.
        """
        input_mean, target_mean = self.cross[:, -1] / self.rows, self.targets[-1, :-1] / self.rows
        gram = torch.addr(self.inputs, input_mean, input_mean, alpha=-self.rows)
        cross = torch.addr(self.cross[:, :-1], input_mean, target_mean, alpha=-self.rows)
        floor = _MIN_RIDGE * self.inputs.diagonal().mean() + 1e-30
        gram.diagonal().add_(torch.maximum(ridge * gram.diagonal().mean(), floor))
        lower = torch.linalg.cholesky(gram.T)  # the same matrix, in the layout that LAPACK wants
        half = torch.linalg.solve_triangular(lower, cross, upper=False)
        weights = torch.linalg.solve_triangular(lower.T, half, upper=True)
        return weights, target_mean - input_mean @ weights

    def moments(self, weights: Tensor, intercepts: Tensor) -> Tensor:
        """For each output's predictions p, the sums of 1, p, y, pp, yy, py: ``(6, outputs)``."""
        linear, y = self.cross[:, -1] @ weights, self.targets[-1, :-1]
        squares = (weights * (self.inputs @ weights)).sum(0)
        return torch.stack(
            [
                torch.full_like(y, self.rows),
                linear + self.rows * intercepts,
                y,
                squares + 2 * intercepts * linear + self.rows * intercepts**2,
                self.targets.diagonal()[:-1],
                (weights * self.cross[:, :-1]).sum(0) + intercepts * y,
            ]
        )


class NormalEquations:
    """Accumulates ``Sums`` over recordings, in float64.

    Args:
        basis: ``(functions, context_frames)``, on the device to work on.
        channels: Of the features.
        outputs: Of the targets.
    """

    def __init__(self, basis: Tensor, channels: int, outputs: int) -> None:
        self.basis, self.channels = basis, channels
        self.functions, self.context = basis.shape
        width = channels * self.functions
        self._gram = basis.new_zeros(width, width)  # its upper triangle, until `finish`
        self._cross = basis.new_zeros(self.context, outputs + 1, channels)
        self._targets = basis.new_zeros(outputs + 1, outputs + 1)
        self._stacked_cross = basis.new_zeros(width, outputs + 1)
        self._lagged: Tensor | None = None

    def add(self, features: Tensor, targets: Tensor, weight: float = 1.0) -> None:
        """Take in a recording: ``(frames, channels)``, and ``(frames, outputs)``, NaN to skip."""
        used = targets.isfinite().all(1)
        if not (count := int(used.sum())):
            return
        padded = pad_context(features, self.context).double()
        targets = torch.where(used[:, None], functional.pad(targets.double(), (0, 1), value=1), 0)
        if weight != 1:
            padded, targets = padded * weight**0.5, targets * weight**0.5
        self._targets += targets.T @ targets
        spectra = (_transform_size(self.context) // 2 + 1) * self.channels**2
        is_sparse = self.context <= 3 or 2 * count < len(padded)  # few enough to multiply out
        if not is_sparse and (self.functions <= 3 or spectra > _MAX_SPECTRA_VALUES):
            return self._add_filtered(padded, used, targets)
        self._cross += lagged_products(targets, padded, self.context)
        if is_sparse:
            self._add_windows(padded, used, 1)
        else:
            self._add_lagged(padded, used)

    def add_stacked(self, inputs: Tensor, targets: Tensor, weights: Tensor) -> None:
        """Take in rows that are already stacked, ``(rows, width)``, with weights ``(rows, 1)``."""
        at_once = max(64, _CHUNK_VALUES // inputs.shape[1])
        for rows in targets.isfinite().all(1).nonzero()[:, 0].split(at_once):
            root = weights[rows].sqrt()
            z, y = inputs[rows] * root, functional.pad(targets[rows], (0, 1), value=1) * root
            self._add_products(z)
            self._stacked_cross.addmm_(z.T, y)
            self._targets.addmm_(y.T, y)

    def _add_lagged(self, padded: Tensor, used: Tensor) -> None:
        loop = torch.cat([padded, padded[: self.context - 1]])
        lagged = lagged_products(padded, loop, self.context)
        self._lagged = lagged if self._lagged is None else self._lagged.add_(lagged)
        self._add_windows(loop, functional.pad(~used, (0, self.context - 1), value=True), -1)

    def _add_filtered(self, padded: Tensor, chosen: Tensor, targets: Tensor) -> None:
        """Stack a block at a time, by FFT: for few functions, or too many pairs of channels."""
        size = _transform_size(max(self.context, 512))
        hop, filters = size - self.context + 1, torch.fft.rfft(self.basis, size).conj_physical()
        for first in range(0, len(chosen), hop):
            spectra = torch.fft.rfft(padded[first : first + size].T, size)[:, None] * filters
            rows = chosen[first : first + hop]
            stacked = torch.fft.irfft(spectra, size).flatten(0, 1)[:, : len(rows)] * rows
            self._add_products(stacked.T)
            self._stacked_cross.addmm_(stacked, targets[first : first + hop])

    def _add_windows(self, padded: Tensor, chosen: Tensor, sign: int) -> None:
        at_once = max(64, _CHUNK_VALUES // (self.channels * self.context))
        for rows in chosen.nonzero()[:, 0].split(at_once):
            self._add_products(project_windows(padded, self.basis, rows), sign)

    def _add_products(self, stacked: Tensor, sign: int = 1) -> None:
        """Add ``stacked.T @ stacked``, but for the part below the diagonal, which repeats it."""
        for first in range(0, len(self._gram), _STRIPE_ROWS):
            right = stacked[:, first:]
            stripe = self._gram[first : first + _STRIPE_ROWS, first:]
            stripe.addmm_(right[:, :_STRIPE_ROWS].T, right, alpha=sign)

    def finish(self) -> Sums:
        """The sums over every rank's recordings. Call it once, on every rank."""
        self._gram.triu_().add_(self._gram.triu(1).T)
        if self._lagged is not None:
            basis, size = self.basis, self.context
            overlaps = torch.stack([basis[:, : size - d] @ basis[:, d:].T for d in range(size)])
            overlaps[0] /= 2  # negative lags are the transpose, which counts lag 0 again
            half = torch.einsum("dkl,dij->ikjl", overlaps, self._lagged).reshape(self._gram.shape)
            self._gram.add_(half).add_(half.T)
        cross = torch.einsum("kd,doi->iko", self.basis, self._cross).flatten(0, 1).contiguous()
        cross += self._stacked_cross
        return Sums(*map(sum_over_ranks, (self._gram, cross, self._targets)))
