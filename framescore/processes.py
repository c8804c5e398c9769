"""Independent jobs in worker processes, for work that spends its time in the interpreter."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
    wait,
)
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from typing import Any, TypeVar

from framescore.threads import cores, limit_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_work: Any = None  # in a worker: its thread, and what that calls on each item
_are_allowed = False


def allow_workers() -> None:
    """For a process that is the command itself.

    Another program's process may hold thread pools, such as OpenCV's, that hang after a fork.
    """
    global _are_allowed
    _are_allowed = True


def most_workers() -> int:
    return cores() if _are_allowed else 1


def in_processes(
    work: Callable[[Item], Result], items: Iterable[Item], count: int, may_fork: bool = True
) -> Generator[tuple[Item, Result | None], None, None]:
    """Yield each item with its result, as they finish. Closing this stops the workers at once.

    Only a few items are taken ahead. One that kills its worker gets None, and the rest go on.

    Args:
        work: It is given to each worker once, and must be picklable.
        count: Of the workers, which share this process's cores.
        may_fork: False if the workers use a GPU, which a forked process cannot.
    """
    items = iter(items)
    # A forked worker starts with everything imported and loaded, which saves it seconds.
    method = "fork" if may_fork and sys.platform == "linux" else "spawn"
    context = multiprocessing.get_context(method)
    while suspects := (yield from _until_broken(work, items, count, context)):
        for suspect in suspects:
            if (yield from _until_broken(work, iter([suspect]), 1, context)):
                yield suspect, None


def _until_broken(
    work: Any, items: Iterator, count: int, context: Any
) -> Generator[Any, None, list]:
    """Yield items with their results. If a worker dies, return those that were under way."""
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(count, context, _begin, (work, max(1, cores() // count)))
    running: dict[Future, Any] = {}
    waiting = list(islice(items, 2 * count))
    try:
        while waiting or running:
            while waiting:
                future = pool.submit(_call, waiting[0])
                running[future] = waiting.pop(0)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                result = future.result()
                yield running.pop(future), result
                waiting += islice(items, 1)
    except BrokenProcessPool:
        return [*running.values(), *waiting]
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        pool.shutdown(cancel_futures=True)
    return []


def _begin(work: Callable, share: int) -> None:
    global _work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers it
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__  # not the parent's progress display
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # OpenMP hangs in a thread that used it before the fork, so the work gets a new one.
    _work = ThreadPoolExecutor(1, initializer=limit_cores, initargs=(share,)), work


def _call(item: Any) -> Any:
    thread, work = _work
    return thread.submit(work, item).result()


def _exit_with_parent() -> None:
    """Otherwise a killed command's workers would go on writing while it is repeated."""
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)
