"""Write a source's features for other programs: NumPy, HTK or Kaldi, in bounded memory."""

import io
import json
import re
import struct
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Literal, cast, get_args

import numpy as np

from emotion.frontend.source import FrontEnd
from framescore.errors import InputError, listing
from framescore.files import atomic, write_text
from framescore.progress import track
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.stream import Stream

Format = Literal["npy", "htk", "ark"]

DESCRIPTION_FILE = "features.json"
_HTK_USER_KIND = 9
_HTK_TICKS_A_SECOND = 10_000_000


def extract_front_end(
    recordings: list[Recording], out: Path, format: Format = "npy", subtract_mean: bool = False
) -> None:
    """Write the 37 filter-bank and pitch values of each recording, 100 times a second.

    Args:
        recordings: Audio files. Each channel is written on its own.
        out: The folder to write to.
        format: NumPy arrays, HTK parameter files or Kaldi archives.
        subtract_mean: Subtract each recording's mean over its speech frames.
    """
    export_features(FrontEnd(subtract_mean), recordings, out, format)


def export_features(
    source: Source, recordings: list[Recording], out: Path, format: Format = "npy"
) -> None:
    """Write ``out/<id>.<format>`` for each part of each recording.

    None of the formats says when its first frame is or what its columns are, so that goes to
    ``out/features.json``.
    """
    if format not in get_args(Format):
        raise InputError(f"No format {format!r}. Choose from {listing(get_args(Format))}.")
    parts = [part for recording in recordings for part in source.parts(recording)]
    if repeated := [id for id, count in Counter(part.id for part in parts).items() if count > 1]:
        raise InputError(
            f"{out}: several inputs would be written as {listing(repeated)}. "
            "Rename them, or extract them to different folders."
        )
    for part in track(parts, "Extracting"):
        chunks = cast(Iterable[Stream], source.read(part))
        first = write_stream(chunks, out / f"{part.id}.{format}", format)
        description = {
            "rate_hz": float(first.rate),
            "first_frame_seconds": float(first.start),
            "columns": first.names,
        }
        write_text(out / DESCRIPTION_FILE, json.dumps(description, indent=2) + "\n")


def write_stream(chunks: Iterable[Stream], path: Path, format: Format) -> Stream:
    """Write consecutive chunks as one float32 matrix, and return the first chunk."""
    remaining = iter(chunks)
    first = next(remaining)
    dtype = ">f4" if format == "htk" else "<f4"
    with atomic(path) as temporary, temporary.open("wb") as file:
        # A header's size does not depend on the frame count, which is known only at the end.
        file.write(_header(format, path.stem, first, 0))
        frames = 0
        for chunk in chain([first], remaining):
            file.write(chunk.values.astype(dtype).tobytes())
            frames += len(chunk)
        file.seek(0)
        file.write(_header(format, path.stem, first, frames))
    return first


def _header(format: Format, name: str, like: Stream, frames: int) -> bytes:
    channels = len(like.names)
    if format == "htk":
        period = round(_HTK_TICKS_A_SECOND / like.rate)
        return struct.pack(">iihh", frames, period, 4 * channels, _HTK_USER_KIND)
    if format == "ark":
        key = re.sub(r"\s", "_", name)  # a space would end Kaldi's key
        return f"{key} \0BFM ".encode() + struct.pack("<bibi", 4, frames, 4, channels)
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (frames, channels)}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()
