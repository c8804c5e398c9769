"""Whether a file's channels carry one voice or several."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from framescore.files import file_version
from framescore.media.sound import decode, probe

# Two microphones on one talker pass; a call with 10 dB between talker and echo correlates at 0.6.
SAME_SOUND_CORRELATION = 0.9
# Microphones that are further apart differ in waveform, but still grow loud together.
_SAME_VOICE_CORRELATION = 0.8
_FRAME_SECONDS, _LEAST_FRAMES = 0.05, 10
_OWN_FRAMES, _OWN_SHARE = 20, 0.005  # so much sound on one channel alone is another voice
_LEAST_VARIATION = 0.25  # of a level; two steady sounds that start together are not one voice


def voice_channels(path: Path) -> tuple[int, ...]:
    """The channels to average for a file's one voice. Empty if they carry several.

    Those are all of them if they hold the same waveform. Otherwise averaging would cancel parts
    of the spectrum, so it is the loudest.
    """
    if probe(path).channels == 1:
        return (0,)
    return _compare(path, file_version(path))


@lru_cache(2**16)
def _compare(path: Path, _version: str) -> tuple[int, ...]:
    info = probe(path)
    scatter, size = np.zeros((info.channels, info.channels)), round(_FRAME_SECONDS * info.rate)
    parts = []
    for chunk in decode(path):
        centred = np.array(chunk.T, np.float64, order="C")
        centred -= centred.mean(axis=1, keepdims=True)
        scatter += np.einsum("an,bn->ab", centred, centred)
        frames = centred[:, : len(chunk) // size * size].reshape(info.channels, -1, size)
        parts.append(np.diff(frames).std(axis=2))  # the difference leaves out rumble and wind
    spread, levels = np.sqrt(scatter.diagonal()), np.hstack(parts)
    if spread.any() and not spread.all():  # a dead channel may be a listener who never spoke
        return ()
    correlations = scatter / np.maximum(np.outer(spread, spread), 1e-30)
    if not spread.any() or correlations.min() >= SAME_SOUND_CORRELATION:
        return tuple(range(info.channels))
    varies = levels.shape[1] >= _LEAST_FRAMES and all(
        level.std() > _LEAST_VARIATION * level.mean() for level in levels
    )
    is_inverted = np.abs(correlations).min() >= SAME_SOUND_CORRELATION
    is_one = is_inverted or (varies and _grow_loud_together(levels))
    return (int(spread.argmax()),) if is_one else ()


def _grow_loud_together(levels: np.ndarray) -> bool:
    """Of ``(channels, frames)``. A listener's few words must not vanish behind a talker's echo."""
    relative = levels / np.quantile(levels, 0.9, axis=1, keepdims=True).clip(1e-9)
    alone = (relative.max(axis=0) > np.maximum(0.5, 4 * relative.min(axis=0))).sum()
    is_rare = alone < max(_OWN_FRAMES, _OWN_SHARE * levels.shape[1])
    return bool(is_rare and np.corrcoef(levels).min() >= _SAME_VOICE_CORRELATION)
