"""Where a skin conductance sensor had no contact, in any unit."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
from scipy.ndimage import maximum_filter1d

from emotion.features.windows import window_mean, window_moments, window_range, window_width
from framescore.resample import hold_missing, resample
from framescore.stream import Stream, stretches

REASON = "the sensor had no contact with the skin"

# Faster input is filtered, so that mains hum on good contact is not taken for noise.
_RATE_HZ = Fraction(16)
_FLAT_SECONDS = 60  # living skin never holds one value so long
_NOISE_SECONDS, _NOISE_LAG_SECONDS, _MIN_NOISE_SAMPLES = 10, 0.5, 21
_MAX_NOISE_SHARE = 0.08  # of the level; skin moves by 0.03 in that lag at most, and smoothly
_OPEN_SHARE = 0.01  # of the recording's high level
_EDGE_SECONDS, _MIN_JUMP_SHARE = 2, 0.25  # an electrode comes off in that time, by that much of it


def lost_samples(raw: Stream) -> np.ndarray:
    """A bool for each sample of one channel: it is stuck, is noise around 0, or dropped out."""
    width = window_width(_FLAT_SECONDS, float(raw.rate))
    low, high = window_range(np.nan_to_num(hold_missing(raw.values))[:, 0], width)
    lost = maximum_filter1d(low == high, width)
    unstuck = np.where(lost[:, None], np.float32("nan"), raw.values)
    slow = resample(replace(raw, values=unstuck), min(raw.rate, _RATE_HZ))
    if slow.valid.any():
        values, rate = hold_missing(slow.values)[:, 0].astype(np.float64), float(slow.rate)
        open_circuit = _open_circuit(values, rate)
        open_circuit = maximum_filter1d(open_circuit, window_width(2 * _EDGE_SECONDS, rate))
        lost |= open_circuit[raw.positions_in(slow).round().astype(int).clip(0, len(slow) - 1)]
    return lost & raw.valid


def _open_circuit(values: np.ndarray, rate_hz: float) -> np.ndarray:
    """Stretches near 0 that begin and end more abruptly than skin can dry, or are long noise."""
    lowest, usual = np.quantile(values, [0.01, 0.9])
    limit, edge = _OPEN_SHARE * usual, max(1, round(_EDGE_SECONDS * rate_hz))
    noise = _is_noise(values, rate_hz, lowest)
    # In a signal that was centred, 0 is a level like any other.
    lost = noise | ((np.abs(values) <= limit) & (lowest >= -limit))
    for first, stop in stretches(lost):
        sides = values[max(0, first - edge) : first], values[stop : stop + edge]
        abrupt = all(side.max() > _MIN_JUMP_SHARE * usual for side in sides if len(side))
        lost[first:stop] = abrupt or noise[first:stop].sum() > _FLAT_SECONDS * rate_hz
    return lost


def _is_noise(values: np.ndarray, rate_hz: float, lowest: float) -> np.ndarray:
    """Samples of any window whose changes are uncorrelated, and large compared with its level."""
    width = max(window_width(_NOISE_SECONDS, rate_hz), _MIN_NOISE_SAMPLES)
    lag = max(1, round(_NOISE_LAG_SECONDS * rate_hz))
    changes = np.abs(values - np.pad(values, (lag, 0), "reflect")[: len(values)])
    level, deviation, _, _ = window_moments(values, width)
    power, size = window_mean(changes**2, width), window_mean(changes, width)
    # Independent samples differ by twice their variance.
    noise = (power > 1.5 * deviation**2) & (size > _MAX_NOISE_SHARE * np.abs(level))
    return maximum_filter1d(noise & (lowest > -5 * deviation), width)
