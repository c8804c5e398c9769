"""Whether an accelerometer lies unworn, from samples in an unknown unit.

A sensor at rest shows about 2 mg of noise, and the chest of someone who stands still 6 mg or more.
Both can be plain white noise, so only their size tells them apart, and that needs a yardstick:
gravity, the converter's offset or step, or else the usual units.
"""

from fractions import Fraction

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import binary_closing

from framescore.stream import Stream, frames_in

REASON = "the sensor lay still, as if not worn"
BLOCK_SECONDS = Fraction(1, 2)
STILL_BLOCKS = 60  # a resting wrist can hold one level for seconds

_BUMP_BLOCKS = 10  # movement this short between two still spells is a knock on the table
_MAX_SENSOR_CHANNELS = 13  # an inertial unit, with acceleration first; more are keypoints
# The largest deviation at rest: in g, in the length of an offset to mid-scale, and in steps.
_REST_G, _REST_OFFSETS, _REST_STEPS = 3.6e-3, 3.5e-4, 1.5
_MAX_FLICKER_G = 5e-3  # a person can stay within a few steps of a coarse converter
# The same without gravity, in g, m/s² and mg. The gaps are a still person in g, and in counts.
_REST_RANGES = ((0, 0.0036), (0.012, 0.036), (1.4, 2.4))


def unworn_samples(signal: Stream) -> np.ndarray:
    """A bool for each sample: it lies in a still spell, or the whole of a shorter file is still."""
    present = signal.values[signal.valid]
    length = min(len(present), max(2, frames_in(BLOCK_SECONDS, signal.rate)))
    unworn = np.zeros(len(signal), bool)
    if length < 2:
        return unworn
    count = len(present) // length
    summaries = summarise_blocks(present[: count * length].reshape(count, length, -1))
    width = min(count, STILL_BLOCKS)
    still = np.convolve(is_still(sliding_window_view(summaries, width, axis=0)), np.ones(width)) > 0
    still |= binary_closing(still, np.ones(_BUMP_BLOCKS + 1))
    unworn[signal.valid] = np.pad(still.repeat(length), (0, len(present) % length), "edge")
    return unworn


def summarise_blocks(blocks: np.ndarray) -> np.ndarray:
    """From ``(blocks, samples, channels)`` with nothing missing to ``(blocks, measures)``.

    The measures are the variance, half the mean squared difference, the smallest difference other
    than 0, the squared length of the mean, and the mean of each axis.
    """
    axes = blocks[..., :3] if blocks.shape[2] <= _MAX_SENSOR_CHANNELS else blocks[..., :1] * np.nan
    axes = np.ascontiguousarray(axes.swapaxes(1, 2))
    means, changes = axes.mean(axis=2, dtype=np.float64), np.abs(np.diff(axes))
    measures = [
        axes.var(axis=2, ddof=1).mean(axis=1),
        (changes**2).mean(axis=(1, 2)) / 2,
        changes.min(axis=(1, 2), where=changes > 0, initial=np.inf),
        (means**2).sum(axis=1),
    ]
    return np.column_stack([*measures, means])


def is_still(spells: np.ndarray) -> np.ndarray:
    """Whether each of ``(spells, measures, blocks)``, from `summarise_blocks`, is only noise."""
    variances, roughness, steps, squares = spells[:, :4].swapaxes(0, 1)
    means = spells[:, 4:]
    centre = means.mean(axis=2)
    size = np.linalg.norm(centre, axis=1)
    drift = (squares.mean(axis=1) - size**2).clip(0) / centre.shape[1]
    deviation, largest = np.sqrt(variances.mean(axis=1) + drift), variances.max(axis=1)
    step = np.nan_to_num(steps.min(axis=1), posinf=0)

    # Gravity on a table falls mostly on one axis, where a converter's offset lifts them all.
    has_offset = centre.min(axis=1) > centre.max(axis=1) / 2
    limit = size * np.where(has_offset, _REST_OFFSETS, _REST_G)
    has_gravity = ~has_offset & (size > 30 * step)
    flicker = np.minimum(_REST_STEPS * step, np.where(has_gravity, _MAX_FLICKER_G * size, np.inf))
    limit = np.maximum(limit, flicker)
    # A walk can be as large in m/s² as noise is in mg, but it is not steady white noise.
    only_noise = (roughness.mean(axis=1) > 0.7 * deviation**2) & (size < 20 * deviation)
    only_noise &= largest < 12 * variances.min(axis=1)
    only_noise &= np.any([(low < deviation) & (deviation < high) for low, high in _REST_RANGES], 0)
    calm = (np.sqrt(largest) <= 2 * limit) & (np.ptp(means, axis=2).max(axis=1) <= 4 * limit)
    return only_noise | (calm & (deviation <= limit))
