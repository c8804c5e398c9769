"""RAPT (Talkin, 1995), the tracker behind Snack's F0, which also decides what is voiced."""

import math

import numpy as np

from emotion.frontend.correlation import correlation_terms, decimate, normalise
from emotion.frontend.waveform import HOP, PADDING, RATE_HZ, Block, tiles
from emotion.frontend.waveform import WINDOW as FRAME_WINDOW
from framescore.kernels import kernel

LOWEST_HZ, HIGHEST_HZ = 50, 550
SHORTEST_LAG, LONGEST_LAG = RATE_HZ / HIGHEST_HZ, RATE_HZ / LOWEST_HZ
WINDOW = 60
FIRST_LAG, LAGS = 12, 152
FACTOR = 4
COARSE_FIRST_LAG, COARSE_LAGS = 2, 40
REFINE_REACH = 3
# RAPT adds 10000 under the root at int16 scale; here the recording's level counts as 3000 there.
BALLAST = 10000 / 3000**4

CANDIDATES = 20
CANDIDATE_SHARE = 0.3
LAG_WEIGHT = 0.3
JUMP_WEIGHT = 2.0
OCTAVE_COST = 0.35
SWITCH_COST = 0.005
# Voices glide by up to about 8 octaves a second; a larger step is a break in the contour.
FASTEST_GLIDE_PER_FRAME = 0.06

SPECTRUM_WINDOW = 240
SPECTRUM_GAP_FRAMES = 2
LPC_ORDER = 10
PRE_EMPHASIS = 0.4

_SINC = np.sinc(np.arange(-20, 21) / FACTOR) * np.hanning(41)
_LOW_PASS = (_SINC / _SINC.sum()).astype(np.float32)
_HANN = np.hanning(SPECTRUM_WINDOW + 2)[1:-1].astype(np.float32)


