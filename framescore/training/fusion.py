"""One LightningModule that fuses any scorers of the same task."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import seed_everything
from torch import Tensor

from framescore.distributed import shared_seed
from framescore.errors import InputError, listing
from framescore.predictors.checkpoint import read_checkpoint
from framescore.predictors.fusion import FusionPredictor, joined_target
from framescore.predictors.fusion_heads import MOST_FOR_EVERY_SUBSET, Labelled, NetworkHead
from framescore.predictors.windows import Windows
from framescore.recordings.examples import Example
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.specs import refuse_ignored
from framescore.stream import Stream
from framescore.training.members import Member, for_each_column
from framescore.training.module import TrainingModule
from framescore.training.scorer import Scorer

MAX_MEMBERS = 32
_MOST_PATTERNS = 100


class LateFusion(Scorer):
    """Trains its members, then a head on scores that they gave to people they had not seen.

    The head is logistic for speaking. For ratings it is linear, or has a hidden layer.

    Args:
        members: Each member's config, as a preset's name or a path. A name such as `features*`
            stands for a member for each such column of the manifest.
        options: For each member, settings to change, such as `{accel: {trainer.max_epochs: 4}}`.
        folds: How many folds of the training groups give the head its scores.
        hidden_units: For all ratings or for each. 0 is a linear head.
        context_seconds: What a head with a hidden layer sees of the members' outputs.
        cautious: Keep a linear head's weights small and not negative.
        rescale: Give fused ratings the mean and spread of the training ratings.
        learning_rate: For a head with a hidden layer.
        median_seconds: A median filter on the fused scores, for all or for each.
    """

    predictor: FusionPredictor
    trains_forward = False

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
        units = hidden_units.values() if isinstance(hidden_units, dict) else [hidden_units]
        predictor = FusionPredictor(hidden_units, context_seconds, median_seconds)
        super().__init__(predictor, learning_rate * any(units))
        if not 1 <= len(members) <= MAX_MEMBERS or folds < 2:
            raise InputError(f"A fusion takes 1 to {MAX_MEMBERS} members, and 2 `folds` or more.")
        if not all(isinstance(config, str | Path) for config in members.values()):
            raise InputError("Each of `members` must be a preset's name or a config's path.")
        if unknown := [n for n in options or () if not any(fnmatchcase(n, m) for m in members)]:
            raise InputError(f"`options` names {listing(unknown)}, which is not in `members`.")
        self.configs, self.options = members, options or {}
        self.learning_rate_given = learning_rate
        self.folds, self.cautious, self.rescale = folds, cautious, rescale
        self._held_out: dict[str, dict[str, Stream]] = {}  # by recording, then by member

    @cached_property
    def members(self) -> list[Member]:
        """Their configs are read only to train: a checkpoint holds the members themselves."""
        head, has_patterns = self.predictor.settings(), any("*" in name for name in self.configs)
        # These declare their roles, which the manifest is then read by.
        given = {n: Member(n, c, self.options.get(n, {})) for n, c in self.configs.items()}
        configs = for_each_column(self.configs, self.known_recordings() if has_patterns else [])
        if not 1 <= len(configs) <= MAX_MEMBERS:
            raise InputError(f"A fusion takes 1 to {MAX_MEMBERS} members, not {len(configs)}.")
        members = [
            given.get(name)
            or Member(
                name, self.configs[key], given[key].own_options | own | self.options.get(name, {})
            )
            for name, (key, own) in configs.items()
        ]
        if joined_target([m.target for each in members for m in each.leaves()]).metric == "auc":
            unused: dict[str, Any] = {"cautious": self.cautious, "rescale": self.rescale}
            refuse_ignored(
                LateFusion, "on a logistic head", hidden_units=head["hidden_units"], **unused
            )
        if not self.learning_rate:
            unused = {
                "context_seconds": head["context_seconds"],
                "learning_rate": self.learning_rate_given,
            }
            refuse_ignored(LateFusion, "without `hidden_units`", **unused)
        return members

    def leaves(self) -> list[TrainingModule]:
        return [model for member in self.members for model in member.leaves()]

    def every_source(self) -> list[Source]:
        if self.predictor.structure:
            return super().every_source()
        return [source for model in self.leaves() for source in model.every_source()]

    def can_learn_from(self, recording: Recording) -> bool:
        return any(model.can_learn_from(recording) for model in self.leaves())

    def identity(self, recordings: Sequence[Recording]) -> list[Any]:
        return [self, [member.experiment.identity(recordings) for member in self.members]]

    def differences(self, stored: Mapping[str, Any], in_training: bool = True) -> list[str]:
        """A checkpoint with the member `features` fits a config with `features*`."""
        plain = {name.rstrip("*"): config for name, config in self.configs.items()}
        fits = stored["module"]["init_args"].get("members") == plain
        return [n for n in super().differences(stored, in_training) if n != "members" or not fits]

    def settle(self, train: Sequence[Recording]) -> None:
        """Train the members, and create a head that fits their outputs."""
        if self.predictor.fitted:
            raise InputError(
                "A fusion is not fine-tuned whole. Give each member's `options` a `start_from`."
            )
        trained, held_out, seed = {}, defaultdict(dict), shared_seed()  # type: ignore[var-annotated]
        for member in self.members:
            member.inherit(self.trainer, self.data, seed, with_steps=not self.learning_rate)
            if result := member.train(train, self.folds, Path(self.trainer.default_root_dir)):
                trained[member.name], outputs = result
                for recording_id, stream in outputs:
                    held_out[recording_id][member.name] = stream
        if not trained:
            raise InputError(
                f"{self.data.manifest}: none of {listing(m.name for m in self.members)} has its "
                "inputs and labels for two groups of training rows, which a fusion needs."
            )
        seed_everything(seed, verbose=False)  # the same head, whether they were trained or found
        self._held_out = dict(held_out)
        vars(self).pop("_labelled", None)  # an earlier fit's
        streams = {name: s for some in held_out.values() for name, s in some.items()}
        finest = max(streams.values(), key=lambda stream: stream.rate)
        self.predictor.structure = {
            "members": {name: read_checkpoint(path) for name, path in trained.items()},
            "outputs": {name: list(streams[name].names) for name in trained},
            "rate": str(finest.rate),
            "phase": str(finest.start % (1 / finest.rate)),
        }
        self.predictor.build()
        if len(trained) > MOST_FOR_EVERY_SUBSET:
            self.predictor.structure["together"] = self._present_together()
            self.predictor.build()
        self._use_heads()
        for each in self.predictor.members.values():
            self.predictor.remember(each.seen)

    def _present_together(self) -> list[list[int]]:
        """The commonest sets of members that score a training frame."""
        frames = Counter[tuple]()
        for outputs in self._held_out.values():
            rows, counts = self.predictor.side_by_side(outputs)[2].unique(dim=0, return_counts=True)
            frames.update(
                {(*r.nonzero()[:, 0].tolist(),): int(n) for r, n in zip(rows, counts, strict=True)}
            )
        return [list(some) for some, _ in frames.most_common(_MOST_PATTERNS)]

    def _use_heads(self) -> None:
        heads, self.label_sources = self.predictor.heads, dict(self.target.sources)
        self.networks = {name: h for name, h in heads.items() if isinstance(h, NetworkHead)}
        if self.learning_rate and not self.networks:
            raise InputError(f"`hidden_units` names none of the scores, {listing(heads)}.")
        for head in heads.values():  # DDP wants some gradient, and none that is never used
            head.requires_grad_(isinstance(head, NetworkHead) or not self.networks)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self._use_heads()

    @cached_property
    def _labelled(self) -> dict[str, list[Labelled]]:
        """By score column. Scores are small, so every rank holds them all and solves alike."""
        found: dict[str, list[Labelled]] = {name: [] for name in self.predictor.heads}
        ratings = [example.labels for example in self.data.train]
        curves = {n for some in ratings for n, each in some.items() if isinstance(each, Stream)}
        for example, some in zip(self.data.train, ratings, strict=True):
            if not self.predictor.can_score(
                outputs := self._held_out.get(example.recording.id, {})
            ):
                continue
            grid, *frames = self.predictor.side_by_side(outputs)
            for name, recordings in found.items():
                (values, present), labels = frames, some.get(name)
                wanted = np.full(len(grid), np.nan)
                # A linear head can be fitted to segments' means, which are what is judged.
                if labels and name not in {*self.networks, *curves}:
                    values, present = _segment_means(labels.frames_of(grid), values, present)
                    wanted = labels.values[:, 0]
                elif labels is not None:
                    wanted[:] = self.target.on(labels, grid).values[:, 0]
                recordings.append((values, present, torch.tensor(wanted, device=self.device)))
        return found

    def solve(self) -> None:
        errors = []
        for name, head in self.predictor.heads.items():
            head.fit(recordings := self._labelled[name], self.cautious)
            if not any(head.usable):
                raise InputError(f"Too few frames have both a score and a label of {name} to fuse.")
            errors += [head(values, present) - labels for values, present, labels in recordings]
        self.solved_loss = float(torch.cat(errors).square().nanmean())

    def calibrate(self) -> None:
        if self.rescale and self.target.metric != "auc":
            for name, head in self.predictor.heads.items():
                head.match_spread(self._labelled[name])

    def training_items(self, examples: Sequence[Example]) -> Windows:
        pieces, padded = [], next(iter(self.networks.values())).padded
        for columns in zip(*(self._labelled[name] for name in self.networks), strict=True):
            values, present, _ = columns[0]
            labels = torch.stack([column[2] for column in columns], dim=1)
            (rows,) = (present.any(1) & labels.isfinite().any(1)).nonzero(as_tuple=True)
            pieces.append((padded(values), rows, torch.cat([labels, present], dim=1)[rows].float()))
        return Windows(pieces, self.predictor.context, self.device)

    def loss(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        windows, targets = batch
        present, heads = targets[:, len(self.networks) :].bool(), self.networks.values()
        return torch.stack(
            [h.loss(windows, present, targets[:, i]) for i, h in enumerate(heads)]
        ).sum()


def _segment_means(spans: np.ndarray, values: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """Each span's mean inputs over its scored frames, and the members that scored most of those."""
    scored = present.any(1)
    both = torch.cat([values, present], dim=1)
    means = torch.stack([both[a:b][scored[a:b]].mean(0) for a, b in spans]).nan_to_num()
    return means[:, : values.shape[1]], means[:, values.shape[1] :] > 0.5
