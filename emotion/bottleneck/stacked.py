"""Both stages of the bottleneck network, as a checkpoint holds them."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from emotion.bottleneck.network import (
    OFFSETS,
    STEP,
    ContextHead,
    Encoder,
    PhoneHead,
    stack_frames,
    stack_steps,
)
from emotion.bottleneck.schedule import Phase
from emotion.frontend.features import NAMES
from emotion.frontend.source import FrontEnd
from emotion.frontend.spectra import BANDS
from emotion.frontend.stacking import COEFFICIENTS, stack_front_end
from emotion.frontend.wideband import WIDE_BANDS
from framescore.errors import InputError
from framescore.predictors.checkpoint import load_model
from framescore.predictors.projection import Projection
from framescore.predictors.stored import StoredModel

_MOST_UNITS = 16_384


def front_end_of(wideband: bool) -> FrontEnd:
    return FrontEnd(subtract_mean=not wideband, wideband=wideband)


class BottleneckNetwork(StoredModel):
    """Two networks, of which the second reads the first one's bottleneck over 21 frames.

    Args:
        hidden_units: Of each sigmoid layer.
        bottleneck_units: The number of features.
        pitch: Use the pitch features beside the filter bank's energies.
        wideband: Read `FrontEnd`'s wideband values, and not the paper's less their mean.

    Attributes:
        phase: The `Phase` that its training has reached.
    """

    chosen = (*StoredModel.chosen, "phase")

    def __init__(
        self,
        hidden_units: int = 1500,
        bottleneck_units: int = 80,
        pitch: bool = True,
        wideband: bool = False,
    ) -> None:
        super().__init__({"front_end": front_end_of(wideband)})
        if not all(1 <= units <= _MOST_UNITS for units in (hidden_units, bottleneck_units)):
            raise InputError(f"`hidden_units` and `bottleneck_units` must be 1 to {_MOST_UNITS}.")
        self.hidden_units, self.bottleneck_units = hidden_units, bottleneck_units
        self.bands = WIDE_BANDS if wideband else BANDS
        self.channels, self.phase = len(NAMES) if pitch else self.bands, int(Phase.UNTRAINED)

    def build(self) -> None:
        """The stages, and the heads for ``structure``'s phone `classes` or its `teacher`."""
        hidden, narrow = self.hidden_units, self.bottleneck_units
        self.first = Encoder(self.channels * COEFFICIENTS, hidden, narrow)
        self.second = Encoder(len(OFFSETS) * narrow, hidden, narrow)
        if sizes := list(map(len, self.structure.get("classes", {}).values())):
            self.first_head = PhoneHead(narrow, hidden, sizes)
            self.second_head: Any = PhoneHead(narrow, hidden, sizes)
        elif teacher := self.structure.get("teacher"):
            self.targets = Projection(teacher["channels"], teacher["components"])
            self.second_head = ContextHead(narrow, hidden, self.targets.outputs)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Each stage's bottleneck ``(frames, units)``, from its source's ``(frames, 37)``."""
        first = self.first(self.first.standardise(stack_front_end(frames[:, : self.channels])))
        return first, self.second(self.second.standardise(stack_frames(first)))

    def step_inputs(self, frames: Tensor) -> Tensor:
        """The first stage's inputs at every `STEP`-th of consecutive ``(frames, 37)``."""
        return stack_front_end(frames[:, : self.channels], STEP)

    def step_features(self, inputs: Tensor, pieces: Tensor) -> Tensor:
        """The second bottleneck from `step_inputs`, with ``(rows,)`` that number their pieces."""
        first = self.first(self.first.standardise(inputs))
        return self.second(self.second.standardise(stack_steps(first, pieces)))

    @property
    def learning(self) -> Encoder:
        """The stage whose inputs this phase's batches are."""
        return self.second if self.phase == Phase.SECOND else self.first

    def stage_inputs(self, frames: Tensor) -> Tensor:
        """What that stage reads before it is standardised, for consecutive ``(frames, 37)``."""
        inputs = stack_front_end(frames[:, : self.channels])
        if self.phase != Phase.SECOND:
            return inputs
        return stack_frames(self.first(self.first.standardise(inputs)))

    @torch.no_grad()
    def extractor(self) -> dict[str, Tensor]:
        """The weights that an `Extractor` needs."""
        return {
            f"{stage}.{name}": weights.cpu()
            for stage, encoder in (("first", self.first), ("second", self.second))
            for name, weights in encoder.plain_weights().items()
        }


def load_trained(path: Path | str) -> BottleneckNetwork:
    """The network in a checkpoint, which must be of this kind and have both stages trained."""
    if not isinstance(network := load_model(path), BottleneckNetwork):
        raise InputError(
            f"{path}: it holds a {type(network).__name__}, expected a StackedBottleneck's network. "
            "Train one with `fit --config emotion/bottleneck`."
        )
    if network.phase < Phase.SECOND:
        raise InputError(f"{path}: its fit ended before the second stage. Resume it to the end.")
    return network
