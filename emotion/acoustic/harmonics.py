"""Voice quality, from a window long enough to tell the harmonics apart."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from emotion.frontend.waveform import HOP, PADDING, RATE_HZ, WINDOW, tiles

LONG_WINDOW = 400
FFT_SIZE = 512
PERIODICITY = ("cepstral_peak", "periodicity_low", "periodicity_middle", "periodicity_high")
BALANCE = ("h1_h2", "h2_h4", "h1_a3", "h1_share")

_HANN = np.hanning(LONG_WINDOW).astype(np.float32)
# What the window alone leaves of a perfect period's correlation, at each lag (Boersma, 1993).
_TAPER = np.correlate(_HANN, _HANN, "full")[LONG_WINDOW - 1 :] / (_HANN @ _HANN)
_HERTZ = np.fft.rfftfreq(FFT_SIZE, 1 / RATE_HZ).astype(np.float32)
_BAND_OF_BIN = np.digitize(_HERTZ, (60, 800, 1800, 3500))
_BANDS = (_BAND_OF_BIN[:, None] == (1, 2, 3)).astype(np.float32)
_THIRD_FORMANT = slice(*np.searchsorted(_HERTZ, (2000, 3500)))


def harmonic_measures(
    samples: np.ndarray, f0_hz: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The `PERIODICITY` and the `BALANCE` measures, each ``(frames,)`` and 0 where unvoiced.

    Args:
        samples: A block's, at about unit level.
        f0_hz: ``(frames,)``, 0 where unvoiced.
    """
    windows = sliding_window_view(samples[PADDING - (LONG_WINDOW - WINDOW) // 2 :], LONG_WINDOW)
    voiced = np.flatnonzero(f0_hz)
    values = np.zeros((len(PERIODICITY) + len(BALANCE), len(f0_hz)), np.float32)
    for first, count in tiles(0, len(voiced)):
        frames = voiced[first : first + count]
        values[:, frames] = _measure(windows[frames * HOP], f0_hz[frames].astype(np.float32))
    periodicity, balance = np.split(values, [len(PERIODICITY)])
    return dict(zip(PERIODICITY, periodicity, strict=True)), dict(
        zip(BALANCE, balance, strict=True)
    )


def _measure(windows: np.ndarray, f0_hz: np.ndarray) -> list[np.ndarray]:
    power = np.abs(scipy.fft.rfft(windows * _HANN, FFT_SIZE)) ** 2
    total = power.sum(axis=1) + 1e-6
    decibels = 10 * np.log10(power / total[:, None] + 1e-6)
    # Against this comb, a spectrum gives its autocorrelation at one period; its log, the cepstrum.
    comb = np.cos(np.outer(2 * np.pi / f0_hz, _HERTZ))
    cepstral_peak = ((decibels - decibels.mean(axis=1, keepdims=True)) * comb).mean(axis=1)
    taper = _TAPER[np.rint(RATE_HZ / f0_hz).astype(np.intp)]
    periodicity = ((power * comb) @ _BANDS / (power @ _BANDS + 1e-6)).T / taper
    nearest = np.rint(np.outer((1, 2, 4), f0_hz * FFT_SIZE / RATE_HZ)).astype(np.intp)
    rows = np.arange(len(windows))
    h1, h2, h4 = np.max([decibels[rows, nearest + step] for step in (-1, 0, 1)], axis=0)
    a3 = decibels[:, _THIRD_FORMANT].max(axis=1)
    return [cepstral_peak, *periodicity, h1 - h2, h2 - h4, h1 - a3, h1]
