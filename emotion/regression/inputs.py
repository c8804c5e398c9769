"""A recording's feature streams as one normalised matrix on one clock."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from framescore.predictors.projection import Moments, Projection
from framescore.resample import align, nearest_valid
from framescore.stream import Grid, Stream

_CHUNK_VALUES, _LEAST_CHUNK_FRAMES = 2**19, 256


class Features(NamedTuple):
    """Consecutive frames as a regressor reads them, with gaps held.

    Attributes:
        components: ``(frames, channels)``.
        standardised: The same before PCA, on the CPU. Empty if no trees read it.
    """

    components: Tensor
    standardised: Tensor

    @property
    def nbytes(self) -> int:
        return self.components.nbytes + self.standardised.nbytes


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

    def components(self, standardised: Tensor) -> Tensor:
        components = super().components(standardised)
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
        self.width, self.device = sum(len(stream.names) for stream in streams), device
        self.chunk_frames = step = max(_LEAST_CHUNK_FRAMES, _CHUNK_VALUES // self.width)
        self.valid = np.ones(len(self.grid), bool)
        for stream in self.streams:
            for first in range(0, len(self.grid), step):
                self.valid[first : first + step] &= stream.cut(first, first + step).valid
        self._own: Projection | None = None
        if standardise and self.valid.any():
            own = Projection(self.width).to(device)
            own.fit(self.add_to(own.moments()))
            self._own = own

    @cached_property
    def held(self) -> np.ndarray:
        """For each frame, the number of the nearest valid one, which fills it if it is a gap."""
        return nearest_valid(self.valid)

    def chunks(self, frames: np.ndarray) -> Iterator[Tensor]:
        """The frames of these numbers, ``(frames, width)`` at a time."""
        for first in range(0, len(frames), self.chunk_frames):
            rows = frames[first : first + self.chunk_frames]
            values = np.hstack([s.values[rows] for s in self.streams], dtype=np.float32)
            chunk = torch.from_numpy(values).to(self.device)
            yield chunk if self._own is None else self._own(chunk)

    def add_to(self, moments: Moments) -> Moments:
        for chunk in self.chunks(np.flatnonzero(self.valid)):
            moments.add(chunk)
        return moments
