"""The shipped extractor's front end: a filter bank up to 7.6 kHz and F0, with no microphone gain.

Nothing in it depends on sound more than 2 s away, so a clip gives much the same alone as within a
long recording.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import repeat

import numpy as np
from scipy.ndimage import correlate1d

from emotion.frontend.kaldi_pitch import (
    kaldi_pitch_features,
    track_kaldi_pitch,
    voicing_probability,
)
from emotion.frontend.spectra import BANDS, UPPER_BANDS, filter_bank
from emotion.frontend.waveform import Block, Waveform
from framescore.threads import map_ahead

WIDE_BANDS = BANDS + UPPER_BANDS
WIDEBAND_NAMES = (
    *(f"mel_{band}" for band in range(WIDE_BANDS)),
    "f0_hz",
    "voicing_probability",
    "kaldi_voicing",
    "kaldi_log_f0",
    "kaldi_log_f0_slope",
)
LEVEL_FRAMES = 301
# Bands further below the level than this, 50 dB, hold a line's noise rather than the voice.
LOG_FLOOR = np.log(1e-5)
# The pitch tracker's `low_band_level` of speech whose bands' energies add up to 1.
_PITCH_LEVEL = 1e-6


def wideband_chunks(lower: Waveform, upper: Waveform) -> Iterator[np.ndarray]:
    """Yield consecutive float32 ``(frames, 37)`` with the columns in `WIDEBAND_NAMES`.

    Args:
        lower: The sound below 4 kHz.
        upper: That from 4 to 8 kHz, as `read_both_bands` gives it. It is empty if there is none.
    """
    above: Iterable[Block | None] = upper.blocks(0) if upper.length else repeat(None)
    return map_ahead(_features, zip(lower.blocks(), above, strict=False))


def _features(blocks: tuple[Block, Block | None]) -> np.ndarray:
    lower, upper = blocks
    centred = lower.samples - np.float32(lower.samples.mean(dtype=np.float64))
    whole = replace(lower, samples=centred, kept=slice(0, lower.frames))
    bands = filter_bank(whole)
    level = local_level(np.exp(bands, dtype=np.float64).sum(axis=1))
    f0_hz, nccf = track_kaldi_pitch(whole, _PITCH_LEVEL * np.sqrt(level))
    pitch = np.column_stack([f0_hz, voicing_probability(nccf), kaldi_pitch_features(f0_hz, nccf)])
    frames = np.full((len(bands[lower.kept]), len(WIDEBAND_NAMES)), -np.inf, np.float32)
    frames[:, :BANDS], frames[:, WIDE_BANDS:] = bands[lower.kept], pitch[lower.kept]
    if upper:
        frames[:, BANDS:WIDE_BANDS] = filter_bank(upper, is_upper=True)
    shares = np.exp(frames[:, :WIDE_BANDS] - np.log(level[lower.kept, None]).astype(np.float32))
    frames[:, :WIDE_BANDS] = np.log(shares + np.float32(np.exp(LOG_FLOOR)))
    return frames


def local_level(energy: np.ndarray) -> np.ndarray:
    """The energy of the surrounding 3 s. Frames count by their amplitude, so pauses hardly do."""
    sums = correlate1d([energy, np.sqrt(energy)], np.ones(LEVEL_FRAMES), mode="constant")
    return (sums[0] / sums[1]) ** 2
