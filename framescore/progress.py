"""Progress on standard error: bars in a terminal, an occasional line in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from functools import cache, partial
from multiprocessing import parent_process
from typing import Any, TypeVar

from framescore.threads import stop_if_cancelled

Item = TypeVar("Item")
_LOG_EVERY_SECONDS = 10.0
_bars_lock = threading.RLock()


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    if total is None and isinstance(items, Sized):
        total = len(items)
    shows_bars = sys.stderr.isatty() and not parent_process()  # workers share their parent's
    with (_bar if shows_bars else _lines)(description, total) as advance:
        for item in items:
            stop_if_cancelled()
            yield item
            advance()


@cache
def _display() -> Any:
    """One for all threads."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, soft_wrap=True)
    return Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty())


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    from rich.markup import escape

    with _bars_lock:
        (bars := _display()).start()
        task = bars.add_task(escape(description), total=total)
    try:
        yield partial(bars.advance, task)
    finally:
        with _bars_lock:
            bars.remove_task(task)
            if not bars.task_ids:
                bars.stop()


@contextmanager
def _lines(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    done, last_line = 0, time.monotonic()

    def advance() -> None:
        nonlocal done, last_line
        done += 1
        if time.monotonic() - last_line > _LOG_EVERY_SECONDS:
            last_line = time.monotonic()
            print(f"{description}: {done}" + (f" of {total}" if total else ""), file=sys.stderr)

    yield advance
