"""The two regressors on stacked context: linear, and one hidden layer."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from emotion.context import context_basis, pad_context
from framescore.errors import InputError
from framescore.predictors.stored import Calibrated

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


class LinearReadout(Calibrated):
    """One dimension's outputs, from a context whose length is settled when it is solved."""

    chosen = ("context_frames", "ridge")

    def __init__(self, channels: int, outputs: int, shape: ContextShape, longest: int) -> None:
        super().__init__()
        self.shape = shape
        width = channels * len(shape.basis(longest))
        self.weights = nn.Parameter(torch.zeros(width, outputs, dtype=torch.float64))
        self.intercepts = nn.Parameter(torch.zeros(outputs, dtype=torch.float64))
        self.context_frames, self.ridge = longest, 0.0

    def forward(self, features: Tensor) -> Tensor:
        """``(frames, channels)`` to ``(frames, outputs)``."""
        basis = self.shape.basis(self.context_frames)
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

    def fit_scale(self, targets: Tensor) -> None:
        """Take the mean and spread of ``(frames, outputs)``, which are NaN where unrated."""
        if (mean := targets.nanmean(0)).isnan().any():
            raise InputError("The training frames lack the ratings of one of the `dimensions`.")
        self.target_mean.copy_(mean)
        self.target_spread.copy_((targets - mean).square().nanmean(0).sqrt() + 1e-9)

    def forward(self, windows: Tensor) -> Tensor:
        """``(batch, context_frames, channels)`` to ``(batch, outputs)``."""
        stacked = (windows.mT @ self.basis.T).flatten(1)
        return self.output(self.hidden(stacked).tanh()) * self.target_spread + self.target_mean
