"""Training windows cut from whole recordings with one index operation a batch."""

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


class Windows:
    """Equally long windows of several recordings, with a target each, held on one device.

    Args:
        pieces: For each recording, its padded frames ``(frames, channels)``, the first frame of
            each window ``(windows,)`` and the targets ``(windows, ...)``.
        length: Frames in a window.
        device: Where to keep them.
    """

    def __init__(
        self, pieces: Sequence[tuple[Tensor, Tensor, Tensor]], length: int, device: torch.device
    ) -> None:
        firsts, before = [], 0
        for frames, first, _ in pieces:
            if len(first) and not 0 <= first.min() <= first.max() <= len(frames) - length:
                raise ValueError("a window would reach into another recording")
            firsts.append(first + before)
            before += len(frames)
        frames = torch.cat([piece[0] for piece in pieces]).to(device)
        self._every_window = frames.unfold(0, length, 1).transpose(1, 2)
        self._firsts = torch.cat(firsts).to(device)
        self.targets = torch.cat([piece[2] for piece in pieces]).to(device)

    def __len__(self) -> int:
        return len(self._firsts)

    def __getitem__(self, index: Tensor) -> tuple[Tensor, Tensor]:
        """Windows ``(batch, length, channels)`` and their targets."""
        index = index.to(self._firsts.device, non_blocking=True)
        return self._every_window.index_select(0, self._firsts[index]), self.targets[index]


class ShuffledBatches:
    """This rank's batches, in an order set by the seed and the epoch, so a resumed fit repeats it.

    Every rank gets the same number, as DDP needs. They come ``joined`` at a time, and
    ``steps`` counts them singly.
    """

    def __init__(
        self, items: Batchable, batch_size: int, epoch: Callable[[], int], joined: int = 1
    ) -> None:
        self.items, self.batch_size, self.epoch = items, batch_size * joined, epoch
        self._items_a_rank = math.ceil(len(items) / world_size())
        self.steps = math.ceil(self._items_a_rank / batch_size)

    def __len__(self) -> int:
        return math.ceil(self._items_a_rank / self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        seed = shared_seed() * 100_003 + self.epoch()
        order = torch.randperm(len(self.items), generator=torch.Generator().manual_seed(seed))
        places = torch.arange(self._items_a_rank) * world_size() + rank()
        for index in order[places % len(order)].split(self.batch_size):
            yield self.items[index]
