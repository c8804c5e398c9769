"""Decoding a file once for sources that are read one after another."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Held = TypeVar("Held")
_held: ContextVar[tuple[ExitStack, dict[Hashable, Any]] | None] = ContextVar("held", default=None)


@contextmanager
def reusing() -> Iterator[None]:
    """Until this block ends, `reused` keeps what it opens in this thread."""
    with ExitStack() as stack:
        stack.callback(_held.reset, _held.set((stack, {})))
        yield


@contextmanager
def reused(
    key: Hashable, opener: Callable[[], AbstractContextManager[Held]], anew: bool = False
) -> Iterator[Held]:
    """Enter ``opener()``, or take what it gave for the same key earlier in a `reusing` block.

    Args:
        anew: Enter it in any case.
    """
    with ExitStack() as own:
        stack, opened = _held.get() or (own, {})
        if anew or key not in opened:
            opened[key] = stack.enter_context(opener())
        yield opened[key]
