"""Training the acceleration predictor."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torchmetrics.classification import BinaryAUROC

from framescore.distributed import shared_seed
from framescore.errors import InputError
from framescore.recordings.examples import Example
from framescore.training.batches import Batchable
from framescore.training.scorer import Scorer
from speechdet.accel.augmentation import RandomMixing
from speechdet.accel.data import Sequences, labelled_windows
from speechdet.accel.predictor import AccelPredictor

_WEIGHT_DECAY = 0.2
_FOREST_WINDOWS, _LEAF_WINDOWS = 50_000, 10


class AccelCNN(Scorer):
    """Trains an `AccelPredictor`, whose arguments it also takes.

    Besides a WindowData, it takes DataLoaders of standardised windows and labels of 0 or 1.

    Args:
        rotate: The share of training windows that are turned any way up. The rest are turned a
            little. 0 turns none.
        gain: Train on randomly scaled windows, with this standard deviation of the log gain.
        learning_rate: The peak of AdamW's one-cycle schedule.
        compile: Train through `torch.compile`.
    """

    predictor: AccelPredictor

    def __init__(
        self,
        rotate: float = 0.3,
        gain: float = 0.3,
        learning_rate: float = 2e-3,
        compile: bool = False,
        **kwargs: Any,
    ) -> None:
        predictor = AccelPredictor(**kwargs)
        super().__init__(predictor, learning_rate, _WEIGHT_DECAY)
        if not (learning_rate and 0 <= rotate <= 1):
            raise InputError("`learning_rate` must be above 0, and `rotate` a share.")
        self.augment, self.window_auc = RandomMixing(rotate, gain), BinaryAUROC()

    def solve(self) -> None:
        """The seed decides the trees, so every rank gets the same. Fine-tuning keeps them."""
        if (forest := self.predictor.forest) and not self.predictor.fitted:
            windows, _ = labelled_windows(self.predictor, self.data.train)
            order = torch.randperm(
                len(windows), generator=torch.Generator().manual_seed(shared_seed())
            )
            if len(chosen := order[:_FOREST_WINDOWS]):
                rows, labels = self.predictor.statistics(windows, chosen), windows.targets.cpu()
                forest.fit(rows, labels[chosen].numpy(), shared_seed(), _LEAF_WINDOWS)

    def training_items(self, examples: Sequence[Example]) -> Batchable:
        reach = self.predictor.reach
        windows, counts = labelled_windows(self.predictor, examples, with_context=bool(reach))
        return Sequences(windows, counts, reach) if reach else windows

    def training_step(self, batch: Any, index: int) -> Tensor:
        windows, labels, *present = batch
        if self.predictor.sequence and not present:
            raise InputError(
                "`context_seconds` needs whole recordings. Use a framescore.WindowData."
            )
        if not self.predictor.structure:  # a DataLoader's channels have no names
            self.predictor.structure = {
                "channels": {"accel": list(map(str, range(windows.shape[2])))}
            }
        with torch.autocast(self.device.type, enabled=False):  # gravity would swamp 16 bits
            windows = self.augment(windows.to(self.predictor.dtype), len(labels))
        return super().training_step((windows, labels, *present), index)

    def loss(self, batch: Sequence[Tensor]) -> Tensor:
        outputs, labels = self(batch[0]), batch[1].to(batch[0])
        if not (sequence := self.predictor.sequence):
            return cross_entropy(outputs, labels.view_as(outputs))
        summaries = outputs.unflatten(0, batch[2].shape) * batch[2][..., None]
        # The CNN keeps a loss of its own, so that it does not lean on its neighbours.
        both = torch.stack([sequence(summaries), summaries[:, sequence.reach : -sequence.reach, 0]])
        losses = cross_entropy(both, labels.nan_to_num().expand_as(both), reduction="none")
        return (losses * labels.isfinite()).sum() / (2 * labels.isfinite().sum())

    def validation_step(self, batch: Any, index: int) -> None:
        if isinstance(batch, Example):
            return super().validation_step(batch, index)
        stage, logits = "test" if self.trainer.testing else "val", self(batch[0]).double()
        labels = batch[1].view_as(logits)
        self.window_auc.update(logits.sigmoid(), labels.long())
        self.log(f"{stage}/loss", cross_entropy(logits, labels.double()), sync_dist=True)
        self.log(f"{stage}/auc", self.window_auc, prog_bar=True)

    test_step = validation_step  # type: ignore[assignment]

    def predict_step(self, batch: Any, index: int) -> Any:
        if isinstance(batch, Example):
            return super().predict_step(batch, index)
        return self(batch if torch.is_tensor(batch) else batch[0]).double().sigmoid()
