"""Standardisation and PCA, fitted from moments that add up over recordings and ranks."""

import torch
from torch import Tensor, nn

from framescore.distributed import sum_over_ranks

_BLOCK_ROWS = 16384


class Moments:
    """Count, mean and variance of rows, and their covariance if ``full``, in float64."""

    def __init__(self, width: int, full: bool = False, device: torch.device | None = None) -> None:
        self.full = full
        self.count = torch.zeros((), dtype=torch.float64, device=device)
        self._sum = self.count.new_zeros(width)
        self._squares = self.count.new_zeros((width, width) if full else (width,))

    def add(self, rows: Tensor) -> None:
        """Take in ``(rows, width)``, with nothing missing."""
        for block in rows.split(_BLOCK_ROWS):
            block = block.to(self._sum.device).double()
            self.count += len(block)
            self._sum += block.sum(0)
            self._squares += block.T @ block if self.full else block.square().sum(0)

    def reduce(self) -> "Moments":
        """Add the other ranks' rows. Call it once, on every rank."""
        for total in (self.count, self._sum, self._squares):
            sum_over_ranks(total)
        return self

    @property
    def mean(self) -> Tensor:
        return self._sum / self.count

    @property
    def variance(self) -> Tensor:
        squares = self._squares.diagonal() if self.full else self._squares
        return (squares / self.count - self.mean.square()).clamp_min(0)

    @property
    def covariance(self) -> Tensor:
        return self._squares / self.count - torch.outer(self.mean, self.mean)


class Projection(nn.Module):
    """Centres ``(..., width)``, optionally standardises, and optionally keeps ``components``."""

    mean: Tensor
    scale: Tensor
    axes: Tensor | None

    def __init__(
        self,
        width: int,
        components: int | None = None,
        standardise: bool = True,
        whiten: bool = False,
    ) -> None:
        super().__init__()
        self.standardise, self.whiten = standardise, whiten
        self.outputs = min(components or width, width)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("axes", torch.eye(width, self.outputs) if components else None)

    def moments(self) -> Moments:
        """An empty accumulator of what ``fit`` needs."""
        return Moments(len(self.mean), full=self.axes is not None, device=self.mean.device)

    def fit(self, moments: Moments) -> None:
        self.mean.copy_(moments.mean)
        if self.standardise:
            deviation = moments.variance.sqrt()
            # What did not vary in training carries no information, whatever it does later.
            varies = deviation > 1e-6 * moments.mean.abs()
            self.scale.copy_(torch.where(varies, 1 / deviation, 0))
        if self.axes is not None:
            scale = self.scale.double()
            variances, axes = torch.linalg.eigh(moments.covariance * torch.outer(scale, scale))
            kept = self.axes.shape[1]
            variances, axes = variances.flip(0)[:kept], axes.flip(1)[:, :kept]
            # An axis's sign is arbitrary: fix it, so that every device gives the same features.
            axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
            if self.whiten:
                axes = axes * torch.where(variances > 1e-9 * variances[0], variances.rsqrt(), 0)
            self.axes.copy_(axes)

    def standardised(self, rows: Tensor, limit: float | None = None) -> Tensor:
        """The rows before PCA, squashed smoothly into +-``limit`` if it is given."""
        rows = (rows - self.mean) * self.scale
        return torch.tanh(rows / limit) * limit if limit else rows

    def components(self, standardised: Tensor) -> Tensor:
        axes = self.axes
        return standardised if axes is None else standardised @ axes.to(standardised.dtype)

    def forward(self, rows: Tensor, limit: float | None = None) -> Tensor:
        return self.components(self.standardised(rows, limit))
