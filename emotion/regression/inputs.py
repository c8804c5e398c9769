"""A recording's feature streams as one normalised matrix on one clock."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from framescore.predictors.projection import Moments, Projection
from framescore.resample import align, nearest_valid
from framescore.stream import Grid, Stream

_CHUNK_VALUES = 2**22


class GatedProjection(Projection):
    """Gives the principal components twice: as they are, and signed by the first of them.

    A linear regressor on these has one set of weights at either end of the features' main axis. In
    speech that is vocal effort, and what marks pleasure in a lively voice is not what does in a
    subdued one.
    """

    gate: Tensor

    def __init__(self, width: int, components: int | None) -> None:
        super().__init__(width, components or width)
        self.register_buffer("gate", torch.tensor(0.0))
        self.outputs *= 2

    def fit(self, moments: Moments) -> None:
        super().fit(moments)
        assert self.axes is not None
        axis = (self.scale * self.axes[:, 0]).double()
        self.gate.copy_((axis @ moments.covariance @ axis).clamp_min(1e-12).rsqrt())

    def forward(self, rows: Tensor, limit: float | None = None) -> Tensor:
        components = super().forward(rows, limit)
        return torch.cat([components, components * (self.gate * components[..., :1]).tanh()], -1)


class FeatureMatrix:
    """Feature streams side by side, read in chunks.

    Args:
        streams: The first sets the clock.
        rate: Frames a second.
        standardise: Give each feature zero mean and unit variance over this recording.
        device: Where the chunks go.
    """

    def __init__(
        self, streams: Sequence[Stream], rate: Fraction, standardise: bool, device: torch.device
    ) -> None:
        self.grid = Grid(len(streams[0]), streams[0].rate, streams[0].start)
        if self.grid.rate != rate:
            self.grid = Grid.within(self.grid.extent, rate)
        self.streams = [align(stream, self.grid) for stream in streams]
        self.valid = np.logical_and.reduce([stream.valid for stream in self.streams])
        self.width, self.device = sum(len(stream.names) for stream in streams), device
        self._own: Projection | None = None
        if standardise and self.valid.any():
            own = Projection(self.width).to(device)
            own.fit(self.add_to(own.moments()))
            self._own = own

    def chunks(self) -> Iterator[Tensor]:
        """The valid frames, ``(frames, width)`` at a time."""
        step = max(1, _CHUNK_VALUES // self.width)
        for first in range(0, len(self.grid), step):
            rows = slice(first, first + step)
            values = np.hstack([s.values[rows] for s in self.streams], dtype=np.float32)
            chunk = torch.from_numpy(values[self.valid[rows]]).to(self.device)
            yield chunk if self._own is None else self._own(chunk)

    def add_to(self, moments: Moments) -> Moments:
        for chunk in self.chunks():
            moments.add(chunk)
        return moments

    def projected(self, projection: Callable[..., Tensor], limit: float | None) -> Tensor:
        """``(frames, components)``. A gap holds the nearest valid frame; there must be one."""
        present = torch.cat([projection(chunk, limit) for chunk in self.chunks()])
        if len(present) == len(self.valid):
            return present
        rows = (np.cumsum(self.valid) - 1)[nearest_valid(self.valid)]
        return present[torch.from_numpy(rows).to(self.device)]
