"""What a model's scores mean, and how they meet the labels."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from framescore.recordings.cache import Cache
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.role_files import RoleFile
from framescore.segments import Segments
from framescore.stream import Stream, Timed


class Target(ABC):
    """The thing being scored.

    Attributes:
        names: The score columns.
        metric: ``"auc"`` for probabilities of a yes or no label, ``"ccc"`` for ratings.
        sources: The label sources, with one under each of ``names``.
    """

    names: tuple[str, ...]
    metric: str
    sources: dict[str, Source]

    @abstractmethod
    def on(self, labels: Any, like: Timed) -> Stream:
        """Labels as training targets at the frame times of ``like``, NaN where there is none."""

    @abstractmethod
    def pair(self, scores: Stream | None, labels: Any) -> Stream | Segments:
        """One score channel beside its labels, as two channels, for evaluation.

        Every labelled frame or segment is there, with a NaN score if it has none.
        """

    @abstractmethod
    def joined(self, other: Any) -> "Target":
        """The target of a fusion of this one's model and another's, of the same class."""

    def describe_labels(self, recordings: Sequence[Recording], cache: Cache) -> dict[str, Any]:
        """Facts about these recordings' labels, for the report."""
        return {}

    def write_turns(
        self,
        path: Path,
        scores: Mapping[str, Stream | None],
        threshold: float,
        media: Sequence[RoleFile],
    ) -> None:
        """Write each named person's stretches above a threshold, as the path's suffix says."""
        raise NotImplementedError

    def pairs(self, scores: Stream | None, labels: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: self.pair(None if scores is None else scores.select((name,)), labels[name])
            for name in self.names
            if name in labels
        }
