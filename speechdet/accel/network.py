"""The paper's one-dimensional AlexNet."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from speechdet.accel.convolutions import Convolutions

MIN_FRAMES = 19  # what the first convolution and three pools need to leave one frame


def _initial(weight: Tensor, inputs: int) -> Tensor:
    """Twice torch's usual range, in which the signal fades and a small corpus is never learned."""
    return nn.init.uniform_(weight, -2 / math.sqrt(inputs), 2 / math.sqrt(inputs))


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
        shapes = zip((5, 3, 3, 3, 3), (channels, *widths[:-1]), widths, strict=True)
        self.weights = nn.ParameterList(_initial(torch.empty(s), s[0] * s[1]) for s in shapes)
        self.biases = nn.ParameterList(torch.zeros(width) for width in widths)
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
        hidden = self._drop(Convolutions.apply(windows, *self.weights, *self.biases))
        if extras is not None:
            hidden = torch.cat([hidden, extras], dim=1)
        return self.dense[1](self._drop(self.dense[0](hidden).relu_())).relu_()

    def _drop(self, hidden: Tensor) -> Tensor:
        """Dropout from four draws to a random word. Torch's own takes a tenth of a step."""
        if not (self.training and self.dropout):
            return hidden
        words = hidden.new_empty((hidden.numel() + 3) // 4, dtype=torch.int64).random_(
            -(2**63), None
        )
        draws = words.view(torch.int16)[: hidden.numel()].view_as(hidden)
        kept = draws >= min(round(self.dropout * 2**16), 2**16 - 1) - 2**15
        return hidden * kept.to(hidden.dtype).div_(1 - self.dropout)