def track_rapt(block: Block, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Follow the pitch through a block, margins included.

    Args:
        block: the samples.
        level: the recording's level, so that scaling the input changes nothing.

    Returns:
        F0 in Hz (50 to 550) and the NCCF at that pitch, both ``(block.frames,)`` and 0 where
        unvoiced.
    """
    samples = block.samples / np.float32(level)
    low = decimate(samples, _LOW_PASS, FACTOR)
    found = []
    for first, count in tiles(0, block.frames):
        start = PADDING + first * HOP
        coarse = correlation_terms(
            low[start // FACTOR :],
            HOP // FACTOR,
            count,
            WINDOW // FACTOR,
            COARSE_FIRST_LAG,
            COARSE_LAGS,
        )
        fine = correlation_terms(samples[start:], HOP, count, WINDOW, FIRST_LAG, LAGS)
        found.append(_find_candidates(normalise(*coarse, BALLAST), normalise(*fine, BALLAST)))
    lags, peaks, counts = map(np.concatenate, zip(*found, strict=True))
    onset, offset = _switch_costs(samples, block.frames)
    return _at_frame_centres(*_choose_candidates(lags, peaks, counts, onset, offset))


def _at_frame_centres(f0_hz: np.ndarray, nccf: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move the track to the centres of the filter bank's frames.

    RAPT's short window starts with the frame, so it measures up to 8 ms before the centre. A glide
    is interpolated there, and voicing starts or stops with the nearer measurement.
    """
    following = np.minimum(np.arange(1, len(f0_hz) + 1), len(f0_hz) - 1)
    next_hz = f0_hz[following]
    period = RATE_HZ / np.maximum(np.where(f0_hz > 0, f0_hz, next_hz), LOWEST_HZ)
    frames_early = (FRAME_WINDOW - WINDOW - period) / (2 * HOP)
    glides = np.abs(next_hz - f0_hz) < FASTEST_GLIDE_PER_FRAME * f0_hz
    switches = ((f0_hz > 0) != (next_hz > 0)) & (frames_early > 0.5)
    share = glides * frames_early + switches
    return f0_hz + share * (next_hz - f0_hz), nccf + share * (nccf[following] - nccf)


@kernel(error_model="numpy", inline="always")
def _vertex(before: float, peak: float, after: float) -> tuple[float, float]:
    """Offset and height of the parabola through a peak and its two neighbours."""
    offset = 0.5 * (before - after) / (before - 2.0 * peak + after)
    return offset, peak - 0.25 * (before - after) * offset


@kernel(error_model="numpy")
def _find_candidates(
    coarse: np.ndarray, fine: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the NCCF's peaks at 2 kHz and refine them at the full rate.

    Returns:
        Lags in samples and peak heights, both ``(frames, CANDIDATES)``, and each frame's count.
    """
    frames = len(coarse)
    lags = np.zeros((frames, CANDIDATES), np.float32)
    peaks = np.zeros((frames, CANDIDATES), np.float32)
    counts = np.zeros(frames, np.intp)
    for frame in range(frames):
        rough, exact = coarse[frame], fine[frame]
        highest = np.float32(0)
        for index in range(COARSE_LAGS):
            highest = max(highest, rough[index])
        count = 0
        # 40 lags have at most 19 peaks, so the limit on candidates never binds.
        for index in range(1, COARSE_LAGS - 1):
            before, peak, after = rough[index - 1], rough[index], rough[index + 1]
            if not ((peak > CANDIDATE_SHARE * highest) & (peak > before) & (peak >= after)):
                continue
            shift, _ = _vertex(before, peak, after)
            centre = int((COARSE_FIRST_LAG + index + shift) * FACTOR + 0.5) - FIRST_LAG
            best = max(centre - REFINE_REACH, 1)
            for other in range(best + 1, min(centre + REFINE_REACH + 1, LAGS - 1)):
                best = other if exact[other] > exact[best] else best
            shift, height = 0.0, exact[best]
            if height > exact[best - 1] and height >= exact[best + 1]:
                shift, height = _vertex(exact[best - 1], height, exact[best + 1])
            lag = FIRST_LAG + best + shift
            if SHORTEST_LAG - 0.5 <= lag <= LONGEST_LAG + 0.5:
                lags[frame, count], peaks[frame, count] = lag, min(height, 1.0)
                count += 1
        counts[frame] = count
    return lags, peaks, counts


def _switch_costs(samples: np.ndarray, frames: int) -> tuple[np.ndarray, np.ndarray]:
    """What it costs for voicing to start, and to stop, on entering each frame.

    Either is cheap where the spectrum changes; starting is cheap where the level rises.
    """
    gap = SPECTRUM_GAP_FRAMES
    start = PADDING + WINDOW // 2 - (gap * HOP + SPECTRUM_WINDOW) // 2
    autocorrelation, energy = _short_time_spectra(samples[start - 1 :], frames + gap, _HANN)
    predictor, residual = _linear_prediction(autocorrelation)
    # The earlier window's predictor, applied to the later window.
    earlier, later = predictor[:, :-gap], autocorrelation[:, gap:]
    mismatch = sum(
        (2 if lag else 1)
        * later[lag]
        * np.einsum("kf,kf->f", earlier[lag:], earlier[: -lag or None])
        for lag in range(LPC_ORDER + 1)
    )
    stationarity = 0.2 / (np.maximum(mismatch / residual[gap:], 1) - 0.8)
    rise = np.sqrt(energy[gap:] / energy[:-gap])
    base = SWITCH_COST + 0.5 * stationarity
    return base + 0.5 / rise, base + 0.5 * rise


@kernel(fastmath=True)
def _short_time_spectra(
    samples: np.ndarray, frames: int, window: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pre-emphasised autocorrelations ``(LPC_ORDER + 1, frames)`` and energies ``(frames,)``.

    Frame ``i`` starts at ``samples[i * HOP + 1]``.
    """
    autocorrelation = np.empty((LPC_ORDER + 1, frames))
    energy = np.empty(frames)
    emphasised = np.zeros(SPECTRUM_WINDOW + LPC_ORDER, np.float32)
    for frame in range(frames):
        source = samples[frame * HOP :]
        mean = total = np.float32(0)
        for index in range(SPECTRUM_WINDOW):
            mean += source[index + 1]
        mean /= np.float32(SPECTRUM_WINDOW)
        for index in range(SPECTRUM_WINDOW):
            previous, sample = source[index] - mean, source[index + 1] - mean
            total += (sample * window[index]) ** 2
            emphasised[index] = (sample - np.float32(PRE_EMPHASIS) * previous) * window[index]
        energy[frame] = total + 1e-8
        for lag in range(LPC_ORDER + 1):
            ahead = emphasised[lag:]
            total = np.float32(0)
            for index in range(SPECTRUM_WINDOW):
                total += emphasised[index] * ahead[index]
            autocorrelation[lag, frame] = total
        # A white floor 30 dB down keeps prediction stable on pure tones and on silence.
        autocorrelation[0, frame] = 1.001 * autocorrelation[0, frame] + 1e-12
    return autocorrelation, energy


def _linear_prediction(autocorrelation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Levinson's recursion on all frames at once: inverse filters and their residual energies."""
    predictor = np.zeros_like(autocorrelation)
    predictor[0] = 1
    residual = autocorrelation[0].copy()
    for order in range(1, LPC_ORDER + 1):
        overlap = np.einsum("kf,kf->f", predictor[:order], autocorrelation[order:0:-1])
        reflection = -overlap / residual
        predictor[1 : order + 1] += reflection * predictor[order - 1 :: -1]
        residual *= 1 - reflection**2
    return predictor, residual


@kernel(error_model="numpy")
def _choose_candidates(
    lags: np.ndarray, peaks: np.ndarray, counts: np.ndarray, onset: np.ndarray, offset: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Viterbi over each frame's candidates and one unvoiced state, which comes after them."""
    frames = len(lags)
    came_from = np.empty((frames, CANDIDATES + 1), np.uint8)
    total, previous = np.zeros(CANDIDATES + 1), np.zeros(CANDIDATES + 1)
    log_lag, previous_log_lag = np.zeros(CANDIDATES), np.zeros(CANDIDATES)
    previous_count = 0
    for frame in range(frames):
        count = counts[frame]
        highest = 0.0
        for state in range(count):
            log_lag[state] = math.log(lags[frame, state])
            # Nothing is known before the first frame, so starting voiced is free.
            best = previous[previous_count] + (onset[frame] if frame else 0.0)
            origin = previous_count
            for other in range(previous_count):
                jump = abs(log_lag[state] - previous_log_lag[other])
                jump = min(jump, OCTAVE_COST + abs(jump - math.log(2)))
                cost = previous[other] + JUMP_WEIGHT * jump
                best, origin = (cost, other) if cost < best else (best, origin)
            peak = peaks[frame, state]
            total[state] = best + 1 - peak * (1 - LAG_WEIGHT * lags[frame, state] / LONGEST_LAG)
            came_from[frame, state] = origin
            highest = max(highest, peak)
        best, origin = previous[previous_count], previous_count
        for other in range(previous_count):
            cost = previous[other] + offset[frame]
            best, origin = (cost, other) if cost < best else (best, origin)
        total[count], came_from[frame, count] = best + highest, origin
        total, previous = previous, total
        log_lag, previous_log_lag = previous_log_lag, log_lag
        previous_count = count
    state = previous_count
    for other in range(previous_count):
        state = other if previous[other] < previous[state] else state
    f0_hz, nccf = np.zeros(frames, np.float32), np.zeros(frames, np.float32)
    for frame in range(frames - 1, -1, -1):
        if state < counts[frame]:
            f0_hz[frame], nccf[frame] = RATE_HZ / lags[frame, state], peaks[frame, state]
        state = came_from[frame, state]
    return f0_hz, nccf
