"""Decode any audio file, or a video's sound track, into chunks of float samples.

libsndfile reads WAV, FLAC and SPHERE, and FFmpeg the rest. The content decides, not the suffix.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import av
import numpy as np
import soundfile

from framescore.errors import InputError
from framescore.files import file_version
from framescore.media.containers import open_container, packet_end
from framescore.media.sound_checks import check_rate, check_samples, damaged, truncated
from framescore.media.sound_length import is_cut_short, wav_overruns
from framescore.role_files import RoleFile

CHUNK_SAMPLES = 1 << 17
# Containers round timestamps to a millisecond or so, and a real gap loses a whole packet.
SHORTEST_GAP_SECONDS = 0.015
LONGEST_GAP_SECONDS = 3600
# Timestamps jitter, so sound is dropped only once it has been ahead of them for this long.
# Further ahead than this, it is the timestamps that have started again.
JITTER_SECONDS = 0.5
SPHERE_HEADER_BYTES = 1024
MP3_ENCODER_DELAY, MP3_DECODER_DELAY = 576, 529  # samples
CHANNEL_ALIASES = {"left": 0, "right": 1, "a": 0, "b": 1}


@dataclass(frozen=True)
class AudioInfo:
    """What a file's header says. ``seconds`` may be an estimate, or 0 if it is not stated."""

    rate: int
    channels: int
    seconds: float


def probe(path: Path) -> AudioInfo:
    """Read the sampling rate, channel count and duration without decoding the file."""
    return _probe(path, _read_header(path), file_version(path))


@lru_cache(maxsize=64)  # opening a compressed clip takes a tenth as long as scoring it
def _probe(path: Path, *_version: object) -> AudioInfo:
    if _suits_libsndfile(path):
        with _open_sound_file(path) as file:
            info = AudioInfo(file.samplerate, file.channels, file.frames / file.samplerate)
    else:
        with _open_container(path) as container:
            stream = container.streams.audio[0]
            seconds = (container.duration or 0) / av.time_base
            if container.format.name == "wav" and stream.cctx.bit_rate:  # its header may be stale
                seconds = 8 * path.stat().st_size / stream.cctx.bit_rate
            info = AudioInfo(stream.cctx.sample_rate, stream.cctx.channels, seconds)
    check_rate(info.rate, path)
    return info


def channel_index(file: RoleFile, channels: int) -> int:
    """The channel that a file's key names, or the first."""
    indices = {str(index): index for index in range(channels)} | CHANNEL_ALIASES
    index = indices.get((file.key or "0").lower(), channels)
    if index >= channels:
        raise InputError(
            f"{file.path}: no channel {file.key!r}; its {channels} channel(s) are numbered from 0. "
            f"Correct `{file.role}_key`."
        )
    return index


def decode(path: Path) -> Iterator[np.ndarray]:
    """Yield consecutive float32 ``(samples, channels)`` chunks in [-1, 1], at the file's rate."""
    chunks = _decode_sound_file(path) if _suits_libsndfile(path) else _join(_decode_packets(path))
    empty = True
    for chunk in chunks:
        check_samples(chunk, path)
        empty = False
        yield chunk
    if empty:
        raise InputError(f"{path}: the file has a header but no samples. Check the recording.")


