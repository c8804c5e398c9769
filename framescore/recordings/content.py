"""Hashes of what a file holds, which stay the same however it was saved.

Checkpoints store them, so a change to one makes old models forget whom they have seen. Content
that is constant has no hash, since anyone's dead sensor would give the same one.
"""

import hashlib
from collections.abc import Iterator
from itertools import chain

import numpy as np

from framescore.errors import InputError
from framescore.role_files import RoleFile
from framescore.tables.signals import read_signal

# A NAL unit of H.264 or H.265 is a picture, and not a header, if its type is below a bound.
_PICTURE_UNITS = {"h264": (0x1F, 6), "hevc": (0x7E, 64)}  # the first byte's mask, and its bound
_LEAST_GREY_CHANGE = 8  # a codec's flicker on a still picture is less


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def hash_numbers(values: np.ndarray) -> str:
    """Of the finite values in single precision, on any machine and with -0 as 0."""
    return hash_bytes((values[np.isfinite(values)] + 0.0).astype("<f4").tobytes())


def hash_signal(values: np.ndarray) -> list[str]:
    """Of the channels of ``(frames, channels)`` that vary, in any order."""
    if len(values) == 1:  # the features of a whole clip
        values = values.T
    varies = np.fmax.reduce(values, initial=-np.inf) > np.fmin.reduce(values, initial=np.inf)
    channels = sorted(hash_numbers(values[:, index]) for index in np.flatnonzero(varies))
    return [hash_bytes("".join(channels).encode())] if channels else []


def table(file: RoleFile) -> list[str]:
    return hash_signal(read_signal(file).values)


def boxes(file: RoleFile) -> list[str]:
    from framescore.media.boxes import Boxes  # slow to import, like the decoders below

    found = Boxes.read(file.path)
    return [hash_numbers(found.values[found.ids == file.key] if file.key else found.values)]


def video(file: RoleFile) -> list[str]:
    """Of the coded pictures. Decoded pixels would take long, and differ between processors."""
    from av import FFmpegError

    from framescore.media.video import Video

    frames = (frame for frame in Video.open(file.path).frames() if frame is not None)
    first = next(frames, np.zeros(1)).astype(np.int16)
    if not any(np.abs(frame - first).max() >= _LEAST_GREY_CHANGE for frame in frames):
        return []
    state = hashlib.sha256()
    try:
        for picture in _coded_pictures(file):
            state.update(picture.rstrip(b"\0"))
    except FFmpegError as error:
        raise InputError(f"{file.path}: the video is damaged. Copy it again.") from error
    return [state.hexdigest()[:32]]


def _coded_pictures(file: RoleFile) -> Iterator[bytes]:
    """Without the framing and repeated headers that differ from one container to another."""
    import av

    from framescore.media.containers import open_container

    with open_container(file.path) as container:
        stream = container.streams.video[0]
        packets = (packet for packet in container.demux(stream) if packet.size)
        if (codec := stream.cctx.codec.canonical_name) not in _PICTURE_UNITS:
            yield from map(bytes, packets)
            return
        mask, bound = _PICTURE_UNITS[codec]
        with_start_codes = av.BitStreamFilterContext(f"{codec}_mp4toannexb", stream)
        for packet in chain.from_iterable(map(with_start_codes.filter, packets)):
            units = bytes(packet).split(b"\0\0\1")[1:]
            yield from (unit for unit in units if unit and unit[0] & mask < bound)
