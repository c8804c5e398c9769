"""The LightningModule of a predictor, which evaluates alike on one device or many."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from lightning.pytorch.loggers import TensorBoardLogger
from torchmetrics.functional import concordance_corrcoef
from torchmetrics.functional.classification import binary_auroc

from framescore.distributed import gather, say
from framescore.evaluation.metrics import Outcome, by_column, logged_values, summarise
from framescore.evaluation.scales import on_other_scale, summarise_scale
from framescore.evaluation.statistics import best_threshold
from framescore.predictors.base import Predictor, conform, nearest_values
from framescore.predictors.target import Target
from framescore.recordings.examples import Example
from framescore.recordings.recording import Recording
from framescore.recordings.source import NO_SPEECH_SECONDS, Source
from framescore.segments import Segments
from framescore.stream import Stream
from framescore.training.data import RecordingData
from framescore.training.module import TrainingModule


class Scorer(TrainingModule):
    """Trains and evaluates one `Predictor`.

    Args:
        predictor: What it trains.
        learning_rate: The peak of the default optimiser. 0 for a model that is only solved.
        weight_decay: Of that optimiser.
        label_sources: Any that training needs besides the target's.

    Attributes:
        outcomes: Each recording's scores and labels from the latest evaluation.
        metrics: Their summary.
    """

    def __init__(
        self,
        predictor: Predictor,
        learning_rate: float = 0.0,
        weight_decay: float = 0.01,
        label_sources: Mapping[str, Source] | None = None,
    ) -> None:
        labels = predictor.target.sources if hasattr(predictor, "target") else {}
        super().__init__(
            predictor, {**labels, **(label_sources or {})}, learning_rate, weight_decay
        )
        self.outcomes: list[Outcome] = []
        self.metrics: dict[str, Any] = {}

    @property
    def target(self) -> Target:
        return self.predictor.target

    def has_labels(self, recording: Recording) -> bool:
        return any(self.target.sources[name].available(recording) for name in self.target.names)

    def measure(self, examples: Sequence[Example]) -> dict[str, Any]:
        """The channel names of each input Stream, which every recording must then match."""
        channels: dict[str, list[str]] = {}
        for example in examples:
            for name, stream in example.inputs.items():
                if isinstance(stream, Stream):
                    first = channels.setdefault(name, list(stream.names))
                    conform(stream, tuple(first), self.sources[name], example, exact=True)
        return {"channels": channels}

    def prepare(self, data: RecordingData) -> None:
        super().prepare(data)
        if self.target.metric == "ccc":
            self._measure_ratings(data.train)

    def _measure_ratings(self, examples: Sequence[Example]) -> None:
        """Keep the ratings' range and scale, and the longest pause in speech that is rated."""
        predictor, ratings = self.predictor, {name: [np.empty(0)] for name in self.target.names}
        for example in examples:
            longest, pauses = predictor.longest_pause or 0.0, predictor.pauses_of(example)
            for name, labels in example.labels.items():
                if name in ratings:
                    ratings[name].append(labels.values[labels.valid, 0])
                if name in ratings and pauses is not None and len(pauses):
                    frames = labels.on(pauses) if isinstance(labels, Segments) else labels
                    seconds = nearest_values(pauses, frames)[frames.valid]
                    longest = seconds[seconds < NO_SPEECH_SECONDS / 2].max(initial=longest)
            predictor.longest_pause = float(longest)
        for name, parts in ratings.items():
            if len(values := np.concatenate(parts)):
                ends = [*predictor.ranges.get(name, ()), float(values.min()), float(values.max())]
                predictor.ranges[name] = [min(ends), max(ends)]
                predictor.scales[name] = summarise_scale(values)

    def calibrate(self) -> None:
        """Refit what follows the trained weights. Runs before validating and after training."""

    def on_train_end(self) -> None:
        with torch.no_grad():
            self.calibrate()

    def on_validation_epoch_start(self) -> None:
        self.outcomes = []
        if self.trainer.state.fn == "fit":
            self.calibrate()

    def validation_step(self, example: Example, _index: int) -> None:
        labels = {name: each for name, each in example.labels.items() if name in self.target.names}
        segments = {name: each for name, each in labels.items() if isinstance(each, Segments)}
        scores, pairs = None, {}
        if segments:
            with self.predictor.without_delay():
                pairs = self.target.pairs(scores := self.predictor.score(example), segments)
        if (curves := {name: labels[name] for name in labels if name not in pairs}) or not labels:
            pairs |= self.target.pairs(scores := self.predictor.score(example), curves)
        self.outcomes.append(Outcome(example.recording, scores, pairs))

    def on_validation_epoch_end(self) -> None:
        self._report("val")

    on_test_epoch_start = on_predict_epoch_start = on_validation_epoch_start
    test_step = validation_step

    def on_test_epoch_end(self) -> None:
        self._report("test")

    def predict_step(self, example: Example, _index: int) -> np.ndarray:
        scores = self.predictor.score(example)
        self.outcomes.append(Outcome(example.recording, scores, {}))
        return np.empty((0, len(self.target.names))) if scores is None else scores.values

    def on_predict_epoch_end(self) -> None:
        self.outcomes = unique_outcomes(gather(self.outcomes))

    def _report(self, stage: str) -> None:
        self.outcomes, metric = unique_outcomes(gather(self.outcomes)), self.target.metric
        fitting = self.trainer.state.fn == "fit"
        self.metrics = summarise(self.outcomes, metric, intervals=not fitting)
        pooled = {}
        for name, pairs in by_column(self.outcomes).items():
            frames = np.concatenate([p.values[p.valid] for _, p in pairs], dtype=np.float64)
            pooled[name] = pooled_metric(metric, frames)
            if fitting and metric == "auc":
                self.predictor.threshold = best_threshold(frames)
            elif not fitting and name in self.predictor.scales and len(frames):
                self._compare_scales(name, frames[:, 1])
        for name, value in logged_values(self.metrics, metric, pooled).items():
            # A float, since NCCL cannot reduce a tensor on the CPU. All ranks hold the same one.
            self.log(
                f"{stage}/{name}", value, prog_bar=name == metric, reduce_fx="max", sync_dist=True
            )
        self._draw(stage, fitting)

    def _compare_scales(self, name: str, labels: np.ndarray) -> None:
        if on_other_scale(summarise_scale(labels), self.predictor.scales[name]):
            low, high = self.predictor.ranges[name]
            say(
                f"These {name} ratings ({labels.min():.3g} to {labels.max():.3g}) are on another "
                f"scale than the model was trained on ({low:.3g} to {high:.3g}), so their CCC "
                "means little. Convert them to the training scale."
            )

    def _draw(self, stage: str, fitting: bool) -> None:
        drawn = next((o for o in self.outcomes if o.pairs and o.scores is not None), None)
        epoch, last = self.current_epoch + 1, self.trainer.max_epochs
        # A figure costs more than a short epoch, so they thin out: epochs 1, 2, 4, 8 and the last.
        due = not fitting or epoch.bit_count() == 1 or epoch == last
        loggers = [logger for logger in self.loggers if isinstance(logger, TensorBoardLogger)]
        is_logging = loggers and self.trainer.is_global_zero and not self.trainer.sanity_checking
        if not (due and is_logging and drawn) or drawn.scores is None:
            return
        from framescore.evaluation.plots import scores_over_labels  # a slow import

        curves = {
            name: pair.on(drawn.scores) if isinstance(pair, Segments) else pair
            for name, pair in drawn.pairs.items()
        }
        for logger in loggers:
            figure = scores_over_labels(drawn.recording.id, curves)
            logger.experiment.add_figure(f"{stage}/scores", figure, self.global_step)


def pooled_metric(metric: str, frames: np.ndarray) -> float:
    """``"auc"`` or ``"ccc"`` of float64 ``(frames, 2)`` scores and labels, in one update."""
    scores, labels = torch.from_numpy(frames).T
    if metric == "auc":
        return float(binary_auroc(scores, labels.long())) if 0 < labels.mean() < 1 else np.nan
    if len(frames) < 2 or min(np.ptp(frames, axis=0)) < 1e-7:  # where torchmetrics gives NaN
        return 0.0 if len(frames) else np.nan
    # torchmetrics takes a variance below 1e-8 for 0, and a common scale changes no CCC.
    scale = frames.std(axis=0).min()
    return float(concordance_corrcoef(scores / scale, labels / scale))


def unique_outcomes(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Outcomes in order of id, without the repeats that even out the ranks' shares."""
    by_id = {outcome.recording.id: outcome for outcome in outcomes}
    return [by_id[name] for name in sorted(by_id)]
