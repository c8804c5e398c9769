"""Progress on standard error: a bar in a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

Item = TypeVar("Item")
_LOG_EVERY_SECONDS = 10.0
_console = Console(stderr=True)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    if total is None and isinstance(items, Sized):
        total = len(items)
    if _console.is_terminal:
        with Progress(console=_console, transient=True) as bar:
            yield from bar.track(items, total=total, description=escape(description))
        return
    last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last_line > _LOG_EVERY_SECONDS:
            last_line = time.monotonic()
            print(f"{description}: {done}" + (f" of {total}" if total else ""), file=sys.stderr)
