"""A predictor whose inputs are other predictors' scores."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from framescore.errors import InputError, listing
from framescore.predictors.base import Predictor, by_name
from framescore.predictors.checkpoint import load_model
from framescore.predictors.fusion_heads import LinearHead, NetworkHead
from framescore.predictors.target import Target
from framescore.recordings.examples import Example
from framescore.resample import align, hold_missing
from framescore.role_files import Layout
from framescore.stream import Grid, Stream, frames_in, hull


class FusionPredictor(Predictor):
    """A head for each score column, over the outputs of whichever members can score a frame.

    Args:
        hidden_units: For all ratings or for each. 0 is a linear head.
        context_seconds: What a head with a hidden layer sees of the members' outputs.
        median_seconds: A median filter on the fused scores, for all or for each.
    """

    def __init__(
        self,
        hidden_units: int | dict[str, int] = 0,
        context_seconds: float = 3.24,
        median_seconds: float | dict[str, float] = 0.0,
    ) -> None:
        super().__init__({})
        self.members: dict[str, Predictor] = {}  # frozen, so outside the module tree

    def build(self) -> None:
        self.members = {name: load_model(c) for name, c in self.structure["members"].items()}
        self.sources = {
            f"{name} {role}": source
            for name, member in self.members.items()
            for role, source in member.sources.items()
        }
        settings, self.rate = self.settings(), Fraction(self.structure["rate"])
        target = joined_target([member.target for member in self.members.values()])
        self.set_target(target, settings["median_seconds"])
        self.context = max(1, frames_in(settings["context_seconds"], self.rate))
        outputs = [
            (m, n) for m, some in enumerate(self.structure["outputs"].values()) for n in some
        ]
        self.heads: Any = nn.ModuleDict()
        for column, units in by_name(
            settings["hidden_units"], target.names, "hidden_units"
        ).items():
            channels: dict[int, list[int]] = {}
            for channel, (member, name) in enumerate(outputs):
                if name.partition(":")[0] == column:
                    channels.setdefault(member, []).append(channel)
            seen = self.structure.get("together", ())
            self.heads[column] = (
                NetworkHead(channels, self.context, units, seen)
                if units
                else LinearHead(channels, target.metric == "auc", seen)
            )

    def layouts(self) -> dict[str, Layout]:
        members = self.members.values()
        return self.tables | {role: form for m in members for role, form in m.layouts().items()}

    def pauses_of(self, example: Example) -> None:
        """Each member leaves out its own, and the others may still score them."""

    def inputs_of(self, example: Example) -> dict[str, Stream]:
        """The outputs of each member that can score the recording."""
        outputs = {n: m.to(self.device).score(example, True) for n, m in self.members.items()}
        return {name: stream for name, stream in outputs.items() if stream is not None}

    @contextmanager
    def without_delay(self) -> Iterator[None]:
        with ExitStack() as stack:
            for member in self.members.values():
                stack.enter_context(member.without_delay())
            yield

    def choices(self) -> dict[str, dict[str, float]]:
        """A linear head's weights where the most members are present, and the members' choices."""
        owners = [member for member, some in self.structure["outputs"].items() for _ in some]
        found: dict[str, dict[str, float]] = {column: {} for column in self.heads}
        for column, head in self.heads.items():
            weights = head.fullest_weights() if isinstance(head, LinearHead) else {}
            for channel, weight in weights.items():
                key = f"weight of {owners[channel]}"
                found[column][key] = found[column].get(key, 0) + weight
            for name, member in self.members.items():
                found[column] |= {
                    f"{name}: {k}": v for k, v in member.choices().get(column, {}).items()
                }
        return found

    def can_score(self, inputs: Mapping[str, Stream]) -> bool:
        return any(map(len, inputs.values()))

    def side_by_side(self, outputs: Mapping[str, Stream]) -> tuple[Grid, Tensor, Tensor]:
        """One clock, every output on it with gaps held, and which members are present."""
        grid = Grid.within(hull(outputs.values()), self.rate, Fraction(self.structure["phase"]))
        parts = [
            align(outputs[name], grid).values
            if name in outputs
            else np.full((len(grid), len(channels)), np.nan)
            for name, channels in self.structure["outputs"].items()
        ]
        present = np.stack([np.isfinite(part).all(axis=1) for part in parts], axis=1)
        values = np.nan_to_num(hold_missing(np.hstack(parts)))
        return grid, torch.tensor(values).to(self.device), torch.tensor(present).to(self.device)

    def infer(self, inputs: Mapping[str, Stream]) -> Stream:
        grid, values, present = self.side_by_side(inputs)
        fused = torch.stack([head(values, present) for head in self.heads.values()], dim=1)
        return Stream(fused.cpu().numpy(), grid.rate, grid.start, self.target.names)


def joined_target(targets: list[Target]) -> Target:
    if len({type(target) for target in targets}) > 1:
        names = dict.fromkeys(name for target in targets for name in target.names)
        raise InputError(f"Members score {listing(names)}: two tasks.")
    return reduce(lambda one, other: one.joined(other), targets)
