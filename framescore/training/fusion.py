"""One LightningModule that fuses any scorers of the same task."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from framescore.errors import InputError, listing
from framescore.predictors.checkpoint import load_model
from framescore.predictors.fusion_heads import Head, LinearHead, NetworkHead
from framescore.recordings.examples import Example
from framescore.recordings.recording import Recording
from framescore.resample import align, hold_missing
from framescore.stream import Grid, Stream, frames_in, hull
from framescore.training.scorer import Scorer, by_name
from framescore.training.windows import Windows

MAX_MEMBERS = 8  # there is a head for each subset of them


class LateFusion(Scorer):
    """Trains its members, then a head on scores that they gave to people they had not seen.

    The head is logistic for speaking. For ratings it is linear, or has a hidden layer.

    Args:
        members: Each member's config, as a preset's name or a path.
        options: For each member, settings to change, such as `{accel: {trainer.max_epochs: 4}}`.
        folds: How many folds of the training groups give the head its scores.
        hidden_units: For all ratings or for each. 0 is a linear head.
        context_seconds: What a head with a hidden layer sees of the members' outputs.
        cautious: Keep a linear head's weights small and not negative.
        rescale: Give fused ratings the mean and spread of the training ratings.
        learning_rate: For a head with a hidden layer.
        median_seconds: A median filter on the fused scores, for all or for each.
    """

    def __init__(
        self,
        members: dict[str, str],
        options: dict[str, dict[str, Any]] | None = None,
        folds: int = 4,
        hidden_units: int | dict[str, int] = 0,
        context_seconds: float = 3.24,
        cautious: bool = True,
        rescale: bool = True,
        learning_rate: float = 1e-3,
        median_seconds: float | dict[str, float] = 0.0,
    ) -> None:
        super().__init__(locals())
        if not 1 <= len(members) <= MAX_MEMBERS or folds < 2:
            raise InputError(f"A fusion takes 1 to {MAX_MEMBERS} members, and 2 `folds` or more.")
        if unknown := set(options or ()) - set(members):
            raise InputError(f"`options` names {listing(unknown)}, which is not in `members`.")
        self.members: dict[str, Scorer] = {}  # frozen, so outside the module tree
        self._held_out: dict[str, dict[str, Stream]] = {}
        self._learning: dict[str, list[tuple[Tensor, Tensor, Tensor]]] = {}

    def adopt(
        self, members: Mapping[str, Scorer], held_out: Mapping[str, dict[str, Stream]]
    ) -> None:
        """Take trained members, and by recording id the outputs that they gave out of fold."""
        self._use(members)
        self._held_out = dict(held_out)
        for member in members.values():
            self.remember(member.seen)

    def _use(self, members: Mapping[str, Scorer]) -> None:
        self.members = dict(members)
        self.sources = {
            f"{name} {role}": source
            for name, member in members.items()
            for role, source in member.sources.items()
        }
        first, *others = (member.target for member in members.values())
        for other in others:
            if type(other) is not type(first):
                raise InputError(f"Members score {listing(first.names + other.names)}: two tasks.")
            first = first.joined(other)
        self.set_target(first, self.settings()["median_seconds"])

    def can_learn_from(self, recording: Recording) -> bool:
        return self.has_labels(recording) and any(
            member.has_inputs(recording) for member in self.members.values()
        )

    def measure(self, examples: Sequence[Example]) -> dict[str, Any]:
        outputs = {name: s for some in self._held_out.values() for name, s in some.items()}
        if unscored := set(self.members) - set(outputs):
            raise InputError(f"Member {listing(unscored)} scored no training recording.")
        finest = max(outputs.values(), key=lambda stream: stream.rate)
        return {
            "members": {name: member.checkpoint() for name, member in self.members.items()},
            "outputs": {name: list(outputs[name].names) for name in self.members},
            "rate": str(finest.rate),
            "phase": str(finest.start % (1 / finest.rate)),
        }

    def build(self) -> None:
        if not self.members:
            self._use({name: load_model(c) for name, c in self.structure["members"].items()})
        settings, self.rate = self.settings(), Fraction(self.structure["rate"])
        logistic = self.target.metric == "auc"
        self.rescale = settings["rescale"] and not logistic
        self.context = max(1, frames_in(settings["context_seconds"], self.rate))
        outputs = [
            (m, name) for m, some in enumerate(self.structure["outputs"].values()) for name in some
        ]
        heads: dict[str, Head] = {}
        for column, units in by_name(
            settings["hidden_units"], self.target.names, "hidden_units"
        ).items():
            channels: dict[int, list[int]] = {}
            for channel, (member, name) in enumerate(outputs):
                if name.partition(":")[0] == column:
                    channels.setdefault(member, []).append(channel)
            if units and logistic:
                raise InputError("The head for speaking is logistic. Remove `hidden_units`.")
            heads[column] = (
                NetworkHead(channels, self.context, int(units))
                if units
                else LinearHead(channels, logistic, settings["cautious"])
            )
        self.heads: Any = nn.ModuleDict(heads)
        self.networks = {n: head for n, head in heads.items() if isinstance(head, NetworkHead)}
        self.automatic_optimization = bool(self.networks)
        for head in heads.values():  # DDP wants some gradient, and none that is never used
            head.requires_grad_(isinstance(head, NetworkHead) or not self.networks)

    def inputs_of(self, example: Example) -> dict[str, Stream]:
        """The outputs of each member that can score the recording."""
        outputs = {
            name: m.to(self.device).member_outputs(example) for name, m in self.members.items()
        }
        return {name: stream for name, stream in outputs.items() if stream is not None}

    def can_score(self, inputs: Mapping[str, Stream]) -> bool:
        return any(map(len, inputs.values()))

    def _side_by_side(self, outputs: Mapping[str, Stream]) -> tuple[Grid, Tensor, Tensor]:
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
        grid, values, present = self._side_by_side(inputs)
        fused = torch.stack([head(values, present) for head in self.heads.values()], dim=1)
        return Stream(fused.cpu().numpy(), grid.rate, grid.start, self.target.names)

    @torch.no_grad()
    def on_fit_start(self) -> None:
        # Scores are small, so every rank holds them all and solves alike.
        self._learning = {name: [] for name in self.heads}
        for example in self.data.train:
            if self.can_score(outputs := self._held_out.get(example.recording.id, {})):
                grid, values, present = self._side_by_side(outputs)
                labels = example.labels
                for name, recordings in self._learning.items():
                    wanted = np.full(len(grid), np.nan)
                    if name in labels:
                        wanted[:] = self.target.on(labels[name], grid).values[:, 0]
                    recordings.append((values, present, torch.from_numpy(wanted).to(self.device)))
        for name, head in self.heads.items():
            head.fit(self._learning[name])
            if not head.usable.any():
                raise InputError(f"Too few frames have both a score and a label of {name} to fuse.")
        self.calibrate()

    @torch.no_grad()
    def calibrate(self) -> None:
        for name, head in self.heads.items() if self.rescale else ():
            head.match_spread(self._learning[name])

    def training_windows(self, examples: Sequence[Example]) -> Windows | None:
        if not self.networks:
            return None
        pieces, padded = [], next(iter(self.networks.values())).padded
        for columns in zip(*(self._learning[name] for name in self.networks), strict=True):
            values, present, _ = columns[0]
            labels = torch.stack([column[2] for column in columns], dim=1)
            (rows,) = (present.any(1) & labels.isfinite().any(1)).nonzero(as_tuple=True)
            pieces.append((padded(values), rows, torch.cat([labels, present], dim=1)[rows].float()))
        return Windows(pieces, self.context, self.device)

    def training_step(self, batch: Any, index: int) -> Tensor | None:
        if not self.networks:
            self.solved_step()
            return None
        windows, targets = batch
        present = targets[:, len(self.networks) :].bool()
        losses = [
            h.loss(windows, present, targets[:, i]) for i, h in enumerate(self.networks.values())
        ]
        self.log_loss(loss := torch.stack(losses).sum(), index)
        return loss

    def configure_optimizers(self) -> Any:
        return self.one_cycle(self.settings()["learning_rate"])
