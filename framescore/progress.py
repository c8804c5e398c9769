"""Progress on standard error: bars in a terminal, an occasional line in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from framescore.threads import stop_if_cancelled

Item = TypeVar("Item")
_LOG_EVERY_SECONDS = 10.0
_bars = Progress(console=Console(stderr=True), transient=True)  # one display for all threads
_bars_lock = threading.RLock()


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    if total is None and isinstance(items, Sized):
        total = len(items)
    with (_bar if _bars.console.is_terminal else _lines)(description, total) as advance:
        for item in items:
            stop_if_cancelled()
            yield item
            advance()


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    with _bars_lock:
        _bars.start()
        task = _bars.add_task(escape(description), total=total)
    try:
        yield partial(_bars.advance, task)
    finally:
        with _bars_lock:
            _bars.remove_task(task)
            if not _bars.task_ids:
                _bars.stop()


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
