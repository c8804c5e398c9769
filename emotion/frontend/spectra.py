"""The features that come from short-time spectra: the mel filter bank and F0 variation (FFV)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.fft
import scipy.sparse

from emotion.frontend.waveform import HOP, PADDING, RATE_HZ, WINDOW, Block, tiles
from framescore.kernels import clear, kernel

FFT_SIZE = 256
BINS = FFT_SIZE // 2 + 1
BANDS = 24
BAND_RANGE_HZ = (64, 3800)
UPPER_BANDS = 8
UPPER_RANGE_HZ = (4000, 7600)
INT16_SCALE = 32768
FFV_FILTERS = 7
FFV_PRE_EMPHASIS = 0.97


def _mel(hertz: np.ndarray) -> np.ndarray:
    return 1127 * np.log1p(hertz / 700)


def _mel_triangles(bands: int, range_hz: tuple[int, int], bins_hz: np.ndarray) -> Any:
    """Sparse ``(bands, BINS)``."""
    lowest, highest = _mel(np.array(range_hz))
    spacing = (highest - lowest) / (bands + 1)
    centres = lowest + spacing * np.arange(1, bands + 1)
    distances = np.abs(_mel(bins_hz) - centres[:, None])
    return scipy.sparse.csr_array(np.maximum(1 - distances / spacing, 0).astype(np.float32))


def _earlier_ffv_window() -> np.ndarray:
    """From 16 ms before the frame's centre to 4 ms after, peaking 7 ms before it."""
    outward, inward = 72, 88
    offsets = np.arange(-outward, inward) + 0.5
    hamming = 0.54 + 0.46 * np.cos(np.pi * offsets / outward)
    hann = 0.5 + 0.5 * np.cos(np.pi * offsets / inward)
    return np.where(offsets < 0, hamming, hann).astype(np.float32)


def _ffv_filters() -> tuple[np.ndarray, np.ndarray]:
    """The dilation steps r that some filter uses, and the filters, ``(FFV_FILTERS, steps)``."""
    spans = [(117, 139), (245, 251), (249, 255), (254, 258), (257, 263), (261, 267), (373, 395)]
    filters = np.zeros((FFV_FILTERS, 512), np.float32)
    for row, (first, last) in enumerate(spans):
        filters[row, first : last + 1] = 1
        if 0 < row < FFV_FILTERS - 1:
            filters[row, [first, last]] = 0.5
    used = np.flatnonzero(filters.any(axis=0))
    return used - 256, filters[:, used] / filters.sum(axis=1, keepdims=True)


_HAMMING = (INT16_SCALE * np.hamming(WINDOW)).astype(np.float32)
_BINS_HZ = np.arange(BINS) * RATE_HZ / FFT_SIZE
_MEL_TRIANGLES = _mel_triangles(BANDS, BAND_RANGE_HZ, _BINS_HZ)
_UPPER_TRIANGLES = _mel_triangles(UPPER_BANDS, UPPER_RANGE_HZ, RATE_HZ - _BINS_HZ)
_EARLIER_WINDOW = _earlier_ffv_window()
_LATER_WINDOW = _EARLIER_WINDOW[::-1].copy()
_STEPS, _FFV_FILTERS = _ffv_filters()
# (steps, BINS): where each bin is read from in the dilated spectrum.
_DILATED_BINS = 2 ** (-7 * np.abs(_STEPS[:, None]) / 512) * np.arange(BINS)
_BIN_BELOW = np.minimum(_DILATED_BINS.astype(np.uintp), BINS - 2)
_SHARE_ABOVE = (_DILATED_BINS - _BIN_BELOW).astype(np.float32)


def filter_bank(block: Block, is_upper: bool = False) -> np.ndarray:
    """Log mel energies of a block's kept frames at int16 scale, ``(frames, BANDS)``.

    Args:
        is_upper: The block holds the sound from 8 down to 4 kHz, which has `UPPER_BANDS`.
    """
    triangles = _UPPER_TRIANGLES if is_upper else _MEL_TRIANGLES
    powers = _power_spectra(block.samples[PADDING:], block.kept, _HAMMING)
    energies = np.concatenate([triangles @ power for power in powers], axis=1)
    return np.log(np.maximum(energies, 1)).T


