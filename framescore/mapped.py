"""Arrays that stay in files, and take memory only while they are read."""

import mmap
import os
from typing import IO, Any

import numpy as np


def map_file(file: str | IO[bytes]) -> np.ndarray:
    """A file's bytes, which torch needs to be writable.

    Changes to them reach an open file, but never one that is given by its path.
    """
    is_path = isinstance(file, str)
    if not os.stat(file if isinstance(file, str) else file.fileno()).st_size:
        return np.empty(0, np.uint8)
    return np.asarray(np.memmap(file, np.uint8, "c" if is_path else "r+"))


def release_pages(array: np.ndarray) -> None:
    """Give back the memory that reading a mapped array has taken, if its file holds its changes."""
    owner: Any = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if getattr(owner, "mode", "") == "r+" and hasattr(mmap, "MADV_DONTNEED"):  # Windows has none
        owner.base.madvise(mmap.MADV_DONTNEED)
