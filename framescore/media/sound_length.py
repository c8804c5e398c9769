"""Whether a sound file is as long as it says. The decoders would stop early without a word."""

import re
import struct
from pathlib import Path

import av

from framescore.media.containers import MAX_MISSING_SECONDS
from framescore.media.sound_checks import damaged, truncated

# Programs that write WAV to a pipe cannot know its length, and declare about 2 or 4 GiB.
UNKNOWN_BYTES = 0x7FFF0000
# Some programs count the header among the samples.
MAX_HEADER_BYTES = 4096
_MAX_OGG_PAGE_BYTES = 65_307
_MAX_MP3_FRAME_BYTES = 1441
# Other formats have no stated duration, and FFmpeg estimates one.
_STATE_DURATION = {"mov", "matroska", "asf", "flv", "aiff", "au", "wv"}
# For these FFmpeg fits the duration to what is left, so the stated bytes are compared.
_STATE_BYTES = {
    "avi": (rb"RIFF(.{4})", "<I"),
    "w64": (rb"riff.{12}(.{8})", "<q"),
    "caf": (rb"caff.*?data(.{8})", ">q"),
}


def wav_overruns(path: Path) -> bool:
    """Whether this is a WAV with samples beyond their stated size, as an unfinished one has.

    Raises:
        InputError: If it is a WAV that has lost its end.
    """
    file_bytes = path.stat().st_size
    with path.open("rb") as file:
        header = file.read(36)
        if header[:4] not in (b"RIFF", b"RF64") or header[8:12] != b"WAVE":
            return False
        start, size, name, byte_rate = 12, 0, b"", 0
        while name != b"data":
            start = file.seek(start + size + size % 2) + 8
            name, size, field = struct.unpack("<4sI8xI", file.read(20).ljust(20, b"\0"))
            if not all(name):
                return False  # the decoder says what is wrong
            byte_rate = field if name == b"fmt " else byte_rate
        if size >= UNKNOWN_BYTES and header[:4] == b"RF64":
            size = int.from_bytes(header[28:36], "little")
        elif size >= UNKNOWN_BYTES and start + size > file_bytes:
            return False
        if (beyond := file_bytes - start - size) < -MAX_HEADER_BYTES:
            raise truncated(path, (file_bytes - start) / max(byte_rate, 1))
        file.seek(start + size)
        tail = file.read(16)
    if tail.startswith(b"RIFF"):
        raise damaged(path, "a second WAV file is joined to its end")
    # Tags or further chunks may follow the samples, after a byte of padding.
    chunk = re.match(rb"\0?(?:(LIST|ID3|id3 |TAG|APETAG)|[ -~]{4}(.{4}))", tail, re.S)
    is_metadata = chunk and (chunk[1] or int.from_bytes(chunk[2], "little") <= beyond)
    return beyond >= 8 and not is_metadata


def is_cut_short(
    container: av.container.InputContainer, path: Path, first_byte: int, end_seconds: float
) -> bool:
    """Whether a file that has been read through was truncated.

    Args:
        first_byte: Where its first packet of sound lies.
        end_seconds: When the last packet of any stream ends.
    """
    name, file_bytes = container.format.name.partition(",")[0], path.stat().st_size
    with path.open("rb") as file:
        if name in _STATE_BYTES:
            pattern, layout = _STATE_BYTES[name]
            size = re.match(pattern, file.read(2 * MAX_HEADER_BYTES), re.S)
            stated = struct.unpack(layout, size[1])[0] if size else 0
            return file_bytes + MAX_HEADER_BYTES < stated < UNKNOWN_BYTES
        if name == "ogg":  # it states no duration, but each page states its size
            file.seek(max(0, file_bytes - _MAX_OGG_PAGE_BYTES))
            page = file.read().rpartition(b"OggS\0")[2]
            return len(page) < 22 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]])
        # An MP3 may state its duration in a frame before the first of sound.
        before = file.read(first_byte - file.seek(max(0, first_byte - _MAX_MP3_FRAME_BYTES)))
    is_stated = name in _STATE_DURATION or (name == "mp3" and re.search(b"Xing|Info|VBRI", before))
    # Formats disagree on whether a duration counts from zero or from the first packet.
    found = end_seconds - min(container.start_time or 0, 0) / av.time_base
    return (
        bool(is_stated) and (container.duration or 0) / av.time_base > found + MAX_MISSING_SECONDS
    )
