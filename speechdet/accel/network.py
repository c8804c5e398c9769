"""The paper's one-dimensional AlexNet.

Activations are laid out ``(frames, batch, channels)``. A shift in time is then a contiguous slice,
so a convolution is one matrix product for each tap, with no copy and no padding. For layers this
small that is about twice as fast on a CPU as ``Conv1d``.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

MIN_FRAMES = 19  # what the first convolution and three pools need to leave one frame


class _ThreeTaps(torch.autograd.Function):
    """A convolution of kernel 3 and padding 1, with weights ``(3, inputs, outputs)``."""

    @staticmethod
    def forward(ctx: Any, signal: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        frames, batch, _ = signal.shape
        rows, (behind, here, ahead) = signal.flatten(0, 1), weight.to(signal.dtype)
        ctx.save_for_backward(rows, weight)
        result = rows.new_empty(frames, batch, len(bias))
        out = torch.addmm(bias.to(rows.dtype), rows, here, out=result.flatten(0, 1))
        out[batch:].addmm_(rows[:-batch], behind)
        out[:-batch].addmm_(rows[batch:], ahead)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows, weight = ctx.saved_tensors
        frames, batch, _ = gradient.shape
        out, (behind, here, ahead) = gradient.flatten(0, 1), weight.to(rows.dtype).mT
        to_rows = torch.mm(out, here, out=torch.empty_like(rows))
        to_rows[:-batch].addmm_(out[batch:], behind)
        to_rows[batch:].addmm_(out[:-batch], ahead)
        to_weight = rows.new_empty(weight.shape)
        torch.mm(rows[:-batch].T, out[batch:], out=to_weight[0])
        torch.mm(rows.T, out, out=to_weight[1])
        torch.mm(rows[batch:].T, out[:-batch], out=to_weight[2])
        return to_rows.view(frames, batch, -1), to_weight, out.sum(0)


def _initial(weight: Tensor, inputs: int) -> Tensor:
    """Twice torch's usual range, in which the signal fades and a small corpus is never learned."""
    return nn.init.uniform_(weight, -2 / math.sqrt(inputs), 2 / math.sqrt(inputs))


class _Convolution(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(_initial(torch.empty(3, inputs, outputs), 3 * inputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, signal: Tensor) -> Tensor:
        return _ThreeTaps.apply(signal, self.weight, self.bias)


def _pool(signal: Tensor) -> Tensor:
    """The maximum of 3 frames, every 2, done as one channels-last image a pixel wide."""
    image = signal.flatten(1)[None, :, None].permute(0, 3, 1, 2)
    pooled = functional.max_pool2d(image, (3, 1), (2, 1))
    return pooled.permute(0, 2, 3, 1).reshape(-1, *signal.shape[1:])


class AccelNet(nn.Module):
    """Windows ``(batch, frames, channels)`` to logits ``(batch,)``.

    Args:
        channels: Of the input.
        frames: In a window, at least ``MIN_FRAMES``.
        widths: Channels of the five convolutions.
        hidden_units: Of the two dense layers.
        dropout: Before each dense layer.
        extras: Further values for each window, which join at the first dense layer.
    """

    def __init__(
        self,
        channels: int = 3,
        frames: int = 60,
        widths: Sequence[int] = (24, 64, 96, 96, 64),
        hidden_units: int = 192,
        dropout: float = 0.5,
        extras: int = 0,
    ) -> None:
        super().__init__()
        self.dropout = dropout
        self.first = nn.Linear(channels * 5, widths[0])  # kernel 5, unpadded
        self.convolutions = nn.ModuleList(map(_Convolution, widths, widths[1:]))
        frames -= 4
        for _ in range(3):
            frames = (frames - 1) // 2
        self.dense = nn.ModuleList(
            nn.Linear(inputs, hidden_units)
            for inputs in (frames * widths[-1] + extras, hidden_units)
        )
        self.output = nn.Linear(hidden_units, 1)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                _initial(layer.weight, layer.in_features)

    def forward(self, windows: Tensor, extras: Tensor | None = None) -> Tensor:
        return self.output(self.embed(windows, extras))[:, 0]

    def embed(self, windows: Tensor, extras: Tensor | None = None) -> Tensor:
        """The last hidden layer, ``(batch, hidden_units)``."""
        second, third, fourth, fifth = self.convolutions
        # ReLU commutes with a maximum, and has half as much to do after it.
        signal = _pool(self.first(windows.transpose(0, 1).unfold(0, 5, 1).flatten(2))).relu()
        signal = _pool(second(signal)).relu()
        signal = _pool(fifth(fourth(third(signal).relu_()).relu_()))
        hidden = signal.transpose(0, 1).flatten(1).relu()
        hidden = self._drop(hidden)
        if extras is not None:
            hidden = torch.cat([hidden, extras], dim=1)
        return self.dense[1](self._drop(self.dense[0](hidden).relu_())).relu_()

    def _drop(self, hidden: Tensor) -> Tensor:
        """Dropout, several times faster than with its own sampler."""
        if not (self.training and self.dropout):
            return hidden
        return hidden * torch.rand_like(hidden).ge_(self.dropout).div_(1 - self.dropout)
