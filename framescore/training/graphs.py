"""A whole training step as one CUDA graph, for networks whose kernels cost less than a launch."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_WARM_UP_PASSES = 3


class StepGraph:
    """The forward pass, the backward pass and the update, recorded once for batches of one shape.

    Args:
        optimizer: A fused Adam or AdamW that has taken a step, so that its state exists.
        loss_of: From a batch to its loss. It must not read a tensor's value on the host.
        batch: An example of one. Nothing is learned from it.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        loss_of: Callable[..., Tensor],
        batch: Sequence[Tensor],
    ) -> None:
        self._optimizer = optimizer
        self._batch = [tensor.clone() for tensor in batch]
        self._rates = [torch.zeros((), device=batch[0].device) for _ in optimizer.param_groups]
        self._graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

        # Libraries set up their workspaces on first use, which cannot be recorded.
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_PASSES):
                optimizer.zero_grad()
                loss_of(*self._batch).backward()
        torch.cuda.current_stream().wait_stream(stream)
        optimizer.zero_grad()

        # A number would be recorded as a constant. Schedules and checkpoints keep their numbers.
        settings = [dict(group) for group in optimizer.param_groups]
        for group, rate in zip(optimizer.param_groups, self._rates, strict=True):
            group.update(lr=rate, capturable=True)
        with torch.cuda.graph(self._graph, stream=stream):
            loss = loss_of(*self._batch)
            loss.backward()
            optimizer.step()
        for group, before in zip(optimizer.param_groups, settings, strict=True):
            group.update(before)
        self._loss = loss.detach()

    def fits(self, batch: Sequence[Tensor]) -> bool:
        return [tensor.shape for tensor in batch] == [tensor.shape for tensor in self._batch]

    def step(self, batch: Sequence[Tensor]) -> Tensor:
        """Learn from a batch at the present rates. The next step overwrites the loss returned."""
        for recorded, tensor in zip(self._batch, batch, strict=True):
            recorded.copy_(tensor)
        for rate, group in zip(self._rates, self._optimizer.param_groups, strict=True):
            rate.fill_(group["lr"])
        self._graph.replay()
        return self._loss
