"""Training a fusion's members, and scoring each training recording out of fold."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer

from framescore.distributed import gather, say, shard
from framescore.errors import InputError
from framescore.recordings.examples import prepare
from framescore.recordings.provenance import refuse_copies, refuse_overlap
from framescore.recordings.recording import Recording
from framescore.recordings.splits import inner_folds
from framescore.stream import Stream
from framescore.training.data import RecordingData
from framescore.training.experiment import Experiment
from framescore.training.scorer import Scorer

# The Trainer's settings that govern steps, each with the values that ask for nothing.
_STEP_SETTINGS = {
    "max_epochs": (1, 1000, -1, None),  # the command's default, and Lightning's
    "max_steps": (-1,),
    "limit_train_batches": (1.0,),
    "accumulate_grad_batches": (1,),
    "gradient_clip_val": (None,),
    "gradient_clip_algorithm": (None,),
}
_DEFAULT_BATCH_SIZE = 64

Outputs = list[tuple[str, Stream]]  # by recording id


class Member:
    """One member's config, with the ``options`` that the fusion changes in it."""

    def __init__(self, name: str, config: str, options: Mapping[str, Any]) -> None:
        self.name, self.own_options = name, dict(options)
        self.experiment = Experiment.from_config(config, options)
        if not isinstance(self.experiment.model, Scorer):
            raise InputError(f"Member {name} gives no scores. Use it as an `extractor`.")

    def leaves(self) -> list[Any]:
        return self.experiment.model.leaves()

    def inherit(self, trainer: Trainer, data: RecordingData, seed: int, with_steps: bool) -> None:
        """Take the fusion's data, seed and devices; ``with_steps``, how it would step too."""
        kind = trainer.strategy.root_device.type
        settings = {
            "accelerator": kind,
            "strategy": "ddp" if trainer.world_size > 1 else "auto",
            "devices": trainer.num_devices if kind == "cpu" else trainer.device_ids,
            "num_nodes": trainer.num_nodes,
            "enable_progress_bar": trainer.progress_bar_callback is not None,
            "precision": trainer.precision if trainer.precision != "32-true" else None,
        }
        for name, unasked in _STEP_SETTINGS.items() if with_steps else ():
            if repr(value := getattr(trainer, name)) not in map(repr, unasked):  # 1 is not 1.0
                settings[name] = getattr(value, "value", value)
        options = {f"trainer.{name}": v for name, v in settings.items() if v is not None}
        options["seed_everything"] = seed
        if with_steps and (size := getattr(data, "batch_size", 0)) not in (0, _DEFAULT_BATCH_SIZE):
            options["data.init_args.batch_size"] = size
        for name, value in options.items():
            if name.replace("init_args.", "") not in self.own_options:
                self.experiment.options[name] = value
        self.experiment.data.cache, self.experiment.data.tables = data.cache, data.tables

    def train(
        self, recordings: Sequence[Recording], folds: int, root: Path
    ) -> tuple[Path, Outputs] | None:
        """Train once without each inner fold and once on all, unless ``root`` has that already.

        Returns:
            The last model's file, and each recording's outputs from the model that never saw it.
            None if too few recordings have this member's inputs.
        """
        everyone = list(filter(self.experiment.model.can_learn_from, recordings))
        usable = {recording.id for recording in everyone}
        parts = [[r for r in part if r.id in usable] for part in inner_folds(recordings, folds)]
        if len(parts := [part for part in parts if part]) < 2:
            _say_skipped(self.name, root)
            return None
        refuse_copies(parts, self.experiment.model.every_source(), self.experiment.data.cache)
        outputs = []
        for number, part in enumerate(parts, 1):
            ids = {recording.id for recording in part}
            others = [recording for recording in everyone if recording.id not in ids]
            self._fit(others, root, f"without inner fold {number} of {len(parts)}")
            outputs += self._score(part)
        if not outputs:
            raise InputError(f"Member {self.name} scored no training recording.")
        return self._fit(everyone, root, "on every training group"), outputs

    def _fit(self, recordings: Sequence[Recording], root: Path, description: str) -> Path:
        if self.experiment.options.trainer.enable_progress_bar is not False:
            say(f"Member {self.name}, {description}")
        folder = root / "members" / self.experiment.identity(recordings)[:16]
        return self.experiment.train(recordings, folder, root)

    def _score(self, recordings: Sequence[Recording]) -> Outputs:
        model, cache = self.experiment.model.predictor, self.experiment.data.cache
        refuse_overlap(model.seen, recordings, model.sources.values(), {"train", "val"}, cache)
        examples = prepare(recordings, cache, model.sources, {})
        model.to(self.experiment.trainer.strategy.root_device)
        scored = [(e.recording.id, model.score(e, detail=True)) for e in shard(examples)]
        return gather([(name, outputs) for name, outputs in scored if outputs is not None])


def for_each_column(names: Iterable[str], rows: Sequence[Recording]) -> dict[str, tuple[str, dict]]:
    """Each member's name, with the name or pattern that it comes from and the options for that.

    Columns that list the same files give one member, under the shortest name.
    """
    members: dict[str, tuple[str, dict]] = {}
    roles = sorted(
        {role for row in rows for role in row.files}, key=lambda role: (-len(role), role)
    )
    for name in names:
        if "*" not in name:
            members[name] = name, {}
            continue
        distinct = {
            tuple(
                repr(replace(row.files[role], role="")) if role in row.files else "" for row in rows
            ): role
            for role in roles
            if fnmatchcase(role, name)
        }
        for role in sorted(distinct.values()):
            members.setdefault(role, (name, {"model.source.role": role}))
    return members


@cache
def _say_skipped(name: str, _root: Path) -> None:
    """Once for a run's folder, and not in each of its folds."""
    say(f"Skipping member {name}: fewer than two training folds have its inputs.")
