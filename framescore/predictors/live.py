"""Scoring samples as they arrive.

Samples are cut into steps of a fixed length, whatever chunks they came in, and every computation
sees whole steps only. So the chunks cannot matter, and nothing later than its step can reach it.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike

from framescore.errors import InputError
from framescore.predictors.checkpoint import load_model
from framescore.recordings.source import Source
from framescore.stream import Grid, Stream, fraction
from framescore.training.scorer import Scorer

_BLANK_SECONDS = 4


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
        self.seconds = Fraction(0)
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
        values = self.advance(samples, frames, last)
        self._close_gaps_with_the_past(values)
        return replace(self.empty, values=values, start=start)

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


class LiveScorer:
    """Takes one recording's samples in chunks of any size, and returns the scores that are final.

    They are those that `framescore score` gives for a file of the same samples.

    Args:
        checkpoint: The model.ckpt of a live config, or that model, which scorers can share.
        rate_hz: The sampling rate of the chunks.

    Attributes:
        latency_seconds: The score for time t has been returned once the samples before
            ``t + latency_seconds`` are in, and depends on no later one.
    """

    def __init__(self, checkpoint: Path | str | Scorer, rate_hz: float) -> None:
        origin = "The model" if isinstance(checkpoint, Scorer) else checkpoint
        self.model = checkpoint if isinstance(checkpoint, Scorer) else load_model(checkpoint)
        self._input, self._feed = _open_feed(self.model, rate_hz, origin)
        self._behind, self._ahead = map(fraction, self.model.reach_seconds())
        self._features, self._ended = self._feed.empty, False
        # Scoring a blank stretch shows where scores fall in time, and spares the first push a wait.
        frames = math.ceil(_BLANK_SECONDS * self._features.rate)
        blank = np.zeros((frames, len(self._features.names)), np.float32)
        self._next = self._score(replace(self._features, values=blank)).cut(0, 0)
        self.latency_seconds = float(self._longest_wait())

    def push(self, samples: ArrayLike) -> Stream:
        """Take in the next ``(samples, channels)``, or ``(samples,)`` of one channel. NaN is a gap.

        Returns:
            The scores that have become final, often none. Times count from the first sample.
        """
        self._require_running()
        scores = [self._next]
        for features in self._feed.push(_as_samples(samples, self._feed.channels)):
            self._features = joined([self._features, features])
            final_until = self._feed.seconds - self._feed.look_ahead_seconds - self._ahead
            if final_until >= self._next.start:
                count = math.floor((final_until - self._next.start) * self._next.rate) + 1
                scores.append(self._release(count))
        return joined(scores)

    def flush(self) -> Stream:
        """End the recording, and return the scores that were still waiting for later samples."""
        self._require_running()
        self._ended = True
        self._features = joined([self._features, self._feed.flush()])
        span = (self._features.extent[1] - self._next.start) * self._next.rate
        return self._release(math.ceil(span)) if span > 0 and len(self._features) else self._next

    def _release(self, count: int) -> Stream:
        """Give the next ``count`` scores, and forget the features that no later one needs."""
        scores, features = self._score(self._features), self._features
        first = int((self._next.start - scores.start) * scores.rate)
        self._next = replace(self._next, start=self._next.start + count / scores.rate)
        unneeded = math.floor((self._next.start - self._behind - features.start) * features.rate)
        # One more is kept, from which a gap at the very start is filled.
        self._features = features.cut(min(unneeded, len(features)) - 1, len(features))
        return scores.cut(first, first + count)

    @torch.no_grad()
    def _score(self, features: Stream) -> Stream:
        return self.model.finish(self.model.infer({self._input: features}))

    def _longest_wait(self) -> Fraction:
        """What a score looks ahead, and the most that it can then wait for a step to end."""
        ahead, step = self._ahead + self._feed.look_ahead_seconds, self._feed.step_seconds
        # Scores fall at only these intervals within the steps.
        interval = step / (step * self._next.rate).numerator
        return ahead + step - interval + -(self._next.start + ahead) % interval

    def _require_running(self) -> None:
        if self._ended:
            raise InputError("`flush` ended this recording. Make a new LiveScorer for the next.")


def joined(streams: list[Stream]) -> Stream:
    """Consecutive streams as one."""
    return replace(streams[0], values=np.concatenate([stream.values for stream in streams]))


def _open_feed(model: Scorer, rate_hz: float, origin: Path | str) -> tuple[str, Feed]:
    """The name of a causal model's input, and a feed of it."""
    (name, source), *others = model.sources.items()
    if others or not isinstance(source, LiveSource) or math.inf in model.reach_seconds():
        raise InputError(
            f"{origin}: it needs whole recordings, expected a causal model. Train one with "
            "speechdet/accel_live or emotion/audio_live, with no extractor and without "
            "`normalise_recordings`."
        )
    feed = source.open(rate_hz, tuple(model.structure["channels"][name]))
    if Fraction(model.structure.get("rate", feed.empty.rate)) != feed.empty.rate:
        raise InputError(
            f"{origin}: it resamples its features, which looks ahead. Train it without `rate_hz`."
        )
    return name, feed


def _as_samples(samples: ArrayLike, channels: int) -> np.ndarray:
    try:
        values = np.asarray(samples, np.float32)
    except (TypeError, ValueError):
        raise InputError(
            f"A chunk of {type(samples).__name__}, expected an array of numbers. Decode it first."
        ) from None
    if values.ndim == 1 and (channels == 1 or not len(values)):
        values = values.reshape(-1, channels)
    if values.shape[1:] != (channels,):
        raise InputError(
            f"A chunk of shape {values.shape}, expected (samples, {channels}). Give one row for "
            "each sample, with the channels that the model was trained on."
        )
    return values
