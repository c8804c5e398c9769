"""The two regressors on stacked context: linear, and one hidden layer."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from emotion.context import context_basis, pad_context, project_windows

_CHUNK_VALUES = 2**22
_MIN_BLOCK_FRAMES = 512


@dataclass(frozen=True)
class ContextShape:
    """How a context of any length is reduced: its ``step`` and Hamming-DCT ``coefficients``."""

    step: int = 1
    coefficients: int | None = None

    def basis(self, frames: int) -> Tensor:
        return context_basis(frames, self.step, self.coefficients)


def linear_response(features: Tensor, basis: Tensor, weights: Tensor, intercepts: Tensor) -> Tensor:
    """``stack_context(features, basis) @ weights + intercepts`` as one filter, in float64.

    Args:
        features: ``(frames, channels)``.
        basis: ``(functions, context_frames)``.
        weights: ``(channels * functions, outputs)``.
        intercepts: ``(outputs,)``.
    """
    context, padded = basis.shape[1], pad_context(features, basis.shape[1])
    taps = torch.einsum("cko,kw->ocw", weights.unflatten(0, (-1, len(basis))), basis.to(weights))
    size = 1 << min(len(padded), max(3 * context, _MIN_BLOCK_FRAMES)).bit_length()
    response, parts = torch.fft.rfft(taps, size).conj_physical(), []
    for first in range(0, len(features), size - context + 1):  # overlap-save
        block = padded[first : first + size].T.double()
        filtered = torch.fft.irfft((torch.fft.rfft(block, size) * response).sum(1), size)
        parts.append(filtered[:, : block.shape[1] - context + 1])
    return torch.cat(parts, dim=1).T + intercepts


class LinearReadout(nn.Module):
    """One dimension's outputs, from a context whose length is settled when it is solved."""

    context_frames: Tensor
    ridge: Tensor

    def __init__(self, channels: int, outputs: int, shape: ContextShape, longest: int) -> None:
        super().__init__()
        self.shape = shape
        width = channels * len(shape.basis(longest))
        self.weights = nn.Parameter(torch.zeros(width, outputs, dtype=torch.float64))
        self.intercepts = nn.Parameter(torch.zeros(outputs, dtype=torch.float64))
        self.register_buffer("context_frames", torch.tensor(longest))
        self.register_buffer("ridge", torch.tensor(0.0))

    def forward(self, features: Tensor) -> Tensor:
        """``(frames, channels)`` to ``(frames, outputs)``."""
        basis = self.shape.basis(int(self.context_frames))
        weights = self.weights[: features.shape[1] * len(basis)]
        return linear_response(features, basis, weights, self.intercepts)


class NetworkReadout(nn.Module):
    """Every dimension's outputs, from one hidden layer."""

    basis: Tensor
    target_mean: Tensor
    target_spread: Tensor

    def __init__(self, channels: int, hidden_units: int, outputs: int, basis: Tensor) -> None:
        super().__init__()
        # Scaled so that a slowly changing feature of unit variance stays about that size.
        self.register_buffer("basis", (basis / basis[0].sum()).float(), persistent=False)
        self.register_buffer("target_mean", torch.zeros(outputs))
        self.register_buffer("target_spread", torch.ones(outputs))
        self.hidden = nn.Linear(channels * len(basis), hidden_units)
        self.output = nn.Linear(hidden_units, outputs)

    def loss(self, windows: Tensor, targets: Tensor) -> Tensor:
        """The squared error of ``(batch, context_frames, channels)``, over the targets present."""
        outputs = self._standard((windows.mT @ self.basis.T).flatten(1))
        present = targets.isfinite()
        errors = outputs - (targets.nan_to_num() - self.target_mean) / self.target_spread
        return (errors * present).square().sum() / present.sum()

    def _standard(self, stacked: Tensor) -> Tensor:
        return self.output(self.hidden(stacked).tanh())

    def forward(self, features: Tensor) -> Tensor:
        """``(frames, channels)`` to ``(frames, outputs)``."""
        padded = pad_context(features, self.basis.shape[1])
        step = max(1, _CHUNK_VALUES // (features.shape[1] * self.basis.shape[1]))
        parts = [
            self._standard(project_windows(padded, self.basis, slice(first, first + step)))
            for first in range(0, len(features), step)
        ]
        return torch.cat(parts).double() * self.target_spread + self.target_mean
