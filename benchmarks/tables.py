"""Reading simulated tables to a Stream on its grid, against `pandas.read_csv` alone.

    python -m benchmarks.tables

times each reader's first call in a new process, and gives its memory against the result's.
"""

import ctypes
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from benchmarks.timing import Work, forget_peak_memory, peak_memory_mb
from framescore.role_files import RoleFile
from framescore.tables.signals import read_signal

_TEN_HOURS = 1_800_000


def _reading(folder: Path, role: str, size: str, times: np.ndarray, names: list[str]) -> Work:
    file = RoleFile(folder / "a.csv", role)
    values = np.random.default_rng(0).normal(size=(len(names), len(times))).round(4)
    table = pa.table({"time": times, **dict(zip(names, values, strict=True))})
    csv.write_csv(table, file.path, csv.WriteOptions(quoting_style="none"))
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
    return _reading(folder, "accel", "10 h of 3 axes", times, [*"xyz"])


def uneven(scale: int, folder: Path) -> Work:
    times = 1.7e9 + np.arange(scale * _TEN_HOURS) / 50
    times += np.random.default_rng(0).uniform(0, 0.004, len(times))
    times = np.delete(times, np.s_[50::100]).round(3)
    return _reading(folder, "accel", "10 h of 3 axes", times, [*"xyz"])


def dated(scale: int, folder: Path) -> Work:
    times = np.datetime64("2024-03-04T10:00", "ms") + 20 * np.arange(scale * _TEN_HOURS)
    return _reading(folder, "accel", "10 h of 3 axes", times, [*"xyz"])


def skin(scale: int, folder: Path) -> Work:
    return _reading(folder, "eda", "10 h of 1 channel", np.arange(scale * _TEN_HOURS) / 50, ["eda"])


def wide(scale: int, folder: Path) -> Work:
    times = np.arange(scale * 15_000) / 25
    return _reading(folder, "features", "10 min of 1,000", times, [f"c{i}" for i in range(1000)])


def _first_call(reader: str, path: Path, role: str) -> dict[str, float]:
    ctypes.CDLL(None).malloc_trim(0)
    forget_peak_memory()
    before, wall, cpu = peak_memory_mb(), time.perf_counter(), time.process_time()
    result = read_signal(RoleFile(path, role)) if reader == "ours" else pd.read_csv(path)
    return {
        "wall": time.perf_counter() - wall,
        "cpu": time.process_time() - cpu,
        "memory": peak_memory_mb() - before,
        "result": result.values.nbytes / 2**20,
    }


def _best_of_three(*args: str) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.tables", *args]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(3)]
    return {key: min(run[key] for run in runs) for key in runs[0]}


def main() -> None:
    print("| table | ours | pandas | wall ratio | CPU ratio | memory | against the result |")
    print("|---" * 7 + "|")
    roles = {even: "accel", uneven: "accel", dated: "accel", skin: "eda", wide: "features"}
    for write, role in roles.items():
        with TemporaryDirectory() as folder:
            size = write(1, Path(folder)).size
            ours, theirs = (_best_of_three(r, f"{folder}/a.csv", role) for r in ("ours", "pandas"))
        print(
            f"| {write.__name__}: {size} | {ours['wall']:.2f} s | {theirs['wall']:.2f} s "
            f"| {ours['wall'] / theirs['wall']:.2f} | {ours['cpu'] / theirs['cpu']:.2f} "
            f"| {ours['memory']:.0f} MB | {ours['memory'] / ours['result']:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(_first_call(sys.argv[1], Path(sys.argv[2]), sys.argv[3])))
    else:
        main()
