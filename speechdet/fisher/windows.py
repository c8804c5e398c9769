"""Windows of trajectories, cut into time cells that share their descriptors."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from framescore.stream import Bags
from speechdet.fisher.statistics import batch_slices, chunk_rows

Cells = Sequence[Sequence[float]]
CHUNKS_A_BATCH = 6  # small batches waste work, since neighbours both read their shared context
ROWS_A_CELL = 32  # a cell's blocks take about the memory of this many descriptors


class WindowBatch(NamedTuple):
    """A batch of windows. Every cell is a run of pieces, and each piece is stored once.

    Attributes:
        descriptors: ``(rows, columns)``, as cached.
        offsets: ``(pieces + 1,)``; piece i is ``descriptors[offsets[i]:offsets[i + 1]]``.
        spans: ``(windows, cells, 2)``, each cell's first piece and the one after its last.
        seen_seconds: ``(windows, cells)``, for how long the person was in view.
    """

    descriptors: Tensor
    offsets: Tensor
    spans: Tensor
    seen_seconds: Tensor

    def to(self, device: torch.device) -> "WindowBatch":
        return WindowBatch(*(part.to(device) for part in self))


class Timeline:
    """Finds the cells of a recording's windows.

    Args:
        bags: the recording's trajectories.
        cells: each cell's start and end, in seconds from its window's centre.
    """

    def __init__(self, bags: Bags, cells: Cells) -> None:
        self.bags = bags
        self._cells = np.asarray(cells, dtype=float)
        self._seen_before = np.concatenate([[0], np.cumsum(bags.valid)])

    def seen_share(self, centres: np.ndarray, seconds: float) -> np.ndarray:
        """The share of the `seconds` around each centre in which the person was in view."""
        frames = self._frames(centres[:, None] + [-seconds / 2, seconds / 2])
        return self._seen(frames) / np.maximum(1, np.diff(frames)[:, 0])

    def batches(self, centres: np.ndarray, device: torch.device) -> Iterator[WindowBatch]:
        """Cut windows at ascending centres, in batches of bounded size."""
        edges = self._frames(centres[:, None] + [self._cells.min(), self._cells.max()])
        first, stop = self.bags.offsets[edges.clip(0, len(self.bags))].T
        new_rows = stop - np.maximum(first, np.concatenate([[0], stop[:-1]]))
        sizes = torch.from_numpy(new_rows + ROWS_A_CELL * len(self._cells))
        for run in batch_slices(sizes, CHUNKS_A_BATCH * chunk_rows(device)):
            yield self.cut(centres[run]).to(device)

    def cut(self, centres: np.ndarray) -> WindowBatch:
        """Read the windows around `centres`, which are seconds on the recording's clock."""
        frames = self._frames(centres[:, None, None] + self._cells).clip(0, len(self.bags))
        # A cell with the person out of view would pass for a still one, so it spans the window.
        whole = np.stack([frames[..., 0].min(1), frames[..., 1].max(1)], axis=1)
        frames = np.where(self._seen(frames)[..., None] > 0, frames, whole[:, None])

        edges, spans = np.unique(frames, return_inverse=True)
        opened, closed = (
            np.bincount(ends, minlength=len(edges)) for ends in spans.reshape(-1, 2).T
        )
        covered = np.cumsum(opened - closed)[:-1] > 0
        firsts = self.bags.offsets[edges[:-1]]
        sizes = np.diff(self.bags.offsets[edges]) * covered
        offsets = np.concatenate([[0], np.cumsum(sizes)])
        rows = np.arange(offsets[-1]) + np.repeat(firsts - offsets[:-1], sizes)
        seen_seconds = (self._seen(frames) / float(self.bags.rate)).astype(np.float32)
        parts = (self.bags.values[rows], offsets, spans.reshape(frames.shape), seen_seconds)
        return WindowBatch(*(torch.from_numpy(np.asarray(part)) for part in parts))

    def _frames(self, times: np.ndarray) -> np.ndarray:
        """The first frame whose centre is at or after each time."""
        positions = (times - float(self.bags.start)) * float(self.bags.rate)
        return np.ceil(positions.round(3)).astype(np.int64)  # seconds from 1970 are that coarse

    def _seen(self, frames: np.ndarray) -> np.ndarray:
        """The number of valid frames in ``(..., 2)`` ranges."""
        return np.diff(self._seen_before[frames.clip(0, len(self.bags))])[..., 0]


def join(batches: Sequence[WindowBatch]) -> WindowBatch:
    """Make one batch of several."""
    descriptors, offsets, spans, seen_seconds = zip(*batches, strict=True)
    sizes = [part.diff() for part in offsets]
    pieces_before = np.cumsum([0, *map(len, sizes[:-1])]).tolist()
    return WindowBatch(
        torch.cat(descriptors),
        torch.cat([offsets[0][:1], *sizes]).cumsum(0),
        torch.cat([part + before for part, before in zip(spans, pieces_before, strict=True)]),
        torch.cat(seen_seconds),
    )
