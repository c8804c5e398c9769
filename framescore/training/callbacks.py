"""Trainer callbacks."""

import math
from copy import deepcopy
from typing import Any, Literal

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Callback

from framescore.errors import InputError, listing


class StopAtBest(Callback):
    """Stop when a validation metric no longer improves, and finish with its best weights.

    With no validation data, or while the metric is undefined, training simply goes on.

    Args:
        monitor: A logged metric, such as `val/auc`.
        patience: Validations without an improvement before stopping.
        mode: Whether higher or lower is better.
    """

    def __init__(
        self, monitor: str, patience: int = 5, mode: Literal["max", "min"] = "max"
    ) -> None:
        self.monitor, self.patience = monitor, patience
        self.sign = 1 if mode == "max" else -1
        self.best, self.waited = -math.inf, 0
        self.weights: dict[str, Any] = {}

    def on_validation_end(self, trainer: Trainer, model: LightningModule) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        if self.monitor not in trainer.callback_metrics:
            logged = listing(trainer.callback_metrics)
            raise InputError(f"StopAtBest watches {self.monitor}, but the metrics are {logged}.")
        value = self.sign * float(trainer.callback_metrics[self.monitor])
        if value > self.best:
            self.best, self.waited = value, 0
            self.weights = deepcopy(model.state_dict())
        elif not math.isnan(value):
            self.waited += 1
            trainer.should_stop |= self.waited >= self.patience

    def on_fit_end(self, trainer: Trainer, model: LightningModule) -> None:
        if self.weights:
            model.load_state_dict(self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "waited": self.waited, "weights": self.weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best, self.waited, self.weights = state["best"], state["waited"], state["weights"]
