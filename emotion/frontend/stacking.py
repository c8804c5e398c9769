"""From 37 values a frame to the bottleneck network's 222 inputs."""

from torch import Tensor

from emotion.context import hamming_dct, pad_context, project_windows

CONTEXT_FRAMES = 11
COEFFICIENTS = 6
_BASIS = hamming_dct(CONTEXT_FRAMES, COEFFICIENTS)


def stack_front_end(features: Tensor, step: int = 1) -> Tensor:
    """Take the Hamming-DCT of each channel over 11 frames, repeating the edge frames.

    Args:
        features: ``(frames, channels)``, with the side's mean or level already subtracted.
        step: Give only every so many frames, from the first.

    Returns:
        ``(frames, channels * 6)``; coefficient k of channel c is column ``6 c + k``.
    """
    padded = pad_context(features, CONTEXT_FRAMES)
    return project_windows(padded, _BASIS.to(features), slice(None, None, step))
