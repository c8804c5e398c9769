"""The base of every model that gives a score for each moment."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch

from framescore.errors import InputError, listing
from framescore.predictors.smoothing import median_filter
from framescore.predictors.stored import StoredModel
from framescore.predictors.target import Target
from framescore.recordings.examples import Example
from framescore.recordings.source import NO_SPEECH_SECONDS, Source
from framescore.registry import is_label_role
from framescore.stream import Stream, Timed

PAUSES = "pauses"  # among a recording's inputs, the output of `Source.pauses`
# A pause gets no scores if it is this many times the longest in training, and at least this long.
_PAUSE_FACTOR, _SHORT_PAUSE_SECONDS = 3, 10.0


class Predictor(StoredModel):
    """Turns one recording's streams into scores. A subclass implements ``infer``.

    Args:
        sources: Its inputs, by name.
        target: What it scores.
        median_seconds: The median filter's length, for all score columns or for each.

    Attributes:
        threshold: For a yes or no label, the score that best divides the validation frames.
        ranges: For ratings, each column's lowest and highest in training, which bound its scores.
        scales: For ratings, each column's ``summarise_scale`` in training.
        longest_pause: The longest pause in speech that was labelled in training, in seconds.
    """

    chosen: ClassVar[tuple[str, ...]] = ("fitted", "threshold", "ranges", "scales", "longest_pause")

    def __init__(
        self,
        sources: Mapping[str, Source],
        target: Target | None = None,
        median_seconds: float | Mapping[str, float] = 0.0,
    ) -> None:
        super().__init__(sources)
        self.threshold = 0.5
        self.longest_pause: float | None = None
        self.ranges: dict[str, list[float]] = {}
        self.scales: dict[str, list[float]] = {}
        if target:
            self.set_target(target, median_seconds)

    def set_target(self, target: Target, median_seconds: float | Mapping[str, float]) -> None:
        self.target = target
        self.median_seconds = by_name(median_seconds, target.names, "median_seconds")

    def infer(self, inputs: Mapping[str, Any]) -> Stream:
        """Unsmoothed scores for one recording, named as the target's, NaN where there is none."""
        raise NotImplementedError

    def infer_batch(self, batch: Sequence[Mapping[str, Any]]) -> list[Stream]:
        """`infer` for several recordings. Override it if short ones can share a call to a GPU."""
        return [self.infer(inputs) for inputs in batch]

    def finish(self, raw: Stream) -> Stream:
        """From ``infer``'s scores to the final ones."""
        return median_filter(raw, self.median_seconds)

    def infer_detail(self, inputs: Mapping[str, Any]) -> Stream:
        """What a fusion reads: the final scores, or several for each, named ``column:part``."""
        return self.finish(self.infer(inputs))

    def reach_seconds(self) -> tuple[float, float]:
        """How far before and after its own time a final score can depend on the input streams."""
        return math.inf, math.inf

    @contextmanager
    def without_delay(self) -> Iterator[None]:
        """Meanwhile, scores lie at the signal's times and not where raters' curves would follow."""
        yield

    def choices(self) -> dict[str, dict[str, float]]:
        """For each score column, the settings that its fit arrived at."""
        return {}

    def can_score(self, inputs: Mapping[str, Any]) -> bool:
        return all(name in inputs and len(inputs[name]) for name in self.sources)

    def score(self, example: Example, detail: bool = False) -> Stream | None:
        """One recording's final scores, or None if it lacks the inputs."""
        inputs = self._all_inputs(example)
        return self.predict(inputs, detail) if self.can_score(inputs) else None

    def score_batch(self, examples: Sequence[Example]) -> list[Stream | None]:
        """`score` for several recordings, through `infer_batch`."""
        everyone = dict(enumerate(map(self._all_inputs, examples)))
        batch = {number: inputs for number, inputs in everyone.items() if self.can_score(inputs)}
        with self._evaluating():
            raw = self.infer_batch([_without_pauses(inputs) for inputs in batch.values()])
            scores = {
                number: self._limited(self.finish(own), inputs)
                for (number, inputs), own in zip(batch.items(), raw, strict=True)
            }
        return list(map(scores.get, everyone))

    def predict(self, inputs: Mapping[str, Any], detail: bool = False) -> Stream:
        """Final scores from each source's output, with the reason for any that are missing."""
        features = _without_pauses(inputs)
        with self._evaluating():
            scores = self.infer_detail(features) if detail else self.finish(self.infer(features))
        return self._limited(scores, inputs)

    def is_unscored(self, pause_seconds: np.ndarray) -> np.ndarray:
        """Whether frames in pauses of these lengths get no score."""
        if self.longest_pause is None:
            return pause_seconds >= NO_SPEECH_SECONDS / 2
        return pause_seconds >= max(_SHORT_PAUSE_SECONDS, _PAUSE_FACTOR * self.longest_pause)

    def _all_inputs(self, example: Example) -> dict[str, Any]:
        pauses = self.pauses_of(example)
        return self.inputs_of(example) | ({} if pauses is None else {PAUSES: pauses})

    def _limited(self, scores: Stream, inputs: Mapping[str, Any]) -> Stream:
        """Scores within training's range, and none in long pauses."""
        bounds = [self.ranges.get(name, (-math.inf, math.inf)) for name in scores.names]
        values = scores.values.clip(*np.transpose(bounds))
        reasons = [getattr(item, "reason", "") for item in _without_pauses(inputs).values()]
        if PAUSES in inputs and len(inputs[PAUSES]):
            silent = self.is_unscored(nearest_values(inputs[PAUSES], scores))
            values[silent] = np.nan
            reasons.append("nobody speaks" * bool(silent.any()))
        reason = "; ".join(filter(None, dict.fromkeys(reasons)))
        return replace(scores, values=values, reason=reason)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """With no dropout, and in the weights' own precision whatever a Trainer's is."""
        owner = getattr(self.run, "__self__", self)  # a LightningModule, if it overrides `forward`
        training = [module for module in owner.modules() if module.training]
        try:
            for module in training:
                module.training = False
            with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
                yield
        finally:
            for module in training:
                module.training = True

    def pauses_of(self, example: Example) -> Stream | None:
        for source in self.sources.values():
            if (pauses := source.pauses()) and pauses.available(example.recording):
                return example.cache.load(pauses, example.recording)
        return None

    def inputs_of(self, example: Example) -> dict[str, Any]:
        """A recording's inputs, with their channels in the order of training."""
        inputs = example.load(self.sources)
        for name, channels in self.structure.get("channels", {}).items():
            if name in inputs:
                inputs[name] = conform(inputs[name], tuple(channels), self.sources[name], example)
        return inputs


