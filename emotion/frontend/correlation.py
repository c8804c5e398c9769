"""What the pitch trackers share: decimation, and the terms of the normalised cross-correlation."""

import numba
import numpy as np

# Windows are padded with zeros to a multiple of this, so that loops over them have no remainder.
VECTOR = 8


@numba.njit(cache=True, nogil=True, fastmath=True)
def decimate(samples: np.ndarray, taps: np.ndarray, factor: int) -> np.ndarray:
    """Filter with odd-length centred ``taps`` and keep every ``factor``-th sample.

    Outputs too close to either end for the filter are zero.
    """
    out = np.zeros(len(samples) // factor, np.float32)
    reach = len(taps) // 2
    skipped = (reach + factor - 1) // factor
    phases = np.empty((factor, 1024 + 2 * skipped + 1), np.float32)
    for first in range(skipped, len(out) - skipped - 1, 1024):
        piece = out[first : min(first + 1024, len(out) - skipped - 1)]
        # With the phases apart, each tap is one contiguous multiply-add.
        source = samples[(first - skipped) * factor :]
        for phase in range(factor):
            for index in range(len(piece) + 2 * skipped + 1):
                phases[phase, index] = source[np.uintp(index * factor + phase)]
        for tap in range(len(taps)):
            shift, phase = divmod(tap - reach + skipped * factor, factor)
            row, weight = phases[phase, shift:], taps[tap]
            for index in range(len(piece)):
                piece[index] += weight * row[index]
    return out


@numba.njit(cache=True, nogil=True, fastmath=True)
def lagged_products(reference: np.ndarray, lagged: np.ndarray, out: np.ndarray) -> None:
    """Set ``out[k]`` to the inner product of ``reference`` with ``lagged[k:]``.

    ``len(reference)`` is a multiple of 4.
    """
    for lag in range(len(out)):
        out[lag] = 0
    for index in range(0, len(reference), 4):
        a, b, c, d = reference[index : index + 4]
        ahead = lagged[index:]
        for lag in range(len(out)):
            out[lag] += (
                a * ahead[lag] + b * ahead[lag + 1] + c * ahead[lag + 2] + d * ahead[lag + 3]
            )


@numba.njit(cache=True, nogil=True, fastmath=True)
def correlation_terms(
    samples: np.ndarray, hop: int, frames: int, window: int, first_lag: int, lags: int
) -> tuple[np.ndarray, np.ndarray]:
    """Compare each frame's window with later copies, after subtracting the window's mean.

    Frame ``i`` starts at ``samples[i * hop]``. The NCCF is ``products / sqrt(energies + ballast)``.

    Returns:
        The inner products, and the two windows' energies multiplied; both ``(frames, lags)``.
    """
    products = np.empty((frames, lags), np.float32)
    energies = np.empty((frames, lags), np.float32)
    span = np.zeros(window + first_lag + lags + 4, np.float32)
    reference = np.zeros((window + 3) // 4 * 4, np.float32)
    leaving, entering = span[first_lag:], span[first_lag + window :]
    for frame in range(frames):
        source = samples[frame * hop :]
        mean = np.float32(0)
        for index in range(window):
            mean += source[index]
        mean /= np.float32(window)
        for index in range(window + first_lag + lags):
            span[index] = source[index] - mean
        own_energy = lagged_energy = 0.0
        for index in range(window):
            reference[index] = span[index]
            own_energy += np.float64(span[index]) ** 2
            lagged_energy += np.float64(leaving[index]) ** 2
        lagged_products(reference, leaving, products[frame])
        for lag in range(lags):
            energies[frame, lag] = abs(own_energy * lagged_energy)
            lagged_energy += np.float64(entering[lag]) ** 2 - np.float64(leaving[lag]) ** 2
    return products, energies


def normalise(products: np.ndarray, energies: np.ndarray, ballast: float) -> np.ndarray:
    """The NCCF from its terms; ``ballast`` pulls quiet frames towards zero."""
    root = energies + np.float32(ballast)
    np.sqrt(root, out=root)
    return np.divide(products, root, out=root)
