"""Reading simulated tables to a Stream on its grid, against `pandas.read_csv` alone."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from benchmarks.timing import Work
from framescore.role_files import RoleFile
from framescore.tables.signals import read_signal

_TEN_HOURS = 1_800_000


def _reading(file: RoleFile, size: str, times: np.ndarray, channels: int, decimals: int) -> Work:
    values = np.random.default_rng(0).normal(size=(channels, len(times))).round(decimals)
    table = pa.table({"time": times, **{f"c{i}": column for i, column in enumerate(values)}})
    csv.write_csv(table, file.path)
    file_bytes = file.path.stat().st_size
    return Work(
        f"{size}, {file_bytes / 1e6:.0f} MB",
        lambda: read_signal(file),
        "`pandas.read_csv`",
        lambda: pd.read_csv(file.path),
        bytes=file_bytes + 4 * values.size,
    )


def even(scale: int, folder: Path) -> Work:
    times = (1.7e9 + np.arange(scale * _TEN_HOURS) / 50).round(3)
    return _reading(RoleFile(folder / "a.csv", "accel"), "10 h of 6 channels", times, 6, 4)


def uneven(scale: int, folder: Path) -> Work:
    times = 1.7e9 + np.arange(scale * _TEN_HOURS) / 50
    times += np.random.default_rng(0).uniform(0, 0.004, len(times))
    times = np.delete(times, np.s_[50::100]).round(3)
    return _reading(RoleFile(folder / "a.csv", "accel"), "10 h of 6 channels", times, 6, 4)


def wide(scale: int, folder: Path) -> Work:
    times = np.arange(scale * 15_000) / 25
    return _reading(RoleFile(folder / "a.csv", "features"), "10 min of 1,000", times, 1000, 6)
