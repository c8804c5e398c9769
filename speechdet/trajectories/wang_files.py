"""Files of Wang's rows: his tab-separated text, or the same rows as a NumPy array."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np

from framescore.errors import InputError
from framescore.files import atomic
from framescore.tables.text import open_text
from speechdet.trajectories import layout

_CHUNK_ROWS = 4096
_MAX_FRAMES = 20_000_000


def read_rows(path: Path, track_length: int) -> Iterator[np.ndarray]:
    """Yield a file's rows as float32 ``(tracks, values)``, a few thousand at a time."""
    expected, last_end = layout.row_size(track_length), float(track_length)
    try:
        for rows in _array_chunks(path) if path.suffix.lower() == ".npy" else _text_chunks(path):
            if rows.shape[1:] != (expected,):
                raise InputError(
                    f"{path}: rows have {rows.shape[-1]} values, expected {expected} for tracks of "
                    f"{track_length} steps. Set `track_length`: each step adds two values."
                )
            ends = np.append(last_end, rows[:, layout.END_FRAME])
            if not (np.diff(ends) >= 0).all() or ends[-1] > _MAX_FRAMES:
                raise InputError(
                    f"{path}: the first column is not end frames in order, from {track_length} on. "
                    "Give one video's rows as the extractor wrote them."
                )
            last_end = ends[-1]
            # Wang's program prints nan for a histogram that rounding has made negative.
            yield rows[np.isfinite(rows).all(axis=1)]
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path}: {str(error).split(';')[0].rstrip('.')}. Expected {expected} numbers on every "
            "row: check that the file is complete."
        ) from error


def _array_chunks(path: Path) -> Iterator[np.ndarray]:
    rows = np.atleast_2d(np.lib.format.open_memmap(path, "r"))
    for start in range(0, len(rows), _CHUNK_ROWS):
        yield rows[start : start + _CHUNK_ROWS].astype(np.float32)


def _text_chunks(path: Path) -> Iterator[np.ndarray]:
    with open_text(path) as file:
        filled = filter(str.strip, file)
        while lines := list(islice(filled, _CHUNK_ROWS)):
            yield np.loadtxt(lines, np.float32, ndmin=2)


@contextmanager
def row_writer(path: Path, track_length: int) -> Iterator[Callable[[np.ndarray], None]]:
    """Give a function that appends rows to a ``.npy`` file or, under any other name, to text.

    The file is open only while it is written to, since a crowd may hold thousands of people.
    """
    size, is_array = layout.row_size(track_length), path.suffix == ".npy"
    count = 0

    def write_header(mode: str) -> None:
        # NumPy pads the header so that the row count can grow in place.
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, size)}
        with temporary.open(mode) as file:
            if is_array:
                np.lib.format.write_array_header_1_0(file, header)

    def append(rows: np.ndarray) -> None:
        nonlocal count
        count += len(rows)
        with temporary.open("ab") as file:
            if is_array:
                file.write(np.ascontiguousarray(rows, "<f4").data)
            else:
                np.savetxt(file, rows, "%d\t" + "%f\t" * (size - 1))

    with atomic(path) as temporary:
        write_header("wb")
        yield append
        write_header("r+b")
