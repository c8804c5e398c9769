"""The filter bank without the microphone's gain, and without leaning on the whole recording."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.ndimage import uniform_filter1d

from emotion.frontend.spectra import BANDS
from emotion.frontend.waveform import BLOCK_FRAMES
from framescore.chunks import with_margins

LEVEL_FRAMES = 301
# Bands further below the level than this, 50 dB, hold a line's noise rather than the voice.
_LOG_FLOOR = np.log(1e-5)


def subtract_level(chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Tell the bands of consecutive ``(frames, 37)`` against the level of the surrounding 3 s.

    Frames count by their amplitude, so pauses hardly move that level.
    """
    for frames, kept in with_margins(chunks, BLOCK_FRAMES, LEVEL_FRAMES // 2):
        energy = np.exp(frames[:, :BANDS], dtype=np.float64).sum(axis=1)
        sums = uniform_filter1d([energy, np.sqrt(energy)], LEVEL_FRAMES, mode="constant")[:, kept]
        bands = frames[kept, :BANDS] - 2 * np.log(sums[0] / sums[1])[:, None]
        yield np.hstack([np.logaddexp(bands, _LOG_FLOOR), frames[kept, BANDS:]], dtype=np.float32)
