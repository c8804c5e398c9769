"""One person's sound from the manifest's ``audio`` role."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from emotion.audio import speech
from emotion.audio.channels import voice_channels
from emotion.frontend.waveform import RATE_HZ, Waveform
from framescore.chunks import forked, with_margins
from framescore.errors import InputError
from framescore.media.sample_rate import resample_chunks
from framescore.media.sound import channel_index, decode, probe
from framescore.recordings.recording import Recording
from framescore.recordings.reuse import reused
from framescore.recordings.source import NO_SPEECH_SECONDS, Source
from framescore.role_files import Excerpt, RoleFile
from framescore.stream import Stream, stretches
from framescore.threads import map_ahead

_PAUSE_BLOCK_STEPS = 150


class AudioSource(Source):
    """The base of every source that reads sound. Subclasses get samples from `read_audio`."""

    roles: tuple[str, ...] = ("audio",)

    def check(self, recording: Recording) -> None:
        file = recording.files["audio"]
        channel_index(file, probe(file.path).channels)

    def parts(self, recording: Recording) -> list[Recording]:
        """Each channel as a recording, if there is no key and they hold several voices."""
        file = recording.files["audio"]
        if file.key is not None or voice_channels(file.path):
            return [recording]
        channels = probe(file.path).channels
        return [recording.part("audio", str(channel)) for channel in range(channels)]

    def pauses(self) -> Source:
        return _PAUSES


@dataclass(frozen=True)
class Pauses(AudioSource):
    """The seconds of the pause that each frame lies in, 10 times a second.

    That is 0 within 0.4 s of speech, and `NO_SPEECH_SECONDS` throughout a recording that has none.
    The silences before the first speech and after the last count as pauses.
    """

    reads_in_threads = True

    def read(self, recording: Recording) -> Iterator[Stream]:
        with read_waveform(recording) as waveform:
            step = speech.STEP_SAMPLES
            reach, block = speech.REACH_STEPS * step, _PAUSE_BLOCK_STEPS * step
            blocks = with_margins(waveform.chunks(), block, reach)
            silent = ~np.concatenate(list(map_ahead(_speech_in_block, blocks)))
        seconds = np.zeros((len(silent), 1), np.float32)
        for first, stop in stretches(silent):
            seconds[first:stop] = (stop - first) / float(speech.STEP_RATE)
        if silent.all():
            seconds[:] = NO_SPEECH_SECONDS
        yield Stream(seconds, speech.STEP_RATE, names=speech.PAUSE_NAMES)


_PAUSES = Pauses()


def _speech_in_block(block: tuple[np.ndarray, slice]) -> np.ndarray:
    samples, kept = block
    return speech.holds_speech(samples)[kept.start // speech.STEP_SAMPLES :][:_PAUSE_BLOCK_STEPS]


def read_waveform(recording: Recording, degradation: int = 0) -> AbstractContextManager[Waveform]:
    """A recording's audio at 8 kHz, decoded once for the sources that are read together."""
    file = recording.files["audio"]
    return reused(
        (repr(file), degradation),
        lambda: Waveform(_degraded(file, RATE_HZ, degradation), file.path),
    )


@contextmanager
def read_both_bands(
    recording: Recording, degradation: int = 0
) -> Iterator[tuple[Waveform, Waveform]]:
    """`read_waveform`, and from the same decoding the sound above 4 kHz, if the file has any.

    The second waveform is mirrored, so that 8 kHz lies at 0 Hz.
    """
    file, wide = recording.files["audio"], 2 * RATE_HZ
    rate = wide if degradation else probe(file.path).rate

    def lower_chunks() -> Iterator[np.ndarray]:
        chunks = _degraded(file, rate, degradation)
        if rate <= RATE_HZ:
            yield from resample_chunks(chunks, rate, RATE_HZ)
            return
        below, above = forked(chunks)
        mirrored = resample_chunks(_mirrored(resample_chunks(above, rate, wide)), wide, RATE_HZ)
        lower, nothing = resample_chunks(below, rate, RATE_HZ), np.empty(0, np.float32)
        for low, high in zip_longest(lower, mirrored, fillvalue=nothing):
            upper.append(high)
            yield low

    def opened() -> Waveform:
        return Waveform(lower_chunks(), file.path)

    key = repr(file), degradation
    with Waveform([], file.path) as upper, reused(key, opened, anew=True) as lower:
        yield lower, upper


def _mirrored(chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Negate every other sample, which turns the spectrum upside down."""
    done = 0
    for chunk in map(np.copy, chunks):
        chunk[1 - done % 2 :: 2] *= -1
        done += len(chunk)
        yield chunk


def _degraded(file: RoleFile, rate: int, degradation: int) -> Iterator[np.ndarray]:
    if not degradation:
        return read_audio(file, rate)
    from emotion.audio.degradation import degrade  # slow to import, and only for training

    return degrade(read_audio(file, rate), rate, degradation)


def read_audio(file: RoleFile, rate: int) -> Iterator[np.ndarray]:
    """Yield one channel as consecutive float32 ``(samples,)`` chunks at ``rate`` Hz, from time 0.

    The file's key picks the channel. With no key they must all carry one voice.
    """
    info = probe(file.path)
    is_mixed = file.key is None and info.channels > 1
    channels = voice_channels(file.path) if is_mixed else (channel_index(file, info.channels),)
    if not channels:
        raise InputError(
            f"{file.path}: its {info.channels} channels hold different sounds, expected one "
            f"person. Pick one with an `{file.role}_key` column (0 is the first), or mix to mono."
        )
    chunks = (
        np.ascontiguousarray(chunk.T, np.float64).mean(axis=0).astype(np.float32)
        if len(channels) > 1
        else np.ascontiguousarray(chunk[:, channels[0]])
        for chunk in decode(file.path)
    )
    spliced = _spliced(chunks, file, info.rate) if isinstance(file, Excerpt) else chunks
    return resample_chunks(spliced, info.rate, rate)


def _spliced(chunks: Iterator[np.ndarray], file: Excerpt, rate: int) -> Iterator[np.ndarray]:
    edges, done = np.rint(np.ravel(file.spans) * rate), 0
    for chunk in chunks:
        inside = edges.searchsorted(np.arange(done, done := done + len(chunk)), "right") % 2 == 1
        yield from [chunk[inside]] if inside.any() else []
    if done <= edges[0]:
        raise InputError(
            f"{file.path}: it ends at {done / rate:.1f} s, before a speaker's first turn at "
            f"{file.spans[0][0]:.1f} s. Give the segments of this recording, in seconds."
        )
