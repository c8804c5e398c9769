"""The base of every model that gives a score for each moment."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning.pytorch.loggers import TensorBoardLogger

from framescore.distributed import gather
from framescore.errors import InputError, listing
from framescore.evaluation.metrics import Outcome, logged_values, summarise
from framescore.evaluation.statistics import best_threshold
from framescore.predictors.smoothing import median_filter
from framescore.predictors.target import Target
from framescore.recordings.examples import Example
from framescore.recordings.recording import Recording
from framescore.stream import Stream
from framescore.training.model import Model


class Scorer(Model):
    """Evaluates on whole recordings, with the same result on one device or many.

    A subclass implements ``build``, ``infer`` and its training.

    Args:
        arguments: The subclass's ``locals()``.
        sources: Its inputs, by name.
        target: What it scores.
        median_seconds: The median filter's length, for all score columns or for each.

    Attributes:
        outcomes: Each recording's scores and labels from the latest evaluation.
        metrics: Their summary.
        threshold: For a yes or no label, the score that best divides the validation frames.
    """

    threshold: torch.Tensor

    def __init__(
        self,
        arguments: Mapping[str, Any],
        sources: Mapping[str, Any] | None = None,
        target: Target | None = None,
        median_seconds: float | Mapping[str, float] = 0.0,
    ) -> None:
        super().__init__(arguments)
        self.sources = dict(sources or {})
        if target:
            self.set_target(target, median_seconds)
        self.outcomes: list[Outcome] = []
        self.metrics: dict[str, Any] = {}

    def set_target(self, target: Target, median_seconds: float | Mapping[str, float]) -> None:
        self.target, self.label_sources = target, dict(target.sources)
        self.median_seconds = by_name(median_seconds, target.names, "median_seconds")
        if target.metric == "auc":
            self.register_buffer("threshold", torch.tensor(0.5, dtype=torch.float64))

    def has_labels(self, recording: Recording) -> bool:
        return any(self.label_sources[name].available(recording) for name in self.target.names)

    def infer(self, inputs: Mapping[str, Any]) -> Stream:
        """Unsmoothed scores for one recording, named as the target's, NaN where there is none."""
        raise NotImplementedError

    def reach_seconds(self) -> tuple[float, float]:
        """How far before and after its own time a final score can depend on the input streams."""
        return math.inf, math.inf

    def can_score(self, inputs: Mapping[str, Any]) -> bool:
        return all(name in inputs and len(inputs[name]) for name in self.sources)

    def finish(self, raw: Stream) -> Stream:
        """From ``infer``'s scores to the final ones."""
        return median_filter(raw, self.median_seconds)

    def score(self, example: Example) -> Stream | None:
        """One recording's final scores, or None if it lacks the inputs."""
        with self._scoring():
            inputs = self.inputs_of(example)
            return self.finish(self.infer(inputs)) if self.can_score(inputs) else None

    def member_outputs(self, example: Example) -> Stream | None:
        """What a fusion gets from this model, given an Example made for any model."""
        with self._scoring():
            inputs = self.inputs_of(Example(example.recording, example.cache, self.sources, {}))
            return self.detailed_scores(inputs) if self.can_score(inputs) else None

    @contextmanager
    def _scoring(self) -> Iterator[None]:
        """In the weights' own precision, so that a Trainer's mixed precision changes no score."""
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            yield

    def detailed_scores(self, inputs: Mapping[str, Any]) -> Stream:
        """The final scores, or several for each column, named ``column:part``."""
        return self.finish(self.infer(inputs))

    def calibrate(self) -> None:
        """Refit what follows the trained weights. Runs before validating and after training."""

    def on_validation_start(self) -> None:
        if self.trainer.state.fn == "fit":
            self.calibrate()

    def on_train_end(self) -> None:
        self.calibrate()

    def measure(self, examples: Sequence[Example]) -> dict[str, Any]:
        """The channel names of each input Stream, which every recording must then match."""
        channels: dict[str, list[str]] = {}
        for example in examples:
            for name, stream in example.inputs.items():
                if isinstance(stream, Stream):
                    channels.setdefault(name, list(stream.names))
                    self._conform(example, name, stream, tuple(channels[name]), exact=True)
        return {"channels": channels}

    def inputs_of(self, example: Example) -> dict[str, Any]:
        """A recording's inputs, with their channels in the order of training."""
        known = self.structure.get("channels", {})
        return {
            name: self._conform(example, name, item, tuple(known[name])) if name in known else item
            for name, item in example.inputs.items()
        }

    def _conform(
        self,
        example: Example,
        name: str,
        stream: Stream,
        expected: tuple[str, ...],
        exact: bool = False,
    ) -> Stream:
        same_count, common = len(stream.names) == len(expected), set(expected) & set(stream.names)
        # Positions are no names: columns 1 to 3 of one file may be 0 to 2 of another.
        numbered = all(channel.isdigit() for channel in (*expected, *stream.names))
        if same_count and (numbered or (self.sources[name].channels_by_position and not common)):
            return replace(stream, names=expected)
        if len(common) == len(expected) and not numbered and (same_count or not exact):
            return stream.select(expected)
        file = self.sources[name].files(example.recording)[0]
        raise InputError(
            f"{file.path}: it gives {len(stream.names)} channels ({listing(stream.names)}), but "
            f"the model takes {len(expected)} ({listing(expected)}). Name the columns alike, or "
            f"choose them in `data.tables.{file.role}.columns`."
        )

    def on_validation_epoch_start(self) -> None:
        self.outcomes = []

    def validation_step(self, example: Example, _index: int) -> None:
        scores = self.score(example)
        pairs = self.target.pairs(scores, example.labels)
        self.outcomes.append(Outcome(example.recording, scores, pairs))

    def on_validation_epoch_end(self) -> None:
        self._report("val")

    on_test_epoch_start = on_validation_epoch_start
    test_step = validation_step

    def on_test_epoch_end(self) -> None:
        self._report("test")

    on_predict_epoch_start = on_validation_epoch_start

    def predict_step(self, example: Example, _index: int) -> np.ndarray:
        scores = self.score(example)
        self.outcomes.append(Outcome(example.recording, scores, {}))
        return np.empty((0, len(self.target.names))) if scores is None else scores.values

    def on_predict_epoch_end(self) -> None:
        self.outcomes = each_once(gather(self.outcomes))

    def _report(self, stage: str) -> None:
        self.outcomes = each_once(gather(self.outcomes))
        fitting = self.trainer.state.fn == "fit"
        self.metrics = summarise(self.outcomes, self.target.metric, intervals=not fitting)
        if fitting and self.target.metric == "auc":
            frames = [pair.values[pair.valid] for o in self.outcomes for pair in o.pairs.values()]
            self.threshold.fill_(best_threshold(np.concatenate(frames)))
        for name, value in logged_values(self.metrics, self.target.metric).items():
            exact = torch.tensor(np.nan if value is None else value, dtype=torch.float32)
            shown = name == self.target.metric
            # Every rank holds the same value, so the maximum is that value to the last bit.
            self.log(f"{stage}/{name}", exact, prog_bar=shown, reduce_fx="max", sync_dist=True)
        drawn = next((o for o in self.outcomes if o.pairs and o.scores is not None), None)
        epoch, last = self.current_epoch + 1, self.trainer.max_epochs
        # A figure costs more than a short epoch, so they thin out: epochs 1, 2, 4, 8 and the last.
        due = not fitting or epoch.bit_count() == 1 or epoch == last
        if drawn and due and self.trainer.is_global_zero and not self.trainer.sanity_checking:
            for logger in self.loggers:
                if isinstance(logger, TensorBoardLogger):
                    from framescore.evaluation.plots import scores_over_labels  # a slow import

                    figure = scores_over_labels(drawn.recording.id, drawn.pairs)
                    logger.experiment.add_figure(f"{stage}/scores", figure, self.global_step)


def each_once(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Outcomes in order of id, without the repeats that even out the ranks' shares."""
    by_id = {outcome.recording.id: outcome for outcome in outcomes}
    return [by_id[name] for name in sorted(by_id)]


def by_name(
    setting: float | Mapping[str, float], names: Sequence[str], option: str
) -> dict[str, float]:
    """A setting given for all score columns, or for some of them, as one for each."""
    if not isinstance(setting, Mapping):
        return dict.fromkeys(names, setting)
    if unknown := set(setting) - {*names, "arousal", "valence"}:
        raise InputError(f"`{option}` names {listing(unknown)}; the scores are {listing(names)}.")
    return {name: setting.get(name, 0.0) for name in names}
