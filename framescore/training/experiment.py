"""One config, from which fresh models are made and trained."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import torch
from jsonargparse import ArgumentError, Namespace
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, instantiate_class

from framescore.distributed import barrier, is_rank_zero
from framescore.errors import InputError
from framescore.evaluation.metrics import Outcome
from framescore.files import content_hash
from framescore.predictors.checkpoint import MODEL_FILE
from framescore.recordings.recording import Recording
from framescore.shipped import checkpoint_file
from framescore.specs import digest
from framescore.training.data import RecordingData
from framescore.training.module import TrainingModule
from framescore.training.presets import expand_configs
from framescore.training.runs import RESUME_FILE, RunFolder, as_list, make_trainer

_TRAINER_DEFAULTS = {
    "default_root_dir": "runs",
    "devices": 1,  # more is asked for, since it changes the total batch size
    "max_epochs": 1,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 10,
    "enable_model_summary": False,
}
# These change where and how visibly a model is trained, not what it learns.
_INCIDENTAL = {"config", "default_root_dir", "enable_progress_bar", "logger", "manifest"}
_INCIDENTAL |= {"cache_dir", "start_from", "log_every_n_steps"}


def add_arguments(parser: LightningArgumentParser, needs_model: bool = True) -> None:
    """All that a config holds but the seed."""
    parser.add_subclass_arguments(TrainingModule, "model", required=needs_model)
    parser.add_subclass_arguments(
        RecordingData, "data", default={"class_path": "framescore.WindowData"}
    )
    parser.add_argument("--start_from", type=str | None, help="A model.ckpt to fine-tune.")
    parser.add_argument(
        "--extends",
        type=str | list[str] | None,
        help="In a config file: the configs whose settings it starts from.",
    )
    parser.add_optimizer_args((torch.optim.Optimizer,))
    parser.add_lr_scheduler_args((torch.optim.lr_scheduler.LRScheduler,))
    parser.add_lightning_class_args(Trainer, "trainer")
    parser.set_defaults({f"trainer.{key}": value for key, value in _TRAINER_DEFAULTS.items()})


def as_arguments(options: Mapping[str, Any]) -> list[str]:
    """``{"trainer.max_epochs": 4}`` as it is written on a command line."""
    return [f"--{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in options.items()]


class Experiment:
    """Parsed ``options``, with the ``model`` and ``data`` that they describe."""

    model: Any
    data: RecordingData

    def __init__(self, parser: LightningArgumentParser, options: Namespace) -> None:
        self.parser, self.options = parser, options
        options.extends = None  # the saved config.yaml is complete
        self._instantiate()
        self._untrained = self.model

    @classmethod
    def from_config(cls, config: str, options: Mapping[str, Any]) -> Self:
        """A preset or config file, with ``options`` by their dotted names."""
        parser = LightningArgumentParser(parser_mode="omegaconf+", exit_on_error=False)
        parser.add_argument("--config", action="config")
        parser.add_argument("--seed_everything", type=bool | int, default=0)
        for name in ("--ckpt_path", "--weights_only"):  # a run's config.yaml has them
            parser.add_argument(name)
        add_arguments(parser)
        try:
            args = expand_configs([f"--config={config}", *as_arguments(options)])
            return cls(parser, parser.parse_args(args))
        except ArgumentError as error:
            raise InputError(f"{config}: {error}") from None

    def _instantiate(self) -> None:
        try:
            made = self.parser.instantiate(self.options)
        except ValueError as error:  # jsonargparse wraps what a constructor raises
            if isinstance(error.__cause__, InputError):
                raise error.__cause__ from None
            raise
        self.model, self.data, self._trainer = made.model, made.data, made.trainer.as_dict()
        if self.model:
            self.model.config_data = self.data
        if self.model and (spec := self.options.model.get("init_args.network")):
            # A plain module does not know its arguments, and a checkpoint needs them.
            self.model.predictor.network.init_args = spec.as_dict().get("init_args", {})
        if self.model and self.options.start_from:
            self.model.start_from(self.options.start_from)
        self._optimizer = made.get("optimizer"), made.get("lr_scheduler")
        self.use(self.model)

    def use(self, model: Any) -> None:
        """Make this the model, with the config's optimiser."""
        self.model, (optimizer, scheduler) = model, self._optimizer
        if scheduler and not optimizer:
            raise InputError("`lr_scheduler` needs an `optimizer` beside it.")
        if not (model and optimizer):
            return
        if not model.learning_rate:
            raise InputError("`optimizer` has no effect on a model that is solved in closed form.")

        # LightningCLI would make the optimiser now, before the model has its layers.
        def configure_optimizers() -> Any:
            made = instantiate_class(model.parameters(), optimizer)
            schedule = instantiate_class(made, scheduler) if scheduler else None
            return LightningCLI.configure_optimizers(model, made, schedule)

        model.configure_optimizers = configure_optimizers

    def dump(self) -> str:
        """The whole config, as YAML."""
        return self.parser.dump(self.options, skip_unset=False)

    def make_trainer(self, root: Path | str, path: Path | None = None) -> tuple[Trainer, RunFolder]:
        """A Trainer that writes to ``path``, or to a new folder under ``root``."""
        folder = RunFolder(root, self.dump(), path)
        return make_trainer(self._trainer, folder, is_new=not path), folder

    def identity(self, recordings: Sequence[Recording]) -> str:
        """A hash of everything that decides what is learned from these recordings."""
        settings = [
            [key, repr(value)]
            for key, value in self.options.items()
            if not key.startswith("model.") and key.rpartition(".")[2] not in _INCIDENTAL
        ]
        start = self.options.start_from and content_hash(checkpoint_file(self.options.start_from))
        model = self._untrained
        code = code_hashes([*model.modules(), *model.every_source()])
        return digest([settings, start, code, model.identity(recordings)])

    def train(self, recordings: Sequence[Recording], folder: Path, root: Path) -> Path:
        """Fit a fresh ``model`` in ``folder``, or go on from what an interrupted fit left there.

        A fusion keeps its members under ``root``. Returns the finished model's file.
        """
        if self.options.seed_everything is not False:
            seed_everything(self.options.seed_everything, workers=True)
        previous, finished, resume = self.data, folder / MODEL_FILE, folder / RESUME_FILE
        self._instantiate()
        self.data.cache, self.data.tables = previous.cache, previous.tables
        self.trainer, _ = self.make_trainer(root, folder)
        if not finished.exists():
            self.data.recordings = [replace(r, split="train") for r in recordings]
            callbacks = as_list(self._trainer["callbacks"])
            if not any(str(getattr(c, "monitor", "")).startswith("val/") for c in callbacks):
                self.data.validation_share = 0  # only stopping early needs validation groups
            self.trainer.fit(self.model, self.data, ckpt_path=resume if resume.exists() else None)
            if is_rank_zero():
                self.model.save(finished)
                resume.unlink(missing_ok=True)
            barrier()  # no rank looks for the file before it is there
        self.model.start_from(finished)
        return finished

    def test(self, recordings: Sequence[Recording]) -> list[Outcome]:
        """Score recordings that ``train``'s latest model has not seen."""
        self.data.recordings = [replace(r, split="test") for r in recordings]
        self.data.is_one_fold = True
        self.trainer.test(self.model, self.data, verbose=False)
        return self.model.outcomes


def code_hashes(objects: Iterable[object]) -> list[str]:
    """Of the packages that define these objects, so that no result outlives its code."""
    packages = {type(each).__module__.partition(".")[0] for each in objects}
    return list(map(_package_hash, sorted({"framescore", *packages} - {"torch", "torchmetrics"})))


@cache
def _package_hash(name: str) -> str:
    main = Path(getattr(sys.modules[name], "__file__", None) or "")
    files = sorted(main.parent.rglob("*.py")) if main.name == "__init__.py" else [main]
    return digest([content_hash(path) for path in files if path.is_file()])
