"""Sharing work among DDP ranks. On one process each function does nothing."""

import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import torch.distributed as dist
from torch import Tensor

Item = TypeVar("Item")
_RANK_VARIABLES = ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
_LONGEST_WAIT = timedelta(days=20)


def _is_connected() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank() -> int:
    return dist.get_rank() if _is_connected() else 0


def world_size() -> int:
    return dist.get_world_size() if _is_connected() else 1


def shared_seed() -> int:
    """The run's `seed_everything`, for random choices that every rank must make alike."""
    return int(os.environ.get("PL_GLOBAL_SEED", "0"))


def is_rank_zero() -> bool:
    """Whether this is the process that prints and writes, even before the ranks have met."""
    if _is_connected():
        return rank() == 0
    return all(os.environ.get(name, "0") == "0" for name in _RANK_VARIABLES)


def say(text: str) -> None:
    if is_rank_zero():
        print(text, flush=True)


def destroy_process_group() -> None:
    """Close the ranks' connection, whose threads can otherwise abort the process as it exits."""
    if _is_connected():
        dist.barrier()
        dist.destroy_process_group()


class Launch(NamedTuple):
    """This process's place among those that `torchrun` or `srun` started, which need not meet.

    Attributes:
        rank: From 0 to before ``world_size``.
        local_rank: The same among those on this machine.
        sharing_cores: How many of them use the same cores. SLURM gives each its own.
    """

    rank: int = 0
    world_size: int = 1
    local_rank: int = 0
    sharing_cores: int = 1

    @classmethod
    def from_environment(cls) -> "Launch":
        # A batch script that runs no `srun` has SLURM_NTASKS too, but is a single process.
        for names in (
            ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"),
            ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"),
        ):
            if names[0] in os.environ and names[1] in os.environ:
                return cls(*(int(os.environ.get(n, d)) for n, d in zip(names, cls(), strict=False)))
        return cls()

    def wait_for_all(self) -> None:
        """Call it before exiting: `torchrun` kills the other ranks when one ends with an error."""
        if self.world_size > 1 and dist.is_torchelastic_launched():
            dist.init_process_group("gloo", timeout=_LONGEST_WAIT)
            destroy_process_group()


def shard(items: Sequence[Item]) -> Sequence[Item]:
    """This rank's share, which may be empty."""
    return items[rank() :: world_size()]


def sum_over_ranks(tensor: Tensor) -> Tensor:
    """Sum in place. The tensor must be contiguous and on the training device."""
    if _is_connected():
        dist.all_reduce(tensor)
    return tensor


def gather(items: Sequence[Item]) -> list[Item]:
    """Every rank's items, on every rank, in rank order. It also makes the ranks wait.

    Tensors among them must be on the CPU, or they would arrive on their sender's GPU.
    """
    if not _is_connected():
        return list(items)
    parts: list[Any] = [None] * world_size()
    dist.all_gather_object(parts, list(items))
    return [item for part in parts for item in part]


def barrier() -> None:
    """Wait for every rank."""
    gather([])
