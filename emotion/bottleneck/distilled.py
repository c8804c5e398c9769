"""Training the stacked bottleneck network on speech alone, to predict a speech encoder's frames."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from emotion.bottleneck.augmentation import interpolate
from emotion.bottleneck.network import STEP
from emotion.bottleneck.pieces import Piece, PieceBatch, Pieces, cut_pieces, piece_means
from emotion.bottleneck.schedule import Phase
from emotion.bottleneck.stacked import BottleneckNetwork
from framescore.distributed import gather, shard
from framescore.errors import InputError
from framescore.recordings.examples import Example
from framescore.recordings.provenance import HEARD
from framescore.recordings.source import Source
from framescore.stream import Stream
from framescore.training.data import RecordingData
from framescore.training.module import TrainingModule

_MEASURED_PIECES = 600


class DistilledBottleneck(TrainingModule):
    """Trains both stages of a `BottleneckNetwork` together, and takes its arguments too.

    Args:
        teacher: The features to predict, such as a `SpeechEncoder` with `window_seconds: 0`. It
            always hears the clean sound.
        components: How many of their principal components are predicted.
        mean_weight: Of the error in each piece's mean, against that in its frames. The mean is
            little of the variance, but it holds the manner of speaking.
        degraded_copies: Of each recording, in simulated rooms, noise and telephone lines.
        augmentation: The strength of the changes of voice and pitch.
        learning_rate: The peak.
    """

    predictor: BottleneckNetwork
    trains_forward = False

    def __init__(
        self,
        teacher: Source,
        components: int = 256,
        mean_weight: float = 10.0,
        degraded_copies: int = 2,
        augmentation: float = 1.0,
        learning_rate: float = 3e-3,
        **kwargs: Any,
    ) -> None:
        super().__init__(BottleneckNetwork(**kwargs), {"teacher": teacher}, learning_rate, 0.05)
        if min(components - 1, mean_weight, degraded_copies, augmentation) < 0 or not learning_rate:
            raise InputError(
                "`components` and `learning_rate` must be above 0, and `mean_weight`, "
                "`degraded_copies` and `augmentation` 0 or more."
            )
        self.components, self.mean_weight = components, mean_weight
        self.degraded_copies, self.augmentation = degraded_copies, augmentation
        self._errors: list[tuple[str, list[float]]] = []

    def measure(self, examples: Sequence[Example]) -> dict[str, Any]:
        channels = len(examples[0].labels["teacher"].names)
        return {"teacher": {"channels": channels, "components": self.components}}

    def prepare(self, data: RecordingData) -> None:
        earlier = set(self.predictor.seen)
        super().prepare(data)
        seen, self.predictor.seen = self.predictor.seen, []
        self.predictor.remember(e if e in earlier else replace(e, use=HEARD) for e in seen)

    def solve(self) -> None:
        """Standardise the inputs, and find the teacher's principal components."""
        network = self.predictor
        if network.phase == Phase.JOINT:  # `start_from` has brought them
            return
        inputs, targets = network.first.standardise.moments(), network.targets.moments()
        pieces = _pieces(self.data.train)
        for example, first, stop in shard(pieces[:: math.ceil(len(pieces) / _MEASURED_PIECES)]):
            rows, wanted = self._item(example, example.inputs["front_end"].cut(first, stop))
            inputs.add(rows)
            targets.add(wanted)
        network.first.standardise.fit(inputs.reduce())
        network.targets.fit(targets.reduce())
        # Halfway to white, so that the few largest components do not take the whole network.
        axes: Any = network.targets.axes
        scaled = (network.targets.scale[:, None] * axes).double()
        spreads = (scaled * (targets.covariance @ scaled)).sum(0).clamp_min(1e-12).sqrt()
        axes *= (spreads * spreads.mean()).rsqrt().to(axes)
        network.phase = int(Phase.JOINT)

    def training_items(self, examples: Sequence[Example]) -> Pieces:
        pieces = _pieces(examples)
        return Pieces(
            pieces,
            self.sources["front_end"],
            lambda number, frames: self._item(pieces[number].example, frames),
            self.degraded_copies,
            self.augmentation,
        )

    def _item(self, example: Example, frames: Stream) -> tuple[Tensor, Tensor]:
        """The first stage's inputs, and the teacher's features at their times."""
        teacher = example.labels["teacher"]
        wanted = interpolate(teacher.values, frames.positions_in(teacher)[::STEP])
        if not np.isfinite(wanted).all():
            raise InputError(f"{example.recording.id}: the teacher has gaps. Leave this row out.")
        return self.predictor.step_inputs(torch.from_numpy(frames.values)), torch.from_numpy(wanted)

    def _compare(self, batch: PieceBatch) -> tuple[Tensor, Tensor]:
        """The errors and the targets, each ``(rows, components)``."""
        network = self.predictor
        wanted = network.targets(batch.targets)
        features = network.step_features(batch.rows, batch.pieces)
        return network.second_head(features, batch.pieces) - wanted, wanted

    def loss(self, batch: PieceBatch) -> Tensor:
        errors, _ = self._compare(batch)
        means = piece_means(errors, batch.pieces)
        return errors.square().mean() + self.mean_weight * means.square().mean()

    def validation_step(self, example: Example, _index: int) -> None:
        sums = np.zeros(2)
        for _, first, stop in _pieces([example] if self.can_learn_from(example.recording) else []):
            rows, wanted = self._item(example, example.inputs["front_end"].cut(first, stop))
            parts = rows, torch.zeros(len(rows), dtype=torch.long), wanted
            compared = self._compare(PieceBatch(*(part.to(self.device) for part in parts)))
            sums += [float(each.square().sum()) for each in compared]
        self._errors.append((example.recording.id, sums.tolist()))

    test_step = validation_step

    def on_validation_epoch_end(self) -> None:
        # Some recordings are repeated to even out the ranks' shares.
        error, total = np.sum(list(dict(gather(self._errors)).values()), axis=0)
        self._errors, split = [], "test" if self.trainer.testing else "val"
        explained = float(1 - error / total)
        self.log(f"{split}/explained_variance", explained, True, reduce_fx="max", sync_dist=True)

    on_test_epoch_end = on_validation_epoch_end


def _pieces(examples: Sequence[Example]) -> list[Piece]:
    return [p for example in examples for p in cut_pieces(example, example.inputs["front_end"])]
