"""Compiling inner loops with numba, once for each installation."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import gettempdir
from typing import Any, TypeVar

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable)


def kernel(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit` that releases the interpreter and keeps its machine code for later runs.

    numba stores that beside the source, or else in the user's cache folder. Where neither can be
    written, as in many containers, it goes to a temporary folder.
    """
    options |= {"nogil": True, "no_cfunc_wrapper": True}  # no kernel is passed as a value

    def decorate(function: Callable) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:
            return numba.njit(cache=_cache_in_temporary_folder(), **options)(function)

    return decorate


def _cache_in_temporary_folder() -> bool:
    """Whether numba now has a folder there. It runs what it finds, so nobody else may own it."""
    if not hasattr(os, "getuid"):
        return False
    folder = Path(gettempdir(), f"framescore-kernels-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if is_private := status.st_uid == os.getuid() and not status.st_mode & 0o077:
        os.environ["NUMBA_CACHE_DIR"] = str(folder)
        numba.config.reload_config()
    return is_private


@numba.njit(inline="always")
def clear(row: np.ndarray) -> None:
    """For kernels, in which each use of `np.zeros` takes a sixth of a second to compile."""
    for index in range(len(row)):
        row[index] = 0
