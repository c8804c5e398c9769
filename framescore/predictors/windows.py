"""Windows cut from whole recordings with one index operation a batch."""

from collections.abc import Sequence

import torch
from torch import Tensor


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
