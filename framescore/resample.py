"""Moving streams between clocks, with their masks."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
from scipy import ndimage

from framescore.errors import InputError
from framescore.stream import Grid, Stream, Timed, fraction

_FILTER_PERIODS = 8  # output frames on each side of the anti-aliasing filter
_SPLINE_REACH = 40  # frames, beyond which a spline's weights are below float64's precision
_PIECE_VALUES = 2**17  # that are filtered together, which stay in the processor's cache


def hold_missing(values: np.ndarray) -> np.ndarray:
    """Replace each missing value of ``(frames, channels)`` by its channel's nearest present one.

    Filters and context windows can then run over a gap, as they do over a recording's ends.
    The caller keeps the mask. A channel with no value at all stays missing.
    """
    missing = ~np.isfinite(values)
    if not missing.any():
        return values
    rows = missing.any(axis=1)
    if (rows == missing.all(axis=1)).all():
        return values[nearest_valid(~rows)]
    channels = zip(values.T, missing.T, strict=True)
    return np.stack([channel[nearest_valid(~gaps)] for channel, gaps in channels], axis=1)


def nearest_valid(valid: np.ndarray) -> np.ndarray:
    """For each frame, the index of the nearest valid one; the earlier of two equally near."""
    frames, present = np.arange(len(valid)), np.flatnonzero(valid)
    if not len(present):
        return frames
    return present[np.searchsorted((present[:-1] + present[1:]) / 2, frames)]


def resample(stream: Stream, rate: float | Fraction) -> Stream:
    """A signal at another rate, on whole multiples of the new period. An equal rate is kept."""
    if not rate > 0:
        raise InputError(f"`rate_hz` is {rate}, and must be above 0.")
    rate = fraction(rate)
    if rate == stream.rate:
        return stream
    return align(stream, Grid.within(stream.extent, rate), order=3)


def align(stream: Stream, like: Timed, order: int = 1) -> Stream:
    """A stream's values at the frame times of ``like``, filtered first if those are sparser.

    A frame is missing where most of what it covers is missing, or where it lies more than one
    frame, at the lower of the two rates, beyond the stream's first or last.

    Args:
        stream: What to move.
        like: The frame times wanted.
        order: 1 interpolates linearly; 3, by cubic splines, keeps more of a signal's band.
    """
    if (stream.rate, stream.start, len(stream)) == (like.rate, like.start, len(like)):
        return stream
    dtype = np.result_type(stream.values, np.float32)
    values = np.full((len(like), len(stream.names)), stream.outside, dtype)
    ratio = float(stream.rate / like.rate)
    reach = max(1.0, ratio)
    positions = like.positions_in(stream)
    inside = (positions >= -reach) & (positions <= len(stream) - 1 + reach)
    if len(stream) and inside.any():
        positions = positions[inside].clip(0, len(stream) - 1)
        given, found = np.asarray(stream.values, dtype), values[inside.argmax() :]
        held, margin = hold_missing(given), math.ceil(_FILTER_PERIODS * reach) + _SPLINE_REACH
        step = math.ceil(max(_PIECE_VALUES / given.shape[1], 16 * margin) / reach)
        for first in range(0, len(positions), step):
            some = positions[first : first + step]
            # From an even frame, since halves round to even.
            near = slice(max(0, int(some[0]) - margin) // 2 * 2, int(some[-1]) + margin)
            piece = _sample(held[near], ~np.isfinite(given[near]), some - near.start, ratio, order)
            found[first : first + len(some)] = piece
    return replace(stream, values=values, rate=like.rate, start=like.start)


def _sample(
    values: np.ndarray, missing: np.ndarray, positions: np.ndarray, ratio: float, order: int
) -> np.ndarray:
    """``values``, whose ``missing`` ones are held, at fractional frame numbers."""
    if ratio > 1.01:  # a clock's drift is no reason to filter
        values = _low_pass(values, ratio)
    if order == 1:
        left = positions.astype(np.int64)
        weight = (positions - left).astype(values.dtype)[:, None]
        before, after = values[left], values[np.minimum(left + 1, len(values) - 1)]
        sampled = before + weight * (after - before)
    else:
        spline = [
            ndimage.map_coordinates(channel, [positions], order=order, mode="nearest")
            for channel in values.T
        ]
        sampled = np.stack(spline, axis=1)
    if missing.any():
        covered = int(ratio) | 1
        share = ndimage.uniform_filter1d(missing.astype(np.float32), covered, axis=0)
        sampled[share[np.rint(positions).astype(np.int64)] > 0.5] = np.nan
    return sampled


def _low_pass(values: np.ndarray, ratio: float) -> np.ndarray:
    half = int(np.ceil(_FILTER_PERIODS * ratio))
    taps = np.sinc(0.9 / ratio * np.arange(-half, half + 1)) * np.kaiser(2 * half + 1, 5.0)
    return ndimage.correlate1d(values, taps / taps.sum(), axis=0, mode="nearest")


def span_mean(stream: Stream, like: Timed, span_seconds: float | Fraction) -> np.ndarray:
    """The mean of what is known in a span around each frame of ``like``, ``(frames, channels)``.

    It is missing where less than half of the span is known.
    """
    width = float(fraction(span_seconds) * stream.rate)
    begins = like.positions_in(stream) + 0.5 - width / 2
    edges = np.arange(len(stream) + 1)

    def integral(channel: np.ndarray, outside: float) -> np.ndarray:
        running = np.concatenate([[0], np.cumsum(channel, dtype=np.float64)])
        low, high = (
            np.interp(at, edges, running) + outside * (at - at.clip(0, len(stream)))
            for at in (begins, begins + width)
        )
        return high - low

    means = np.full((len(like), len(stream.names)), np.nan)
    for index, channel in enumerate(stream.values.T):
        known = np.isfinite(channel)
        amount = integral(known, float(np.isfinite(stream.outside)))
        total = integral(np.where(known, channel, 0), np.nan_to_num(stream.outside))
        np.divide(total, amount, out=means[:, index], where=amount >= width / 2 - 1e-6)
    return means
