"""A second look at each score, in the light of the windows before and after it."""

import torch
from torch import Tensor, nn

_UNITS = 32


class SequenceHead(nn.Module):
    """Corrects each window's logit from the embeddings of ``reach`` windows on either side.

    It is a convolution, not a recurrence, so a score depends on a stated span and no more.
    """

    def __init__(self, embedding_units: int, reach: int) -> None:
        super().__init__()
        self.reach = reach
        self.narrow = nn.Linear(embedding_units, _UNITS - 2)
        self.over_time = nn.Linear(_UNITS * (2 * reach + 1), _UNITS)
        self.output = nn.Linear(_UNITS, 1)
        nn.init.zeros_(self.output.weight)  # it starts as the CNN alone

    def summarise(self, logits: Tensor, embeddings: Tensor) -> Tensor:
        """What is kept of each window, ``(windows, units)``. All zeros stand for a missing one."""
        own = torch.stack([logits, torch.ones_like(logits)], dim=1)
        return torch.cat([own, self.narrow(embeddings).relu()], dim=1)

    def forward(self, summaries: Tensor) -> Tensor:
        """``(..., windows + 2 * reach, units)`` to logits ``(..., windows)``."""
        around = summaries.unfold(-2, 2 * self.reach + 1, 1)
        correction = self.output(self.over_time(around.flatten(-2)).relu())
        return around[..., 0, self.reach] + correction[..., 0]
