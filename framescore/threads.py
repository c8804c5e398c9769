"""Independent jobs on every core, for work that spends its time outside the interpreter."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 8  # more would queue for the interpreter, each holding a recording
_worker = threading.local()
_share = 0


def cores() -> int:
    """Those that this process may use, or $NUMBA_NUM_THREADS, or its share among workers."""
    import numba  # slow to import, and a progress bar does not need it

    return _share or numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def limit_cores(count: int) -> None:
    """Keep this process to so many cores from now on, since others use the rest."""
    from threadpoolctl import threadpool_limits

    global _share
    _share = count
    threadpool_limits(count, "blas")
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)
    if opencv := sys.modules.get("cv2"):
        opencv.setNumThreads(count)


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


def map_ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` for the blocks of one long recording, on every core, holding a block for each."""
    first = list(islice(items := iter(items), 2))
    # In one of `in_threads`' jobs, the other cores have recordings of their own.
    if len(first) < 2 or hasattr(_worker, "cancelled") or (count := thread_count()) == 1:
        yield from map(work, chain(first, items))
        return
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(count) as pool:
        running = deque[Future[Result]]()
        for item in chain(first, items):
            running.append(pool.submit(work, item))
            if len(running) > count:
                yield running.popleft().result()
        yield from (future.result() for future in running)
