"""Reading simulated tables to a Stream, against `pandas.read_csv` with its defaults."""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from benchmarks.timing import best_seconds, print_ratio
from framescore.data.recording import RoleFile
from framescore.tables.signals import read_signal


def write(path: Path, times: np.ndarray, channels: int, decimals: int) -> None:
    values = np.random.default_rng(0).normal(size=(channels, len(times))).round(decimals)
    table = pa.table({"time": times, **{f"c{i}": column for i, column in enumerate(values)}})
    csv.write_csv(table, path)


def compare(job: str, file: RoleFile) -> None:
    ours, theirs = read_signal(file), pd.read_csv(file.path)
    if len(ours) == len(theirs):
        np.testing.assert_array_equal(ours.values, theirs.iloc[:, 1:].to_numpy(np.float32))
    seconds = best_seconds(
        {"ours": lambda: read_signal(file), "pandas": lambda: pd.read_csv(file.path)}, repeats=5
    )
    size_mb = file.path.stat().st_size / 1e6
    print_ratio(f"{job}, {size_mb:.0f} MB", seconds["ours"], "pandas.read_csv", seconds["pandas"])
    tracemalloc.start()
    read_signal(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"  peak memory {peak / 1e6:.0f} MB for a result of {ours.values.nbytes / 1e6:.0f} MB")


def main() -> None:
    even = 1.7e9 + np.arange(1_800_000) / 50
    uneven = even + np.random.default_rng(0).uniform(0, 0.004, len(even))
    jobs = {
        "10 h of 6 channels at 50 Hz": ("accel", even.round(3), 6, 4),
        "the same with jitter and 1% of rows lost": (
            *("accel", np.delete(uneven, np.s_[50::100]).round(3), 6, 4),
        ),
        "10 min of 1,000 features at 25 Hz": ("features", np.arange(15_000) / 25, 1000, 6),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for job, (role, *shape) in jobs.items():
            write(path, *shape)
            compare(job, RoleFile(path, role))


if __name__ == "__main__":
    main()
