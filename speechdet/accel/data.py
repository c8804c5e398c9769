"""Labelled windows of acceleration, singly or in sequences."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from framescore.errors import InputError
from framescore.predictors.windows import Windows
from framescore.recordings.examples import Example
from speechdet.accel.predictor import AccelPredictor
from speechdet.labels import NAME

SCORES_A_SEQUENCE = 16


def labelled_windows(
    predictor: AccelPredictor, examples: Sequence[Example], with_context: bool = False
) -> tuple[Windows, list[int]]:
    """The windows that have a label, or else all of them; and how many each recording has."""
    pieces = []
    for example in examples:
        signal = predictor.inputs_of(example)["accel"]
        grid = predictor.target.grid(signal)
        frames, firsts, present = predictor.cut(signal, grid)
        wanted = predictor.target.on(example.labels[NAME], grid).values[:, 0]
        labels = torch.tensor(np.where(present, wanted, np.nan), dtype=torch.float32)
        if with_context:
            pieces.append((frames, firsts, torch.stack([labels, torch.tensor(present)], dim=1)))
        else:
            pieces.append((frames, firsts[labels.isfinite()], labels[labels.isfinite()]))
    windows = Windows(pieces, predictor.frames, predictor.device)
    labels = windows.targets[:, 0] if with_context else windows.targets
    if (labels == 0).any() != (labels == 1).any():
        raise InputError(
            "Every training label is the same. Check `data.tables.labels` and the clocks."
        )
    return windows, [len(firsts) for _, firsts, _ in pieces]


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
