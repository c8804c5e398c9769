"""Scoring samples as they arrive."""

import math
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike

from framescore.errors import InputError
from framescore.predictors.checkpoint import load_model
from framescore.recordings.feeds import Feed, LiveSource, joined
from framescore.stream import Stream, fraction
from framescore.training.scorer import Scorer

_BLANK_SECONDS = 4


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
