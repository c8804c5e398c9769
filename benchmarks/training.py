"""Timing the start and the epochs of a fit."""

import os
import time
from pathlib import Path

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from benchmarks.timing import Seconds
from framescore.training.cli import quieten_lightning


class _EpochTimes(Callback):
    def __init__(self) -> None:
        self.seconds: list[float] = []

    def on_train_epoch_start(self, *_: object) -> None:
        self.began = time.perf_counter()

    def on_train_epoch_end(self, _trainer: Trainer, model: LightningModule) -> None:
        next(model.parameters()).sum().item()  # waits for a GPU
        self.seconds.append(time.perf_counter() - self.began)


def epoch_seconds(
    model: LightningModule, data: object, epochs: int, accelerator: str, root: Path
) -> list[Seconds]:
    quieten_lightning()
    times = _EpochTimes()
    off = ("enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    trainer = Trainer(
        accelerator=accelerator,
        devices=1,
        max_epochs=epochs,
        callbacks=times,
        default_root_dir=root,
        **dict.fromkeys(off, False),
    )
    trainer.fit(model, data)
    return list(map(Seconds, times.seconds))


class ExitAtStart(Callback):
    """Ends the process once it trains: where it solves or grows something, or at its first step."""

    def on_fit_start(self, _trainer: Trainer, model: LightningModule) -> None:
        if type(model).__name__ != "StackedBottleneck":
            os._exit(0)

    def on_train_batch_start(self, *_: object) -> None:
        os._exit(0)


class CompileStep(Callback):
    """Runs the training step through `torch.compile`, for a model with no setting of its own."""

    def on_fit_start(self, _trainer: Trainer, model: LightningModule) -> None:
        model.training_step = torch.compile(model.training_step)
