"""What a benchmark job is, and how it is measured."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

DATA = Path(__file__).parents[2] / "shared" / "data"

Run = Callable[[], object]


class Seconds(float):
    """What a run returns if only a part of it is to be counted."""


@dataclass(frozen=True)
class Work:
    """One job at one size.

    Attributes:
        size: In words.
        ours: Does it.
        peer: The name of a peer or baseline.
        theirs: Does it the peer's way. None if the peer is not installed.
        operations: Floating-point operations that the method needs, for its floor.
        double: Whether those are in float64.
        bytes: What it must read and write, for its floor.
    """

    size: str
    ours: Run
    peer: str = ""
    theirs: Run | None = None
    operations: float = 0
    double: bool = False
    bytes: float = 0


def seconds_of(run: Run) -> float:
    began = time.perf_counter()
    result = run()
    return float(result) if isinstance(result, Seconds) else time.perf_counter() - began


def best_seconds(runs: Mapping[str, Run], repeats: int = 3) -> dict[str, float]:
    """Each run's shortest wall time. They take turns, so a slow spell hits them all alike."""
    best = dict.fromkeys(runs, float("inf"))
    for _ in range(repeats):
        for name, run in runs.items():
            best[name] = min(best[name], seconds_of(run))
    return best


def peak_memory_mb() -> float:
    """The most memory that this process has held since ``forget_peak_memory``, on Linux."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def forget_peak_memory() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def duration(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 0.1 else (1000 * seconds, "ms")
    return f"{float(f'{value:.3g}' if value >= 10 else f'{value:.2g}'):g} {unit}"
