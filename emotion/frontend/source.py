"""The front end and voice activity of a recording's audio, as sources."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from emotion.audio.source import AudioSource, read_both_bands, read_waveform
from emotion.frontend.features import NAMES, front_end_chunks
from emotion.frontend.voice_activity import speech_frames
from emotion.frontend.waveform import (
    BLOCK_FRAMES,
    FIRST_CENTRE_SECONDS,
    FRAME_RATE,
    SPOOL_MEMORY_BYTES,
)
from emotion.frontend.wideband import WIDEBAND_NAMES, wideband_chunks
from framescore.files import write_spool
from framescore.progress import track
from framescore.recordings.recording import Recording
from framescore.stream import Stream, timed_chunks


@dataclass(frozen=True)
class FrontEnd(AudioSource):
    """24 filter-bank energies and 13 pitch features, 100 times a second.

    Args:
        subtract_mean: Subtract the recording's mean over its speech frames, as the bottleneck
            network expects.
        wideband: The shipped extractor's 37 values instead: 32 energies up to 7.6 kHz, less the
            level of the surrounding 3 s, and 5 pitch features.
        degradation: For training: above 0, the seed of a simulated room, noise and telephone line.
    """

    subtract_mean: bool = False
    wideband: bool = False
    degradation: int = 0

    reads_in_threads = True

    def read(self, recording: Recording) -> Iterator[Stream]:
        with ExitStack() as stack:
            if self.wideband:
                waveform, upper = stack.enter_context(read_both_bands(recording, self.degradation))
                chunks, names = wideband_chunks(waveform, upper), WIDEBAND_NAMES
            else:
                waveform = stack.enter_context(read_waveform(recording, self.degradation))
                chunks, names = front_end_chunks(waveform), NAMES
            if waveform.frames > BLOCK_FRAMES:
                blocks = math.ceil(waveform.frames / BLOCK_FRAMES)
                chunks = track(chunks, f"Front end of {recording.id}", blocks)
            if self.subtract_mean:
                chunks = subtract_side_mean(chunks, speech_frames(waveform))
            yield from timed_chunks(chunks, FRAME_RATE, FIRST_CENTRE_SECONDS, names)


@dataclass(frozen=True)
class VoiceActivity(AudioSource):
    """1 on speech and 0 elsewhere, on the front end's frames."""

    reads_in_threads = True

    def read(self, recording: Recording) -> Iterator[Stream]:
        with read_waveform(recording) as waveform:
            speech = speech_frames(waveform)
        return timed_chunks([speech[:, None]], FRAME_RATE, FIRST_CENTRE_SECONDS, ("speech",))


def subtract_side_mean(chunks: Iterable[np.ndarray], speech: np.ndarray) -> Iterator[np.ndarray]:
    """Subtract the mean over speech frames, or over all frames where nobody speaks.

    Args:
        chunks: Consecutive float32 ``(frames, channels)``. They wait in a temporary file until the
            mean is known.
        speech: A bool for each frame of the whole recording.
    """
    counted = speech if speech.any() else ~speech
    shapes, first, total = [], 0, np.zeros(1)
    with tempfile.SpooledTemporaryFile(SPOOL_MEMORY_BYTES) as spool:
        for chunk in chunks:
            total = total + chunk[counted[first : first + len(chunk)]].sum(axis=0, dtype=np.float64)
            first += len(chunk)
            shapes.append(chunk.shape)
            write_spool(spool, chunk.tobytes())
        mean = (total / counted.sum()).astype(np.float32)
        spool.seek(0)
        for shape in shapes:
            chunk = np.empty(shape, np.float32)
            spool.readinto(chunk.data)
            yield chunk - mean
