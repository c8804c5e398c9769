"""Statistics of a window that no turn of the sensor changes."""

from itertools import pairwise

import numpy as np
import scipy.fft

# As shares of the spectrum. For 3 s at 20 Hz they are these bins, a third of a hertz each.
_BAND_EDGES = np.array([1, 2, 3, 5, 7, 10, 14, 19, 25, 31]) / 31
_DIRECTIONS = 3
_QUANTILES = np.array([0.1, 0.5, 0.9, 1.0])
_FLOOR = 1e-3
POSTURE_SCALE = 0.3  # of the recording's, beyond which a distance from its centre is compressed


def window_statistics(windows: np.ndarray) -> np.ndarray:
    """From standardised ``(windows, frames, channels)`` to float32 ``(windows, statistics)``.

    They are the logarithms of each band's power along its own main directions, and of quantiles of
    the size of the movement and of its first two differences. The last is the distance of the
    window's mean from the recording's centre.
    """
    # In float32, rounding would decide a weak direction's power.
    signal = np.ascontiguousarray(windows.transpose(0, 2, 1), np.float64)
    mean, frames = signal.mean(axis=2, keepdims=True), signal.shape[2]
    signal = signal - mean
    spectra = scipy.fft.rfft(signal * np.sqrt(np.hanning(frames + 2)[1:-1])).view(np.float64)
    edges = np.unique(np.rint(_BAND_EDGES * (frames // 2 + 1)).astype(int).clip(1))
    columns = [_main_powers(spectra[..., 2 * low : 2 * high]) for low, high in pairwise(edges)]
    for order in range(3):
        change = np.diff(signal, order)
        sizes = np.sort(np.einsum("wcf,wcf->wf", change, change))
        columns.append(np.sqrt(sizes[:, np.rint(_QUANTILES * (frames - order - 1)).astype(int)]))
    logarithms = np.log(np.hstack(columns) + _FLOOR)
    return np.hstack(
        [logarithms, np.arcsinh(np.linalg.norm(mean, axis=1) / POSTURE_SCALE)], dtype=np.float32
    )


def _main_powers(band: np.ndarray) -> np.ndarray:
    """The largest squared singular values of ``(windows, channels, coefficients)``."""
    short = band if band.shape[1] <= band.shape[2] else band.mT
    return np.linalg.eigvalsh(short @ short.mT)[:, -_DIRECTIONS:].clip(0)
