"""The table of hot paths: each against its peer and its floor, and at ten times its size.

    python -m benchmarks [WORD...]

With words, only the jobs whose key holds one of them. Each size runs in a process of its own.
"""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.timing import best_seconds, duration, forget_peak_memory, peak_memory_mb, seconds_of

_SECONDS_A_SIZE = 8  # spent on repeats
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


class Job(NamedTuple):
    """``cores`` is 1 where the peer can use no more."""

    title: str
    cores: int = 1
    grows: bool = True


# Each key names a function from a scale and a scratch folder to its Work.
JOBS = {
    "accel:same_network": Job("CNN training, the paper's network", 2),
    "accel:default": Job("CNN training, the default", 2),
    "trajectories:standing": Job("dense trajectories, a standing person"),
    "trajectories:walking": Job("dense trajectories, where every pixel moves"),
    "fisher:em": Job("20 EM steps, 256 components"),
    "fisher:batched": Job("Fisher vectors, in one call"),
    "fisher:singly": Job("Fisher vectors, a call for each bag"),
    "fisher:svms": Job("choosing the SVM's C", grows=False),
    "front_end:speed": Job("the audio front end"),
    "acoustic:speed": Job("acoustic statistics"),
    "bottleneck:features": Job("bottleneck features, from the WAV"),
    "bottleneck:training": Job("bottleneck training", 2),
    "ecg:beats": Job("finding heartbeats"),
    "signals:ecg": Job("ECG features, from the table"),
    "signals:eda": Job("skin conductance features, from the table"),
    "signals:geometry": Job("face geometry, from the table"),
    "face_appearance:speed": Job("LGBP-TOP"),
    "regression:fit": Job("the regressor's whole fit", 2),
    "live:acceleration": Job("live scoring of acceleration"),
    "live:audio": Job("live scoring of audio"),
}


def measure(key: str, scale: int) -> dict:
    from benchmarks.hardware import floor_seconds

    with TemporaryDirectory() as folder:
        prepare = resolve_name(f"benchmarks.{key}")
        work = prepare(1, Path(folder))
        work.ours()  # compiling and lazy imports are timed with the commands
        if scale > 1:
            work = prepare(scale, Path(folder))
        ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be used again unseen
        forget_peak_memory()
        before, first = peak_memory_mb(), seconds_of(work.ours)
        memory = peak_memory_mb() - before
        runs = {"ours": work.ours} | ({"theirs": work.theirs} if work.theirs and scale == 1 else {})
        repeats = min(5, int(_SECONDS_A_SIZE / first / (1 if scale > 1 else 3)))
        seconds = best_seconds(runs, max(repeats, 2) if scale == 1 else repeats)
    if scale > 1:
        return {"ours": min(first, seconds["ours"]), "memory": memory}
    facts = {"size": work.size, "peer": work.peer, "floor": floor_seconds(work)}
    return seconds | facts | {"memory": memory}


def in_new_process(key: str, scale: int) -> dict:
    cores = sorted(os.sched_getaffinity(0))[: JOBS[key].cores]
    command = ["taskset", "--cpu-list", ",".join(map(str, cores)), sys.executable]
    command += ["-m", "benchmarks", "--measure", key, str(scale)]
    threads = dict.fromkeys(_THREAD_SETTINGS, str(len(cores)))
    return json.loads(subprocess.check_output(command, env=os.environ | threads).splitlines()[-1])


def row(key: str) -> list[str]:
    job, one = JOBS[key], in_new_process(key, 1)
    peer, ratio, tenfold = one["peer"] and f"{one['peer']}: not installed", "", ""
    if "theirs" in one:
        peer, ratio = (
            f"{one['peer']}: {duration(one['theirs'])}",
            f"{one['theirs'] / one['ours']:.1f}x",
        )
    if job.grows:
        ten = in_new_process(key, 10)
        tenfold = f"{ten['ours'] / one['ours']:.1f}x, {ten['memory']:,.0f} MB"
    ours, floor = f"{duration(one['ours'])}, {one['memory']:,.0f} MB", duration(one["floor"])
    return [job.title, one["size"], str(job.cores), ours, peer, ratio, floor, tenfold, f"`{key}`"]


def main(words: list[str]) -> None:
    if words[:1] == ["--measure"]:
        return print(json.dumps(measure(words[1], int(words[2]))))
    print("| job | size | cores | ours | peer or baseline | ratio | floor | tenfold | key |")
    print("|---" * 9 + "|")
    for key in JOBS:
        if not words or any(word in key for word in words):
            print("|", " | ".join(row(key)), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
