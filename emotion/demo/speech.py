"""Simulate a voice whose loudness, pitch, tempo and wording follow arousal, imperfectly."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from numpy.typing import NDArray
from praatio.textgrid import IntervalTier, Textgrid
from scipy import fft

from emotion.demo.noise import slow_noise
from framescore.tables.textgrid import Interval

SAMPLE_RATE_HZ = 8000

# The first three formants of a vowel; the centre, width and level of a fricative's noise.
_VOWELS = {
    "a": (750, 1250, 2550),
    "e": (480, 1900, 2600),
    "i": (290, 2250, 2950),
    "o": (500, 880, 2450),
    "u": (310, 760, 2300),
    "y": (300, 1700, 2200),
}
_FRICATIVES = {"s": (3600, 350, 0.5), "sh": (2500, 450, 0.6), "x": (1300, 400, 0.35)}
_FORMANT_WIDTHS_HZ = np.array([[70.0], [90.0], [130.0]])
_FORMANT_LEVELS = np.array([[1.0], [0.6], [0.3]])
_LANGUAGES = {
    "north": (("a", "e", "i", "o", "u"), ("s", "sh")),
    "south": (("a", "i", "u", "y"), ("s", "x")),
}
_PAUSE = ""
# The same sounds in either order: a cue that phone features see and long statistics do not.
_GLIDES = (("a-", "-i"), ("i-", "-a"))

_HOP = 128  # between half-overlapping frames, each filtered as one phone
_FREQUENCIES_HZ = fft.rfftfreq(2 * _HOP, 1 / SAMPLE_RATE_HZ)
_CONTROL_RATE_HZ = SAMPLE_RATE_HZ / _HOP


@dataclass(frozen=True)
class _Voice:
    pitch_hz: float
    formant_scale: float
    level: float
    syllable_seconds: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "_Voice":
        smallness = rng.uniform(-1, 1)
        return cls(
            pitch_hz=150 * 2 ** (0.3 * smallness),
            formant_scale=1 + 0.05 * smallness + rng.normal(0, 0.015),
            level=0.04 * 2 ** rng.uniform(-0.3, 0.3),
            syllable_seconds=rng.uniform(0.2, 0.25),
        )


def write(
    path: Path, arousal: NDArray, valence: NDArray, rate_hz: float, rng: np.random.Generator
) -> None:
    """Write one person's speech as 8 kHz audio.

    Args:
        arousal, valence: ``(frames,)`` what the person feels, in [-1, 1], at `rate_hz`.
    """
    samples, _ = _speak(_Voice.draw(rng), "north", arousal, valence, rate_hz, rng)
    soundfile.write(path, samples, SAMPLE_RATE_HZ)


def write_phone_corpus(
    folder: Path, rng: np.random.Generator, people: int = 4, seconds: int = 8
) -> Path:
    """Write audio and TextGrids for ``people`` in each of two languages, and return the manifest.

    Each language's last person is for testing, and the one before for validation.
    """
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for language in _LANGUAGES:
        for person, split in enumerate(["train"] * (people - 2) + ["val", "test"], 1):
            name = f"{language}_{person}"
            arousal, valence = (np.tanh(slow_noise(10 * seconds, 10, rng, 1.0)) for _ in range(2))
            samples, phones = _speak(_Voice.draw(rng), language, arousal, valence, 10, rng)
            soundfile.write(folder / f"{name}.wav", samples, SAMPLE_RATE_HZ)
            grid = Textgrid()
            grid.addTier(IntervalTier("phones", phones))
            grid.save(str(folder / f"{name}.TextGrid"), "long_textgrid", includeBlankSpaces=True)
            rows.append((name, name, language, split, f"{name}.wav", f"{name}.TextGrid"))
    columns = ["id", "subject", "language", "split", "audio", "phones"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def _speak(
    voice: _Voice,
    language: str,
    arousal: NDArray,
    valence: NDArray,
    rate_hz: float,
    rng: np.random.Generator,
) -> tuple[NDArray, list[Interval]]:
    """Samples in [-1, 1], and the phones that they hold."""
    seconds = len(arousal) / rate_hz
    times = np.arange(int(seconds * _CONTROL_RATE_HZ) + 2) / _CONTROL_RATE_HZ

    def wander(over_seconds: float) -> NDArray:
        return slow_noise(len(times), _CONTROL_RATE_HZ, rng, over_seconds)

    felt_times = np.arange(len(arousal)) / rate_hz
    aroused = np.interp(times, felt_times, arousal)
    effort, tension, wording = (aroused + error * wander(2.0) for error in (1.0, 0.25, 0.25))
    effort /= 2
    ease = np.tanh(np.interp(times, felt_times, valence) + 0.5 * wander(2.0))
    syllable_seconds = voice.syllable_seconds * 2 ** (-0.4 * effort)
    phones = _phones(language, syllable_seconds, wording, seconds, rng)
    spoken = np.searchsorted([phone.start_seconds for phone in phones], times, "right") - 1
    voiced, unvoiced = _envelopes(voice, [phone.label for phone in phones])

    pitch_hz = voice.pitch_hz * 2 ** (0.6 * tension + 0.08 * wander(0.15))
    # Effort brightens a voice; unease makes it breathy.
    tilt = (1 + _FREQUENCIES_HZ / 500) ** (0.4 * effort[:, None] - 0.4)
    breath = 0.2 * 2 ** (-1.2 * ease[:, None])
    pulses, noise = _pulses(pitch_hz), rng.normal(size=(len(times) + 1) * _HOP)
    spectra = voiced[spoken] * tilt * _spectra(pulses)
    spectra += (voiced[spoken] * breath + unvoiced[spoken]) * _spectra(noise)
    loudness = voice.level * 2 ** (1.1 * effort + 0.15 * wander(0.1))
    halves = fft.irfft(spectra * loudness[:, None]).reshape(-1, 2, _HOP)
    samples = (halves[:-1, 1] + halves[1:, 0]).ravel()[: round(seconds * SAMPLE_RATE_HZ)]
    return np.tanh(samples + rng.normal(0, 2e-4, len(samples))), phones


def _phones(
    language: str,
    syllable_seconds: NDArray,
    wording: NDArray,
    seconds: float,
    rng: np.random.Generator,
) -> list[Interval]:
    """Phrases of syllables between pauses, with a tempo and wording for each control frame."""
    vowels, fricatives = _LANGUAGES[language]
    phones, now = [], 0.0
    while now < seconds:
        phrase = [(_PAUSE, rng.uniform(0.8, 2.2))]  # lengths in syllables
        for _ in range(rng.integers(4, 10)):
            if rng.random() < 0.7:
                phrase.append((fricatives[rng.integers(len(fricatives))], rng.uniform(0.3, 0.5)))
            if rng.random() < 0.5:
                glide = _GLIDES[int(rng.normal(wording[int(now * _CONTROL_RATE_HZ)], 0.5) < 0)]
                phrase += [(half, 0.35) for half in glide]
            else:
                phrase.append((vowels[rng.integers(len(vowels))], rng.uniform(0.5, 0.9)))
        for label, length in phrase:
            if now < seconds:
                end = round(now + length * syllable_seconds[int(now * _CONTROL_RATE_HZ)], 3)
                phones.append(Interval(now, min(end, seconds), label))
                now = end
    return phones


def _envelopes(voice: _Voice, labels: list[str]) -> tuple[NDArray, NDArray]:
    """The gain of the pulses and that of the noise in each phone, both ``(phones, bins)``."""
    hz = _FREQUENCIES_HZ / voice.formant_scale
    shapes = {_PAUSE: (0 * hz, 0 * hz)}
    for label, formants in _VOWELS.items():
        distance = (hz - np.array(formants)[:, None]) / _FORMANT_WIDTHS_HZ
        shapes[label] = (2 * (_FORMANT_LEVELS / np.hypot(1, distance)).sum(axis=0), 0 * hz)
    for label, (centre, width, level) in _FRICATIVES.items():
        shapes[label] = (0 * hz, level / (1 + ((hz - centre) / width) ** 2))
    gains = np.array([shapes[label.strip("-")] for label in labels])
    return gains[:, 0], gains[:, 1]


def _pulses(pitch_hz: NDArray) -> NDArray:
    """Equally strong harmonics up to the Nyquist frequency, with about unit variance."""
    each_sample = np.repeat(np.append(pitch_hz, pitch_hz[-1]), _HOP)
    phase = np.pi * (np.cumsum(each_sample / SAMPLE_RATE_HZ) % 1) + 1e-9
    harmonics = np.floor(SAMPLE_RATE_HZ / 2 / each_sample)
    return (np.sin((2 * harmonics + 1) * phase) / np.sin(phase) - 1) / np.sqrt(2 * harmonics)


def _spectra(samples: NDArray) -> NDArray:
    frames = np.lib.stride_tricks.sliding_window_view(samples, 2 * _HOP)[::_HOP]
    return fft.rfft(frames * np.hanning(2 * _HOP + 1)[:-1])
