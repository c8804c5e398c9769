"""Statistics of pitch, loudness, spectral shape, voice quality and timing."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from emotion.acoustic.descriptors import describe
from emotion.acoustic.sliding import check_window
from emotion.acoustic.statistics import POOLED_FRAMES, Layout, frame_terms, window_statistics
from emotion.audio.source import AudioSource, read_waveform
from emotion.features.windows import window_width
from emotion.frontend.kaldi_pitch import low_band_level
from emotion.frontend.voice_activity import speech_frames
from emotion.frontend.waveform import (
    BLOCK_FRAMES,
    FIRST_CENTRE_SECONDS,
    FRAME_RATE,
    Block,
    Waveform,
)
from framescore.progress import track
from framescore.recordings.recording import Recording
from framescore.stream import Stream, timed_chunks
from framescore.threads import map_ahead

RATE = FRAME_RATE / POOLED_FRAMES
START_SECONDS = FIRST_CENTRE_SECONDS + (POOLED_FRAMES - 1) / (2 * FRAME_RATE)


@dataclass(frozen=True)
class AcousticStatistics(AudioSource):
    """Statistics of the voice below 4 kHz, 25 times a second. The recording's gain changes none.

    Args:
        window_seconds: How much sound around each frame they summarise.
    """

    window_seconds: float = 3.0

    version = 2
    reads_in_threads = True

    def __post_init__(self) -> None:
        check_window(self.window_seconds)

    def read(self, recording: Recording) -> Iterator[Stream]:
        with read_waveform(recording) as waveform:
            blocks: Iterable[tuple[Layout, np.ndarray]] = _block_terms(waveform)
            if waveform.frames > BLOCK_FRAMES:
                count = math.ceil(waveform.frames / BLOCK_FRAMES)
                blocks = track(blocks, f"Acoustic statistics of {recording.id}", count)
            layout, first = next(blocks := iter(blocks))
            terms = chain([first], (terms for _, terms in blocks))
            width = window_width(self.window_seconds, float(RATE))
            statistics = window_statistics(terms, layout, width)
            yield from timed_chunks(statistics, RATE, START_SECONDS, layout.names)


def _block_terms(waveform: Waveform) -> Iterator[tuple[Layout, np.ndarray]]:
    level, speech = low_band_level(waveform), speech_frames(waveform)

    def terms(block: Block) -> tuple[Layout, np.ndarray]:
        groups = describe(block, level, speech[block.first :][: block.frames])
        return Layout.of(groups), frame_terms(groups)[block.kept]

    return map_ahead(terms, waveform.blocks())
