"""From 37 values a frame to the bottleneck network's 222 inputs."""

from torch import Tensor

from emotion.context import hamming_dct, stack_context

CONTEXT_FRAMES = 11
COEFFICIENTS = 6


def stack_front_end(features: Tensor) -> Tensor:
    """Take the Hamming-DCT of each channel over 11 frames, repeating the edge frames.

    Args:
        features: ``(frames, channels)``, with the side's mean already subtracted.

    Returns:
        ``(frames, channels * 6)``; coefficient k of channel c is column ``6 c + k``.
    """
    return stack_context(features, hamming_dct(CONTEXT_FRAMES, COEFFICIENTS))
