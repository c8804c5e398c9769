"""Heart rate, its variability and the waveform's statistics, from one ECG lead."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft, rfftfreq
from scipy.ndimage import median_filter
from scipy.signal import butter, sosfiltfilt

from emotion.features.heartbeats import BAND_HZ, RATE_HZ, Heartbeats, find_heartbeats
from emotion.features.windows import window_mean, window_moments, window_slope, window_width
from framescore.errors import InputError
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.resample import align, hold_missing
from framescore.stream import Grid, Stream, fraction
from framescore.tables.signals import read_signal

MIN_SAMPLE_RATE_HZ = 40
VARIABILITY_SECONDS = 10
RHYTHM_POWER_SECONDS = 30
NO_HEARTBEAT = "the lead showed no heartbeat"

_BAND_EDGES_HZ = range(BAND_HZ[0], BAND_HZ[1], 2)
_LEVELS = (
    *("heart_rate_bpm", "log_rmssd", "log_lf", "log_hf", "log_lf_over_hf"),
    *("mean_magnitude", "std", "skewness", "kurtosis"),
    *("zero_crossings_hz", "length_density", "non_stationarity"),
    *("spectral_entropy", "spectral_slope", "mean_frequency_hz"),
    *(f"log_share_{low}_{low + 2}_hz" for low in _BAND_EDGES_HZ),
)
NAMES = (*_LEVELS, *(f"{name}_delta" for name in _LEVELS))

# Statistics over seconds change slowly, so they are computed at this rate and interpolated.
_STATISTICS_HZ = 5
_CHUNK_FRAMES = 6000
_FILTER_REACH = 64  # frames of statistics that a 1 Hz output frame depends on
_MAX_INTERVAL_CHANGE = 0.25  # from the local median; more is an ectopic, missed or false beat
_MAX_WAVEFORM = 3  # in R peaks, so that one spike cannot rule a window
_RESOLUTION_MS = 1.0


@dataclass(frozen=True)
class EcgFeatures(Source):
    """27 measures of the heartbeat and their change a second, whatever the lead's unit or polarity.

    Frames are missing where the sensor shows no heartbeat.

    Args:
        rate_hz: Frames a second.
        window_seconds: The span of the heart rate, the waveform's statistics and the changes.
    """

    rate_hz: float = 25
    window_seconds: float = 4

    roles = ("ecg",)
    version = 2

    def __post_init__(self) -> None:
        if not (1 <= self.rate_hz <= 1000 and 2 <= self.window_seconds <= 60):
            raise InputError(
                f"EcgFeatures: rate_hz is {self.rate_hz} and window_seconds {self.window_seconds}, "
                "expected 1 to 1000 Hz and 2 to 60 s."
            )

    def read(self, recording: Recording) -> Iterator[Stream]:
        file = recording.files["ecg"]
        signal = read_signal(file, one_channel=True)
        if signal.rate < MIN_SAMPLE_RATE_HZ:
            raise InputError(
                f"{file.path}: {float(signal.rate):.4g} samples a second, expected a raw ECG of at "
                f"least {MIN_SAMPLE_RATE_HZ}. If its times are not in seconds, set "
                "`--data.tables.ecg.time_unit`."
            )
        yield from self.describe(signal)

    def describe(self, signal: Stream) -> Iterator[Stream]:
        """Yield consecutive chunks of features for one channel of ECG at any rate."""
        grid = Grid.within(signal.extent, fraction(self.rate_hz))
        beats = find_heartbeats(signal)
        values = _measure(beats, self.window_seconds)
        measured = Stream(values, Fraction(_STATISTICS_HZ), beats.waveform.start, NAMES)
        for first in range(0, len(grid), _CHUNK_FRAMES):
            frames, start = min(_CHUNK_FRAMES, len(grid) - first), grid.start + first / grid.rate
            chunk = Grid(frames, grid.rate, start)
            begin, end = chunk.positions_in(measured)[[0, -1]].astype(int)
            features = align(measured.cut(begin - _FILTER_REACH, end + _FILTER_REACH), chunk)
            nearest = chunk.positions_in(signal).round().astype(int).clip(0, len(signal) - 1)
            lost = signal.valid[nearest] & ~features.valid
            yield replace(features, reason=NO_HEARTBEAT if lost.any() else "")


def _measure(beats: Heartbeats, window_seconds: float) -> np.ndarray:
    """All 54 values at `_STATISTICS_HZ`, from the waveform's first sample."""
    hop, working = RATE_HZ // _STATISTICS_HZ, beats.waveform.valid
    valid = working[::hop]
    values = np.full((len(valid), len(NAMES)), np.nan, np.float32)
    intervals, normal = _intervals(beats)
    if normal.sum() < 2:
        return values
    width = window_width(window_seconds, _STATISTICS_HZ)
    beat_seconds = beats.seconds - float(beats.waveform.start)
    rhythm = _rhythm(beat_seconds, intervals, normal, len(valid), width)
    # Working stretches start and end on R peaks, so they join without a seam.
    joined = beats.waveform.values[working, 0].clip(-_MAX_WAVEFORM, _MAX_WAVEFORM)
    samples = min(window_width(window_seconds, RATE_HZ), (len(joined) - 1) | 1)
    centres = np.cumsum(working)[::hop][valid] - 1
    starts = (centres - samples // 2).clip(0, len(joined) - samples)
    shapes = [
        _waveform_statistics(joined, some, samples)
        for some in np.array_split(starts, len(starts) // _CHUNK_FRAMES + 1)
    ]
    levels, changes = np.hsplit(values, 2)
    levels[valid] = np.hstack([rhythm[valid], np.vstack(shapes)])
    changes[valid] = window_slope(hold_missing(levels), width)[valid] * _STATISTICS_HZ
    return values


def _intervals(beats: Heartbeats) -> tuple[np.ndarray, np.ndarray]:
    """Milliseconds from each beat to the next, and which of them belong to the usual rhythm."""
    intervals, normal = 1000 * np.diff(beats.seconds), beats.unbroken.copy()
    whole = intervals[normal]
    normal[beats.unbroken] = np.abs(whole / median_filter(whole, 9) - 1) < _MAX_INTERVAL_CHANGE
    return intervals, normal


def _rhythm(
    beat_seconds: np.ndarray, intervals: np.ndarray, normal: np.ndarray, frames: int, width: int
) -> np.ndarray:
    """Heart rate and its variability, ``(frames, 5)``."""
    times = np.arange(frames) / _STATISTICS_HZ
    middles, intervals = ((beat_seconds[1:] + beat_seconds[:-1]) / 2)[normal], intervals[normal]
    interval = np.interp(times, middles, intervals)
    # Steps are taken between neighbours: not across a gap, where the rate has had time to drift.
    apart = np.diff(middles)
    near = apart <= 1.5 * median_filter(apart, 9)
    squared_step = np.interp(times, (middles[1:] - apart / 2)[near], np.diff(intervals)[near] ** 2)

    def log_mean(power: np.ndarray, seconds: float) -> np.ndarray:
        return np.log(window_mean(power, window_width(seconds, _STATISTICS_HZ)) + _RESOLUTION_MS**2)

    def log_power(*band_hz: float) -> np.ndarray:
        band_pass = butter(2, band_hz, "bandpass", fs=_STATISTICS_HZ, output="sos")
        padding = min(frames - 1, RHYTHM_POWER_SECONDS * _STATISTICS_HZ)
        swing = sosfiltfilt(band_pass, interval, padtype="even", padlen=padding)
        return log_mean(swing**2, RHYTHM_POWER_SECONDS)

    low, high = log_power(0.04, 0.15), log_power(0.15, 0.4)
    rmssd = log_mean(squared_step, VARIABILITY_SECONDS) / 2
    return np.stack([60_000 / window_mean(interval, width), rmssd, low, high, low - high], axis=1)


def _waveform_statistics(waveform: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """22 statistics of each window ``waveform[start : start + width]``."""
    first = max(0, starts[0] - RATE_HZ)
    waveform, starts = waveform[first : starts[-1] + width + RATE_HZ], starts - first
    centres = starts + width // 2

    def mean(values: np.ndarray) -> np.ndarray:
        return window_mean(values, width)[centres]

    _, std, skewness, kurtosis = (each[centres] for each in window_moments(waveform, width))
    crossings = mean(np.diff(waveform > 0, prepend=waveform[0] > 0)) * RATE_HZ
    length = mean(np.abs(np.diff(waveform, prepend=waveform[0]))) / std
    # How much the local size, over a second, varies within the window.
    _, drift, _, _ = window_moments(window_mean(np.abs(waveform), RATE_HZ + 1), width)
    in_time = [mean(np.abs(waveform)), std, skewness, kurtosis, crossings, length]
    windows = sliding_window_view(waveform, width)[starts, :-1]
    return np.column_stack([*in_time, drift[centres] / std, _spectral_statistics(windows)])


def _spectral_statistics(windows: np.ndarray) -> np.ndarray:
    """Entropy, slope, mean frequency and 12 bands of ``(frames, samples)``, within 3-27 Hz."""
    samples = windows.shape[1]
    hz = rfftfreq(samples, 1 / RATE_HZ)
    band = slice(*np.searchsorted(hz, BAND_HZ))
    hz = hz[band]
    shares = np.abs(rfft(windows * np.hanning(samples).astype(np.float32))[:, band]) ** 2 + 1e-12
    shares /= shares.sum(axis=1, keepdims=True)
    entropy = -(shares * np.log(shares)).sum(axis=1) / np.log(len(hz))
    bands = np.log(np.add.reduceat(shares, np.searchsorted(hz, _BAND_EDGES_HZ), axis=1))
    offsets_hz = np.array(_BAND_EDGES_HZ) - np.mean(_BAND_EDGES_HZ)
    slope = bands @ offsets_hz / (offsets_hz @ offsets_hz)
    return np.column_stack([entropy, slope, shares @ hz, bands])
