"""Random changes that mimic another badge, worn another way."""

import torch
from torch import Tensor

_SMALL_TURN_RADIANS = 0.3  # about each axis, as a standard deviation
_MIXINGS_AT_ONCE = 8192  # making a batch's worth takes as long


class RandomMixing:
    """Turns and scales a batch's windows by ``random_mixing``."""

    def __init__(self, rotate: float, gain: float) -> None:
        self.rotate, self.gain, self._unused = rotate, gain, torch.empty(0)

    def __call__(self, windows: Tensor, runs: int) -> Tensor:
        """``(windows, frames, channels)``, in ``runs`` of consecutive ones that change alike."""
        if not (self.rotate or self.gain):
            return windows
        if len(self._unused) < runs:
            count = max(runs, _MIXINGS_AT_ONCE)
            made = random_mixing(count, windows.shape[2], self.rotate, self.gain)
            self._unused = made[torch.randperm(count)].to(windows)
        mixings, self._unused = self._unused[:runs].to(windows), self._unused[runs:]
        return (windows.reshape(runs, -1, windows.shape[2]) @ mixings).view(windows.shape)


def random_mixing(count: int, channels: int, rotate: float, gain: float) -> Tensor:
    """Matrices ``(count, channels, channels)`` that turn and scale a window's channels.

    Args:
        count: How many.
        channels: Every three are one sensor's axes, and all turn together. Any other number of
            channels is only scaled.
        rotate: If above 0, this share is turned uniformly over all rotations, and the rest by the
            small angles in which one wearer differs from another.
        gain: The standard deviation of the gain's logarithm.
    """
    mixing = torch.eye(channels).expand(count, -1, -1)
    if rotate and channels % 3 == 0:
        quaternion = torch.randn(count, 4)
        quaternion[round(rotate * count) :, 0] = 2 / _SMALL_TURN_RADIANS
        quaternion = torch.nn.functional.normalize(quaternion, dim=1)
        real, axis = quaternion[:, :1, None], quaternion[:, 1:, None]
        cross = torch.linalg.cross(axis.mT, torch.eye(3)[None])
        rotation = (2 * real**2 - 1) * torch.eye(3) + 2 * axis * axis.mT + 2 * real * cross
        mixing = torch.kron(torch.eye(channels // 3)[None], rotation.contiguous())
    return mixing * torch.exp(gain * torch.randn(count, 1, 1))