def _read_header(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            header = file.read(SPHERE_HEADER_BYTES)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    if not header:
        raise InputError(f"{path}: the file is empty, expected audio. Copy it again.")
    return header


def _suits_libsndfile(path: Path) -> bool:
    header = _read_header(path)
    if path.suffix.lower() == ".raw":  # soundfile would ignore any header
        return False
    if header.startswith(b"fLaC"):
        # FLAC written to a pipe states a length of 0, and only FFmpeg reads it.
        return any(header[22:26])
    return header.startswith(b"NIST_1A") or (header[8:12] == b"WAVE" and not wav_overruns(path))


def _open_sound_file(path: Path) -> soundfile.SoundFile:
    if re.match(rb"NIST_1A.*sample_coding[^\n]*(embedded|shortpack)", _read_header(path), re.S):
        raise InputError(
            f"{path}: compressed SPHERE, expected PCM, mu-law or A-law samples. "
            "Convert it with `sph2pipe -f wav FILE converted.wav`."
        )
    try:
        return soundfile.SoundFile(path)
    except soundfile.LibsndfileError as error:
        raise damaged(path, error.error_string) from error


def _decode_sound_file(path: Path) -> Iterator[np.ndarray]:
    with _open_sound_file(path) as file:
        stated = re.match(rb"NIST_1A.*?sample_count -i (\d+)", _read_header(path), re.S)
        if stated and file.frames < int(stated[1]):
            raise truncated(path, file.frames / file.samplerate)
        try:
            while len(chunk := file.read(CHUNK_SAMPLES, dtype="float32", always_2d=True)):
                yield chunk
        except soundfile.LibsndfileError as error:
            raise damaged(path, error.error_string) from error


def _open_container(path: Path) -> av.container.InputContainer:
    is_named_raw = path.suffix.lower() in (".raw", ".pcm")
    try:
        container = open_container(path, ignore_length=wav_overruns(path))
    except av.FFmpegError as error:
        if is_named_raw:
            raise _headerless(path) from error
        raise InputError(
            f"{path}: not a readable audio or video file ({error.strerror}). "
            "Check that it is complete, or convert it to WAV."
        ) from error
    # FFmpeg would assume 44.1 kHz, or take the samples for some other format.
    if container.format.long_name.startswith("PCM") or (
        is_named_raw and container.format.name != "wav"
    ):
        container.close()
        raise _headerless(path)
    if not container.streams.audio or container.streams.audio[0].cctx is None:
        container.close()
        raise InputError(f"{path}: no sound track that can be decoded. Give a file with audio.")
    return container


def _decode_packets(path: Path) -> Iterator[np.ndarray]:
    """Yield the first sound track on the container's clock."""
    with _open_container(path) as container:
        try:
            yield from _on_time(_timed_pieces(container, path), container, path)
        except av.FFmpegError as error:
            raise damaged(path, str(error.strerror)) from error


def _timed_pieces(
    container: av.container.InputContainer, path: Path
) -> Iterator[tuple[float | None, np.ndarray]]:
    """Yield each decoded frame's timestamp in seconds and its ``(samples, channels)``."""
    stream = container.streams.audio[0]
    rate, channels = stream.cctx.sample_rate, stream.cctx.channels
    to_float = av.AudioResampler(format="flt")
    first_byte, end_seconds = None, 0.0
    for packet in container.demux():
        end_seconds = max(end_seconds, packet_end(packet))
        if packet.stream is not stream:
            continue
        first_byte = packet.pos if first_byte is None else first_byte
        if container.format.name == "wav" and 0 < packet.size < 8 * channels:
            continue  # the recorder was stopped in the middle of a sample
        for frame in stream.decode(packet):
            if (frame.sample_rate, frame.layout.nb_channels) != (rate, channels):
                raise damaged(path, "the rate or channel count changes midway")
            for converted in to_float.resample(frame):
                yield frame.time, converted.to_ndarray().reshape(-1, channels)
    if is_cut_short(container, path, first_byte or 0, end_seconds):
        raise truncated(path, end_seconds)


def _on_time(
    pieces: Iterator[tuple[float | None, np.ndarray]],
    container: av.container.InputContainer,
    path: Path,
) -> Iterator[np.ndarray]:
    """Follow the timestamps: silence fills a late start or a gap, and a surplus is dropped."""
    rate = container.streams.audio[0].cctx.sample_rate
    origin = round((container.start_time or 0) / av.time_base * rate)
    position = on_time_at = surplus = 0
    if container.format.name == "mp3" and origin == MP3_ENCODER_DELAY:
        # Up to 24 kHz, FFmpeg writes a header that leaves the decoder's delay in the sound.
        origin, surplus = origin + MP3_DECODER_DELAY, MP3_DECODER_DELAY
    least_lead = math.inf  # since `on_time_at`
    for seconds, piece in pieces:
        lead = 0 if seconds is None else position - surplus + origin - round(seconds * rate)
        if lead < -LONGEST_GAP_SECONDS * rate:
            raise damaged(path, f"its timestamps jump by {-lead / rate:.0f} s")
        if lead < -SHORTEST_GAP_SECONDS * rate:
            for done in range(0, -lead, CHUNK_SAMPLES):
                yield np.zeros((min(CHUNK_SAMPLES, -lead - done), piece.shape[1]), np.float32)
            position -= lead
        least_lead = min(least_lead, lead)
        if lead <= SHORTEST_GAP_SECONDS * rate:
            on_time_at, least_lead = position, math.inf
        elif position - on_time_at > JITTER_SECONDS * rate:
            if least_lead > JITTER_SECONDS * rate:
                origin -= int(least_lead)
            else:
                surplus += int(least_lead)
            on_time_at, least_lead = position, math.inf
        kept, surplus = piece[surplus:], max(0, surplus - len(piece))
        position += len(kept)
        yield kept


def _join(pieces: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Gather a codec's short frames into chunks that are worth a call to NumPy."""
    held: list[np.ndarray] = []
    samples = 0
    for piece in pieces:
        held.append(piece)
        samples += len(piece)
        if samples >= CHUNK_SAMPLES:
            yield np.concatenate(held)
            held, samples = [], 0
    if samples:
        yield np.concatenate(held)


def _headerless(path: Path) -> InputError:
    return InputError(
        f"{path}: raw samples with no header, so their rate is unknown. Convert the file with its "
        "own encoding and rate, as in `ffmpeg -f mulaw -ar 8000 -i FILE converted.wav`."
    )
