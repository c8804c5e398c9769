"""What the voice is like in each 10 ms frame, and on which frames each measure means something."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import scipy.fft
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, uniform_filter1d
from scipy.signal import lfilter

from emotion.acoustic.harmonics import harmonic_measures
from emotion.frontend.rapt import LOWEST_HZ, track_rapt
from emotion.frontend.spectra import BANDS, INT16_SCALE, filter_bank
from emotion.frontend.waveform import FRAME_RATE, Block

CEPSTRA, UNVOICED_CEPSTRA = 12, 6
# Bands further below their frame's energy than this hold a codec's noise rather than the voice.
BAND_FLOOR = 1e-5
# Echo and noise fill the valleys between syllables. So a share of each band's mean over the
# surrounding second is added to it, which fills them alike in every room.
VALLEY_FLOOR, VALLEY_FRAMES = 0.05, 101
# In semitones a frame. Anything faster is a break in the contour, or an octave error.
FASTEST_GLIDE = 1.5
LEVEL_GLIDE = 0.1
LOUDNESS_EXPONENT = 0.3  # Stevens' law
MODULATION_FRAMES = (1, 2, 4, 8, 16)
SYLLABLE_SMOOTHING_FRAMES, SHORTEST_SYLLABLE_FRAMES = 3, 11
# The first mel band above each of these frequencies.
_HZ_300, _HZ_600, _HZ_1000, _HZ_1500, _HZ_2000 = 3, 7, 11, 14, 17
_PER_SECOND = float(FRAME_RATE)

Measures = dict[str, np.ndarray]


@dataclass(frozen=True)
class Group:
    """Descriptors that are summarised over the same frames. Every array is ``(frames,)``.

    Attributes:
        frames: Which frames count.
        absolute: Measures that a microphone's gain and colour leave alone.
        relative: Those that they shift, which are told against the recording's mean.
        spread: Whether the standard deviation is wanted as well as the mean.
    """

    frames: np.ndarray
    absolute: Measures
    relative: Measures
    spread: bool = False


def describe(block: Block, level: float, speech: np.ndarray) -> dict[str, Group]:
    """The descriptors of a block's frames, margins included.

    Args:
        block: The samples.
        level: The recording's level, so that scaling the input changes nothing.
        speech: A bool for each of the block's frames.
    """
    f0_hz, correlation = track_rapt(block, level)
    # A high-pass at 40 Hz, or a DC offset would leak into the lowest bands.
    samples = lfilter([1 / level, -1 / level], [1, -0.97], block.samples - block.samples[0])
    block = replace(block, samples=samples.astype(np.float32), kept=slice(0, block.frames))
    energies = np.exp(filter_bank(block).T) / np.float32(INT16_SCALE**2)
    energies += BAND_FLOOR * energies.sum(axis=0) + 1e-3
    loudness = (energies**LOUDNESS_EXPONENT).mean(axis=0)
    energies += VALLEY_FLOOR * uniform_filter1d(energies, VALLEY_FRAMES)
    level_db = _decibels(energies.sum(axis=0))
    cepstra = scipy.fft.dct(_decibels(energies), axis=0, norm="ortho")[1 : CEPSTRA + 1]

    voiced = speech & (f0_hz > 0)
    semitones = 12 * np.log2(np.maximum(f0_hz, LOWEST_HZ) / 27.5)
    within = voiced & _earlier(voiced) & _later(voiced)
    glide, level_slope = _slope(semitones), _slope(level_db)
    periodicity, balance = harmonic_measures(block.samples, f0_hz * voiced)
    correlation = correlation.clip(0.01, 0.99)
    envelope = gaussian_filter1d(level_db, SYLLABLE_SMOOTHING_FRAMES)
    syllables = voiced & (envelope == maximum_filter1d(envelope, SHORTEST_SYLLABLE_FRAMES))
    return {
        "voiced": Group(
            voiced,
            {"pitch": semitones, "hnr": _decibels(correlation / (1 - correlation))} | periodicity,
            {"level": level_db} | _numbered("cepstrum", cepstra) | _shape(energies) | balance,
            spread=True,
        ),
        "sustained": Group(
            within,
            _numbered("cepstrum_speed", abs(_slope(cepstra)) * _PER_SECOND)
            | {
                "level_speed": abs(level_slope) * _PER_SECOND,
                "shimmer": abs(_bend(level_db)),
                "pitch_breaks": abs(glide) > FASTEST_GLIDE,
            },
            {},
        ),
        "gliding": Group(
            within & (abs(glide) <= FASTEST_GLIDE),
            _movement("pitch", glide)
            | {"pitch_level": abs(glide) < LEVEL_GLIDE, "jitter": abs(_bend(semitones)).clip(0, 1)},
            {},
        ),
        "unvoiced": Group(
            speech & ~voiced,
            {},
            {"level": level_db} | _numbered("cepstrum", cepstra[:UNVOICED_CEPSTRA]),
        ),
        "speech": Group(
            speech,
            _movement("level", level_slope)
            | _modulation(energies)
            | {
                "voicing": voiced,
                "voicing_onsets": (voiced & ~_earlier(voiced)) * _PER_SECOND,
                "syllables": syllables * _PER_SECOND,
            },
            {},
        ),
        "all": Group(
            np.ones_like(speech),
            {
                "loudness": loudness,
                "speech": speech,
                "voicing": voiced,
                "speech_onsets": (speech & ~_earlier(speech)) * _PER_SECOND,
            },
            {},
        ),
    }


def _shape(energies: np.ndarray) -> Measures:
    """The spectrum's balance, from ``(BANDS, frames)``."""

    def ratio(low: int, middle: int, high: int) -> np.ndarray:
        return _decibels(energies[low:middle].sum(axis=0) / energies[middle:high].sum(axis=0))

    total = energies.sum(axis=0)
    return {
        "alpha_ratio": ratio(0, _HZ_1000, BANDS),
        "hammarberg": _decibels(energies[:_HZ_2000].max(axis=0) / energies[_HZ_2000:].max(axis=0)),
        "low_tilt": ratio(0, _HZ_300, _HZ_600),
        "middle_tilt": ratio(_HZ_300, _HZ_600, _HZ_1500),
        "centroid": np.arange(BANDS, dtype=np.float32) @ energies / total,
        "flatness": _decibels(energies).mean(axis=0) - _decibels(total / BANDS),
    }


