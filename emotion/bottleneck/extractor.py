"""A trained network as far as its second bottleneck, run quickly over a stream of frames."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from emotion.bottleneck.network import FIRST_REACH, SECOND_REACH, stack_offsets
from emotion.context import hamming_dct, project_windows
from emotion.frontend.stacking import COEFFICIENTS, CONTEXT_FRAMES
from framescore.chunks import padded_tiles

# Enough for the matrix products to reach their speed, while a layer's output stays in cache.
_TILE_FRAMES = 512
# Inputs get 7 bits, not 8: AVX2 adds pairs of products in 16 bits, which must not overflow.
_LEVELS = 127


class Extractor:
    """Both stages of a trained network, on the CPU.

    Args:
        weights: The `Encoder.plain_weights` of the stages, under ``first.`` and ``second.``.
        int8: Multiply the two square layers, four fifths of the work, in 8-bit integers if the
            processor has vector instructions for them.
    """

    def __init__(self, weights: Mapping[str, Tensor], int8: bool) -> None:
        int8 = int8 and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        self._first, self._second = (_Stage(weights, name, int8) for name in ("first", "second"))
        self._basis = hamming_dct(CONTEXT_FRAMES, COEFFICIENTS).float()

    def __call__(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Chunks of ``(frames, bottleneck_units)``, from the normalised front end's.

        The result is the same to the last bit, however the input is cut.
        """
        channels = self._first.inputs // COEFFICIENTS
        first = (
            self._first(project_windows(torch.from_numpy(tile[:, :channels]), self._basis))
            for tile in padded_tiles(chunks, _TILE_FRAMES, FIRST_REACH)
        )
        for tile in padded_tiles(first, _TILE_FRAMES, SECOND_REACH):
            yield self._second(stack_offsets(torch.from_numpy(tile)))


class _Stage:
    def __init__(self, weights: Mapping[str, Tensor], stage: str, int8: bool) -> None:
        self._lower, upper, self._bottleneck = (
            (weights[f"{stage}.{layer}.weight"], weights[f"{stage}.{layer}.bias"])
            for layer in ("lower", "upper", "bottleneck")
        )
        self._upper = _int8_layer(*upper) if int8 else lambda x: functional.linear(x, *upper)
        self.inputs = self._lower[0].shape[1]

    def __call__(self, inputs: Tensor) -> np.ndarray:
        hidden = self._upper(functional.linear(inputs, *self._lower).sigmoid_())
        return functional.linear(hidden.sigmoid_(), *self._bottleneck).numpy()


def _int8_layer(weight: Tensor, bias: Tensor) -> Callable[[Tensor], Tensor]:
    """An affine layer for inputs in [0, 1], which it overwrites, with a scale for each output."""
    steps = weight.abs().amax(dim=1).clamp_min(1e-30) / _LEVELS
    whole = (weight / steps[:, None]).round().to(torch.int8)
    packed = torch.ops.onednn.qlinear_prepack(whole, [_TILE_FRAMES, weight.shape[1]])
    quantised = packed, steps, torch.zeros(len(steps), dtype=torch.int64)
    plain_floats = 1.0, 0, torch.float32, "none", (), ""

    def layer(inputs: Tensor) -> Tensor:
        levels = inputs.mul_(_LEVELS).round_().to(torch.uint8)
        return torch.ops.onednn.qlinear_pointwise(
            levels, 1 / _LEVELS, 0, *quantised, bias, *plain_floats
        )

    return layer
