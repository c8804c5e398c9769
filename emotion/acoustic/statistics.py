"""Means and deviations of the descriptors in a sliding window, from sums that are taken once."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from emotion.acoustic.descriptors import Group
from emotion.acoustic.sliding import window_sums
from emotion.frontend.waveform import SPOOL_MEMORY_BYTES
from framescore.chunks import with_margins
from framescore.files import write_spool

POOLED_FRAMES = 4
# Every window also holds this many of the recording's average frame. A few stray frames then
# cannot give wild statistics, and in a pause the voice's measures rest at the speaker's own.
PRIOR_FRAMES = 10
# How much of the recording's mean spectrum is subtracted. It is mostly the microphone's and the
# speaker's, but subtracting all of it would erase a mood that lasts throughout.
CENTRING = 0.7

_CHUNK_ROWS = 1500


@dataclass(frozen=True)
class Layout:
    """Where each statistic's sums lie among the columns of `frame_terms`.

    Attributes:
        names: Of the statistics: the means, and then the standard deviations.
        counts: For every column, the column that counts its frames.
        means: The columns of the values.
        relative: For each of those, whether `CENTRING` applies.
        squares: The columns of the squared values.
        squared: For each of those, the column that it is the square of.
    """

    names: tuple[str, ...]
    counts: list[int]
    means: list[int]
    relative: list[bool]
    squares: list[int]
    squared: list[int]

    @classmethod
    def of(cls, groups: dict[str, Group]) -> "Layout":
        means, deviations, layout = [], [], cls((), [], [], [], [], [])
        for frames, group in groups.items():
            names, first = [*group.absolute, *group.relative], len(layout.counts)
            columns = range(first + 1, first + 1 + len(names))
            layout.counts.extend([first] * (1 + len(names) * (1 + group.spread)))
            layout.means.extend(columns)
            layout.relative.extend(name in group.relative for name in names)
            means += [f"{frames}_{name}" for name in names]
            if group.spread:
                layout.squares.extend(column + len(names) for column in columns)
                layout.squared.extend(columns)
                deviations += [f"{frames}_{name}_sd" for name in names]
        return replace(layout, names=(*means, *deviations))

    def average(self, totals: np.ndarray) -> np.ndarray:
        """The average frame's terms, from their sums over a recording."""
        average = totals / np.maximum(totals[self.counts], 1)
        average[self.counts] = 1  # even for a kind of frame that never occurs
        return average

    def statistics(self, sums: np.ndarray, average: np.ndarray) -> np.ndarray:
        """``(rows, statistics)`` from each window's summed terms."""
        sums = sums + PRIOR_FRAMES * average
        moments = sums / sums[:, self.counts]
        means = moments[:, self.means] - CENTRING * average[self.means] * self.relative
        variances = moments[:, self.squares] - moments[:, self.squared] ** 2
        return np.hstack([means, np.sqrt(variances.clip(0))])


def frame_terms(groups: dict[str, Group]) -> np.ndarray:
    """``(frames, columns)``: for each group a 1, the values and their squares, or else zeros."""
    terms = []
    for group in groups.values():
        values = np.array([*group.absolute.values(), *group.relative.values()], np.float64)
        values *= group.frames
        terms += [group.frames[None], values, *([values**2] if group.spread else [])]
    return np.concatenate(terms).T


def window_statistics(
    terms: Iterable[np.ndarray], layout: Layout, width: int
) -> Iterator[np.ndarray]:
    """Yield ``(rows, statistics)``, a row for every `POOLED_FRAMES` frames.

    Args:
        terms: Consecutive `frame_terms`. Their sums wait in a temporary file until the recording's
            averages are known.
        layout: Of their columns.
        width: The window's length in rows, odd.
    """
    totals = np.zeros(len(layout.counts))
    with tempfile.SpooledTemporaryFile(SPOOL_MEMORY_BYTES) as spool:
        for frames, _ in with_margins(terms, _CHUNK_ROWS * POOLED_FRAMES, 0):
            pooled = np.add.reduceat(frames, np.arange(0, len(frames), POOLED_FRAMES))
            totals += pooled.sum(axis=0)
            write_spool(spool, pooled.tobytes())
        average = layout.average(totals)
        spool.seek(0)
        stored = iter(lambda: spool.read(_CHUNK_ROWS * totals.nbytes), b"")
        for sums in window_sums((np.frombuffer(b).reshape(-1, len(totals)) for b in stored), width):
            yield layout.statistics(sums, average)
