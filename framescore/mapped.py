"""Arrays that stay in files, and take memory only while they are read."""

import mmap
import os
from typing import IO

import numpy as np


def map_file(file: str | IO[bytes]) -> np.ndarray:
    """A file's bytes. Copy-on-write, so that torch accepts them and no caller changes the file."""
    size = os.stat(file if isinstance(file, str) else file.fileno()).st_size
    return np.asarray(np.memmap(file, np.uint8, "c")) if size else np.empty(0, np.uint8)


def release_pages(array: np.ndarray) -> None:
    """Give back the memory that reading a mapped array has taken. Any changes to it are lost."""
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):  # Windows has none
        owner.madvise(mmap.MADV_DONTNEED)
