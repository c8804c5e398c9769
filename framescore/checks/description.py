"""The argument and the result of the function that describes a role's files for `check`."""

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


def coarse(stream: Stream) -> Stream:
    """Means over the frames that every file shares: whole multiples of ``1 / COARSE_HZ``."""
    grid = Grid.within(stream.extent, COARSE_HZ)
    means = span_mean(stream, grid, 1 / COARSE_HZ) if len(stream) else stream.values
    return replace(stream, values=means.astype(np.float32), rate=grid.rate, start=grid.start)


def log_power(power: np.ndarray, like: Stream) -> Stream:
    """The coarse logarithm of ``(frames,)`` at the times of ``like``, so that no jolt dominates."""
    means = coarse(Stream(power[:, None], like.rate, like.start))
    positive = means.values[means.values > 0]
    floor = np.quantile(positive, 0.05) if len(positive) else 1.0
    return replace(means, values=np.log(means.values.clip(0) + floor))


def runs(mask: np.ndarray) -> np.ndarray:
    """The length of each stretch of True in ``(frames,)``."""
    return np.diff(stretches(mask))[:, 0]
