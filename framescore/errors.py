"""The error that users can act on."""

from collections.abc import Iterable, Sequence


class InputError(Exception):
    """A fault in the user's files or settings. Commands print it without a traceback."""


def listing(items: Iterable[object], limit: int = 12) -> str:
    """Name a few items for a message."""
    names = [str(item) for item in items]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def first_faults(faults: Sequence[str], limit: int = 20) -> list[str]:
    """The lines of a message that names many faults."""
    more = [f"and {len(faults) - limit} more."] if len(faults) > limit else []
    return [*faults[:limit], *more]
