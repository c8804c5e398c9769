"""Cutting a long signal anew as its chunks arrive, with the context that each piece needs."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np


def with_margins(
    chunks: Iterable[np.ndarray], step: int, margin: int
) -> Iterator[tuple[np.ndarray, slice]]:
    """Cut the rows of consecutive chunks anew, wherever the chunks themselves ended.

    Yields:
        Each ``step`` rows (fewer at the end) with up to ``margin`` more on either side, and the
        slice that leaves those margins out.
    """
    held: list[np.ndarray] = []
    rows = before = 0
    for chunk in chunks:
        held.append(chunk)
        rows += len(chunk)
        while rows >= before + step + margin:
            joined = held[0] if len(held) == 1 else np.concatenate(held)
            yield joined[: before + step + margin], slice(before, before + step)
            dropped = max(0, before + step - margin)
            held, rows, before = [joined[dropped:]], rows - dropped, before + step - dropped
    for first in range(before, rows, step):
        dropped = max(0, first - margin)
        kept = slice(first - dropped, min(first + step, rows) - dropped)
        yield np.concatenate(held)[dropped:], kept


def padded_tiles(chunks: Iterable[np.ndarray], step: int, margin: int) -> Iterator[np.ndarray]:
    """`with_margins` of ``(rows, channels)``, whose edge rows are repeated to fill every margin."""
    for rows, kept in with_margins(chunks, step, margin):
        yield np.pad(rows, ((margin - kept.start, margin + kept.stop - len(rows)), (0, 0)), "edge")


def forked(chunks: Iterator[np.ndarray]) -> tuple[Iterator[np.ndarray], Iterator[np.ndarray]]:
    """`itertools.tee`, which would hold up to 57 chunks that both readers are done with."""
    queues = deque[np.ndarray](), deque[np.ndarray]()

    def reader(own: deque[np.ndarray], other: deque[np.ndarray]) -> Iterator[np.ndarray]:
        while True:
            if own:
                yield own.popleft()
            elif (chunk := next(chunks, None)) is None:
                return
            else:
                other.append(chunk)
                yield chunk

    return reader(*queues), reader(*reversed(queues))
