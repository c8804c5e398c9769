"""Other voices made from the front end's frames, so that a few speakers teach more."""

import numpy as np

from emotion.frontend.spectra import BANDS
from emotion.frontend.wideband import LOG_FLOOR, WIDE_BANDS

# Standard deviations, at full strength.
_LOG_TEMPO = 0.1
_WARP_BANDS = 0.5
_LOG_CONTRAST = 0.1
_LOG_ENERGY = 0.3
_LOG_PITCH = 0.07
# The shares of pieces that lose all their sound above 4 kHz, and only its top.
_TELEPHONE_SHARE, _CODEC_SHARE = 0.15, 0.1
# A longer vocal tract moves the low mel bands less than the high ones.
_WARP_KNOTS, _WARP_SHAPE = np.array([0, 8, 16, BANDS - 1]), np.array([0.3, 0.8, 1.0, 1.0])
_COLOUR_KNOTS = 6


def change_tempo(
    frames: np.ndarray, strength: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """``(frames, channels)`` spoken faster or slower, and the old frame nearest to each new one."""
    step = np.exp(rng.normal(0, strength * _LOG_TEMPO))
    positions = np.arange(0, len(frames) - 0.5, step)
    return interpolate(frames, positions), np.rint(positions).astype(np.int64)


def change_voice(
    frames: np.ndarray, bands: int, strength: float, rng: np.random.Generator
) -> np.ndarray:
    """``(frames, 37)`` with its ``bands`` warped, their contrast changed and a new colour."""
    numbers, knots = np.arange(bands), np.linspace(0, bands - 1, _COLOUR_KNOTS)
    warp = rng.normal() * _WARP_SHAPE + rng.normal(0, 0.4, len(_WARP_KNOTS))
    sources = numbers + np.interp(numbers, _WARP_KNOTS, strength * _WARP_BANDS * warp)
    colour = np.interp(numbers, knots, rng.normal() + rng.normal(size=_COLOUR_KNOTS))
    contrast = np.exp(rng.normal(0, strength * _LOG_CONTRAST))
    changed = frames.copy()
    changed[:, :bands] = (
        contrast * interpolate(frames[:, :bands].T, sources).T + strength * _LOG_ENERGY * colour
    )
    return changed


def change_pitch(
    frames: np.ndarray, names: tuple[str, ...], strength: float, rng: np.random.Generator
) -> np.ndarray:
    """``(frames, 37)`` with each tracker's F0 higher or lower by one factor."""
    changed, columns = frames.copy(), [name.endswith("f0_hz") for name in names]
    changed[:, columns] *= np.exp(rng.normal(0, strength * _LOG_PITCH))
    return changed


def change_bandwidth(frames: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """Wideband ``(frames, 37)``, at times without the bands that a telephone or a codec drops."""
    changed, draw = frames.copy(), rng.random()
    if draw < strength * (_TELEPHONE_SHARE + _CODEC_SHARE):
        kept = BANDS if draw < strength * _TELEPHONE_SHARE else rng.integers(BANDS, WIDE_BANDS)
        changed[:, kept:WIDE_BANDS] = LOG_FLOOR
    return changed


def interpolate(rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """``(rows, channels)`` at fractional row numbers, holding the edge rows."""
    positions = positions.clip(0, len(rows) - 1)
    below = positions.astype(np.int64)
    share = (positions - below).astype(rows.dtype)[:, None]
    return rows[below] + share * (rows[np.minimum(below + 1, len(rows) - 1)] - rows[below])
