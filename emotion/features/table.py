"""Features that were computed elsewhere."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.role_files import RoleFile
from framescore.tables.features import read_features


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
        return 3 + (self.otherwise.version if self.otherwise else 0)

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
