"""A source's output as a header and raw arrays, which are written a chunk at a time."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from framescore.errors import InputError
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.segments import Segments
from framescore.stream import Bags, Stream
from framescore.threads import stop_if_cancelled

Header = dict[str, Any]


def write_entries(
    source: Source, recordings: Sequence[Recording], append: Callable[[int, str, memoryview], None]
) -> list[Header]:
    """Read recordings that share their first file, and return each one's header.

    Args:
        append: Takes a recording's number, an array's name and that array's next bytes.
    """
    headers: list[Header] = [{} for _ in recordings]
    for index, chunk in source.read_shared(recordings):
        stop_if_cancelled()
        for name, array in _arrays(chunk, headers[index]).items():
            append(index, name, array.data)
    for recording, header in zip(recordings, headers, strict=True):
        if not header:
            path = source.files(recording)[0].path
            raise InputError(f"{path}: too short for {type(source).__name__} to read.")
    return headers


def _arrays(chunk: Stream | Bags | Segments, header: Header) -> dict[str, np.ndarray]:
    """A chunk's contiguous arrays by name. The rest of it goes into ``header``."""
    if isinstance(chunk, Segments):
        header["segments"] = chunk.names
        return {"values": np.ascontiguousarray(np.hstack([chunk.edges, chunk.values]), np.float64)}
    if not header:
        header |= {"rate": str(chunk.rate), "start": str(chunk.start)}
        header |= {"dtype": chunk.values.dtype.str, "width": chunk.values.shape[1]}
        if isinstance(chunk, Stream):
            header |= {"names": chunk.names, "outside": chunk.outside}
    arrays = {"values": np.ascontiguousarray(chunk.values, header["dtype"])}
    if isinstance(chunk, Bags):
        arrays["counts"] = np.diff(chunk.offsets).astype(np.int64)
        arrays["valid"] = np.ascontiguousarray(chunk.valid, bool)
    elif chunk.reason:
        header["reason"] = chunk.reason
    return arrays


def read_entry(header: Header, content: Callable[[str], np.ndarray]) -> Stream | Bags | Segments:
    """What was written, given each array's bytes by its name."""
    if names := tuple(header.get("segments", ())):
        rows = content("values").view(np.float64).reshape(-1, 2 + len(names)).copy()
        return Segments(rows[:, 2:], rows[:, :2], names)
    rate, start = _fraction(header["rate"]), _fraction(header["start"])
    values = content("values").view(header["dtype"]).reshape(-1, header["width"])
    if "names" in header:
        names, reason = tuple(header["names"]), header.get("reason", "")
        return Stream(values, rate, start, names, header["outside"], reason)
    offsets = np.concatenate([[0], np.cumsum(content("counts").view(np.int64))])
    return Bags(values, offsets, content("valid").view(bool).copy(), rate, start)


_fraction = lru_cache(Fraction)  # training reads an entry for each item of a batch
