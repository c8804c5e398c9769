"""Batches for Lightning's loops, divided among the ranks."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from framescore.distributed import rank, shared_seed, world_size


class Batchable(Protocol):
    """Training items that can be fetched many at a time."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: Tensor) -> Any: ...


class ShuffledBatches:
    """This rank's batches, in an order set by the seed and the epoch, so a resumed fit repeats it.

    Every rank gets the same number, as DDP needs.
    """

    def __init__(self, items: Batchable, batch_size: int, epoch: Callable[[], int]) -> None:
        self.items, self.batch_size, self.epoch = items, batch_size, epoch
        self._items_a_rank = math.ceil(len(items) / world_size())
        self._served = self._resume_at = 0

    def __len__(self) -> int:
        return math.ceil(self._items_a_rank / self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        seed = shared_seed() * 100_003 + self.epoch()
        order = torch.randperm(len(self.items), generator=torch.Generator().manual_seed(seed))
        places = torch.arange(self._items_a_rank) * world_size() + rank()
        self._served, self._resume_at = self._resume_at, 0
        for index in order[places % len(order)].split(self.batch_size)[self._served :]:
            self._served += 1
            yield self.items[index]

    def state_dict(self) -> dict[str, int]:
        return {"served": self._served % len(self)}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._resume_at = state["served"] % len(self)


class SequentialBatches:
    """This rank's items, one a batch. Repeats fill a short share, and evaluation drops them."""

    def __init__(self, items: Sequence[Any]) -> None:
        places = range(rank(), math.ceil(len(items) / world_size()) * world_size(), world_size())
        self.items = [items[place % len(items)] for place in places]

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)
