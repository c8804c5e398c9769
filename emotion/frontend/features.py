"""The front end: 37 values every 10 ms, frame ``i`` centred at 12.5 + 10 i ms."""

from collections.abc import Callable, Iterator

import numpy as np

from emotion.frontend.kaldi_pitch import (
    kaldi_pitch_features,
    low_band_level,
    track_kaldi_pitch,
    voicing_probability,
)
from emotion.frontend.rapt import track_rapt
from emotion.frontend.spectra import BANDS, FFV_FILTERS, filter_bank, frequency_variation
from emotion.frontend.waveform import RATE_HZ, Block, Waveform
from framescore.errors import InputError
from framescore.media.sample_rate import resample_chunks
from framescore.media.sound_checks import check_rate, check_samples
from framescore.threads import map_ahead

NAMES = (
    *(f"mel_{band}" for band in range(BANDS)),
    "f0_hz",
    "voicing_probability",
    "rapt_f0_hz",
    "kaldi_voicing",
    "kaldi_log_f0",
    "kaldi_log_f0_slope",
    *(f"ffv_{index}" for index in range(FFV_FILTERS)),
)

Tracker = Callable[[Block, float], tuple[np.ndarray, np.ndarray]]

_CHUNK_SAMPLES = 1 << 18


def front_end(samples: np.ndarray, rate: int) -> np.ndarray:
    """Compute the filter bank and the pitch features of one recording.

    Args:
        samples: ``(samples,)``, floats in [-1, 1]; at least 25 ms.
        rate: the sampling rate in Hz.

    Returns:
        float32 ``(frames, 37)`` at 100 Hz, frame ``i`` centred at 12.5 + 10 i ms, with the columns
        in `NAMES`. No mean is subtracted.
    """
    with as_waveform(samples, rate) as waveform:
        return np.concatenate(list(front_end_chunks(waveform)))


def pitch(samples: np.ndarray, rate: int) -> np.ndarray:
    """Track the pitch of one recording with RAPT, from 50 to 550 Hz.

    Args:
        samples: ``(samples,)``, floats in [-1, 1]; at least 25 ms.
        rate: the sampling rate in Hz.

    Returns:
        float32 ``(frames,)`` in Hz, 0 where unvoiced, frame ``i`` centred at 12.5 + 10 i ms.
    """
    with as_waveform(samples, rate) as waveform:
        return np.concatenate([f0_hz for f0_hz, _ in pitch_chunks(waveform)])


def front_end_chunks(waveform: Waveform) -> Iterator[np.ndarray]:
    """Yield consecutive float32 ``(frames, 37)`` chunks, in bounded memory."""
    level = low_band_level(waveform)

    def features(block: Block) -> np.ndarray:
        f0_hz, nccf = track_kaldi_pitch(block, level)
        rapt_f0_hz, _ = track_rapt(block, level)
        tracks = np.column_stack(
            [f0_hz, voicing_probability(nccf), rapt_f0_hz, kaldi_pitch_features(f0_hz, nccf)]
        )
        columns = [filter_bank(block), tracks[block.kept], frequency_variation(block, level)]
        return np.ascontiguousarray(np.concatenate(columns, axis=1, dtype=np.float32))

    return map_ahead(features, waveform.blocks())


def pitch_chunks(
    waveform: Waveform, tracker: Tracker = track_rapt
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield one tracker's F0 in Hz and its NCCF, each ``(frames,)``, for consecutive chunks.

    Args:
        waveform: the recording.
        tracker: `track_rapt` gives zeros where unvoiced; `track_kaldi_pitch` gives every frame a
            pitch and leaves voicing to the NCCF.
    """
    level = low_band_level(waveform)
    for block in waveform.blocks():
        f0_hz, nccf = tracker(block, level)
        yield f0_hz[block.kept], nccf[block.kept]


def as_waveform(samples: np.ndarray, rate: int) -> Waveform:
    """Check an array of mono samples and bring it to 8 kHz."""
    samples = np.asarray(samples)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise InputError(
            f"samples: {samples.dtype} of shape {samples.shape}, expected one dimension of floats "
            "in [-1, 1]. Pick a channel, and divide int16 samples by 32768."
        )
    check_rate(rate, "rate")
    check_samples(samples, "samples")
    chunks = np.split(samples, range(_CHUNK_SAMPLES, len(samples), _CHUNK_SAMPLES))
    return Waveform(resample_chunks(chunks, int(rate), RATE_HZ), "samples")
