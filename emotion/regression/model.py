"""Training a predictor of ratings, in closed form or by gradient."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from torch import Tensor

from emotion.frontend.source import VoiceActivity
from emotion.ratings import RaterCurves
from emotion.regression.data import Rated, check_labels, context_windows, read_rated
from emotion.regression.fitting import HeldOut, solve_linear
from emotion.regression.predictor import ContextPredictor, LinearPredictor, NetworkPredictor
from emotion.regression.selection import Search
from framescore.distributed import gather, say, shard
from framescore.errors import InputError
from framescore.predictors.base import by_name
from framescore.predictors.windows import Windows
from framescore.recordings.examples import Example
from framescore.recordings.source import Source
from framescore.recordings.splits import deal_folds
from framescore.specs import refuse_ignored
from framescore.stream import Stream, fraction, frames_in
from framescore.training.scorer import Scorer

_INNER_FOLDS = 5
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
        common = {
            "source": source,
            "extractor": extractor,
            "dimensions": dimensions,
            "rate_hz": rate_hz,
            "normalise_recordings": normalise_recordings,
            "limit_deviations": limit_deviations,
            "pca": pca,
            "gated": gated,
            "context_seconds": context_seconds,
            "context_step": context_step,
            "dct_coefficients": dct_coefficients,
            "raters": raters,
        }
        self.contexts, self.ridges = _listed(context_seconds), _listed(ridge)
        self.delays = _listed(
            _LEARNED_DELAYS_SECONDS if delay_seconds == "learn" else delay_seconds
        )
        self.searches = max(map(len, [self.contexts, self.ridges, self.delays])) > 1
        if hidden_units < 0 or (hidden_units and (self.searches or not learning_rate)):
            raise InputError(
                "A network takes `hidden_units` and a `learning_rate` above 0, and one context, "
                "ridge and delay. `sweep` compares several."
            )
        if saturate and not rescale:
            raise InputError("`saturate` needs `rescale`, which restores the ratings' spread.")
        if hidden_units:
            refuse_ignored(ContextRegressor, "on a network", trees=trees)
            predictor: ContextPredictor = NetworkPredictor(hidden_units, **common)
        else:
            refuse_ignored(ContextRegressor, "without `hidden_units`", learning_rate=learning_rate)
            predictor = LinearPredictor(trees, **common)
        self.update_setting("extractor", predictor.settings()["extractor"])  # weights, not a path
        labels: dict[str, Source] = {
            f"{n}_raters": RaterCurves(n) for n, some in predictor.raters.items() if some
        }
        labels |= {"speech": VoiceActivity()} if speech_only else {}
        super().__init__(predictor, learning_rate * bool(hidden_units), self.ridges[0], labels)
        medians = by_name(median_seconds, self.target.names, "median_seconds")
        self.medians = {name: _listed(choices) for name, choices in medians.items()}
        self.searches |= bool(trees) or max(map(len, self.medians.values())) > 1
        self.rescale, self.saturate = rescale, saturate

    def measure(self, examples: Sequence[Example]) -> dict[str, Any]:
        first = next(iter(examples[0].inputs.values()))
        drift = next(iter(self.sources.values())).files(examples[0].recording)[0].drift
        rate = fraction(self.predictor.rate_hz or first.rate * (1 + drift))
        return super().measure(examples) | {"rate": str(rate)}

    @cached_property
    def rated(self) -> list[Rated]:
        """All training recordings for a network; else this rank's share."""
        examples = self.data.train if self.learning_rate else shard(self.data.train)
        return read_rated(
            self.predictor, examples, self.predictor.normalise_recordings and self.rescale
        )

    def teardown(self, stage: str) -> None:
        super().teardown(stage)
        vars(self).pop("rated", None)

    def solve(self) -> None:
        predictor = self.predictor
        check_labels(predictor, self.data.train)
        if not predictor.fitted:
            moments = predictor.projection.moments()
            for example in shard(self.data.train):
                predictor.matrix(predictor.inputs_of(example)).add_to(moments)
            if not moments.reduce().count:
                raise InputError("Every frame of the training features is missing.")
            predictor.projection.fit(moments)
        if not sum(gather([len(self.rated)])):
            raise InputError("No training recording has any features, or any speech in its sound.")
        if isinstance(predictor, LinearPredictor):
            self._solve_linear(predictor)
        elif not predictor.fitted:
            for stage in predictor.stages.values():
                stage.delay_frames = frames_in(self.delays[0], predictor.rate)
            predictor.network.fit_scale(context_windows(predictor, self.rated).targets)

    def _solve_linear(self, predictor: LinearPredictor) -> None:
        recordings, rate = [example.recording for example in self.data.train], predictor.rate
        search = Search(
            channels=predictor.projection.outputs,
            folds=deal_folds(recordings, _INNER_FOLDS if self.searches else 1),
            shape=predictor.shape,
            delays=sorted({frames_in(seconds, rate) for seconds in self.delays}),
            contexts=[max(1, frames_in(seconds, rate)) for seconds in self.contexts],
            ridges=self.ridges,
            device=predictor.device,
        )
        held_out, self.solved_loss = solve_linear(predictor, self.rated, search)
        for name, outputs in held_out.items():
            self._calibrate(name, self.rated, outputs)
            if self.searches:
                chosen = ", ".join(f"{k} {v:g}" for k, v in predictor.choices()[name].items())
                say(f"Chosen for {name}: {chosen}.")

    def calibrate(self) -> None:
        def outputs(name: str, recording: Rated) -> Tensor:
            return self.predictor.respond(recording.features, recording.standardised)[name]

        for name in self.target.names if self.learning_rate else ():
            self._calibrate(name, shard(self.rated), partial(outputs, name))

    def _calibrate(self, name: str, rated: Sequence[Rated], outputs: HeldOut) -> None:
        stage, medians, curves = self.predictor.stages[name], self.medians[name], []
        for recording in rated if self.rescale or len(medians) > 1 else ():
            if name in recording.gold:
                values = (outputs(recording) @ stage.mix).cpu().numpy()
                values[~recording.valid] = np.nan
                curve = Stream(values[:, None], recording.grid.rate, recording.grid.start)
                curves.append((curve, recording.gold[name]))
        if self.saturate:
            stage.fit_bounds(curves)
        stage.calibrate(curves, medians, self.rescale)

    def training_items(self, examples: Sequence[Example]) -> Windows:
        return context_windows(self.predictor, self.rated)

    def loss(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        """The squared error in units of the ratings' spread, over the targets that are present."""
        windows, targets = batch
        errors = (self(windows) - targets.nan_to_num()) / self.predictor.network.target_spread
        return (errors * targets.isfinite()).square().sum() / targets.isfinite().sum()


def _listed(choices: Any) -> list[float]:
    values = list(choices) if isinstance(choices, Sequence) else [choices]
    if not values or min(values) < 0:
        raise InputError(f"{choices}: lengths, delays and ridges must be given, and not negative.")
    return values
