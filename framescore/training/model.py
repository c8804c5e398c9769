"""The base of every LightningModule here: it makes a checkpoint the whole model."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import cache
from typing import Any, cast

import lightning
import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from framescore.errors import InputError, listing
from framescore.predictors.checkpoint import FORMAT_VERSION, KEY, check_format
from framescore.recordings.examples import Example
from framescore.recordings.provenance import Seen, record, refuse_overlap
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.role_files import Layout
from framescore.specs import describe, digest
from framescore.training.data import RecordingData
from framescore.training.steps import Steps
from framescore.training.windows import Batchable


class Model(LightningModule):
    """A model whose layers are built once the data, or a checkpoint, has given their shapes.

    A subclass calls ``super().__init__(locals())``, sets ``sources`` and ``label_sources``,
    and creates its layers in ``build``.

    Attributes:
        sources: Its inputs, by name.
        label_sources: What it learns from and is judged by, by name.
        structure: Plain values measured on the training data, such as channel names.
        tables: The table layouts that it was trained with, by role.
        main_roles: The role of each source's main file in training.
        steps: Set during a fit in which the model takes its own optimiser steps.
        steps_at_once: How many batches WindowData joins for each ``training_step``.
        seen: Whom it and its parts were fitted and validated on.
    """

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        super().__init__()
        self._settings = {
            name: arguments[name] for name in inspect.signature(type(self)).parameters
        }
        self.sources: dict[str, Source] = {}
        self.label_sources: dict[str, Source] = {}
        self.structure: dict[str, Any] = {}
        self.tables: dict[str, Layout] = {}
        self.main_roles: list[str] = []
        self.seen: list[Seen] = []
        self.is_built = False
        self.steps: Steps | None = None
        self.steps_at_once = 1

    def measure(self, examples: Sequence[Example]) -> dict[str, Any]:
        """The ``structure`` of these training recordings. Every rank is given all of them."""
        return {}

    def build(self) -> None:
        """Create the layers from the settings and ``structure``."""
        raise NotImplementedError

    def training_windows(self, examples: Sequence[Example]) -> Batchable | None:
        """What WindowData shuffles, asked after ``on_fit_start``. None for one step an epoch."""
        return None

    def every_source(self) -> list[Source]:
        """Those of the labels, which are quick to read, and then those of the inputs."""
        return [*self.label_sources.values(), *self.sources.values()]

    def has_labels(self, recording: Recording) -> bool:
        return any(source.available(recording) for source in self.label_sources.values())

    def has_inputs(self, recording: Recording) -> bool:
        return all(source.available(recording) for source in self.sources.values())

    def can_learn_from(self, recording: Recording) -> bool:
        return self.has_inputs(recording) and self.has_labels(recording)

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return self._settings

    @property
    def data(self) -> RecordingData:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def setup(self, stage: str) -> None:
        if stage != "fit":
            return
        data, sources = self.data, self.sources.values()
        train, val = ([e.recording for e in part] for part in (data.train, data.val))
        self.tables = dict(data.tables)
        self.main_roles = sorted(
            {s.files(r)[0].role for s in sources for r in train if s.available(r)}
        )
        self.remember([entry for source in sources for entry in source.seen()])
        self.remember(record(train, sources, "train", data.cache))
        refuse_overlap(self.seen, val, sources, {"train"}, data.cache)
        self.remember(record(val, sources, "val", data.cache))
        self._build_once(self.measure(data.train))

    def remember(self, seen: Sequence[Seen]) -> None:
        """Add people whom a part of this model has seen."""
        self.seen = list(dict.fromkeys([*self.seen, *seen]))

    def _build_once(self, structure: dict[str, Any]) -> None:
        if not self.is_built:
            self.structure, self.is_built = structure, True
            self.build()
        elif changed := _differences(self.structure, structure):
            raise InputError(f"The data and the checkpoint differ in {listing(changed)}.")

    def log_loss(self, loss: Tensor, batch_index: int) -> None:
        """Log the training loss on each epoch's first step and then at the Trainer's interval."""
        every = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        # `self.log` on every step would cost a small model a twentieth of its time.
        if every and batch_index * self.steps_at_once % every < self.steps_at_once:
            for logger in self.loggers:
                logger.log_metrics({"train/loss": loss.item()}, self.global_step)

    def step_by_hand(self, loss_of: Callable[..., Tensor], at_once: int = 1) -> None:
        """For the rest of this fit, ``training_step`` optimises through ``steps``."""
        self.steps, self.steps_at_once = Steps(self, loss_of), at_once
        self.automatic_optimization = False

    def teardown(self, stage: str) -> None:
        if self.steps:  # its graph holds addresses on a device that the model is leaving
            self.steps, self.steps_at_once, self.automatic_optimization = None, 1, True

    def solved_step(self) -> None:
        """The manual ``training_step`` of a model that is solved in ``on_fit_start``."""
        self.optimizers().step()  # type: ignore[union-attr]  # Lightning saves only after a step

    def one_cycle(self, learning_rate: float, weight_decay: float = 0.01) -> Any:
        """For ``configure_optimizers``: AdamW, with a warm-up and a cosine decay over the fit."""
        if not self.automatic_optimization:
            return torch.optim.SGD(self.parameters(), lr=0)  # for ``solved_step``

        # Asked only once training runs, since the windows may depend on ``on_fit_start``.
        @cache
        def steps() -> float:
            calls, loader = (
                self.trainer.estimated_stepping_batches,
                cast(Any, self.trainer.train_dataloader),
            )
            return calls * loader.steps / len(loader) if self.steps_at_once > 1 else calls

        optimizer = torch.optim.AdamW(
            self.parameters(), learning_rate, weight_decay=weight_decay, fused=True
        )

        def factor(step: int) -> float:
            if not step:
                return 0.04
            done = step / steps() if steps() > 0 else 0.15  # an endless fit has no decay
            return min(done / 0.15, 0.5 + 0.5 * math.cos(math.pi * min(done, 1)))

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    def checkpoint(self) -> dict[str, Any]:
        """The finished model as plain values and tensors, which ``load_model`` takes."""
        state = {name: tensor.detach().cpu() for name, tensor in self.state_dict().items()}
        checkpoint = {"state_dict": state, "pytorch-lightning_version": lightning.__version__}
        self.on_save_checkpoint(checkpoint)
        return checkpoint

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[KEY] = {
            "format_version": FORMAT_VERSION,
            "model": describe(self),
            "structure": self.structure,
            "tables": describe(self.tables),
            "main_roles": self.main_roles,
            "seen": [asdict(entry) for entry in self.seen],
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored = check_format(checkpoint)
        # A setting that was added after the checkpoint was written had its default's effect.
        parameters = inspect.signature(type(self)).parameters
        defaults = {name: parameter.default for name, parameter in parameters.items()}
        theirs = stored["model"] | {"init_args": describe(defaults) | stored["model"]["init_args"]}
        if changed := _differences(describe(self), theirs):
            raise InputError(
                f"The config and the checkpoint differ in {listing(changed)}. Use the config.yaml "
                "of the checkpoint's run, or fit a new model."
            )
        self._build_once(stored["structure"])
        self.tables = {
            role: Layout(**form) for role, form in stored["tables"].items()
        } | self.tables
        self.main_roles = stored["main_roles"]
        self.remember([Seen(**entry) for entry in stored["seen"]])
        if self._trainer and self.trainer.state.fn == "fit":  # the manifest may have changed
            val = [example.recording for example in self.data.val]
            refuse_overlap(self.seen, val, self.sources.values(), {"train"}, self.data.cache)


def _differences(ours: Any, theirs: Any, name: str = "") -> list[str]:
    """The dotted names of the values that differ."""
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        names = {key: name if key == "init_args" else f"{name}.{key}".lstrip(".") for key in ours}
        return [found for k in ours for found in _differences(ours[k], theirs[k], names[k])]
    return [] if digest(ours) == digest(theirs) else [name or "the kind of model"]
