"""Features that were computed elsewhere."""

from collections.abc import Iterator
from dataclasses import dataclass

from framescore.data.recording import Recording
from framescore.data.signals import read_signal
from framescore.data.source import Source
from framescore.stream import Stream


@dataclass(frozen=True)
class FeatureTable(Source):
    """A CSV or ARFF table of features, such as a challenge's or openSMILE's.

    Args:
        role: The manifest column: `features` or `features_<name>`.
    """

    role: str = "features"

    @property
    def roles(self) -> tuple[str, ...]:  # type: ignore[override]
        return (self.role,)

    def read(self, recording: Recording) -> Iterator[Stream]:
        yield read_signal(recording.files[self.role])
