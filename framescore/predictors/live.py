"""Scoring samples as they arrive."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from framescore.errors import InputError
from framescore.predictors.base import PAUSES, Predictor
from framescore.predictors.checkpoint import load_model
from framescore.recordings.feeds import Feed, LiveSource, joined
from framescore.stream import Stream, fraction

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

    def __init__(self, checkpoint: Path | str | Predictor, rate_hz: float) -> None:
        origin = "The model" if isinstance(checkpoint, Predictor) else checkpoint
        self.model = checkpoint if isinstance(checkpoint, Predictor) else load_model(checkpoint)
        self._feeds = _open_feeds(self.model, rate_hz, origin)
        self._feed = next(iter(self._feeds.values()))  # all keep the same steps
        self._behind, self._ahead = map(fraction, self.model.reach_seconds())
        self._inputs, self._ended = {name: f.empty for name, f in self._feeds.items()}, False
        # Scoring a blank stretch shows where scores fall in time, and spares the first push a wait.
        blank = {
            name: replace(
                s, values=np.zeros((math.ceil(_BLANK_SECONDS * s.rate), len(s.names)), "f")
            )
            for name, s in self._inputs.items()
        }
        self._next = replace(self.model.predict(blank).cut(0, 0), reason="")
        self.latency_seconds = float(self._longest_wait())

    def push(self, samples: ArrayLike) -> Stream:
        """Take in the next ``(samples, channels)``, or ``(samples,)`` of one channel. NaN is a gap.

        Returns:
            The scores that have become final, often none. Times count from the first sample.
        """
        self._require_running()
        scores, values = [self._next], _as_samples(samples, self._feed.channels)
        for step in zip(*(feed.push(values) for feed in self._feeds.values()), strict=True):
            self._extend(step)
            final_until = self._feed.seconds - self._feed.look_ahead_seconds - self._ahead
            if final_until >= self._next.start:
                count = math.floor((final_until - self._next.start) * self._next.rate) + 1
                scores.append(self._release(count))
        return joined(scores)

    def flush(self) -> Stream:
        """End the recording, and return the scores that were still waiting for later samples."""
        self._require_running()
        self._ended = True
        self._extend([feed.flush() for feed in self._feeds.values()])
        features = next(iter(self._inputs.values()))
        span = (features.extent[1] - self._next.start) * self._next.rate
        return self._release(math.ceil(span)) if span > 0 and len(features) else self._next

    def _extend(self, step: Sequence[Stream]) -> None:
        for name, frames in zip(self._feeds, step, strict=True):
            self._inputs[name] = joined([self._inputs[name], frames])

    def _release(self, count: int) -> Stream:
        """Give the next ``count`` scores, and forget the features that no later one needs."""
        scores = self.model.predict(self._inputs)
        first = int((self._next.start - scores.start) * scores.rate)
        self._next = replace(self._next, start=self._next.start + count / scores.rate)
        for name, frames in self._inputs.items():
            unneeded = math.floor((self._next.start - self._behind - frames.start) * frames.rate)
            # One more is kept, from which a gap at the very start is filled.
            self._inputs[name] = frames.cut(min(unneeded, len(frames)) - 1, len(frames))
        return scores.cut(first, first + count)

    def _longest_wait(self) -> Fraction:
        """What a score looks ahead, and the most that it can then wait for a step to end."""
        ahead, step = self._ahead + self._feed.look_ahead_seconds, self._feed.step_seconds
        # Scores fall at only these intervals within the steps.
        interval = step / (step * self._next.rate).numerator
        return ahead + step - interval + -(self._next.start + ahead) % interval

    def _require_running(self) -> None:
        if self._ended:
            raise InputError("`flush` ended this recording. Make a new LiveScorer for the next.")


def _open_feeds(model: Predictor, rate_hz: float, origin: Path | str) -> dict[str, Feed]:
    """A feed of a causal model's input, and one of its pauses if it is speech."""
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
    pauses = source.pauses()
    return {name: feed} | (
        {PAUSES: pauses.open(rate_hz, ())} if isinstance(pauses, LiveSource) else {}
    )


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
