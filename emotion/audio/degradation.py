"""Simulated rooms, noise and telephone lines, which change nothing's time."""

import zlib
from collections.abc import Iterable, Iterator

import numpy as np
import scipy.fft
from scipy.signal import fftconvolve

from framescore.chunks import with_margins

_SPAN_SECONDS = 12  # a longer recording meets several conditions
_TELEPHONE_HZ = (300, 3400)


def degrade(chunks: Iterable[np.ndarray], rate: int, seed: int) -> Iterator[np.ndarray]:
    """Consecutive mono chunks in random conditions, which the seed and the sound itself set."""
    for samples, kept in with_margins(chunks, _SPAN_SECONDS * rate, rate):
        rng = np.random.default_rng([seed, zlib.crc32(samples.tobytes())])
        if rng.random() < 0.65:
            samples = add_room(samples, rate, rng.uniform(0.15, 0.8), rng.uniform(-6, 12), rng)
        if rng.random() < 0.8:
            samples = add_noise(samples, rng.uniform(8, 35), rng.uniform(0, 2), rng)
        if rng.random() < 0.2:
            samples = _telephone_band(samples, rate)
        if rng.random() < 0.3:
            samples = _mu_law(samples, peak=10 ** rng.uniform(-1.5, 0))
        yield samples[kept].astype(np.float32)


def add_room(
    samples: np.ndarray, rate: int, rt60_seconds: float, direct_db: float, rng: np.random.Generator
) -> np.ndarray:
    """Add an echo of decaying noise, whose energy is ``direct_db`` below the direct sound's."""
    taps = round(rt60_seconds * rate)
    response = rng.normal(size=taps) * np.logspace(0, -3, taps)
    response *= 10 ** (-direct_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return fftconvolve(samples, response.astype(np.float32))[: len(samples)]


def add_noise(
    samples: np.ndarray, snr_db: float, slope: float, rng: np.random.Generator
) -> np.ndarray:
    """Add noise whose power falls as frequency to the ``slope``: 0 is white, and 1 pink."""
    size = scipy.fft.next_fast_len(len(samples) + 1, real=True)
    gains = scipy.fft.rfftfreq(size).clip(0.005) ** (-slope / 2)
    noise = scipy.fft.irfft(scipy.fft.rfft(rng.normal(size=size)) * gains, size)
    return samples + noise[: len(samples)] * (samples.std() / noise.std() * 10 ** (-snr_db / 20))


def _telephone_band(samples: np.ndarray, rate: int) -> np.ndarray:
    size = scipy.fft.next_fast_len(len(samples) + rate // 10, real=True)
    hertz, (low, high) = scipy.fft.rfftfreq(size, 1 / rate).clip(1), _TELEPHONE_HZ
    gains = ((1 + (low / hertz) ** 8) * (1 + (hertz / high) ** 32)) ** -0.5
    return scipy.fft.irfft(scipy.fft.rfft(samples, size) * gains, size)[: len(samples)]


def _mu_law(samples: np.ndarray, peak: float) -> np.ndarray:
    import torch  # `extract frontend` starts without it
    from torchaudio.functional import mu_law_decoding, mu_law_encoding

    gain = peak / max(np.abs(samples).max(), 1e-9)
    codes = mu_law_encoding(torch.from_numpy(samples * gain), 256)
    return mu_law_decoding(codes, 256).numpy() / gain
