"""One config, trained again and again on different recordings."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning.pytorch import seed_everything
from lightning.pytorch.loggers import TensorBoardLogger

from framescore.distributed import gather, is_rank_zero
from framescore.errors import InputError
from framescore.evaluation.metrics import Outcome
from framescore.files import content_hash
from framescore.predictors.checkpoint import load_model, write_checkpoint
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.specs import digest
from framescore.training.cli import CLI, MODEL_FILE, RESUME_FILE
from framescore.training.fusion import LateFusion
from framescore.training.members import Members
from framescore.training.scorer import Scorer

HARDWARE_OPTIONS = tuple(
    f"trainer.{key}"
    for key in ("accelerator", "strategy", "devices", "num_nodes", "enable_progress_bar")
)
# These change where and how visibly a model is trained, not what it learns.
_INCIDENTAL = (
    "config",
    "default_root_dir",
    "enable_progress_bar",
    "logger",
    "manifest",
    "cache_dir",
)


def as_arguments(options: Mapping[str, Any]) -> list[str]:
    """``{"trainer.max_epochs": 4}`` as it is written on a command line."""
    return [f"--{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in options.items()]


class Experiment(CLI):
    """A parsed config that trains a fresh model for each call of ``train``."""

    def __init__(self, args: Sequence[str], prog: str = "framescore") -> None:
        self._folder: Path | None = None
        super().__init__(args, run=False, prog=prog)
        if not isinstance(self.model, Scorer):
            raise InputError(f"{type(self.model).__name__} gives no scores. Use `fit` and `test`.")
        self.members = members_of(self)

    def instantiate_trainer(self, **kwargs: Any) -> Any:
        if self._folder and self.options.trainer.logger in (None, True):
            kwargs["logger"] = TensorBoardLogger(self._folder, name="", version="")
        return super().instantiate_trainer(default_root_dir=self._folder, **kwargs)

    def can_learn_from(self, recording: Recording) -> bool:
        return (self.members or self.model).can_learn_from(recording)

    @property
    def sources(self) -> list[Source]:
        """All that it reads, labels and members' inputs included."""
        if self.members:
            return self.members.sources
        return self.model.every_source()

    def identity(self, recordings: Sequence[Recording]) -> str:
        """A hash of everything that decides what is learned from these recordings."""
        settings: list[Any] = [self.model]
        for key, value in self.options.items():
            if not key.startswith("model.") and key.rpartition(".")[2] not in _INCIDENTAL:
                settings.append([key, repr(value)])
        if self.members:
            return digest([settings, self.members.identity(recordings)])
        sources = self.sources
        rows = [
            [r.id, r.subject, r.group]
            + [{**vars(f), "path": content_hash(f.path)} for s in sources for f in s.files(r)]
            for r in recordings
        ]
        return digest([settings, [source.version for source in sources], rows])

    def dump(self) -> str:
        """The whole config, as YAML."""
        return self.parser.dump(self.config)

    def train(self, recordings: Sequence[Recording], folder: Path, store: Path) -> Scorer:
        """Fit in ``folder``, going on from whatever an interrupted fit of the same left there.

        A fusion keeps its members in ``store``.
        """
        self._renew(folder)
        if (folder / MODEL_FILE).exists():
            return load_model(folder / MODEL_FILE)
        self.datamodule.recordings = [replace(r, split="train") for r in recordings]
        if not self._stops_early():  # nothing else that it scores depends on validation
            self.datamodule.validation_share = 0
        if self.members:
            self.members.fit(self.model, self.datamodule, store)
            self._seed()  # the same head, whether the members were trained or found
        resume = folder / "checkpoints" / RESUME_FILE
        self.trainer.fit(self.model, self.datamodule, ckpt_path=resume if resume.exists() else None)
        finished = self.model.checkpoint()
        if is_rank_zero():
            write_checkpoint(finished, folder / MODEL_FILE)
            resume.unlink(missing_ok=True)
        gather([])  # no rank looks for the file before it is there
        return load_model(finished)

    def test(self, model: Scorer, recordings: Sequence[Recording]) -> list[Outcome]:
        """Score recordings that ``train``'s latest model has not seen."""
        self.datamodule.recordings = [replace(r, split="test") for r in recordings]
        self.datamodule.is_one_fold = True
        self.trainer.test(model, self.datamodule, verbose=False)
        return model.outcomes

    def _renew(self, folder: Path) -> None:
        self._folder, previous = folder, self.datamodule
        self._seed()
        self.instantiate_classes()
        self.after_instantiate_classes()
        self.datamodule.cache, self.datamodule.tables = previous.cache, previous.tables

    def _seed(self) -> None:
        if self.options.seed_everything is not False:
            seed_everything(self.options.seed_everything, workers=True)

    def _stops_early(self) -> bool:
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        return any(str(getattr(c, "monitor", "")).startswith("val/") for c in callbacks)


def members_of(cli: CLI) -> Members | None:
    """A fusion's members, set to train on the same data and hardware as the fusion."""
    if not isinstance(cli.model, LateFusion):
        return None
    settings = cli.model.settings()
    inherited = {key: cli.options[key] for key in HARDWARE_OPTIONS}
    inherited["seed_everything"] = cli.options.seed_everything
    experiments = {}
    for name, config in settings["members"].items():
        options = inherited | (settings["options"] or {}).get(name, {})
        experiments[name] = member = Experiment([f"--config={config}", *as_arguments(options)])
        member.datamodule.cache = cli.datamodule.cache
        member.datamodule.tables = cli.datamodule.tables
    return Members(experiments, settings["folds"])