def frequency_variation(block: Block, level: float) -> np.ndarray:
    """Fundamental frequency variation (Laskowski et al., 2008) of a block's kept frames.

    Args:
        block: the samples.
        level: the recording's level, which only keeps float32 in range.

    Returns:
        ``(frames, FFV_FILTERS)``: how well the spectra of a frame's two halves match once one is
        dilated, from a very fast fall in pitch, through none, to a very fast rise.
    """
    emphasised = block.samples[1:] - np.float32(FFV_PRE_EMPHASIS) * block.samples[:-1]
    emphasised /= np.float32(level)
    start = PADDING + (WINDOW - FFT_SIZE) // 2 - 1
    later_start = start + FFT_SIZE - len(_LATER_WINDOW)
    halves = zip(
        _power_spectra(emphasised[start:], block.kept, _EARLIER_WINDOW),
        _power_spectra(emphasised[later_start:], block.kept, _LATER_WINDOW),
        strict=True,
    )
    filtered = [
        _FFV_FILTERS
        @ _similarities(np.sqrt(earlier), np.sqrt(later), _STEPS, _BIN_BELOW, _SHARE_ABOVE)
        for earlier, later in halves
    ]
    return np.concatenate(filtered, axis=1).T


def _power_spectra(samples: np.ndarray, frames: slice, window: np.ndarray) -> Iterator[np.ndarray]:
    """Yield ``(BINS, frames)`` a tile at a time; frame ``i`` starts at ``samples[i * HOP]``."""
    for first, count in tiles(frames.start, frames.stop):
        yield _power_by_bin(scipy.fft.rfft(_windowed(samples[first * HOP :], count, window)))


@kernel()
def _windowed(samples: np.ndarray, frames: int, window: np.ndarray) -> np.ndarray:
    out = np.empty((frames, FFT_SIZE), np.float32)
    for frame in range(frames):
        source = samples[frame * HOP :]
        for index in range(len(window)):
            out[frame, index] = source[index] * window[index]
        clear(out[frame, len(window) :])
    return out


@kernel()
def _power_by_bin(spectra: np.ndarray) -> np.ndarray:
    power = np.empty((BINS, len(spectra)), np.float32)
    for index in range(BINS):
        for frame in range(len(spectra)):
            value = spectra[frame, index]
            power[index, frame] = value.real * value.real + value.imag * value.imag
    return power


@kernel(fastmath=True)
def _between_bins(spectra: np.ndarray, tap: tuple[np.uintp, float], frame: int) -> float:
    below, share = tap
    low, high = spectra[below, frame], spectra[below + np.uintp(1), frame]
    return low + share * (high - low)


@kernel(fastmath=True, error_model="numpy")
def _similarities(
    earlier: np.ndarray,
    later: np.ndarray,
    steps: np.ndarray,
    bin_below: np.ndarray,
    share_above: np.ndarray,
) -> np.ndarray:
    """Each step's cosine similarity of one ``(BINS, frames)`` spectrum with the other, dilated."""
    frames = earlier.shape[1]
    out = np.empty((len(steps), frames), np.float32)
    plain_energy = np.empty(frames, np.float32)
    products, energy = np.empty(frames, np.float32), np.empty(frames, np.float32)
    for row in range(len(steps)):
        plain, dilated = (earlier, later) if steps[row] < 0 else (later, earlier)
        if row == 0 or (steps[row] < 0) != (steps[row - 1] < 0):
            plain_energy.fill(0)
            for index in range(BINS):
                for frame in range(frames):
                    plain_energy[frame] += plain[index, frame] ** 2
        products.fill(0)
        energy.fill(0)
        # Three bins a pass (129 is 3 x 43) cut the traffic to the running sums.
        for index in range(0, BINS, 3):
            below, share = bin_below[row, index:], share_above[row, index:]
            tap_a, tap_b, tap_c = (below[0], share[0]), (below[1], share[1]), (below[2], share[2])
            for frame in range(frames):
                a = _between_bins(dilated, tap_a, frame)
                b = _between_bins(dilated, tap_b, frame)
                c = _between_bins(dilated, tap_c, frame)
                energy[frame] += a * a + b * b + c * c
                products[frame] += (
                    a * plain[index, frame]
                    + b * plain[index + 1, frame]
                    + c * plain[index + 2, frame]
                )
        for frame in range(frames):
            norm = np.sqrt(plain_energy[frame] * energy[frame] + np.float32(1e-30))
            out[row, frame] = products[frame] / norm
    return out
