"""Values on a clock. Rates and times are fractions, so frame arithmetic is exact."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np


def fraction(number: float | Fraction) -> Fraction:
    """The decimal that was written: 0.04 is 1/25, not the nearest binary number."""
    return number if isinstance(number, Fraction) else Fraction(str(number))


def frames_in(seconds: float | Fraction, rate: float | Fraction) -> int:
    """The whole number of frames nearest to a duration."""
    return math.floor(fraction(seconds) * fraction(rate) + Fraction(1, 2))


def stretches(mask: np.ndarray) -> np.ndarray:
    """Where each run of True in ``(frames,)`` starts and stops, ``(runs, 2)``."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


class Timed:
    """Frames at a constant ``rate`` in Hz, the first centred ``start`` seconds into the clock."""

    rate: Fraction
    start: Fraction

    def __len__(self) -> int:
        raise NotImplementedError

    @property
    def times(self) -> np.ndarray:
        """Frame centres in seconds, ``(frames,)``."""
        return float(self.start) + np.arange(len(self)) / float(self.rate)

    @property
    def extent(self) -> tuple[Fraction, Fraction]:
        """Where the first frame begins and the last one ends, in seconds."""
        begin = self.start - 1 / (2 * self.rate)
        return begin, begin + len(self) / self.rate

    @property
    def extent_text(self) -> str:
        return "{:.12g} to {:.12g} s".format(*map(float, self.extent))

    def overlaps(self, other: "Timed") -> bool:
        return max(self.extent[0], other.extent[0]) < min(self.extent[1], other.extent[1])

    def positions_in(self, other: "Timed") -> np.ndarray:
        """These frames' centres as fractional indices into ``other``, ``(frames,)``."""
        first, step = (self.start - other.start) * other.rate, other.rate / self.rate
        # Rounding puts a centre that falls on one of the other's frames exactly there.
        return np.round(float(first) + np.arange(len(self)) * float(step), 6)


def hull(parts: Iterable[Timed]) -> tuple[Fraction, Fraction]:
    """The extent of all the parts that have any frame. It is empty if none has."""
    extents = [part.extent for part in parts if len(part)] or [(Fraction(0), Fraction(0))]
    return min(begin for begin, _ in extents), max(end for _, end in extents)


@dataclass(frozen=True)
class Grid(Timed):
    """Frame times without values."""

    frames: int
    rate: Fraction
    start: Fraction

    def __len__(self) -> int:
        return self.frames

    @classmethod
    def within(
        cls, extent: tuple[Fraction, Fraction], rate: Fraction, phase: Fraction = Fraction(0)
    ) -> "Grid":
        """The times ``phase + i / rate``, for whole i, from ``extent[0]`` to before its end."""
        first, stop = (math.ceil((edge - phase) * rate) for edge in extent)
        return cls(max(0, stop - first), rate, phase + first / rate)


@dataclass(frozen=True, eq=False)
class Stream(Timed):
    """A signal, features, labels or scores.

    Attributes:
        values: ``(frames, channels)``. A missing value is NaN, so it cannot pass for a zero.
        rate: Frames a second.
        start: The first frame's centre, in seconds.
        names: One for each channel; numbered from 0 if not given.
        outside: The value before the first frame and after the last.
        reason: Why a source left frames missing although its file has values there.
    """

    values: np.ndarray
    rate: Fraction
    start: Fraction = Fraction(0)
    names: tuple[str, ...] = ()
    outside: float = math.nan
    reason: str = ""

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or len(self.names) not in (0, self.values.shape[1]):
            raise ValueError(f"{self.values.shape} is not (frames, {len(self.names)} channels)")
        names = tuple(self.names) or tuple(map(str, range(self.values.shape[1])))
        object.__setattr__(self, "names", names)
        object.__setattr__(self, "rate", fraction(self.rate))
        object.__setattr__(self, "start", fraction(self.start))

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def valid(self) -> np.ndarray:
        """The mask of frames with every channel present, ``(frames,)``."""
        return np.isfinite(self.values).all(axis=1)

    def select(self, names: tuple[str, ...]) -> "Stream":
        if names == self.names:
            return self
        columns = [self.names.index(name) for name in names]
        return replace(self, values=self.values[:, columns], names=names)

    def cut(self, first: int, stop: int) -> "Stream":
        """Frames ``first`` to before ``stop``, as far as they exist, at their own times."""
        first = max(0, first)
        values = self.values[first : max(first, stop)]
        return replace(self, values=values, start=self.start + first / self.rate)


def timed_chunks(
    chunks: Iterable[np.ndarray], rate: Fraction, start: Fraction, names: tuple[str, ...]
) -> Iterator[Stream]:
    """Consecutive ``(frames, channels)`` as float32 streams, each at its own times."""
    for chunk in chunks:
        yield Stream(chunk.astype(np.float32, copy=False), rate, start, names)
        start += len(chunk) / rate


@dataclass(frozen=True, eq=False)
class Bags(Timed):
    """A varying number of descriptors a frame.

    Attributes:
        values: ``(descriptors, dimensions)``. Frame i holds ``values[offsets[i]:offsets[i + 1]]``.
        offsets: ``(frames + 1,)``, from 0.
        valid: ``(frames,)``. A valid frame may be empty: it was seen, and held nothing.
        rate: Frames a second.
        start: The first frame's centre, in seconds.
    """

    values: np.ndarray
    offsets: np.ndarray
    valid: np.ndarray
    rate: Fraction
    start: Fraction = Fraction(0)

    def __len__(self) -> int:
        return len(self.valid)
