"""Several optimiser steps in one Lightning step, for networks so small that its hooks show."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

STEPS = 32


def can_burst(trainer: Any) -> bool:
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


def burst(
    model: Any, loss_of: Callable[..., Tensor], tensors: Sequence[Tensor], batch_size: int
) -> Tensor:
    """Take a step on each ``batch_size`` rows of ``tensors``, and return the last loss."""
    optimizer, schedule = model.optimizers(), model.lr_schedulers()
    for batch in zip(*(tensor.split(batch_size) for tensor in tensors), strict=True):
        optimizer.zero_grad()
        model.manual_backward(loss := loss_of(*batch))
        optimizer.step()
        if schedule:
            schedule.step()
    return loss
