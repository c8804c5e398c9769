"""Tell each wearer's own speech from the neighbours' that their microphone also picks up."""

from collections.abc import Iterable

import numpy as np
from scipy.ndimage import binary_closing, binary_opening, maximum_filter1d, uniform_filter1d
from scipy.signal import lfilter

from framescore.chunks import with_margins

FRAME_RATE = 50
_BAND_EDGES_HZ = np.geomspace(150, 3800, 13)
_BLOCK_FRAMES = 500
_SILENCE_SHARE = 1e-6  # of a channel's loud frames' power; less is digital silence
_ACTIVE_DB = 12
_LEAST_SWING_DB = 8
_LEAD_DB = 4
_LEAST_ALONE_FRAMES = 10
_LEAK_MARGIN, _NOISE_MARGIN = 5, 5  # factors on the power that crosstalk and noise explain
_ECHO_DECAY = 0.6  # each frame, which is 60 dB in half a second
_QUIETEST_SPEECH = 10 ** (-30 / 10)
_SHORTEST_SPEECH_FRAMES = 5


def band_powers(chunks: Iterable[np.ndarray], rate: int) -> np.ndarray:
    """From ``(samples, channels)`` to ``(frames, channels, bands)``, at ``rate / hop(rate)`` Hz."""
    step, parts = hop(rate), []
    window = np.hanning(2 * step).astype(np.float32)
    bands = np.digitize(np.fft.rfftfreq(2 * step, 1 / rate), _BAND_EDGES_HZ)
    pooling = (bands[:, None] == np.arange(1, len(_BAND_EDGES_HZ))).astype(np.float32)
    for samples, kept in with_margins(chunks, _BLOCK_FRAMES * step, step):
        padded = np.pad(samples, ((step - kept.start, step), (0, 0)))
        frames = np.lib.stride_tricks.sliding_window_view(padded, 2 * step, axis=0)
        frames = frames[: kept.stop - kept.start : step]
        parts.append(np.abs(np.fft.rfft(frames * window)) ** 2 @ pooling)
    return np.concatenate(parts)


def hop(rate: int) -> int:
    """Samples from one frame's centre to the next."""
    return round(rate / FRAME_RATE)


def own_speech(powers: np.ndarray, pause_frames: int) -> np.ndarray:
    """Whether each wearer speaks, ``(frames, wearers)``. No channel's gain changes it.

    Moments when one person speaks alone show how much of their voice reaches each other microphone,
    band by band. A wearer speaks when their microphone holds more than that and its noise explain.

    Args:
        powers: ``(frames, wearers, bands)``.
        pause_frames: Shorter pauses belong to the turn.
    """
    loud = np.percentile(powers.sum(axis=2), 99.5, axis=0) + 1e-20
    floor = _SILENCE_SHARE / powers.shape[2]
    powers = powers / loud[:, None].astype(np.float32) + np.float32(floor)
    smooth = uniform_filter1d(powers, 5, axis=0).clip(floor)
    noise = np.stack([_noise(smooth[:, wearer]) for wearer in range(len(loud))])
    alone = _speaks_alone(smooth.sum(axis=2), noise.sum(axis=1))

    explained = np.zeros_like(powers) + _NOISE_MARGIN * noise
    speakers = np.flatnonzero(alone.any(axis=0))
    for speaker in speakers:
        heard = smooth[alone[:, speaker]]
        leaks = np.median((heard - noise).clip(0) / heard[:, [speaker]], axis=0)
        leaks[speaker] = 0
        # A neighbour's voice arrives a little late, and lingers in the room.
        voice = maximum_filter1d(powers[:, speaker], 3, axis=0)
        echo = lfilter([1 - _ECHO_DECAY], [1, -_ECHO_DECAY], voice, axis=0).astype(np.float32)
        explained += _LEAK_MARGIN * leaks * np.maximum(voice, echo)[:, None]
    own = (powers - explained).clip(0).sum(axis=2)

    speech = np.zeros(own.shape, bool)
    for wearer in speakers:
        level = smooth[alone[:, wearer], wearer].sum(axis=1).mean()
        heard = own[:, wearer] > max(_QUIETEST_SPEECH * level, noise[wearer].sum() / 2)
        heard = binary_opening(heard, np.ones(_SHORTEST_SPEECH_FRAMES))
        speech[:, wearer] = heard | binary_closing(heard, np.ones(max(1, pause_frames)))
    return speech


def _noise(powers: np.ndarray) -> np.ndarray:
    """One channel's ``(bands,)`` in its quietest moments, other than those when it was off."""
    totals = powers.sum(axis=1)
    is_on = totals > 1.01 * _SILENCE_SHARE
    usable = is_on if is_on.any() else ~is_on
    return powers[usable & (totals <= np.percentile(totals[usable], 3))].mean(axis=0)


def _speaks_alone(powers: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The frames in which a channel is clearly the loudest once the gains are evened out.

    The difference between two channels' levels is high while one wearer speaks and low for the
    other, so the middle of its range is the difference in gain. If the range is small, one of them
    never speaks, and the difference between the noise floors is used.
    """
    levels, floors = 10 * np.log10(powers), 10 * np.log10(noise)
    is_active = levels > floors + _ACTIVE_DB
    leads = np.full(levels.shape, np.inf)
    for one, other in zip(*np.triu_indices(len(noise), 1), strict=True):
        differences, gain = levels[:, one] - levels[:, other], floors[one] - floors[other]
        if (both_active := is_active[:, one] & is_active[:, other]).any():
            percent = min(1, 100 * FRAME_RATE / both_active.sum())  # a second's worth
            low, high = np.percentile(differences[both_active], [percent, 100 - percent])
            gain = (low + high) / 2 if high - low > _LEAST_SWING_DB else gain
        leads[:, one] = np.minimum(leads[:, one], differences - gain)
        leads[:, other] = np.minimum(leads[:, other], gain - differences)
    alone = is_active & (leads > _LEAD_DB)
    # An echo can lead too. But a wearer's own voice is among the loudest in their microphone.
    for own, frames in zip(levels.T, alone.T, strict=True):
        if (
            frames.sum() < _LEAST_ALONE_FRAMES
            or np.percentile(own[frames], 90) < np.percentile(own, 90) - _LEAD_DB
        ):
            frames[:] = False
    return alone
