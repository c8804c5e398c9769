"""Training the stacked bottleneck network on the phones of one language or several."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from emotion.bottleneck.data import (
    UNLABELLED,
    Batch,
    PhoneData,
    labelled_frames,
    language_block,
    phone_classes,
)
from emotion.bottleneck.network import OFFSETS, REACH
from emotion.bottleneck.phones import Phones
from emotion.bottleneck.schedule import FINE_TUNING_RATE, Phase, Schedule
from emotion.bottleneck.stacked import BottleneckNetwork, load_trained
from framescore.distributed import gather
from framescore.errors import InputError, listing
from framescore.recordings.examples import Example
from framescore.specs import differences
from framescore.training.data import RecordingData
from framescore.training.module import TrainingModule

_EVALUATED_FRAMES = 4096
_STANDARDISING_PIECES = 256


class StackedBottleneck(TrainingModule):
    """Trains a `BottleneckNetwork`, whose arguments it also takes.

    One fit trains the first stage for half of its steps, freezes it, and trains the second.

    Args:
        states: Classes for each phone. With 3, a phone is cut into equally long thirds.
        joint_share: The share of the steps, at the end, that fine-tune both stages together.
        adapt_from: The model.ckpt of a trained extractor of this size to start from. It gets new
            output layers, and its other layers learn at a tenth of the rate.
        learning_rate: The peak in each stage.
        compile: Train through `torch.compile`.
    """

    predictor: BottleneckNetwork
    trains_forward = False

    def __init__(
        self,
        states: Literal[1, 3] = 1,
        joint_share: float = 0.0,
        adapt_from: str | None = None,
        learning_rate: float = 5e-3,
        compile: bool = False,
        **kwargs: Any,
    ) -> None:
        network = BottleneckNetwork(**kwargs)
        super().__init__(network, {"phones": Phones(states)}, learning_rate)
        if not 0 <= joint_share < 1 or not learning_rate:
            raise InputError("`joint_share` must be from 0 to below 1, `learning_rate` above 0.")
        self.joint_share, self.adapt_from = joint_share, adapt_from
        self._tallies: list[tuple[str, str, np.ndarray]] = []

    def measure(self, examples: Sequence[Example]) -> dict[str, Any]:
        return {"classes": phone_classes(examples)}

    def prepare(self, data: RecordingData) -> None:
        if not isinstance(data, PhoneData):
            raise InputError("StackedBottleneck trains only with `--data emotion.PhoneData`.")
        network = self.predictor
        parent = load_trained(self.adapt_from) if self.adapt_from and not network.fitted else None
        network.remember(parent.seen if parent else [])
        super().prepare(data)
        for example in data.val:
            language_block(network, example.recording)
        if parent:
            theirs = parent.settings()
            if other := [f"{n}: {theirs[n]}" for n in differences(network.settings(), theirs)]:
                raise InputError(f"{self.adapt_from}: it has {listing(other)}. Set the same here.")
            state = parent.state_dict().items()
            kept = {name: w for name, w in state if torch.is_tensor(w) and ".output." not in name}
            network.load_state_dict(kept, strict=False)

    @property
    def _schedule(self) -> Schedule:
        steps = self.trainer.estimated_stepping_batches
        if not 0 < steps < float("inf"):
            raise InputError("The stages share the fit's length, so set `trainer.max_epochs`.")
        return Schedule(int(steps), self.joint_share)

    def configure_optimizers(self) -> Any:
        new = (self.predictor.first_head.output, self.predictor.second_head.output)
        rates = {
            layer: self.learning_rate
            * (FINE_TUNING_RATE if self.adapt_from and layer not in new else 1)
            for layer in self.modules()
            if isinstance(layer, nn.Linear)
        }
        return self._schedule.optimizers(rates, self.adamw)

    def solve(self) -> None:
        self.predictor.phase = int(Phase.UNTRAINED)
        self._enter(Phase.FIRST)

    def on_train_batch_end(self, *_step: Any) -> None:
        self._enter(self._schedule.phase(self.global_step))

    @torch.no_grad()
    def _enter(self, due: Phase) -> None:
        """Go on to a later phase. A fit that is resumed with more epochs never goes back."""
        network = self.predictor
        while network.phase < due:
            network.phase += 1
            standardise = network.learning.standardise
            if not (self.adapt_from or standardise.mean.any()):  # never yet fitted
                moments, batches = standardise.moments(), self.data.batches()
                for frames in batches.sample(_STANDARDISING_PIECES):  # type: ignore[attr-defined]
                    moments.add(network.stage_inputs(frames.to(self.device)))
                standardise.fit(moments.reduce())

    def training_step(self, batch: Batch, index: int) -> Tensor:
        loss = super().training_step(batch, index)
        if torch.distributed.is_initialized():  # DDP waits for a gradient of every parameter
            loss = loss + 0 * sum(weights.view(-1)[0] for weights in self._resting())
        return loss

    def loss(self, batch: Batch) -> Tensor:
        (inputs, *targets), network = batch, self.predictor
        if network.phase == Phase.FIRST:
            return network.first_head.loss(network.first(inputs), *targets)
        if network.phase == Phase.SECOND:
            return network.second_head.loss(network.second(inputs), *targets)
        first = network.first(inputs.unflatten(1, (len(OFFSETS), -1)))
        second = network.second(network.second.standardise(first.flatten(1)))
        # The first head only follows its bottleneck, so that its accuracy stays meaningful.
        loss = network.first_head.loss(first[:, OFFSETS.index(0)].detach(), *targets)
        return loss + network.second_head.loss(second, *targets)

    def on_before_optimizer_step(self, _optimizer: Any) -> None:
        for weights in self._resting():
            weights.grad = None  # a zero would still let momentum and decay move them

    def _resting(self) -> list[nn.Parameter]:
        network = self.predictor
        parts: dict[int, tuple] = {
            Phase.FIRST: (network.second, network.second_head),
            Phase.SECOND: (network.first, network.first_head),
        }
        return [weights for part in parts.get(network.phase, ()) for weights in part.parameters()]

    def validation_step(self, example: Example, _index: int) -> None:
        if not self.can_learn_from(example.recording):
            return
        network, block = self.predictor, language_block(self.predictor, example.recording)
        tally = np.zeros(3, np.int64)  # frames that each stage got right, and labelled frames
        for first in range(0, len(example.inputs["front_end"]), _EVALUATED_FRAMES):
            behind = min(first, REACH)
            own = slice(behind, behind + _EVALUATED_FRAMES)
            stop = first + _EVALUATED_FRAMES + REACH
            frames, classes = labelled_frames(network, example, first - behind, stop)
            bottlenecks = self(torch.from_numpy(frames).to(self.device))
            for stage, head in enumerate((network.first_head, network.second_head)):
                guesses = head.within(head(bottlenecks[stage][own]), block).argmax(dim=1)
                tally[stage] += (guesses.cpu().numpy() == classes[own]).sum()
            tally[2] += (classes[own] != UNLABELLED).sum()
        self._tallies.append(
            (example.recording.id, list(network.structure["classes"])[block], tally)
        )

    test_step = validation_step

    def on_validation_epoch_end(self) -> None:
        # Some recordings are repeated to even out the ranks' shares.
        once = {name: rest for name, *rest in gather(self._tallies)}
        self._tallies, split = [], "test" if self.trainer.testing else "val"
        totals: dict[str, Any] = defaultdict(int)
        for language, tally in once.values():
            for scope in ("", f"/{language}"):
                totals[scope] = totals[scope] + tally
        for scope, (first, second, frames) in sorted(totals.items()):
            values = {"stage_1_accuracy": first / frames, "stage_2_accuracy": second / frames}
            for name, value in {**values, "frames": frames}.items():
                shown = not scope and name in values
                self.log(
                    f"{split}/{name}{scope}", float(value), shown, reduce_fx="max", sync_dist=True
                )

    on_test_epoch_end = on_validation_epoch_end
