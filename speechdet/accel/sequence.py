"""A second look at each score, in the light of the windows before and after it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from framescore.training.windows import Windows

SCORES_A_SEQUENCE = 16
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


class Sequences:
    """Runs of consecutive windows. Each has ``SCORES_A_SEQUENCE`` to learn, and their context.

    Args:
        windows: Every window of every recording in order, with targets ``(label, present)``.
        counts: The number of windows in each recording.
        reach: Context windows on either side.
    """

    def __init__(self, windows: Windows, counts: list[int], reach: int) -> None:
        self.windows, self.reach = windows, reach
        runs, length = [], SCORES_A_SEQUENCE + 2 * reach
        for numbers in torch.arange(len(windows)).split(counts):
            padded = functional.pad(numbers, (reach, reach + SCORES_A_SEQUENCE), value=-1)
            runs.append(padded.unfold(0, length, SCORES_A_SEQUENCE))
        self._numbers = torch.cat(runs).to(windows.targets.device)
        self._numbers = self._numbers[self._targets(self._numbers)[0].isfinite().any(1)]

    def _targets(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        labels, present = self.windows.targets[numbers].unbind(-1)
        labels = labels.where(numbers >= 0, torch.nan)[:, self.reach : -self.reach]
        return labels, present * (numbers >= 0)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Windows ``(batch * length, frames, channels)``, labels, and which are present."""
        numbers = self._numbers[index.to(self._numbers.device)]
        return self.windows[numbers.flatten().clamp_min(0)][0], *self._targets(numbers)
