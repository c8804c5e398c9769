"""Arousal and valence from feature streams with long context."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

import emotion
from emotion.ratings import DIMENSIONS, RaterCurves, Ratings
from emotion.regression.fitting import Fitting
from emotion.regression.inputs import Frames, GatedProjection
from emotion.regression.output import OutputStage
from emotion.regression.readout import ContextShape, LinearReadout, NetworkReadout
from emotion.regression.trees import TreeBlend
from framescore.errors import InputError, listing
from framescore.predictors.projection import Projection
from framescore.recordings.examples import Example
from framescore.recordings.source import Source
from framescore.stream import Stream, fraction, frames_in
from framescore.training.scorer import Scorer
from framescore.training.windows import Windows

MAX_LINEAR_INPUTS = 12_000
_LEARNED_DELAYS_SECONDS = [step / 5 for step in range(31)]

Choices = float | list[float]


class ContextRegressor(Scorer):
    """Normalisation, PCA, stacked context, a regressor, an average over raters and a median filter.

    Where a setting is a list, the linear regressor chooses from it on folds of the training groups,
    for each dimension.

    Args:
        source: The features.
        extractor: A StackedBottleneck's model.ckpt, whose features are used too, and embedded.
        dimensions: What to score. Both at once is multi-task training.
        rate_hz: Frames a second. By default, those of the features.
        normalise_recordings: Standardise features within each recording, which erases its level.
            With `rescale`, the ratings that are learned are standardised likewise.
        limit_deviations: Squash standardised features into this range, against outliers.
        pca: Principal components to keep.
        gated: Let the weights vary along the features' first principal component.
        context_seconds: The length of the stacked context.
        context_step: Keep every so many frames of it.
        dct_coefficients: Hamming-DCT coefficients of the context. By default it is only stacked.
        delay_seconds: How late the raters are. `learn` tries 0 to 6 s.
        hidden_units: The size of the hidden layer. 0 is a linear regressor, solved in closed form.
        ridge: The penalty, relative to the inputs' variance. For a network, its weight decay.
        learning_rate: For the network.
        raters: For each dimension, the raters to learn (from 1, or by column name) with their
            weights in the average. By default the gold standard is learned.
        speech_only: Train only on frames where the recording's `audio` has speech.
        median_seconds: The median filter's length, for both dimensions or for each.
        rescale: Give the scores the mean and spread of the training ratings.
        saturate: Before that, squash them into two standard deviations, as ratings have bounds.
        trees: For the linear regressor: blend it with a forest of so many, on single frames.
    """

    fitted: Tensor

    def __init__(
        self,
        source: Source | None = None,
        extractor: str | dict[str, Any] | None = None,
        dimensions: Sequence[Literal["arousal", "valence"]] = ("arousal", "valence"),
        rate_hz: float | None = None,
        normalise_recordings: bool = False,
        limit_deviations: float | None = None,
        pca: int | None = None,
        gated: bool = False,
        context_seconds: Choices = 0.0,
        context_step: int = 1,
        dct_coefficients: int | None = None,
        delay_seconds: Choices | Literal["learn"] = 0.0,
        hidden_units: int = 0,
        ridge: Choices = 0.0,
        learning_rate: float = 1e-3,
        raters: dict[str, dict[Any, float]] | None = None,
        speech_only: bool = False,
        median_seconds: Choices | dict[str, Choices] = 0.0,
        rescale: bool = False,
        saturate: bool = False,
        trees: int = 0,
    ) -> None:
        sources = {"features": source} if source else {}
        if extractor:
            sources["bottleneck"] = emotion.BottleneckFeatures(extractor, rate_hz or 25.0)
            extractor = sources["bottleneck"].settings()["extractor"]  # its weights, not its path
        if not sources:
            raise InputError("This model needs `--model.extractor` or a `--model.source`.")
        super().__init__(locals(), sources, Ratings(dimensions))
        self.rate_hz, self.pca, self.hidden_units = rate_hz, pca, hidden_units
        self.gated, self.saturate = gated, saturate
        self.normalise_recordings, self.limit = normalise_recordings, limit_deviations
        self.shape, self.learning_rate = ContextShape(context_step, dct_coefficients), learning_rate
        self.contexts, self.ridges = _listed(context_seconds), _listed(ridge)
        self.delays = _listed(
            _LEARNED_DELAYS_SECONDS if delay_seconds == "learn" else delay_seconds
        )
        medians = median_seconds
        medians = medians if isinstance(medians, dict) else dict.fromkeys(DIMENSIONS, medians)
        if unknown := {*medians, *(raters or ())} - set(DIMENSIONS):
            raise InputError(f"{listing(unknown)} is no dimension. Use arousal and valence.")
        self.medians = {name: _listed(medians.get(name, 0.0)) for name in self.target.names}
        self.raters = {name: (raters or {}).get(name) or {} for name in self.target.names}
        if any(weight <= 0 for some in self.raters.values() for weight in some.values()):
            raise InputError("Every weight in `raters` must be above 0.")
        if min(context_step, pca or 1, dct_coefficients or 1) < 1:
            raise InputError("`context_step`, `pca` and `dct_coefficients` must be at least 1.")
        if hidden_units < 0 or (rate_hz or 1) < 0:
            raise InputError("`hidden_units` and `rate_hz` must not be negative.")
        if saturate and not rescale:
            raise InputError("`saturate` needs `rescale`, which restores the ratings' spread.")
        self.rescale, self.automatic_optimization = rescale, bool(hidden_units)
        searched = [self.contexts, self.ridges, self.delays]
        if hidden_units and max(map(len, searched)) > 1:
            raise InputError(
                "A network takes one context, ridge and delay. `sweep` compares several."
            )
        trees = 0 if hidden_units else trees
        self.trees: Any = nn.ModuleDict({n: TreeBlend(trees) for n in self.target.names if trees})
        self.chooses = bool(trees) or max(map(len, [*searched, *self.medians.values()])) > 1
        for name in filter(self.raters.get, self.target.names):
            self.label_sources[f"{name}_raters"] = RaterCurves(name)
        if speech_only:
            self.label_sources["speech"] = emotion.VoiceActivity()

    def measure(self, examples: Sequence[Example]) -> dict[str, Any]:
        first = next(iter(examples[0].inputs.values()))
        drift = next(iter(self.sources.values())).files(examples[0].recording)[0].drift
        rate = fraction(self.rate_hz or first.rate * (1 + drift))
        return super().measure(examples) | {"rate": str(rate)}

    def build(self) -> None:
        self.rate = Fraction(self.structure["rate"])
        width = sum(map(len, self.structure["channels"].values()))
        self.projection = (GatedProjection if self.gated else Projection)(width, self.pca)
        weights = {name: list(raters.values()) or [1.0] for name, raters in self.raters.items()}
        self.sizes = [len(each) for each in weights.values()]
        self.stages: Any = nn.ModuleDict({name: OutputStage(w) for name, w in weights.items()})
        self.register_buffer("fitted", torch.tensor(False))
        channels, longest = self.projection.outputs, max(self.context_frames())
        basis = self.shape.basis(longest)
        if self.hidden_units:
            self.network = NetworkReadout(channels, self.hidden_units, sum(self.sizes), basis)
            return
        if channels * len(basis) > MAX_LINEAR_INPUTS:
            raise InputError(
                f"{channels} features with {len(basis)} values of context each are over the limit "
                f"of {MAX_LINEAR_INPUTS:,} inputs. Set `pca` or `dct_coefficients`."
            )
        self.linear: Any = nn.ModuleDict(
            {n: LinearReadout(channels, len(w), self.shape, longest) for n, w in weights.items()}
        )

    def context_frames(self) -> list[int]:
        return [max(1, frames_in(seconds, self.rate)) for seconds in self.contexts]

    def reach_seconds(self) -> tuple[float, float]:
        if self.normalise_recordings:
            return super().reach_seconds()
        behind, ahead = 0, 0
        for name, stage in self.stages.items():
            context = (
                self.context_frames()[0]
                if self.hidden_units
                else int(self.linear[name].context_frames)
            )
            smoothed = frames_in(float(stage.median_seconds), self.rate) // 2
            delay = int(stage.delay_frames)
            behind = max(behind, context // 2 + delay + smoothed)
            ahead = max(ahead, (context - 1) // 2 + smoothed - delay)
        return float(behind / self.rate), float(ahead / self.rate)

    def frames(self, inputs: Mapping[str, Stream]) -> Frames:
        return Frames(list(inputs.values()), self.rate, self.normalise_recordings, self.device)

    def tree_inputs(self, frames: Frames) -> Tensor:
        """``(frames, features)`` before PCA, since a tree splits on one at a time."""
        if not self.trees:
            return torch.empty(0)
        return frames.projected(self.projection.standardised, self.limit)

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        """Projected features ``(frames, components)`` to each dimension's ``(frames, outputs)``."""
        if self.hidden_units:  # which has one delay for all
            outputs = next(iter(self.stages.values())).delayed(self.network, features)
            return dict(zip(self.stages, outputs.split(self.sizes, 1), strict=True))
        return {n: stage.delayed(self.linear[n], features) for n, stage in self.stages.items()}

    def _outputs(self, inputs: Mapping[str, Stream]) -> Stream:
        """Every chosen rater's output, before they are averaged."""
        frames = self.frames(inputs)
        values = np.full((len(frames.grid), sum(self.sizes)), np.nan)
        if frames.valid.any():
            raw = self(frames.projected(self.projection, self.limit))
            standardised = self.tree_inputs(frames)
            for name, blend in self.trees.items():
                raw[name] = blend(raw[name], standardised, self.stages[name])
            values[frames.valid] = torch.cat(list(raw.values()), dim=1).cpu().numpy()[frames.valid]
        names = [
            f"{name}:{rater}" for name, some in self.raters.items() for rater in some or ["gold"]
        ]
        return Stream(values, self.rate, frames.grid.start, tuple(names))

    def detailed_scores(self, inputs: Mapping[str, Stream]) -> Stream:
        outputs = self._outputs(inputs)
        columns = [
            self.stages[n.partition(":")[0]].finish(outputs.select((n,))) for n in outputs.names
        ]
        return replace(outputs, values=np.hstack(columns))

    def infer(self, inputs: Mapping[str, Stream]) -> Stream:
        outputs = self._outputs(inputs)
        parts = np.split(outputs.values, np.cumsum(self.sizes)[:-1], axis=1)
        mixes = [stage.mix.cpu().numpy() for stage in self.stages.values()]
        values = np.stack([part @ mix for part, mix in zip(parts, mixes, strict=True)], axis=1)
        return replace(outputs, values=values, names=self.target.names)

    def finish(self, raw: Stream) -> Stream:
        columns = [stage.finish(raw.select((name,))) for name, stage in self.stages.items()]
        return replace(raw, values=np.hstack(columns))

    def on_fit_start(self) -> None:
        self._fitting = Fitting(self, self.data.train)
        if not self.fitted:
            self._fitting.fit_projection()
            if not self.hidden_units:
                self._fitting.solve()
            self.fitted.fill_(True)

    def training_windows(self, examples: Sequence[Example]) -> Windows | None:
        return self._fitting.windows() if self.hidden_units else None

    def training_step(self, batch: Any, index: int) -> Tensor | None:
        if self.hidden_units:
            loss = self.network.loss(*batch)
            self.log_loss(loss, index)
            return loss
        if self._fitting.loss is not None:
            self.log_loss(self._fitting.loss, index)
        self.solved_step()
        return None

    def calibrate(self) -> None:
        if self.hidden_units:
            self._fitting.calibrate_network()

    def teardown(self, stage: str) -> None:
        super().teardown(stage)
        self.__dict__.pop("_fitting", None)  # it holds the training features

    def configure_optimizers(self) -> Any:
        return self.one_cycle(self.learning_rate, weight_decay=self.ridges[0])


def _listed(choices: Any) -> list[float]:
    values = list(choices) if isinstance(choices, Sequence) else [choices]
    if not values or min(values) < 0:
        raise InputError(f"{choices}: lengths, delays and ridges must be given, and not negative.")
    return values
