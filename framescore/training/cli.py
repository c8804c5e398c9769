"""LightningCLI as every command that takes a config uses it."""

import logging
import warnings
from collections.abc import Sequence
from contextlib import suppress

from jsonargparse import set_parsing_settings
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from framescore.errors import InputError
from framescore.training.experiment import Experiment, add_arguments
from framescore.training.presets import expand_configs, preset_names
from framescore.training.scorer import Scorer

_EXPECTED_WARNINGS = (
    "LightningCLI's args parameter",
    "The number of training batches",
    r".*LeafSpec.*",
    "Total length of `.*` across ranks is zero",
    "Found .* module.s. in eval mode",
    ".*GPU available but not used",
)
_DESCRIPTION = (
    "Give `--config` a preset or a file, and `--data.manifest FILE` the recordings. A model's "
    "settings are `--model.NAME`, which `--model.help CLASS` lists, and `--print_config` shows "
    "their values. The presets are {}."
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


class CLI(LightningCLI):
    """Parses a command line into an ``experiment``.

    Args:
        args: The command line.
        prog: The command, for its help.
        needs_model: Whether the config must name one.
        method: The Trainer's method whose options it takes too.
    """

    def __init__(
        self, args: Sequence[str], prog: str, needs_model: bool = True, method: str | None = None
    ) -> None:
        self.needs_model, self.method = needs_model, method
        set_parsing_settings(omegaconf_absolute_to_relative_paths=True)
        quieten_lightning()
        about = _DESCRIPTION.format(", ".join(n for n in preset_names() if "/paper/" not in n))
        usage = f"{prog} --config PRESET --data.manifest FILE [options]"
        # With `run`, it would parse a checkpoint's hyperparameters, and import what they name.
        super().__init__(
            seed_everything_default=0,
            parser_kwargs={
                "parser_mode": "omegaconf+",
                "prog": prog,
                "description": about,
                "usage": usage,
            },
            args=expand_configs(args),
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        add_arguments(parser, self.needs_model)
        if self.method:
            given = {"model", "datamodule", "dataloaders", "train_dataloaders", "val_dataloaders"}
            parser.add_method_arguments(Trainer, self.method, skip=given)

    def instantiate_classes(self) -> None:
        self.experiment = Experiment(self.parser, self.config)


def scoring_experiment(args: Sequence[str], prog: str = "framescore") -> Experiment:
    """A config whose model gives scores, as cross-validation needs."""
    experiment = CLI(args, prog).experiment
    if not isinstance(experiment.model, Scorer):
        raise InputError(
            f"{type(experiment.model).__name__} gives no scores. Use `fit` and `test`."
        )
    experiment.model.leaves()  # a fusion's members declare their roles before the manifest is read
    return experiment


def reading_models(experiment: Experiment) -> list:
    """The models of a config that read files, with their sources as a fit would settle them."""
    models = experiment.model.leaves() if experiment.model else []
    for model in models:
        train, _ = experiment.data.divide(model.can_learn_from)
        with suppress(InputError, OSError):  # whoever reads the files names the bad ones
            model.settle(train)
    return models
