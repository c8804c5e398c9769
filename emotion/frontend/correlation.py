"""What the pitch trackers share: decimation, and the terms of the normalised cross-correlation."""

import numpy as np

from framescore.kernels import clear, kernel

# Samples of the window taken on each pass over the lags; they stay in registers.
UNROLL = 10
# What is left of a DC offset is periodic rounding error; an energy floor keeps it unvoiced.
ROUNDING_SHARE = 1e-5


@kernel(fastmath=True)
def decimate(samples: np.ndarray, taps: np.ndarray, factor: int) -> np.ndarray:
    """Filter with odd-length centred ``taps`` and keep every ``factor``-th sample.

    Outputs too close to either end for the filter are zero.
    """
    out = np.empty(len(samples) // factor, np.float32)
    clear(out)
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


@kernel(fastmath=True)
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
    span = np.empty(window + first_lag + lags + UNROLL, np.float32)
    reference = np.empty(window + UNROLL, np.float32)
    clear(span)
    clear(reference)
    leaving, entering = span[first_lag:], span[first_lag + window :]
    changes, running = np.empty(lags), np.empty(lags)
    for frame in range(frames):
        source = samples[frame * hop :]
        mean = np.float32(0)
        for index in range(window):
            mean += source[index]
        mean /= np.float32(window)
        for index in range(window + first_lag + lags):
            span[index] = source[index] - mean
        own_energy = lagged_energy = window * (ROUNDING_SHARE * np.float64(mean)) ** 2
        for index in range(window):
            reference[index] = span[index]
            own_energy += np.float64(span[index]) ** 2
            lagged_energy += np.float64(leaving[index]) ** 2
        clear(products[frame])
        for first in range(0, window, UNROLL):
            for lag in range(lags):
                total = products[frame, lag]
                for step in range(UNROLL):
                    # Unsigned indices spare the check for negative ones, which stops vectorising.
                    total += (
                        reference[np.uintp(first + step)] * leaving[np.uintp(first + step + lag)]
                    )
                products[frame, lag] = total
        for lag in range(lags):
            changes[lag] = np.float64(entering[lag]) ** 2 - np.float64(leaving[lag]) ** 2
        for lag in range(lags):
            running[lag] = lagged_energy
            lagged_energy += changes[lag]
        for lag in range(lags):
            energies[frame, lag] = abs(own_energy * running[lag])
    return products, energies


def normalise(
    products: np.ndarray, energies: np.ndarray, ballast: float | np.ndarray
) -> np.ndarray:
    """The NCCF from its terms; ``ballast`` pulls quiet frames towards zero."""
    root = energies + np.asarray(ballast, np.float32)
    np.sqrt(root, out=root)
    return np.divide(products, root, out=root)
