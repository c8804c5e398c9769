"""The stacked bottleneck network, trained on the phones of one language or several."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal, cast

import numpy as np
import torch
from torch import Tensor, nn

from emotion.bottleneck.data import Batch, PhoneData
from emotion.bottleneck.network import OFFSETS, REACH, Encoder, PhoneHead, stack_frames
from emotion.bottleneck.phones import Phones
from emotion.bottleneck.schedule import FINE_TUNING_RATE, Phase, Schedule
from emotion.frontend.features import NAMES
from emotion.frontend.source import FrontEnd
from emotion.frontend.spectra import BANDS
from emotion.frontend.stacking import COEFFICIENTS, stack_front_end
from framescore.distributed import gather, world_size
from framescore.errors import InputError, listing
from framescore.predictors.checkpoint import load_model
from framescore.recordings.examples import Example
from framescore.recordings.recording import Recording
from framescore.training.model import Model
from framescore.training.steps import can_replay, can_step_by_hand

UNLABELLED, UNKNOWN_PHONE = -1, -2
_UNNAMED_LANGUAGE = "unnamed"
_MOST_CLASSES, _MOST_UNITS = 20_000, 16_384
_EVALUATED_FRAMES = 4096
_STANDARDISING_PIECES = 256
# In standard deviations. Clean pitch features tell a small corpus's speakers apart, not its phones.
_BAND_NOISE, _PITCH_NOISE, _BOTTLENECK_NOISE = 0.15, 1.5, 0.5


class StackedBottleneck(Model):
    """Two networks that name phones. The second reads the first one's bottleneck over 21 frames.

    One fit trains the first for half of its steps, freezes it, and trains the second.

    Args:
        hidden_units: Of each sigmoid layer.
        bottleneck_units: The number of features.
        pitch: Use the 13 pitch features beside the 24 filter-bank energies.
        states: Classes for each phone. With 3, a phone is cut into equally long thirds.
        joint_share: The share of the steps, at the end, that fine-tune both stages together.
        adapt_from: The model.ckpt of a trained extractor of this size to start from. It gets new
            output layers, and its other layers learn at a tenth of the rate.
        learning_rate: The peak in each stage.
    """

    def __init__(
        self,
        hidden_units: int = 1500,
        bottleneck_units: int = 80,
        pitch: bool = True,
        states: Literal[1, 3] = 1,
        joint_share: float = 0.0,
        adapt_from: str | None = None,
        learning_rate: float = 5e-3,
    ) -> None:
        super().__init__(locals())
        if not all(1 <= units <= _MOST_UNITS for units in (hidden_units, bottleneck_units)):
            raise InputError(f"`hidden_units` and `bottleneck_units` must be 1 to {_MOST_UNITS}.")
        if not 0 <= joint_share < 1 or learning_rate <= 0:
            raise InputError("`joint_share` must be from 0 to below 1, `learning_rate` above 0.")
        self.sources = {"front_end": FrontEnd(subtract_mean=True)}
        self.label_sources = {"phones": Phones(states)}
        self.hidden_units, self.bottleneck_units = hidden_units, bottleneck_units
        self.channels = len(NAMES) if pitch else BANDS
        self.joint_share, self.adapt_from = joint_share, adapt_from
        self.learning_rate = learning_rate
        self.phase = Phase.UNTRAINED
        self._tallies: list[tuple[str, str, np.ndarray]] = []

    def measure(self, examples: Sequence[Example]) -> dict[str, Any]:
        """The codes of each language's classes."""
        found: dict[str, set[int]] = defaultdict(set)
        for example in examples:
            phones = example.labels["phones"]
            codes = np.unique(phones.values[phones.valid]).astype(np.int64)
            found[_language(example.recording)].update(codes.tolist())
        if (count := sum(map(len, found.values()))) > _MOST_CLASSES:
            raise InputError(
                f"The phone files hold {count:,} different labels, over the limit of "
                f"{_MOST_CLASSES:,}. If they are words, name the phones' tier in `phones_key`."
            )
        return {"classes": {language: sorted(found[language]) for language in sorted(found)}}

    def build(self) -> None:
        classes = self.structure["classes"]
        self.languages, self._codes = list(classes), [np.array(c, float) for c in classes.values()]
        hidden, narrow = self.hidden_units, self.bottleneck_units
        self.first = Encoder(self.channels * COEFFICIENTS, hidden, narrow)
        self.second = Encoder(len(OFFSETS) * narrow, hidden, narrow)
        self.first_head = PhoneHead(narrow, hidden, list(map(len, self._codes)))
        self.second_head = PhoneHead(narrow, hidden, list(map(len, self._codes)))

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Each stage's bottleneck ``(frames, units)``, from ``(frames, 37)`` less the side mean."""
        first = self.first(self.first.standardise(self._first_inputs(frames)))
        return first, self.second(self.second.standardise(stack_frames(first)))

    def extractor(self) -> dict[str, Tensor]:
        """The weights that an `Extractor` needs."""
        return {
            f"{stage}.{name}": weights.cpu()
            for stage, encoder in (("first", self.first), ("second", self.second))
            for name, weights in encoder.plain_weights().items()
        }

    def labelled(
        self, example: Example, first: int = 0, stop: int = 2**62
    ) -> tuple[np.ndarray, np.ndarray]:
        """Frames ``(frames, 37)`` of a recording, and their classes, which are negative if none."""
        signal, phones = example.inputs["front_end"].cut(first, stop), example.labels["phones"]
        nearest = np.rint(signal.positions_in(phones)).astype(np.int64)
        codes = phones.values[nearest.clip(0, len(phones) - 1), 0]
        block = self._block(example.recording)
        known, before = self._codes[block], sum(map(len, self._codes[:block]))
        place = np.searchsorted(known, codes).clip(max=len(known) - 1)
        classes = np.where(known[place] == codes, before + place, UNKNOWN_PHONE)
        classes[np.isnan(codes) | (nearest < 0) | (nearest >= len(phones))] = UNLABELLED
        return signal.values, classes

    def _block(self, recording: Recording) -> int:
        if _language(recording) not in self.languages:
            raise InputError(
                f"{recording.id}: its language is {_language(recording)}, but the model is trained "
                f"on {listing(self.languages)}. Correct the `language` column, or train on it too."
            )
        return self.languages.index(_language(recording))

    def _first_inputs(self, frames: Tensor) -> Tensor:
        return stack_front_end(frames[:, : self.channels])

    def _raw_inputs(self, frames: Tensor) -> Tensor:
        inputs = self._first_inputs(frames)
        if self.phase != Phase.SECOND:
            return inputs
        return stack_frames(self.first(self.first.standardise(inputs)))

    def training_inputs(self, frames: Tensor) -> Tensor:
        """What a step of this phase takes, standardised, for consecutive ``(frames, 37)``."""
        encoder = self.second if self.phase == Phase.SECOND else self.first
        inputs = encoder.standardise(self._raw_inputs(frames))
        return stack_frames(inputs) if self.phase == Phase.JOINT else inputs

    def input_noise(self) -> Tensor:
        """The standard deviation of the noise to add to each of the ``training_inputs``."""
        if self.phase == Phase.SECOND:
            return torch.full_like(self.second.standardise.mean, _BOTTLENECK_NOISE)
        noise = torch.full_like(self.first.standardise.mean, _BAND_NOISE)
        noise[BANDS * COEFFICIENTS :] = _PITCH_NOISE
        return noise.repeat(len(OFFSETS)) if self.phase == Phase.JOINT else noise

    def setup(self, stage: str) -> None:
        if stage != "fit":
            return
        if not isinstance(self.data, PhoneData):
            raise InputError("StackedBottleneck trains only with `--data emotion.PhoneData`.")
        parent = load_trained(self.adapt_from) if self.adapt_from else None
        self.remember(parent.seen if parent else [])
        super().setup(stage)
        for example in self.data.val:
            self._block(example.recording)
        if parent and self.phase == Phase.UNTRAINED:
            self._inherit(parent)

    def _inherit(self, parent: "StackedBottleneck") -> None:
        ours, theirs = self.settings(), parent.settings()
        sizes = ("hidden_units", "bottleneck_units", "pitch")
        if other := [f"{name}: {theirs[name]}" for name in sizes if ours[name] != theirs[name]]:
            raise InputError(f"{self.adapt_from}: it has {listing(other)}. Set the same here.")
        weights = {name: w for name, w in parent.state_dict().items() if ".output." not in name}
        self.load_state_dict(weights, strict=False)

    @property
    def _schedule(self) -> Schedule:
        steps = self.trainer.estimated_stepping_batches
        if not 0 < steps < float("inf"):
            raise InputError("The stages share the fit's length, so set `trainer.max_epochs`.")
        return Schedule(int(steps), self.joint_share)

    def configure_optimizers(self) -> Any:
        new = (self.first_head.output, self.second_head.output)
        rates = {
            layer: self.learning_rate
            * (FINE_TUNING_RATE if self.adapt_from and layer not in new else 1)
            for layer in self.modules()
            if isinstance(layer, nn.Linear)
        }
        return self._schedule.optimizers(rates)

    def on_fit_start(self) -> None:
        if can_replay(self.trainer) and can_step_by_hand(self.trainer):
            self.step_by_hand(self._loss)
        self._enter(Phase.FIRST)

    def on_train_batch_end(self, *_step: Any) -> None:
        self._enter(self._schedule.phase(self.global_step))

    @torch.no_grad()
    def _enter(self, due: Phase) -> None:
        """Go on to a later phase. A fit that is resumed with more epochs never goes back."""
        while self.phase < due:
            self.phase = Phase(self.phase + 1)
            if self.steps:  # each phase has a graph of its own
                self.step_by_hand(self._loss)
            if self.phase != Phase.JOINT and not self.adapt_from:
                standardise = (self.first if self.phase == Phase.FIRST else self.second).standardise
                moments = standardise.moments()
                for frames in (
                    cast(PhoneData, self.data).train_dataloader().sample(_STANDARDISING_PIECES)
                ):
                    moments.add(self._raw_inputs(frames.to(self.device)))
                standardise.fit(moments.reduce())

    def training_step(self, batch: Batch, index: int) -> Tensor:
        loss = self.steps.take(batch) if self.steps else self._loss(*batch)
        self.log_loss(loss, index)
        if world_size() > 1:  # DDP waits for a gradient of every parameter
            loss = loss + 0 * sum(weights.view(-1)[0] for weights in self._resting())
        return loss

    def _loss(self, inputs: Tensor, *targets: Tensor) -> Tensor:
        if self.phase == Phase.FIRST:
            return self.first_head.loss(self.first(inputs), *targets)
        if self.phase == Phase.SECOND:
            return self.second_head.loss(self.second(inputs), *targets)
        first = self.first(inputs.unflatten(1, (len(OFFSETS), -1)))
        second = self.second(self.second.standardise(first.flatten(1)))
        # The first head only follows its bottleneck, so that its accuracy stays meaningful.
        loss = self.first_head.loss(first[:, OFFSETS.index(0)].detach(), *targets)
        return loss + self.second_head.loss(second, *targets)

    def on_before_optimizer_step(self, _optimizer: Any) -> None:
        for weights in self._resting():
            weights.grad = None  # a zero would still let momentum and decay move them

    def _resting(self) -> list[nn.Parameter]:
        parts = {
            Phase.FIRST: (self.second, self.second_head),
            Phase.SECOND: (self.first, self.first_head),
        }
        return [weights for part in parts.get(self.phase, ()) for weights in part.parameters()]

    def validation_step(self, example: Example, _index: int) -> None:
        if not self.can_learn_from(example.recording):
            return
        block = self._block(example.recording)
        tally = np.zeros(3, np.int64)  # frames that each stage got right, and labelled frames
        for first in range(0, len(example.inputs["front_end"]), _EVALUATED_FRAMES):
            behind = min(first, REACH)
            own = slice(behind, behind + _EVALUATED_FRAMES)
            frames, classes = self.labelled(
                example, first - behind, first - behind + own.stop + REACH
            )
            bottlenecks = self(torch.from_numpy(frames).to(self.device))
            for stage, head in enumerate((self.first_head, self.second_head)):
                guesses = head.within(head(bottlenecks[stage][own]), block).argmax(dim=1)
                tally[stage] += (guesses.cpu().numpy() == classes[own]).sum()
            tally[2] += (classes[own] != UNLABELLED).sum()
        self._tallies.append((example.recording.id, self.languages[block], tally))

    test_step = validation_step

    def on_validation_epoch_end(self) -> None:
        self._report("val")

    def on_test_epoch_end(self) -> None:
        self._report("test")

    def _report(self, split: str) -> None:
        # Some recordings are repeated to even out the ranks' shares.
        once = {name: rest for name, *rest in gather(self._tallies)}
        self._tallies = []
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

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["phase"] = int(self.phase)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.phase = Phase(checkpoint["phase"])


def load_trained(path: str) -> StackedBottleneck:
    """The network in a checkpoint, which must be of this kind and have both stages trained."""
    model = load_model(path)
    if not isinstance(model, StackedBottleneck):
        raise InputError(
            f"{path}: it holds a {type(model).__name__}, expected a StackedBottleneck. "
            "Train one with `fit --config emotion/bottleneck`."
        )
    if model.phase < Phase.SECOND:
        raise InputError(f"{path}: its fit ended before the second stage. Resume it to the end.")
    return model


def _language(recording: Recording) -> str:
    return recording.language or _UNNAMED_LANGUAGE
