"""Which part of the network is trained when, and how fast."""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import torch
from torch import nn

_WARM_UP_SHARE = 0.1
_WEIGHT_DECAY = 0.3
# Adam moves every weight equally far, so a layer with more inputs than this gets a lower rate.
_FULL_RATE_INPUTS = 320
# Of the learning rate, for layers that have been trained before.
FINE_TUNING_RATE = 0.1


class Phase(IntEnum):
    UNTRAINED = 0
    FIRST = 1
    SECOND = 2
    JOINT = 3


class Schedule:
    """The steps of a fit, divided between the stages and the joint fine-tuning that ends it."""

    def __init__(self, steps: int, joint_share: float) -> None:
        staged = steps - math.floor(steps * joint_share)
        self.spans = {
            Phase.FIRST: range(math.ceil(staged / 2)),
            Phase.SECOND: range(math.ceil(staged / 2), staged),
            Phase.JOINT: range(staged, steps),
        }

    def phase(self, step: int) -> Phase:
        return max(phase for phase, span in self.spans.items() if span and step >= span.start)

    def rate(self, step: int) -> float:
        """The learning rate's factor: in each phase, a warm-up and then a straight line to 0."""
        phase = self.phase(step)
        done = min(1, (step - self.spans[phase].start + 0.5) / len(self.spans[phase]))
        peak = FINE_TUNING_RATE if phase == Phase.JOINT else 1
        return peak * min(done / _WARM_UP_SHARE, (1 - done) / (1 - _WARM_UP_SHARE))

    def optimizers(self, rates: dict[nn.Linear, float], adamw: Callable[..., Any]) -> Any:
        """AdamW on this schedule, from each layer's peak rate, for ``configure_optimizers``."""
        groups = [
            {
                "params": list(layer.parameters()),
                "lr": rate * min(1, _FULL_RATE_INPUTS / layer.in_features),
            }
            for layer, rate in rates.items()
        ]
        adam = adamw(groups, betas=(0.9, 0.98), weight_decay=_WEIGHT_DECAY)
        scheduler = torch.optim.lr_scheduler.LambdaLR(adam, lambda step: self.rate(step))
        return [adam], [{"scheduler": scheduler, "interval": "step"}]
