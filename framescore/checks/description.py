"""What a role's `describe` function takes and gives, and what `check` keeps of that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from framescore.checks.findings import Problem
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.resample import span_mean
from framescore.role_files import RoleFile
from framescore.segments import Segments
from framescore.stream import Grid, Stream, stretches

COARSE_HZ = Fraction(5)  # at which files are compared with each other


@dataclass(frozen=True)
class CheckedFile:
    """One file of one recording.

    Attributes:
        load: Gives a source's output for this recording, through the cache.
        sources: Those of the models that are checked for.
    """

    recording: Recording
    file: RoleFile
    load: Callable[[Source], Any]
    sources: Sequence[Source] = ()


@dataclass
class Description:
    """A file's content on the recording's clock.

    Attributes:
        stream: Its values, or a stand-in for them that is NaN where they are missing.
        activity: What should move in step with other files. One channel rises with speaking or
            arousal; several may follow anything, in either direction.
        facts: Cells for the table, by heading.
        problems: What is wrong with it, each with its details.
    """

    stream: Stream
    activity: Stream | None = None
    facts: dict[str, str] = field(default_factory=dict)
    problems: list[tuple[Problem, str]] = field(default_factory=list)


@dataclass
class FileSummary:
    """What is kept of one file. Its streams are coarse, and on the recording's clock.

    Attributes:
        is_used: Whether the model reads the file.
        present: NaN where the file has no value.
        label_hashes: Of a label file's values, if they vary.
        is_constant: Whether it is a label with one value throughout.
        segments: Its ratings, if they are of a clip or of segments. It then has no streams.
    """

    recording: Recording
    role: str
    is_used: bool
    names: tuple[str, ...]
    present: Stream
    activity: Stream | None
    label_hashes: list[str]
    facts: dict[str, str]
    is_constant: bool = False
    segments: Segments | None = None

    @property
    def name(self) -> str:
        return f"{self.role} of {self.recording.id}"


def coarse(stream: Stream) -> Stream:
    """Means over the frames that every file shares: whole multiples of ``1 / COARSE_HZ``."""
    grid = Grid.within(stream.extent, COARSE_HZ)
    means = span_mean(stream, grid, 1 / COARSE_HZ) if len(stream) else stream.values
    return replace(stream, values=means.astype(np.float32), rate=grid.rate, start=grid.start)


def log_power(power: np.ndarray, like: Stream) -> Stream:
    """The coarse logarithm of ``(frames,)`` at the times of ``like``, so that no peak dominates."""
    means = coarse(Stream(power[:, None], like.rate, like.start))
    positive = means.values[means.values > 0]
    floor = np.quantile(positive, 0.05) if len(positive) else 1.0
    return replace(means, values=np.log(means.values.clip(0) + floor))


def run_lengths(mask: np.ndarray) -> np.ndarray:
    """The length of each stretch of True in ``(frames,)``."""
    return np.diff(stretches(mask))[:, 0]
