"""Sharing work among DDP ranks. On one process each function does nothing."""

import os
from collections.abc import Sequence
from typing import Any, TypeVar

import torch.distributed as dist
from lightning.pytorch.utilities import rank_zero_only
from torch import Tensor

Item = TypeVar("Item")


def rank() -> int:
    return dist.get_rank() if dist.is_available() and dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def shared_seed() -> int:
    """The run's `seed_everything`, for random choices that every rank must make alike."""
    return int(os.environ.get("PL_GLOBAL_SEED", "0"))


def is_rank_zero() -> bool:
    """Whether this is the process that prints and writes, even before the ranks have met."""
    return getattr(rank_zero_only, "rank", 0) == 0


def say(text: str) -> None:
    if is_rank_zero():
        print(text, flush=True)


def destroy_process_group() -> None:
    """Close the ranks' connection, whose threads can otherwise abort the process as it exits."""
    if world_size() > 1:
        dist.barrier()
        dist.destroy_process_group()


def shard(items: Sequence[Item]) -> Sequence[Item]:
    """This rank's share, which may be empty."""
    return items[rank() :: world_size()]


def sum_over_ranks(tensor: Tensor) -> Tensor:
    """Sum in place. The tensor must be contiguous and on the training device."""
    if world_size() > 1:
        dist.all_reduce(tensor)
    return tensor


def gather(items: Sequence[Item]) -> list[Item]:
    """Every rank's items, on every rank, in rank order. It also makes the ranks wait."""
    if world_size() == 1:
        return list(items)
    parts: list[Any] = [None] * world_size()
    dist.all_gather_object(parts, list(items))
    return [item for part in parts for item in part]
