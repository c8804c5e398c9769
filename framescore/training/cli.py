"""LightningCLI as every training command uses it."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from jsonargparse import set_parsing_settings
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, instantiate_class
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from framescore.errors import InputError
from framescore.predictors.checkpoint import read_checkpoint, write_checkpoint
from framescore.training.data import RecordingData
from framescore.training.model import Model
from framescore.training.presets import expand_configs

MODEL_FILE = "model.ckpt"
RESUME_FILE = "last.ckpt"
_TRAINER_DEFAULTS = {
    "default_root_dir": "runs",
    "devices": 1,  # more is asked for, since it changes the total batch size
    "max_epochs": 1,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
}
_EXPECTED_WARNINGS = (
    "LightningCLI's args parameter",
    r"(?s).*(JsonargparseDeprecationWarning|will be removed in v5)",
    "The dirpath has changed",
    "Checkpoint directory .* exists and is not empty",
    "The number of training batches",
    r".*LeafSpec.*",
    "Total length of `list` across ranks is zero",
    "Found .* module.s. in eval mode",
    ".*GPU available but not used",
)


def quieten_lightning() -> None:
    """Hide its banners, its tips, and warnings about what is done here on purpose."""
    for message in _EXPECTED_WARNINGS:
        warnings.filterwarnings("ignore", message)
    for name in (
        "pytorch.utilities.rank_zero",
        "pytorch.accelerators.cuda",
        "fabric.utilities.seed",
    ):
        logging.getLogger(f"lightning.{name}").setLevel(logging.WARNING)


class _WholeFiles(TorchCheckpointIO):
    """Checkpoints that a kill cannot leave half-written, and that hold no Python objects."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *_args: Any, **_kwargs: Any) -> dict[str, Any]:
        return read_checkpoint(path)


class CLI(LightningCLI):
    """Parses a config. Subclasses say what is then run."""

    model: Any
    datamodule: RecordingData

    def __init__(self, args: Sequence[str], run: bool, **parser_kwargs: Any) -> None:
        set_parsing_settings(omegaconf_absolute_to_relative_paths=True)
        quieten_lightning()
        try:
            super().__init__(
                Model,
                RecordingData,
                subclass_mode_model=True,
                subclass_mode_data=True,
                save_config_kwargs={"overwrite": True},
                trainer_defaults=_TRAINER_DEFAULTS,
                seed_everything_default=0,
                parser_kwargs={"parser_mode": "omegaconf+", **parser_kwargs},
                args=expand_configs(args),
                run=run,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )
        except MisconfigurationException as error:
            raise InputError(f"The Trainer's settings do not work here: {error}") from None
        except ValueError as error:  # jsonargparse wraps what a constructor raises
            if isinstance(error.__cause__, InputError):
                raise error.__cause__ from None
            raise

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(self.trainer_class, "trainer")
        parser.set_defaults({f"trainer.{k}": v for k, v in _TRAINER_DEFAULTS.items()})
        self.add_model_arguments(parser)
        default_data = {"class_path": "framescore.WindowData"}
        parser.add_subclass_arguments(RecordingData, "data", default=default_data)
        parser.add_optimizer_args((torch.optim.Optimizer,))
        parser.add_lr_scheduler_args((torch.optim.lr_scheduler.LRScheduler,))
        parser.add_argument(
            "--extends",
            type=str | list[str] | None,
            help="In a config file: the configs whose settings it starts from.",
        )

    def add_model_arguments(self, parser: LightningArgumentParser) -> None:
        parser.add_subclass_arguments(Model, "model", required=True)

    @property
    def options(self) -> Any:
        """The parsed settings of the command being run."""
        return self.config[self.subcommand] if self.subcommand else self.config

    def before_instantiate_classes(self) -> None:
        self.options.extends = None  # the saved config.yaml is complete

    def after_instantiate_classes(self) -> None:
        optimizer, scheduler = (
            self._get(self.config_init, k) for k in ("optimizer", "lr_scheduler")
        )
        if scheduler and not optimizer:
            raise InputError("`lr_scheduler` needs an `optimizer` beside it.")
        if optimizer:
            model = self.model

            # Lightning would make the optimiser now, before the model has its layers.
            def configure_optimizers() -> Any:
                made = instantiate_class(model.parameters(), optimizer)
                schedule = instantiate_class(made, scheduler) if scheduler else None
                return self.configure_optimizers(model, made, schedule)

            model.configure_optimizers = configure_optimizers

    def _instantiate_trainer(self, config: dict[str, Any], callbacks: list[Any]) -> Trainer:
        given = config.get("callbacks") or []
        given = given if isinstance(given, list) else [given]
        if config["enable_checkpointing"] is not False:
            callbacks = [*callbacks, _ResumePoint()]
        config = {**config, "callbacks": list(given), "plugins": config["plugins"] or _WholeFiles()}
        try:
            return super()._instantiate_trainer(config, callbacks)
        except ValueError as error:
            raise MisconfigurationException(error) from None


class _ResumePoint(ModelCheckpoint):
    """Everything needed to go on, rewritten after each epoch."""

    def __init__(self) -> None:
        name = Path(RESUME_FILE).stem
        super().__init__(filename=name, enable_version_counter=False, save_on_train_epoch_end=True)

    def _should_remove_checkpoint(self, *_args: Any) -> bool:
        return False  # the one it resumed from is another run's
