"""Random changes that mimic another badge, worn another way."""

import torch
from torch import Tensor


def random_mixing(count: int, channels: int, rotate: bool, gain: float) -> Tensor:
    """Matrices ``(count, channels, channels)`` that turn and scale a window's channels.

    Args:
        count: How many.
        channels: Every three are one sensor's axes, and all turn together. Any other number of
            channels is only scaled.
        rotate: Whether to turn them, uniformly over all rotations.
        gain: The standard deviation of the gain's logarithm.
    """
    mixing = torch.eye(channels).expand(count, -1, -1)
    if rotate and channels % 3 == 0:
        quaternion = torch.nn.functional.normalize(torch.randn(count, 4), dim=1)
        real, axis = quaternion[:, :1, None], quaternion[:, 1:, None]
        cross = torch.linalg.cross(axis.mT, torch.eye(3)[None])
        rotation = (2 * real**2 - 1) * torch.eye(3) + 2 * axis * axis.mT + 2 * real * cross
        mixing = torch.kron(torch.eye(channels // 3)[None], rotation.contiguous())
    return mixing * torch.exp(gain * torch.randn(count, 1, 1))
