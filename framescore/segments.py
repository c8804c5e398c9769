"""Values that each hold for a stretch of time, such as an utterance's rating."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from framescore.stream import Stream, Timed

WHOLE = (-np.inf, np.inf)  # the edges of a value that holds for a whole recording


@dataclass(frozen=True, eq=False)
class Segments:
    """Stretches of a recording, in any order. They may overlap, and other time has no value.

    Attributes:
        values: ``(segments, channels)``, NaN where missing.
        edges: ``(segments, 2)``: each one's start and end in seconds, or `WHOLE`.
        names: One for each channel.
    """

    values: np.ndarray
    edges: np.ndarray
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def valid(self) -> np.ndarray:
        return np.isfinite(self.values).all(axis=1)

    @property
    def is_whole(self) -> bool:
        return bool(np.isinf(self.edges).all())

    @property
    def extent(self) -> tuple[float, float]:
        return float(self.edges.min(initial=np.inf)), float(self.edges.max(initial=-np.inf))

    @property
    def extent_text(self) -> str:
        return "{:.12g} to {:.12g} s".format(*self.extent)

    def overlaps(self, other: Timed) -> bool:
        begin, end = map(float, other.extent)
        return self.is_whole or bool(((self.edges[:, 0] <= end) & (self.edges[:, 1] > begin)).any())

    def frames_of(self, like: Timed) -> np.ndarray:
        """The first and the stop of the frames centred in each segment, ``(segments, 2)``.

        A segment that lies between two frames' centres gets the nearer.
        """
        places = np.round((self.edges - float(like.start)) * float(like.rate), 6)
        spans = np.ceil(places)
        between = spans[:, 0] == spans[:, 1]
        spans[between] = np.rint(places[between].mean(axis=1, keepdims=True)) + np.array([0, 1])
        return spans.clip(0, len(like)).astype(np.int64)

    def on(self, like: Timed) -> Stream:
        """The value at each frame: the mean where segments overlap, and NaN outside them all."""
        sums, counts = np.zeros((2, len(like), len(self.names)))
        for (first, stop), row in zip(self.frames_of(like), self.values, strict=True):
            sums[first:stop] += np.nan_to_num(row)
            counts[first:stop] += np.isfinite(row)
        values = sums / np.where(counts, counts, np.nan)
        return Stream(values.astype(np.float32), like.rate, like.start, self.names)

    def means(self, stream: Stream) -> "Segments":
        """These segments with the mean of a stream's valid frames in each, or NaN."""
        kept = np.where(stream.valid[:, None], stream.values, 0)
        terms = np.pad(np.column_stack([kept, stream.valid]), ((1, 0), (0, 0)))
        sums = np.diff(terms.cumsum(0, np.float64)[self.frames_of(stream)], axis=1)[:, 0]
        values = sums[:, :-1] / np.where(sums[:, -1:], sums[:, -1:], np.nan)
        begin, end = map(float, stream.extent)
        # A whole recording runs from 0, unless its clock starts a second or more from there.
        edges = np.where(np.isinf(self.edges), [begin if abs(begin) >= 1 else 0, end], self.edges)
        return replace(self, values=values, edges=edges, names=stream.names)
