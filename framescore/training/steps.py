"""Optimiser steps taken by the model itself, for networks so small that Lightning's hooks show."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from lightning.pytorch import Callback
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor

from framescore.training.graphs import StepGraph

BURST_STEPS = 32
_GRAPH_DEVICE = "cuda"
_STEP_HOOKS = ("on_before_backward", "on_after_backward", "on_before_optimizer_step")


def can_step_by_hand(trainer: Any) -> bool:
    """Whether no Trainer setting counts batches, or needs automatic optimisation."""
    return (
        not trainer.gradient_clip_val
        and trainer.accumulate_grad_batches == 1
        and trainer.max_steps == -1
        and all(
            isinstance(share, float) and share == 1
            for share in (trainer.limit_train_batches, trainer.val_check_interval)
        )
        and all(config.interval == "step" for config in trainer.lr_scheduler_configs)
    )


def _is_plain(trainer: Any) -> bool:
    """Whether Lightning has nothing to add to a step: no other rank, no casts and no hooks."""
    return (
        trainer.world_size == 1
        and trainer.precision == "32-true"
        and not any(is_overridden(h, c, Callback) for c in trainer.callbacks for h in _STEP_HOOKS)
    )


def can_replay(trainer: Any) -> bool:
    """Whether a step is the same kernels every time, with nothing for the host to do in between."""
    (optimizer,) = trainer.optimizers
    return (
        trainer.strategy.root_device.type == _GRAPH_DEVICE
        and _is_plain(trainer)
        and isinstance(optimizer, torch.optim.Adam | torch.optim.AdamW)
        and all(group["fused"] for group in optimizer.param_groups)
        and not torch.is_anomaly_enabled()
    )


class Steps:
    """Manual optimisation of one loss. On a GPU, all steps but the first replay a CUDA graph."""

    def __init__(self, model: Any, loss_of: Callable[..., Tensor]) -> None:
        self._model, self._loss_of = model, loss_of
        self._is_plain, self._replays = _is_plain(model.trainer), can_replay(model.trainer)
        self._graph: StepGraph | None = None
        if model.device.type == "cpu":
            # Each step would otherwise search the disk for a GPU's driver.
            model.trainer.optimizers[0]._accelerator_graph_capture_health_check = lambda: None

    def take(self, batch: Sequence[Tensor]) -> Tensor:
        """One step, with the schedule's. Returns its loss."""
        optimizer, schedule = self._model.optimizers(), self._model.lr_schedulers()
        if self._is_plain:
            optimizer._on_before_step()  # these two are how Lightning counts a step
            loss = self._plain_step(optimizer.optimizer, batch)
            optimizer._on_after_step()
        else:
            optimizer.zero_grad()
            self._model.manual_backward(loss := self._loss_of(*batch))
            optimizer.step()
        if schedule:
            schedule.step()
        return loss

    def _plain_step(self, optimizer: torch.optim.Optimizer, batch: Sequence[Tensor]) -> Tensor:
        if self._graph and self._graph.fits(batch):
            return self._graph.step(batch)
        optimizer.zero_grad()
        (loss := self._loss_of(*batch)).backward()
        optimizer.step()
        loss = loss.detach()  # or its nodes, which belong to this stream, would be used again
        if self._replays and not self._graph:
            self._graph = StepGraph(optimizer, self._loss_of, batch)
        return loss

    def burst(self, tensors: Sequence[Tensor], batch_size: int) -> Tensor:
        """A step on each ``batch_size`` rows of ``tensors``. Returns the last loss."""
        for batch in zip(*(tensor.split(batch_size) for tensor in tensors), strict=True):
            loss = self.take(batch)
        return loss
