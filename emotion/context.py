"""Temporal context: a frame's neighbours, projected on a few smooth functions of time."""

import math

import torch
from torch import Tensor


def hamming_dct(frames: int, coefficients: int) -> Tensor:
    """The first DCT-II functions under a symmetric Hamming window, ``(coefficients, frames)``."""
    position = torch.arange(frames, dtype=torch.float64) + 0.5
    order = torch.arange(coefficients, dtype=torch.float64)[:, None]
    window = torch.hamming_window(frames, periodic=False, dtype=torch.float64)
    return math.sqrt(2 / frames) * torch.cos(math.pi * order * position / frames) * window


def context_basis(frames: int, step: int = 1, coefficients: int | None = None) -> Tensor:
    """What to keep of a context of ``frames``, as ``(functions, frames)``.

    The current frame is number ``frames // 2``, so an even context has one more behind than ahead.

    Args:
        frames: The context's length.
        step: Keep every so many frames, counted from the current one.
        coefficients: Hamming-DCT coefficients of the kept frames. None stacks them as they are.
    """
    kept = torch.arange((frames // 2) % step, frames, step)
    if coefficients is None:
        functions = torch.eye(len(kept), dtype=torch.float64)
    else:
        functions = hamming_dct(len(kept), min(coefficients, len(kept)))
    return functions.new_zeros(len(functions), frames).index_copy_(1, kept, functions)


def pad_context(features: Tensor, context_frames: int) -> Tensor:
    """Repeat the first and last of ``(frames, channels)``, so that each has a whole context."""
    behind = context_frames // 2
    index = torch.arange(-behind, len(features) + context_frames - 1 - behind)
    return features[index.clamp(0, len(features) - 1).to(features.device)]


def project_windows(padded: Tensor, basis: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
    """The windows of ``padded`` that begin at ``rows``, as ``(rows, channels * functions)``."""
    return (padded.unfold(0, basis.shape[1], 1)[rows] @ basis.T).flatten(1)


def stack_context(features: Tensor, basis: Tensor) -> Tensor:
    """Project each channel's recent and coming frames onto a temporal basis.

    Args:
        features: ``(frames, channels)``.
        basis: ``(functions, context_frames)``, centred on the current frame.

    Returns:
        ``(frames, channels * functions)``, channel by channel.
    """
    return project_windows(pad_context(features, basis.shape[1]), basis.to(features))
