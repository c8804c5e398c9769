"""Whether a sound holds speech at all, judged by its form and never by its level.

Either of two cues is enough. A voice has harmonics whose pitch moves, which hum and beeps lack.
Articulation, even in a whisper, takes the spectrum through many shapes, where a noise that comes
and goes over a background only mixes two.
"""

import math
from fractions import Fraction

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d, uniform_filter1d

RATE_HZ = 8000
STEP_SAMPLES = 800  # between decisions
STEP_RATE = Fraction(RATE_HZ, STEP_SAMPLES)
REACH_STEPS = 7  # a decision depends on no sound further away
PAUSE_NAMES = ("pause_seconds",)

_WINDOW, _HOP = 512, 160
_TAPER = np.hanning(_WINDOW).astype(np.float32)
_CENTRE = slice((_WINDOW - _HOP) // 2, (_WINDOW + _HOP) // 2)
_CONTEXT_FRAMES = 41
_BINS = slice(3, 243)  # 47 to 3,800 Hz

_PITCH_BINS, _ENVELOPE_BINS = 128, 25
_PERIODS = np.arange(25, 290)  # in half samples: 55 to 640 Hz
_COMBS = np.cos(np.pi / _WINDOW * np.outer(np.arange(_PITCH_BINS), _PERIODS), dtype=np.float32)
_MIN_CEPSTRAL_PEAK = 115  # white noise reaches this in single frames, but never keeps its period
_HARMONICS, _HARMONIC_DB = np.arange(1, 13), 6.5
# Frames of a run, and the least share that its pitch moves in one: a short vowel, and a held one.
_RUNS = ((4, 0.002), (10, 0.0004))
_MAX_PITCH_STEP = 0.1

_BANDS = 8
_MAX_JUMP_DB = 10  # within three frames; more is a click, or the edge of a sound
_MAX_PEAK_DB = 35  # above the loudest band; more is a tone, and the bands hold only its leakage
_MIN_THIRD_SHAPE = 0.25  # steady noise gives 0.1, and noise that is switched up to 0.23


def holds_speech(samples: np.ndarray) -> np.ndarray:
    """Whether there is speech within 0.4 s of each step.

    Args:
        samples: float32 ``(samples,)`` at `RATE_HZ`.

    Returns:
        A bool for sample 0 and every `STEP_SAMPLES`-th after it.
    """
    padded = np.pad(samples, _WINDOW // 2, "edge")
    frames = sliding_window_view(padded[1:] - np.float32(0.9) * padded[:-1], _WINDOW)[::_HOP]
    power = np.abs(scipy.fft.rfft(frames * _TAPER)) ** 2
    power[:, : _BINS.start] = power[:, _BINS.start, None]  # a DC offset
    spectra = _decibels(power + 1e-6 * power.max(axis=1, keepdims=True))
    found = _third_shape(spectra, _decibels(power.sum(axis=1))) > _MIN_THIRD_SHAPE
    # Pitch is tracked only where it can still change a decision, and for a run before that.
    undecided = ~found.repeat(STEP_SAMPLES // _HOP)[: len(frames)]
    wanted = maximum_filter1d(undecided, _CONTEXT_FRAMES + 2 * _RUNS[-1][0])
    moves = np.zeros(len(frames), bool)
    if wanted.any():
        envelope = _decibels(frames[wanted, _CENTRE].var(axis=1))
        moves[wanted] = _pitch_moves(spectra[wanted], envelope)
    return found | _contexts(moves).any(axis=1)


def _pitch_moves(spectra: np.ndarray, envelope: np.ndarray) -> np.ndarray:
    """Whether each frame ends a sustained run of harmonic frames whose pitch glides."""
    ripple = spectra - uniform_filter1d(spectra, _ENVELOPE_BINS)
    # Clipped, so that many weak harmonics outweigh one strong tone.
    clipped = ripple[:, :_PITCH_BINS].clip(-6.5, 11)
    cepstra = (clipped - clipped.mean(axis=1, keepdims=True)) @ _COMBS
    period = _PERIODS[0] + _refine_peaks(cepstra, cepstra[:, 1:-1].argmax(axis=1) + 1)
    bins = np.rint(2 * _WINDOW / period[:, None] * _HARMONICS).astype(int).clip(None, _BINS.stop)
    heights = np.take_along_axis(ripple, bins, 1)
    harmonics = (heights > _HARMONIC_DB).sum(axis=1) * (cepstra.max(axis=1) > _MIN_CEPSTRAL_PEAK)
    # The period also wavers as a knock's resonances fade, but then none of them moves.
    clearest = heights.argmax(axis=1)
    pitch = _refine_peaks(spectra, bins[np.arange(len(bins)), clearest]) / _HARMONICS[clearest]
    moves = np.zeros(len(spectra), bool)
    for frames, least in _RUNS:
        counts, levels = _runs(harmonics, frames), _runs(envelope, frames)
        steps, own_steps = (np.diff(_runs(np.log(each), frames)) for each in (period, pitch))
        harmonic = (counts.min(axis=1) >= 3) & (counts.max(axis=1) >= 5)
        sustained = (levels > levels.max(axis=1, keepdims=True) - 4).sum(axis=1) >= 3
        sustained &= levels[:, 2] > levels[:, 0] - 2
        glides = np.abs(np.median([steps, 2 * own_steps], axis=2)).min(axis=0) > least
        moves |= harmonic & sustained & glides & (np.abs(steps).max(axis=1) < _MAX_PITCH_STEP)
    return moves


def _third_shape(spectra: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The third singular value of each context's band powers: what two spectra cannot explain."""
    bands = spectra[:, _BINS].reshape(len(spectra), _BANDS, -1).mean(axis=2, dtype=np.float64)
    power = 10 ** (bands / 10)
    total = power.sum(axis=1, keepdims=True)
    levels = _runs(np.column_stack([level, _decibels(total)]), 3)
    usable = _runs(spectra.max(axis=1) < bands.max(axis=1) + _MAX_PEAK_DB, 3).all(axis=1)
    usable &= (np.ptp(levels, axis=2) < _MAX_JUMP_DB).all(axis=1)
    shapes = _contexts(_runs(power / total, 3).mean(axis=2) * total * usable[:, None])
    # Scaling bands and frames keeps the rank, and gives each of them an equal say.
    for axis in (2, 1):
        shapes = shapes / (shapes.mean(axis=axis, keepdims=True) + 1e-300)
    variances = np.linalg.eigvalsh(shapes @ shapes.swapaxes(1, 2) / (_BANDS * _CONTEXT_FRAMES))
    return np.sqrt(np.abs(variances[:, -3]))


def _refine_peaks(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The fractional column of one peak in each row, from a parabola through its neighbours."""
    before, peak, after = np.take_along_axis(rows, columns[:, None] + np.arange(-1, 2), 1).T
    shifts = (after - before) / (2 * np.maximum(2 * peak - before - after, 1e-6))
    return columns + shifts.clip(-1, 1)


def _decibels(power: np.ndarray) -> np.ndarray:
    return np.log(power + 1e-30) * (10 / math.log(10))  # quicker than log10


def _runs(values: np.ndarray, frames: int) -> np.ndarray:
    """The ``frames`` that end at each one, along a new last axis."""
    return sliding_window_view(np.concatenate([values[[0] * (frames - 1)], values]), frames, axis=0)


def _contexts(values: np.ndarray) -> np.ndarray:
    """The frames around each decision, along a new last axis, with zeros beyond the ends."""
    zeros = np.zeros_like(values[[0] * (_CONTEXT_FRAMES // 2)])
    windows = sliding_window_view(np.concatenate([zeros, values, zeros]), _CONTEXT_FRAMES, axis=0)
    return windows[:: STEP_SAMPLES // _HOP]
