"""Independent jobs on every core, for work that spends its time outside the interpreter."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 8  # more would queue for the interpreter, each holding a recording
_worker = threading.local()


def cores() -> int:
    """Those that this process may use, or $NUMBA_NUM_THREADS."""
    import numba  # slow to import, and a progress bar does not need it

    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def thread_count() -> int:
    return min(cores(), _MAX_THREADS)


def stop_if_cancelled() -> None:
    """End this thread's job if nobody waits for it any more. Long loops call it."""
    if (cancelled := getattr(_worker, "cancelled", None)) and cancelled.is_set():
        raise CancelledError


@contextmanager
def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], threaded: bool = True
) -> Iterator[Iterator[Result]]:
    """Give each item's result, in order. Leaving the block stops the jobs that remain."""
    count = min(len(items), thread_count()) if threaded and len(items) > 1 else 1
    if count == 1:
        yield map(work, items)
        return
    from threadpoolctl import threadpool_limits

    # Each job gets its share of the cores for its matrix products.
    share, cancelled = cores() // count, threading.Event()
    torch: Any = sys.modules.get("torch")

    def begin() -> None:
        _worker.cancelled = cancelled
        if torch:
            torch.set_num_threads(share)

    with ExitStack() as ending:
        if torch:
            ending.callback(torch.set_num_threads, torch.get_num_threads())
        ending.enter_context(threadpool_limits(share, "blas"))
        pool = ThreadPoolExecutor(count, initializer=begin)
        ending.callback(pool.shutdown, cancel_futures=True)
        ending.callback(cancelled.set)
        yield pool.map(work, items)
