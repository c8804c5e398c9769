"""A window's power spectrum, summed over its axes, so it is the same however the badge hangs."""

import math

import torch
from torch import Tensor, nn

SPECTRAL_UNITS = 64
_FLOOR = 1e-5  # in the recording's variance: about where a sensor's noise lies


class SpectralBranch(nn.Module):
    """One layer on ``log_power``, to ``(batch, SPECTRAL_UNITS)``."""

    waves: Tensor

    def __init__(self, frames: int) -> None:
        super().__init__()
        # At this size a matrix product is quicker than an FFT.
        transform = torch.fft.rfft(torch.diag(torch.hann_window(frames, periodic=False)))[:, 1:]
        waves = torch.cat([transform.real, transform.imag], dim=1) / math.sqrt(frames)
        self.register_buffer("waves", waves, persistent=False)
        self.layer = nn.Linear(frames // 2, SPECTRAL_UNITS)

    def log_power(self, windows: Tensor) -> Tensor:
        """``(batch, frames, channels)`` with no mean to ``(batch, frames // 2)``."""
        parts = windows.mT.flatten(0, 1) @ self.waves
        return (
            parts.square().view(len(windows), -1, self.layer.in_features).sum(1).add(_FLOOR).log()
        )

    def forward(self, log_power: Tensor) -> Tensor:
        return self.layer(log_power / 2 + 2.5).relu_()  # roughly standardised
