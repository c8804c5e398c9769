"""Training the predictor of speaking from a face."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import pad

from framescore.errors import InputError
from framescore.predictors.windows import Windows
from framescore.recordings.examples import Example
from framescore.resample import span_mean
from framescore.training.scorer import Scorer
from speechdet.labels import NAME
from speechdet.mouth.predictor import INPUT, REACH_FRAMES, MouthPredictor

_LABELLED_FRAMES = 50


class MouthCNN(Scorer):
    """Trains a `MouthPredictor`, whose arguments it also takes.

    Args:
        gain: Train on randomly scaled measures, with this standard deviation of the log gain.
        learning_rate: The peak of AdamW's one-cycle schedule.
    """

    predictor: MouthPredictor

    def __init__(self, gain: float = 0.1, learning_rate: float = 0.02, **kwargs: Any) -> None:
        super().__init__(MouthPredictor(**kwargs), learning_rate)
        if not (learning_rate and 0 <= gain <= 2):
            raise InputError("`learning_rate` must be above 0, and `gain` from 0 to 2.")
        self.gain = gain

    def solve(self) -> None:
        _ = self.data  # which says that a DataLoader is not enough

    def training_items(self, examples: Sequence[Example]) -> Windows:
        """Stretches of two seconds with their context, and each frame's share of speech."""
        pieces = []
        for example in examples:
            motion = example.inputs[INPUT]
            shares = span_mean(example.labels[NAME], motion, 1 / motion.rate)[:, 0]
            labels = torch.tensor(np.where(motion.valid, shares, np.nan), dtype=torch.float32)
            labels = pad(labels, (0, _LABELLED_FRAMES), value=np.nan).unfold(
                0, _LABELLED_FRAMES, _LABELLED_FRAMES
            )
            margins = (0, 0, REACH_FRAMES, REACH_FRAMES + _LABELLED_FRAMES)
            used = labels.isfinite().any(dim=1).nonzero()[:, 0]
            frames = pad(torch.tensor(motion.values), margins, value=np.nan)
            pieces.append((frames, used * _LABELLED_FRAMES, labels[used]))
        windows = Windows(pieces, _LABELLED_FRAMES + 2 * REACH_FRAMES, self.device)
        if (windows.targets < 0.5).any() != (windows.targets >= 0.5).any():
            raise InputError("Every training label is the same. Check the labels and their clock.")
        return windows

    def loss(self, batch: Sequence[Tensor]) -> Tensor:
        motion, labels = batch
        gains = (self.gain * torch.randn_like(motion[:, :1])).exp()
        logits = self((motion * gains).to(self.predictor.dtype))[:, REACH_FRAMES:-REACH_FRAMES]
        is_known = labels.isfinite()
        return cross_entropy(logits[is_known], labels[is_known].to(logits.dtype))
