"""Polyphase resampling of a stream of samples, between any two whole rates.

Each output sample is one dot product with the input around it, so the result does not depend on
how the input was cut into chunks.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from scipy.special import i0

from framescore.kernels import kernel

# About 70 dB of rejection, and flat to 93% of the lower rate's Nyquist frequency.
ZERO_CROSSINGS = 32
KAISER_BETA = 7.0
# An awkward pair of rates has thousands of phases; the nearest of this many is within -70 dB.
MAX_PHASES = 4096


def resample_chunks(chunks: Iterable[np.ndarray], rate: int, to_rate: int) -> Iterator[np.ndarray]:
    """Change the sampling rate of mono float32 chunks, with no delay.

    Output sample ``i`` lies at ``i / to_rate`` seconds, and ``n`` input samples give
    ``ceil(n * to_rate / rate)``. The signal is taken to be zero beyond its ends.
    """
    if rate == to_rate:
        yield from chunks
        return
    divisor = math.gcd(rate, to_rate)
    up, down = to_rate // divisor, rate // divisor
    filters = _phase_filters(up, down)
    reach = filters.shape[1] // 2
    pending = np.zeros(reach - 1, np.float32)
    position = 0  # of the next output within `pending`, in units of 1 / up input samples
    for chunk in _followed_by_zeros(chunks, reach):
        pending = np.concatenate([pending, chunk], dtype=np.float32)
        starts = len(pending) - 2 * reach + 1
        count = -((position - starts * up) // down)
        if count > 0:
            yield _apply_filters(pending, filters, position, up, down, count)
            consumed, position = divmod(position + count * down, up)
            pending = pending[consumed:]


def _followed_by_zeros(chunks: Iterable[np.ndarray], count: int) -> Iterator[np.ndarray]:
    yield from chunks
    yield np.zeros(count, np.float32)


@lru_cache(maxsize=4)
def _phase_filters(up: int, down: int) -> np.ndarray:
    """Kaiser-windowed sincs, ``(phases + 1, taps)``, for delays from 0 to 1 input sample."""
    stretch = max(1.0, down / up)
    reach = 16 * math.ceil(ZERO_CROSSINGS * stretch / 16)  # whole vector registers
    phases = min(up, math.ceil(MAX_PHASES / stretch))
    offsets = np.arange(1 - reach, reach + 1) - np.arange(phases + 1)[:, None] / phases
    filters = np.sinc(offsets / stretch) * i0(KAISER_BETA * np.sqrt(1 - (offsets / reach) ** 2))
    return (filters / filters.sum(axis=1, keepdims=True)).astype(np.float32)


@kernel(fastmath=True)
def _apply_filters(
    samples: np.ndarray, filters: np.ndarray, position: int, up: int, down: int, count: int
) -> np.ndarray:
    out = np.empty(count, np.float32)
    rows_per_phase = (len(filters) - 1) / up
    start, phase = divmod(position, up)
    whole_step, phase_step = divmod(down, up)
    for index in range(count):
        row = int(phase * rows_per_phase + 0.5)
        around = samples[start:]
        total = np.float32(0)
        for tap in range(filters.shape[1]):
            total += filters[row, tap] * around[tap]
        out[index] = total
        start += whole_step
        phase += phase_step
        if phase >= up:
            start += 1
            phase -= up
    return out