def _without_pauses(inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: item for name, item in inputs.items() if name != PAUSES}


def nearest_values(stream: Stream, like: Timed) -> np.ndarray:
    """The first channel of the frame nearest to each of ``like``'s, ``(frames,)``."""
    return stream.values[np.rint(like.positions_in(stream)).clip(0, len(stream) - 1).astype(int), 0]


def conform(
    stream: Stream, expected: tuple[str, ...], source: Source, example: Example, exact: bool = False
) -> Stream:
    """A source's output with the ``expected`` channels. With ``exact``, it may have no others."""
    same_count, common = len(stream.names) == len(expected), set(expected) & set(stream.names)
    # Positions are no names: columns 1 to 3 of one file may be 0 to 2 of another.
    numbered = all(channel.isdigit() for channel in (*expected, *stream.names))
    file = source.files(example.recording)[0]
    by_position = source.channels_by_position or (
        file.samples is not None and stream.names[0] == "0"
    )
    if same_count and (numbered or (by_position and not common)):
        return replace(stream, names=expected)
    if len(common) == len(expected) and not numbered and (same_count or not exact):
        return stream.select(expected)
    raise InputError(
        f"{file.path}: it gives {len(stream.names)} channels ({listing(stream.names)}), but "
        f"the model takes {len(expected)} ({listing(expected)}). Name the columns alike, or "
        f"choose them with {file.option('columns')}."
    )


def by_name(setting: Any, names: Sequence[str], option: str) -> dict[str, Any]:
    """A setting given for all score columns, or for some of them, as one for each."""
    if not isinstance(setting, Mapping):
        return dict.fromkeys(names, setting)
    # One config serves models of either dimension.
    if unknown := {name for name in setting if name not in names and not is_label_role(name)}:
        raise InputError(f"`{option}` names {listing(unknown)}; the scores are {listing(names)}.")
    return {name: setting.get(name, 0) for name in names}
