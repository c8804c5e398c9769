"""Kaldi's pitch tracker (Ghahremani et al., 2014), which gives every frame a pitch."""

import itertools

import numpy as np
from scipy.ndimage import correlate1d
from scipy.special import expit

from emotion.frontend.correlation import correlation_terms, decimate, normalise
from emotion.frontend.viterbi import JumpViterbi
from emotion.frontend.waveform import HOP, PADDING, RATE_HZ, Block, Waveform, tiles

FACTOR = 2
TRACKING_RATE_HZ = RATE_HZ // FACTOR
WINDOW = 100
FIRST_LAG, LAGS = 8, 80  # lags past 82 get no weight; they round the count up to whole vectors
LAG_STEP = 1.005
STATES = 417
LAG_SECONDS = LAG_STEP ** np.arange(STATES) / 400
BALLAST = 7000 * WINDOW**2  # for a signal of unit variance
JUMP_COST = 0.1 * np.log(LAG_STEP) ** 2  # times the squared number of states jumped
MEAN_REACH_FRAMES = 75
# On larger products BLAS wakes its threads, which costs more than it saves.
BLAS_FRAMES = 64
# Keeps digital silence at an NCCF of 0: the energy product of windows 120 dB below the mean level.
SILENCE_BALLAST = (WINDOW * 1e-12) ** 2


def _windowed_sinc(seconds: np.ndarray, cutoff_hz: int, zero_crossings: int) -> np.ndarray:
    crossings = 2 * cutoff_hz * seconds
    hann = np.cos(np.pi / 2 * np.clip(crossings / zero_crossings, -1, 1)) ** 2
    return (np.sinc(crossings) * hann * (abs(crossings) < zero_crossings)).astype(np.float32)


_LOW_PASS = _windowed_sinc(np.arange(-3, 4) / RATE_HZ, 1000, 1)
_MEASURED_LAG_SECONDS = (FIRST_LAG + np.arange(LAGS)) / TRACKING_RATE_HZ
# (STATES, LAGS): from whole lags to the states' lags.
_INTERPOLATION = _windowed_sinc(LAG_SECONDS[:, None] - _MEASURED_LAG_SECONDS, 2000, 5)
_INTERPOLATION[:, 83 - FIRST_LAG :] = 0


def _cost_bands() -> list[tuple[slice, slice, np.ndarray]]:
    """The banded map from NCCF to state costs, as dense ``(lags, states, weights)`` pieces.

    A state costs 1 - NCCF (1 - 10 lag); the 1 is the same for all, so it is left out.
    """
    weights = (_INTERPOLATION.T * (10 * LAG_SECONDS - 1)).astype(np.float32)
    bands = []
    for first, stop in itertools.pairwise((0, 160, 272, 352, STATES)):
        used = np.flatnonzero(weights[:, first:stop].any(axis=1))
        lags, states = slice(used[0], used[-1] + 1), slice(first, stop)
        bands.append((lags, states, weights[lags, states].copy()))
    return bands


_COST_BANDS = _cost_bands()


def _state_costs(nccf: np.ndarray) -> np.ndarray:
    """From ``(frames, LAGS)`` to ``(frames, STATES)``."""
    costs = np.empty((len(nccf), STATES), np.float32)
    for first in range(0, len(nccf), BLAS_FRAMES):
        frames = slice(first, first + BLAS_FRAMES)
        for lags, states, weights in _COST_BANDS:
            np.matmul(nccf[frames, lags], weights, out=costs[frames, states])
    return costs


def low_band_level(waveform: Waveform) -> float:
    """The standard deviation of the whole recording as the tracker hears it, below 1 kHz."""
    count, total, squares, peak = 0, 0.0, 0.0, 0.0
    for block in waveform.blocks(margin_frames=0):
        low = decimate(block.samples, _LOW_PASS, FACTOR)
        low = low[PADDING // FACTOR :][: block.frames * HOP // FACTOR].astype(np.float64)
        count += len(low)
        total += low.sum()
        squares += np.einsum("n,n", low, low)
        peak = max(peak, float(block.samples.max()), -float(block.samples.min()))
    # The floor keeps rounding error in a constant signal from being scaled up into sound.
    return float(np.sqrt(max(squares / count - (total / count) ** 2, 1e-8 * peak**2, 1e-30)))


def track_kaldi_pitch(block: Block, level: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Follow the pitch through a block, margins included.

    Args:
        block: the samples.
        level: the recording's `low_band_level`, or the level around each frame.

    Returns:
        F0 in Hz (50 to 400, interpolated through unvoiced frames) and the NCCF at that pitch,
        both ``(block.frames,)``.
    """
    loudest = np.max(level)
    low = decimate(block.samples, _LOW_PASS / np.float32(loudest), FACTOR)[PADDING // FACTOR :]
    ballast = np.broadcast_to(BALLAST * (level / loudest) ** 4, block.frames)[:, None]
    hop = HOP // FACTOR
    search = JumpViterbi(block.frames, STATES, JUMP_COST)
    voicing = np.empty((block.frames, LAGS), np.float32)
    for first, count in tiles(0, block.frames):
        terms = correlation_terms(low[first * hop :], hop, count, WINDOW, FIRST_LAG, LAGS)
        voicing[first : first + count] = normalise(*terms, SILENCE_BALLAST)
        search.advance(_state_costs(normalise(*terms, ballast[first : first + count])))
    path = search.cheapest_path()
    nccf = np.einsum("fl,fl->f", voicing, _INTERPOLATION[path])
    return (1 / LAG_SECONDS[path]).astype(np.float32), np.clip(nccf, -1, 1)


def voicing_probability(nccf: np.ndarray) -> np.ndarray:
    """The paper's fit of how often a frame with this NCCF is voiced."""
    a = np.abs(nccf)
    rise = 5.4 * np.exp(7.5 * (a - 1)) + 4.2 * np.exp(20 * (a - 1))
    return expit(-5.2 + 4.8 * a - 2 * np.exp(-10 * a) + rise)


def kaldi_pitch_features(f0_hz: np.ndarray, nccf: np.ndarray) -> np.ndarray:
    """Voicing, log pitch relative to the 1.5 s around it, and its slope: ``(frames, 3)``."""
    nccf = nccf.astype(np.float64)
    log_f0 = np.log(f0_hz, dtype=np.float64)
    weights = voicing_probability(nccf)
    around = np.ones(2 * MEAN_REACH_FRAMES + 1)
    weighted, total = correlate1d([weights * log_f0, weights], around, mode="constant")
    slope = correlate1d(log_f0, np.arange(-2, 3) / 10, mode="nearest")
    voicing = (1.0001 - nccf) ** 0.15 - 1
    return np.stack([2 * voicing, 2 * (log_f0 - weighted / total), 10 * slope], axis=1)
