"""Random changes that mimic another badge, worn another way."""

import torch
from torch import Tensor

_SMALL_TURN_RADIANS = 0.3  # about each axis, as a standard deviation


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
