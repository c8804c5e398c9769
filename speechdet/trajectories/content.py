"""The hash of a trajectories file, by the rules of ``framescore.recordings.content``."""

from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from framescore.errors import InputError
from framescore.recordings.content import hash_signal
from framescore.role_files import RoleFile
from framescore.tables.text import open_text

_TRACKS = 256  # each has hundreds of values, and a whole file can take minutes to parse


def trajectories(file: RoleFile) -> list[str]:
    """Of the first tracks, whatever their length."""
    rows: ArrayLike
    try:
        if file.path.suffix.lower() == ".npy":
            rows = np.lib.format.open_memmap(file.path, "r")[:_TRACKS]
        else:
            with open_text(file.path) as text:
                rows = [line.split() for line in islice(filter(str.strip, text), _TRACKS)]
        return hash_signal(np.atleast_2d(np.array(rows, np.float32)))
    except (ValueError, EOFError, IndexError) as error:
        raise InputError(f"{file.path}: not rows of tracks. Extract them again.") from error
