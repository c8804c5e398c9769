"""The paper's one-dimensional AlexNet."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from framescore.specs import KeepsSettings
from speechdet.accel.statistics import POSTURE_SCALE

MIN_FRAMES = 19  # what the first convolution and three pools need to leave one frame
_POOLED = (0, 1, 4)


class AccelNet(KeepsSettings, nn.Module):
    """Standardised windows ``(batch, frames, channels)`` to logits ``(batch,)``.

    Args:
        channels: Of the input.
        frames: In a window, at least ``MIN_FRAMES``.
        widths: Channels of the five convolutions.
        hidden_units: Of the two dense layers.
        dropout: Before each dense layer.
        compress_above: If given, remove each window's mean and compress larger amplitudes by asinh.
        posture: Tell the dense layers how far each window's mean is from zero.
    """

    def __init__(
        self,
        channels: int = 3,
        frames: int = 60,
        widths: Sequence[int] = (24, 64, 96, 96, 64),
        hidden_units: int = 192,
        dropout: float = 0.1,
        compress_above: float | None = 0.15,
        posture: bool = True,
    ) -> None:
        super().__init__()
        self.compress_above, self.posture = compress_above, posture
        self.convolutions = nn.ModuleList([nn.Conv1d(channels, widths[0], 5)])
        self.convolutions += [nn.Conv1d(*pair, 3, padding=1) for pair in pairwise(widths)]
        frames -= 4
        for _ in _POOLED:
            frames = (frames - 1) // 2
        sizes = (frames * widths[-1] + posture, hidden_units)
        self.dense = nn.ModuleList(nn.Linear(inputs, hidden_units) for inputs in sizes)
        self.output, self.dropout = nn.Linear(hidden_units, 1), nn.Dropout(dropout)
        for layer in self.modules():
            if isinstance(layer, nn.Conv1d | nn.Linear):
                # In torch's usual range, half of this, a small corpus is never learned.
                bound = 2 / math.sqrt(layer.weight[0].numel())
                nn.init.uniform_(layer.weight, -bound, bound)
            if isinstance(layer, nn.Conv1d) and layer.bias is not None:
                nn.init.zeros_(layer.bias)

    def forward(self, windows: Tensor) -> Tensor:
        return self.output(self.embed(windows))[:, 0]

    def embed(self, windows: Tensor) -> Tensor:
        """The last hidden layer, ``(batch, hidden_units)``."""
        mean = windows.mean(1, keepdim=True)
        if self.compress_above:
            windows = torch.asinh((windows - mean) / self.compress_above)
        # As a channels-last image one pixel high, which a CPU convolves and pools much faster.
        image = windows[:, None].permute(0, 3, 1, 2)
        for number, layer in enumerate(self.convolutions):
            weight, padding = layer.weight[:, :, None], (0, *layer.padding)  # type: ignore[index, misc]
            image = functional.conv2d(image, weight, layer.bias, padding=padding)  # type: ignore[arg-type]
            if number in _POOLED:
                image = functional.max_pool2d(image, (1, 3), (1, 2))
            image = image.relu()
        hidden = self.dropout(image.permute(0, 2, 3, 1).flatten(1))
        if self.posture:  # a distance, so it does not depend on how the badge hangs
            hidden = torch.cat([hidden, torch.asinh(mean.norm(dim=2) / POSTURE_SCALE)], dim=1)
        return self.dense[1](self.dropout(self.dense[0](hidden).relu())).relu()
