"""One person's sound from the manifest's ``audio`` role."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from emotion.audio import speech
from emotion.audio.channels import voice_channels
from framescore.chunks import with_margins
from framescore.errors import InputError
from framescore.media.sample_rate import resample_chunks
from framescore.media.sound import channel_index, decode, probe
from framescore.recordings.recording import Recording
from framescore.recordings.source import NO_SPEECH_SECONDS, Source
from framescore.role_files import Excerpt, RoleFile
from framescore.stream import Stream, stretches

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
        return Pauses()


@dataclass(frozen=True)
class Pauses(AudioSource):
    """The seconds of the pause that each frame lies in, 10 times a second.

    That is 0 within 0.4 s of speech, and `NO_SPEECH_SECONDS` throughout a recording that has none.
    The silences before the first speech and after the last count as pauses.
    """

    reads_in_threads = True

    def read(self, recording: Recording) -> Iterator[Stream]:
        sound, step = read_audio(recording.files["audio"], speech.RATE_HZ), speech.STEP_SAMPLES
        blocks = with_margins(sound, _PAUSE_BLOCK_STEPS * step, speech.REACH_STEPS * step)
        silent = ~np.fromiter(
            chain.from_iterable(
                speech.holds_speech(samples)[kept.start // step :][:_PAUSE_BLOCK_STEPS]
                for samples, kept in blocks
            ),
            bool,
        )
        seconds = np.zeros((len(silent), 1), np.float32)
        for first, stop in stretches(silent):
            seconds[first:stop] = (stop - first) / float(speech.STEP_RATE)
        if silent.all():
            seconds[:] = NO_SPEECH_SECONDS
        yield Stream(seconds, speech.STEP_RATE, names=speech.PAUSE_NAMES)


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
