"""Sources that take samples as they arrive.

Samples are cut into steps of a fixed length, whatever chunks they came in, and every computation
sees whole steps only. So a result depends neither on the chunks nor on samples after its step.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from framescore.recordings.source import Source
from framescore.stream import Grid, Stream


class Feed(ABC):
    """One recording's samples in, and its features out, a step at a time.

    Args:
        sample_rate: Of the input, in Hz. The first sample is at time 0.
        channels: Of the input.
        empty: No frames yet, with the features' rate, first time and names.
        step_seconds: How often features are computed.
        look_ahead_seconds: A frame comes from the first step that ends at least this much later.

    Attributes:
        seconds: Where the latest step ended.
        reason: Set by `advance`: why it left frames missing although their samples were there.
    """

    def __init__(
        self,
        sample_rate: Fraction,
        channels: int,
        empty: Stream,
        step_seconds: Fraction,
        look_ahead_seconds: Fraction,
    ) -> None:
        self.sample_rate, self.channels, self.empty = sample_rate, channels, empty
        self.step_seconds, self.look_ahead_seconds = step_seconds, look_ahead_seconds
        self.seconds, self.reason = Fraction(0), ""
        self._waiting = np.empty((0, channels), np.float32)
        self._samples_used = self._frames_given = self._gap_frames = 0
        self._latest_frame: np.ndarray | None = None

    @abstractmethod
    def advance(self, samples: np.ndarray, frames: Grid, last: bool) -> np.ndarray:
        """Take in a step's ``(samples, channels)``, and give float32 ``(frames, features)``.

        Gaps are NaN in both. Only the ``last`` step can be short.
        """

    def push(self, samples: np.ndarray) -> Iterator[Stream]:
        """Yield the features of each step that ``(samples, channels)`` completes."""
        self._waiting = np.concatenate([self._waiting, samples], dtype=np.float32)
        while True:
            end = self.seconds + self.step_seconds
            count = math.ceil(end * self.sample_rate) - self._samples_used
            if count > len(self._waiting):
                return
            self.seconds = end
            due = (end - self.look_ahead_seconds - self.empty.start) * self.empty.rate
            yield self._step(count, math.floor(due) + 1, last=False)

    def flush(self) -> Stream:
        """The features that remain at the recording's end."""
        self.seconds = (self._samples_used + len(self._waiting)) / self.sample_rate
        due = (self.seconds - self.empty.start) * self.empty.rate
        return self._step(len(self._waiting), math.ceil(due), last=True)

    def read(self, chunks: Iterable[np.ndarray]) -> Iterator[Stream]:
        """The features of a whole recording: exactly those that it would have had live."""
        for chunk in chunks:
            if steps := list(self.push(chunk)):
                yield joined(steps)
        yield self.flush()

    def _step(self, count: int, stop: int, last: bool) -> Stream:
        samples, self._waiting = self._waiting[:count], self._waiting[count:]
        samples[~np.isfinite(samples).all(axis=1)] = np.nan
        start = self.empty.start + self._frames_given / self.empty.rate
        frames = Grid(max(0, stop - self._frames_given), self.empty.rate, start)
        self._samples_used += count
        self._frames_given += len(frames)
        self.reason = ""
        values = self.advance(samples, frames, last)
        self._close_gaps_with_the_past(values)
        return replace(self.empty, values=values, start=start, reason=self.reason)

    def _close_gaps_with_the_past(self, values: np.ndarray) -> None:
        """Make the frame after a gap repeat the one before it.

        Models fill a gap from its nearer end, which would let the future in. A gap of one frame is
        filled from the past anyway.
        """
        for frame, present in zip(values, np.isfinite(values).all(axis=1), strict=True):
            if present:
                if self._gap_frames > 1 and self._latest_frame is not None:
                    frame[:] = self._latest_frame
                self._latest_frame = frame
            self._gap_frames = 0 if present else self._gap_frames + 1


class LiveSource(Source):
    """A source that can be given samples as they arrive. Its ``read`` drives the same `Feed`."""

    @abstractmethod
    def open(self, sample_rate_hz: float | Fraction, names: tuple[str, ...]) -> Feed:
        """Begin a recording, for a model whose input channels have these ``names``."""


def joined(streams: list[Stream]) -> Stream:
    """Consecutive streams as one, with the first reason that any of them gives."""
    reason = next((stream.reason for stream in streams if stream.reason), "")
    values = np.concatenate([stream.values for stream in streams])
    return replace(streams[0], values=values, reason=reason)
