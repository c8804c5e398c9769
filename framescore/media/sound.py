"""Decode any audio file, or a video's sound track, into chunks of float samples.

libsndfile reads WAV, FLAC and SPHERE, and FFmpeg the rest. The content decides, not the suffix.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import soundfile

from framescore.errors import InputError
from framescore.media.containers import open_container
from framescore.media.sound_checks import check_rate, check_samples

CHUNK_SAMPLES = 1 << 17
# Containers round timestamps to a millisecond or so, and a real gap loses a whole packet.
SHORTEST_GAP_SECONDS = 0.015
LONGEST_GAP_SECONDS = 3600
SPHERE_HEADER_BYTES = 1024
# Programs that write WAV to a pipe cannot know its length, and declare about 2 or 4 GiB.
UNKNOWN_WAV_BYTES = 0x7FFF0000

_REPAIR = "Copy it again, or keep what is readable with `ffmpeg -i FILE repaired.wav`."


@dataclass(frozen=True)
class AudioInfo:
    """What a file's header says. ``seconds`` may be an estimate, or 0 if it is not stated."""

    rate: int
    channels: int
    seconds: float


def probe(path: Path) -> AudioInfo:
    """Read the sampling rate, channel count and duration without decoding the file."""
    if _suits_libsndfile(path):
        with _open_sound_file(path) as file:
            info = AudioInfo(file.samplerate, file.channels, file.frames / file.samplerate)
    else:
        with _open_container(path) as container:
            stream = container.streams.audio[0]
            seconds = (container.duration or 0) / av.time_base
            info = AudioInfo(stream.cctx.sample_rate, stream.cctx.channels, seconds)
    check_rate(info.rate, path)
    return info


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
    if header.startswith(b"fLaC"):
        # FLAC written to a pipe states a length of 0, and only FFmpeg reads it.
        return any(header[22:26])
    return header.startswith(b"NIST_1A") or header[8:12] == b"WAVE"


def _open_sound_file(path: Path) -> soundfile.SoundFile:
    if re.match(rb"NIST_1A.*sample_coding[^\n]*(embedded|shortpack)", _read_header(path), re.S):
        raise InputError(
            f"{path}: compressed SPHERE, expected PCM, mu-law or A-law samples. "
            "Convert it with `sph2pipe -f wav FILE converted.wav`."
        )
    try:
        return soundfile.SoundFile(path)
    except soundfile.LibsndfileError as error:
        raise _damaged(path, error.error_string) from error


def _decode_sound_file(path: Path) -> Iterator[np.ndarray]:
    with _open_sound_file(path) as file:
        if _is_cut_short(path, file):
            raise _truncated(path, file.frames / file.samplerate)
        try:
            while len(chunk := file.read(CHUNK_SAMPLES, dtype="float32", always_2d=True)):
                yield chunk
        except soundfile.LibsndfileError as error:
            raise _damaged(path, error.error_string) from error


def _is_cut_short(path: Path, file: soundfile.SoundFile) -> bool:
    """libsndfile reads what is left of a truncated file, and only notes the loss in its log."""
    if file.format == "NIST":
        declared = re.search(rb"sample_count -i (\d+)", _read_header(path))
        return declared is not None and file.frames < int(declared[1])
    sizes = re.search(r"^data : (\d+) \(should be (\d+)\)", file.extra_info, re.M)
    return sizes is not None and int(sizes[2]) < int(sizes[1]) < UNKNOWN_WAV_BYTES


def _open_container(path: Path) -> av.container.InputContainer:
    try:
        container = open_container(path)
    except av.FFmpegError as error:
        raise InputError(
            f"{path}: not a readable audio or video file ({error.strerror}). "
            "Check that it is complete, or convert it to WAV."
        ) from error
    if not container.streams.audio or container.streams.audio[0].cctx is None:
        container.close()
        raise InputError(f"{path}: no sound track that can be decoded. Give a file with audio.")
    return container


def _decode_packets(path: Path) -> Iterator[np.ndarray]:
    """Yield the first sound track on the container's clock: a late start or a gap is silence."""
    with _open_container(path) as container:
        stream = container.streams.audio[0]
        rate, channels = stream.cctx.sample_rate, stream.cctx.channels
        origin_seconds = (container.start_time or 0) / av.time_base
        to_float = av.AudioResampler(format="flt")
        position = 0
        try:
            for frame in container.decode(stream):
                if (frame.sample_rate, frame.layout.nb_channels) != (rate, channels):
                    raise _damaged(path, "the rate or channel count changes midway")
                gap = 0 if frame.time is None else round((frame.time - origin_seconds) * rate)
                gap -= position
                if gap > LONGEST_GAP_SECONDS * rate:
                    raise _damaged(path, f"its timestamps jump by {gap / rate:.0f} s")
                if gap > SHORTEST_GAP_SECONDS * rate:
                    for done in range(0, gap, CHUNK_SAMPLES):
                        yield np.zeros((min(CHUNK_SAMPLES, gap - done), channels), np.float32)
                    position += gap
                for converted in to_float.resample(frame):
                    position += converted.samples
                    yield converted.to_ndarray().reshape(-1, channels)
        except av.FFmpegError as error:
            raise _damaged(path, str(error.strerror)) from error
        # Only a container with an index (`frames`) states its duration; the others estimate it.
        stated_seconds = (stream.duration or 0) * float(stream.time_base or 0)
        if stream.frames and position / rate < stated_seconds - 0.5:
            raise _truncated(path, position / rate)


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


def _damaged(path: Path, reason: str) -> InputError:
    return InputError(f"{path}: damaged or truncated audio ({reason.rstrip('.')}). {_REPAIR}")


def _truncated(path: Path, seconds: float) -> InputError:
    return _damaged(path, f"it ends after {seconds:.2f} s, earlier than its header says")
