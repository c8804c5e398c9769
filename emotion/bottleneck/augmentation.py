"""Other voices made from the front end's frames, so that a few speakers teach more."""

import numpy as np

from emotion.frontend.features import NAMES
from emotion.frontend.spectra import BANDS

# Standard deviations, at full strength.
_LOG_TEMPO = 0.1
_WARP_BANDS = 0.5
_LOG_CONTRAST = 0.1
_LOG_ENERGY = 0.3
_LOG_PITCH = 0.07
_F0_COLUMNS = [NAMES.index("f0_hz"), NAMES.index("rapt_f0_hz")]
# A longer vocal tract moves the low mel bands less than the high ones.
_WARP_KNOTS, _WARP_SHAPE = np.array([0, 8, 16, BANDS - 1]), np.array([0.3, 0.8, 1.0, 1.0])
_COLOUR_KNOTS = np.linspace(0, BANDS - 1, 6)


def change_tempo(
    frames: np.ndarray, strength: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """``(frames, channels)`` spoken faster or slower, and the old frame nearest to each new one."""
    step = np.exp(rng.normal(0, strength * _LOG_TEMPO))
    positions = np.arange(0, len(frames) - 0.5, step)
    return interpolate(frames, positions), np.rint(positions).astype(np.int64)


def change_voice(frames: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """``(frames, 37)`` with the filter bank warped, its contrast changed and a new colour."""
    bands = np.arange(BANDS)
    warp = rng.normal() * _WARP_SHAPE + rng.normal(0, 0.4, len(_WARP_KNOTS))
    sources = bands + np.interp(bands, _WARP_KNOTS, strength * _WARP_BANDS * warp)
    colour = np.interp(bands, _COLOUR_KNOTS, rng.normal() + rng.normal(size=len(_COLOUR_KNOTS)))
    contrast = np.exp(rng.normal(0, strength * _LOG_CONTRAST))
    changed = frames.copy()
    changed[:, :BANDS] = (
        contrast * interpolate(frames[:, :BANDS].T, sources).T + strength * _LOG_ENERGY * colour
    )
    return changed


def change_pitch(frames: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """``(frames, 37)`` with both trackers' F0 higher or lower by one factor."""
    changed = frames.copy()
    changed[:, _F0_COLUMNS] *= np.exp(rng.normal(0, strength * _LOG_PITCH))
    return changed


def interpolate(rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """``(rows, channels)`` at fractional row numbers, holding the edge rows."""
    positions = positions.clip(0, len(rows) - 1)
    below = positions.astype(np.int64)
    share = (positions - below).astype(rows.dtype)[:, None]
    return rows[below] + share * (rows[np.minimum(below + 1, len(rows) - 1)] - rows[below])
