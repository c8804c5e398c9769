"""Find the beats in one ECG lead of any gain and polarity, and the stretches that hold none."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.ndimage import (
    binary_closing,
    maximum_filter1d,
    median_filter,
    minimum_filter1d,
    uniform_filter1d,
)
from scipy.signal import butter, find_peaks, sosfiltfilt

from framescore.resample import hold_missing, resample
from framescore.stream import Stream, stretches

RATE_HZ = 100
BAND_HZ = (3, 27)
SHORTEST_INTERVAL_SECONDS = 0.25
LONGEST_INTERVAL_SECONDS = 2.5

_BAND_PASS = butter(3, BAND_HZ, "bandpass", fs=RATE_HZ, output="sos")
_AVERAGED_RATE_HZ = 120
_QRS_SAMPLES = 9
_BEAT_SAMPLES = 41
_BLOCK_SAMPLES = RATE_HZ // 2
_T_WAVE_SAMPLES = 45
_BRIDGED_SAMPLES = 4  # a dropout this short cannot hide a beat

# Shares of the height of the beats nearby.
_BEAT_THRESHOLD = 0.4
_OVERDUE_BEAT_THRESHOLD = 0.2
_ARTEFACT_THRESHOLD = 4.0

_MIN_LIKENESS = 0.8  # noise that is lined up on its peaks reaches about 0.6
# The usual log ratio of successive intervals: about 0.2 in atrial fibrillation, 0.6 for static.
_MAX_IRREGULARITY, _RHYTHM_BEATS = 0.35, 61
_MIN_RUN_BEATS = 12
_MIN_CONTRAST = 2.0  # over the quiet between beats, which mains hum lacks
_MIN_SHARE_OF_USUAL_HEIGHT = 0.1
_MIN_CONVERTER_STEPS = 1.5  # a dead sensor's last bit flickers, always in the same shape


@dataclass(frozen=True, eq=False)
class Heartbeats:
    """What `find_heartbeats` makes of a lead.

    Attributes:
        seconds: ``(beats,)`` times of the R peaks, on the signal's clock.
        unbroken: ``(beats - 1,)`` whether the sensor worked from each beat to the next.
        waveform: the lead at 100 Hz and 3-27 Hz, turned and scaled so that the median R peak
            is +1; NaN where the sensor did not work.
    """

    seconds: NDArray[np.float64]
    unbroken: NDArray[np.bool_]
    waveform: Stream


def find_heartbeats(signal: Stream) -> Heartbeats:
    """Find beats in one channel of ECG at any rate.

    A beat is a burst of steep slopes that stands out locally and looks like the beats around it.
    Every threshold is a ratio, and none looks at the sign.
    """
    lead = _at_working_rate(signal)
    samples, missing = lead.values, ~lead.valid
    waveform = replace(lead, values=np.full(samples.shape, np.nan, np.float32))
    nothing = Heartbeats(np.zeros(0), np.zeros(0, bool), waveform)
    if np.count_nonzero(~missing) < LONGEST_INTERVAL_SECONDS * RATE_HZ:
        return nothing
    held = hold_missing(samples)[:, 0]
    filtered = sosfiltfilt(_BAND_PASS, held - held[0])
    slope_power = uniform_filter1d(np.gradient(filtered) ** 2, _QRS_SAMPLES)
    steepness = np.sqrt(np.maximum(slope_power, 0))
    peaks, level = _pick_peaks(filtered, steepness)
    if len(peaks) < 3:
        return nothing
    shapes = sliding_window_view(np.pad(filtered, _BEAT_SAMPLES // 2), _BEAT_SAMPLES)
    positions, heights = _locate_r_peaks(shapes[peaks], peaks)
    peaks = np.clip(np.rint(positions).astype(np.intp), 0, len(samples) - 1)
    genuine = _are_genuine(shapes[peaks], steepness, peaks, level)
    height = np.median(heights[genuine]) if genuine.sum() >= 3 else 0
    if abs(height) <= _MIN_CONVERTER_STEPS * _smallest_step(signal.values[:, 0]):
        return nothing
    faults = minimum_filter1d(missing, _BRIDGED_SAMPLES + 1)
    faults[peaks[~genuine]] = True
    working = _working_spans(peaks[genuine], faults)
    lengths = np.diff(peaks[genuine], prepend=0, append=len(samples))
    np.divide(filtered, height, waveform.values[:, 0], where=np.repeat(working, lengths))
    return Heartbeats(float(lead.start) + positions[genuine] / RATE_HZ, working[1:-1], waveform)


def _at_working_rate(signal: Stream) -> Stream:
    # Averaging first spares most of the filtering, and all but nulls what would alias.
    group = signal.rate // _AVERAGED_RATE_HZ
    if 1 < group <= len(signal):
        groups = signal.values[: len(signal) // group * group].reshape(-1, group)
        means = groups @ np.full((group, 1), 1 / group, groups.dtype)
        signal = Stream(means, signal.rate / group, signal.start + (group - 1) / (2 * signal.rate))
    return resample(signal, RATE_HZ)


def _smallest_step(samples: NDArray[np.floating]) -> float:
    steps = np.abs(np.diff(samples))
    return np.min(steps, where=steps > 0, initial=np.inf)


def _pick_peaks(
    filtered: NDArray[np.float64], steepness: NDArray[np.float64]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Indices of the likely QRS complexes, and the usual steepness of those near each."""
    # Any 2.5 s holds a beat, and the median over 10 s ignores a few artefacts.
    blocks = np.maximum.reduceat(steepness, np.arange(0, len(steepness), _BLOCK_SAMPLES))
    levels = median_filter(maximum_filter1d(blocks, 5), 21)
    peaks, _ = find_peaks(steepness, distance=SHORTEST_INTERVAL_SECONDS * RATE_HZ)
    level, height = levels[peaks // _BLOCK_SAMPLES], steepness[peaks]
    # A T wave can be as tall as the R peak before it, but it is blunter.
    around = peaks[:, None] + np.arange(_QRS_SAMPLES) - _QRS_SAMPLES // 2
    sharpness = np.abs(np.diff(filtered.take(around, mode="clip"), 2)).max(axis=1)
    height[1:][(np.diff(peaks) < _T_WAVE_SAMPLES) & (sharpness[1:] < sharpness[:-1] / 2)] = 0
    chosen = height > _BEAT_THRESHOLD * level
    beats = np.flatnonzero(chosen)
    intervals = np.diff(peaks[beats])
    for gap in np.flatnonzero(intervals > 1.6 * median_filter(intervals, 9)):
        between = np.arange(beats[gap] + 1, beats[gap + 1])
        if len(between):
            best = between[height[between].argmax()]
            chosen[best] = height[best] > _OVERDUE_BEAT_THRESHOLD * level[best]
    return peaks[chosen], level[chosen]


def _locate_r_peaks(
    shapes: NDArray[np.float64], peaks: NDArray[np.intp]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each complex's tip, in the lead's dominant direction: fractional index and signed height."""
    reach = _QRS_SAMPLES // 2 + 2
    near = shapes[:, _BEAT_SAMPLES // 2 - reach : _BEAT_SAMPLES // 2 + reach + 1]
    highest, lowest = near.max(axis=1), near.min(axis=1)
    polarity = 1 if (highest + lowest > 0).mean() >= 0.5 else -1
    near = polarity * near
    tip = near[:, 1:-1].argmax(axis=1) + 1
    before, at, after = (near[np.arange(len(near)), tip + step] for step in (-1, 0, 1))
    # A parabola through three samples: 10 ms steps would swamp a calm heart's variability.
    bend = 2 * at - before - after
    shift = np.divide(after - before, 2 * bend, np.zeros(len(near)), where=bend > 0)
    return peaks - reach + tip + np.clip(shift, -0.5, 0.5), polarity * at


def _are_genuine(
    shapes: NDArray[np.float64],
    steepness: NDArray[np.float64],
    peaks: NDArray[np.intp],
    level: NDArray[np.float64],
) -> NDArray[np.bool_]:
    """Tell beats from the peaks of noise, hum, a flat line or a jolt."""
    norms = np.linalg.norm(shapes, axis=1, keepdims=True)
    unit = np.divide(shapes, norms, np.zeros_like(shapes), where=norms > 0)
    likeness = np.zeros(len(peaks))
    for lag in (1, 2):  # two, since ectopic beats can alternate with normal ones
        correlation = np.einsum("ij,ij->i", unit[lag:], unit[:-lag])
        likeness[lag:] = np.maximum(likeness[lag:], correlation)
        likeness[:-lag] = np.maximum(likeness[:-lag], correlation)
    rest = np.minimum.reduceat(steepness, peaks)
    genuine = (
        (median_filter(likeness, 7) > _MIN_LIKENESS)
        & (_irregularity(peaks) < _MAX_IRREGULARITY)
        & (level > _MIN_CONTRAST * median_filter(rest, 7))
        & (steepness[peaks] < _ARTEFACT_THRESHOLD * level)
    )
    # Noise passes for a few beats now and then.
    for first, stop in stretches(binary_closing(genuine, np.ones(3)) | genuine):
        genuine[first:stop] &= stop - first >= min(_MIN_RUN_BEATS, len(peaks) // 2)
    if not genuine.any():
        return genuine
    return genuine & (level > _MIN_SHARE_OF_USUAL_HEIGHT * np.quantile(level[genuine], 0.9))


def _irregularity(peaks: NDArray[np.intp]) -> NDArray[np.float64]:
    """The usual log ratio of intervals near each peak, in the ectopic pattern that fits best."""
    intervals = np.log(np.diff(peaks, append=2 * peaks[-1] - peaks[-2]).clip(1))
    changes = (np.abs(intervals - np.roll(intervals, lag)) for lag in range(1, 5))
    return np.min([median_filter(change, _RHYTHM_BEATS) for change in changes], axis=0)


def _working_spans(beats: NDArray[np.intp], faults: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether the sensor worked before the first beat, between each two, and after the last."""
    edges = np.concatenate([[0], beats, [len(faults)]])
    fault_counts = np.diff(np.searchsorted(np.flatnonzero(faults), edges))
    return (fault_counts == 0) & (np.diff(edges) <= LONGEST_INTERVAL_SECONDS * RATE_HZ)
