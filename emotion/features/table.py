"""Features that were computed elsewhere."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from framescore.errors import InputError
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.role_files import RoleFile
from framescore.segments import Segments
from framescore.stream import Grid, Stream, fraction
from framescore.tables.reading import read_table
from framescore.tables.segments import even_step, read_segment_rows, value_columns
from framescore.tables.signals import read_signal

_SEGMENT_RATE = fraction(5)
_LONGEST_SECONDS = 7 * 86_400


def read_features(file: RoleFile) -> Stream:
    """A table with a row for each frame or for each segment, or one row for a whole clip."""
    if not (found := read_segment_rows(file)):
        try:
            return read_signal(file)
        except InputError:
            if file.samples is not None or len((table := read_table(file.path)).cells) != 1:
                raise
        found = table, np.array([[0.0, 1.0]]), file
    table, edges, file = found
    names = tuple(value_columns(table, file))
    segments, step = Segments(table.matrix(names), edges, names), round(even_step(edges), 6)
    if 0 < step < 1 / _SEGMENT_RATE:
        return Stream(
            segments.values, 1 / fraction(step), fraction(edges[0].mean().round(6)), names
        )
    begin, end = map(fraction, segments.extent)
    if end - begin > _LONGEST_SECONDS:
        raise InputError(
            f"{file.path}: its segments span {segments.extent_text}, over the limit of a week. "
            f"Correct their times, or set {file.option('time_unit')}."
        )
    extent = begin, max(end, begin + 1 / _SEGMENT_RATE)
    return segments.on(Grid.within(extent, _SEGMENT_RATE, 1 / (2 * _SEGMENT_RATE)))


@dataclass(frozen=True)
class FeatureTable(Source):
    """A CSV or ARFF table of features, such as a challenge's or openSMILE's.

    Args:
        role: The manifest column: `features` or `features_<name>`.
        otherwise: What computes the features of a recording that has no such table.
    """

    role: str = "features"
    otherwise: Source | None = None

    @property
    def optional_roles(self) -> tuple[str, ...]:  # type: ignore[override]
        other = self.otherwise
        return (self.role, *other.roles, *other.optional_roles) if other else (self.role,)

    @property
    def version(self) -> int:  # type: ignore[override]
        return 2 + (self.otherwise.version if self.otherwise else 0)

    @property
    def reads_in_threads(self) -> bool:  # type: ignore[override]
        return bool(self.otherwise and self.otherwise.reads_in_threads)

    def _fallback(self, recording: Recording) -> Source | None:
        return None if self.role in recording.files else self.otherwise

    def available(self, recording: Recording) -> bool:
        other = self._fallback(recording)
        return other.available(recording) if other else self.role in recording.files

    def files(self, recording: Recording) -> list[RoleFile]:
        other = self._fallback(recording)
        return other.files(recording) if other else super().files(recording)[:1]

    def parts(self, recording: Recording) -> list[Recording]:
        other = self._fallback(recording)
        return other.parts(recording) if other else [recording]

    def check(self, recording: Recording) -> None:
        if other := self._fallback(recording):
            other.check(recording)

    def read(self, recording: Recording) -> Iterable[Any]:
        other = self._fallback(recording)
        return other.read(recording) if other else [read_features(recording.files[self.role])]

    def settled(self, recordings: Sequence[Recording]) -> Source:
        computed = list(filter(self._fallback, recordings))
        if not self.otherwise or not computed:
            return self
        return replace(self, otherwise=self.otherwise.settled(computed))

    def pauses(self) -> Source | None:
        pauses = self.otherwise.pauses() if self.otherwise else None
        return _WithoutTable(self.role, pauses) if pauses else None

    def use_device(self, device: str) -> None:
        if self.otherwise:
            self.otherwise.use_device(device)

    def seen(self) -> list:
        return self.otherwise.seen() if self.otherwise else []


@dataclass(frozen=True)
class _WithoutTable(FeatureTable):
    """``otherwise`` alone, and so unavailable for a recording that has the table."""

    def available(self, recording: Recording) -> bool:
        return self.role not in recording.files and super().available(recording)
