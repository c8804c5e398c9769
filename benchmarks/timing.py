"""How every benchmark measures and prints."""

import resource
import time
from collections.abc import Callable, Mapping


def best_seconds(jobs: Mapping[str, Callable[[], object]], repeats: int = 3) -> dict[str, float]:
    """Each job's shortest wall time. Jobs take turns, so a slow spell hits them all alike."""
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(repeats):
        for name, job in jobs.items():
            began = time.perf_counter()
            job()
            best[name] = min(best[name], time.perf_counter() - began)
    return best


def print_ratio(job: str, ours_seconds: float, peer: str, peer_seconds: float) -> None:
    print(
        f"{job}: {ours_seconds:.3g} s; {peer}: {peer_seconds:.3g} s; "
        f"{peer_seconds / ours_seconds:.2f}x",
        flush=True,
    )


def peak_memory_mb() -> float:
    """The most memory that this process has held so far, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
