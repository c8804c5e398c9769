"""Which frames hold speech, judged by their energy against the rest of the recording."""

import numpy as np
from scipy.ndimage import binary_closing, binary_opening

from emotion.frontend.waveform import HOP, PADDING, WINDOW, Block, Waveform

# Takes out hum and rumble (20 dB down at 60 Hz against 600 Hz) as well as any DC offset.
HIGH_PASS_GAP = 3
# Frames this far below the loud ones are digital silence, and say nothing of the noise floor.
DEPTH_DB = 70
# Speech is never steadier than this; a hiss or a tone on its own is.
LEAST_CONTRAST_DB = 6
# The threshold lies this share of the way from the quiet frames' level to the loud ones'.
THRESHOLD_SHARE = 0.2
SHORTEST_SPEECH_FRAMES = 5
SHORTEST_PAUSE_FRAMES = 15


def speech_frames(waveform: Waveform) -> np.ndarray:
    """A bool for each front-end frame. Scaling the recording does not change it."""
    energies = np.concatenate([_energies(block) for block in waveform.blocks(margin_frames=0)])
    if not energies.any():
        return np.zeros(len(energies), bool)
    decibels = 10 * np.log10(np.maximum(energies / energies.max(), 1e-30))
    loudest = np.percentile(decibels[energies > 0], 95)
    quiet, loud = _two_levels(decibels[decibels > loudest - DEPTH_DB])
    if loud - quiet < LEAST_CONTRAST_DB:
        return np.zeros(len(energies), bool)
    speech = decibels > quiet + THRESHOLD_SHARE * (loud - quiet)
    speech = binary_opening(speech, np.ones(SHORTEST_SPEECH_FRAMES))
    return speech | binary_closing(speech, np.ones(SHORTEST_PAUSE_FRAMES))


def _energies(block: Block) -> np.ndarray:
    span = (block.frames - 1) * HOP + WINDOW
    samples = block.samples[PADDING - HIGH_PASS_GAP // 2 :]
    high_passed = samples[HIGH_PASS_GAP:][:span] - samples[:span]
    windows = np.lib.stride_tricks.sliding_window_view(high_passed, WINDOW)[::HOP]
    return np.einsum("fn,fn->f", windows, windows).astype(np.float64)


def _two_levels(decibels: np.ndarray) -> tuple[float, float]:
    """The means of the two classes that explain most of the variance (Otsu's method)."""
    if len(decibels) < 2:
        return 0.0, 0.0
    sums = np.sort(decibels).cumsum()
    below = np.arange(1, len(sums))
    above = len(sums) - below
    quiet, loud = sums[:-1] / below, (sums[-1] - sums[:-1]) / above
    split = np.argmax(below * (loud - quiet) ** 2 * above)
    return float(quiet[split]), float(loud[split])