def _modulation(energies: np.ndarray) -> Measures:
    """How much the level of three wide bands swings, at speeds an octave apart."""
    bands = _decibels(np.add.reduceat(energies, (0, _HZ_600, _HZ_1500)))
    smoothed = [bands, *(gaussian_filter1d(bands, frames) for frames in MODULATION_FRAMES)]
    return {
        f"swing_{name}_{10 * frames}ms": swing
        for frames, (finer, coarser) in zip(MODULATION_FRAMES, pairwise(smoothed), strict=True)
        for name, swing in zip(("low", "middle", "high"), abs(finer - coarser), strict=True)
    }


def _movement(name: str, slope: np.ndarray) -> Measures:
    return {
        f"{name}_rise": slope.clip(0) * _PER_SECOND,
        f"{name}_fall": (-slope).clip(0) * _PER_SECOND,
        f"{name}_rising": slope > 0,
    }


def _numbered(name: str, rows: np.ndarray) -> Measures:
    return {f"{name}_{number}": row for number, row in enumerate(rows, 1)}


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power)


def _earlier(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[..., :1], values[..., :-1]], axis=-1)


def _later(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[..., 1:], values[..., -1:]], axis=-1)


def _slope(values: np.ndarray) -> np.ndarray:
    return (_later(values) - _earlier(values)) / 2


def _bend(values: np.ndarray) -> np.ndarray:
    return _later(values) + _earlier(values) - 2 * values
