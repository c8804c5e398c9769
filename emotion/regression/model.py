"""Training a predictor of ratings, in closed form or by gradient."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from inspect import getfullargspec
from typing import Any, Literal

from torch import Tensor

from emotion.frontend.source import VoiceActivity
from emotion.ratings import DIMENSIONS, RaterCurves
from emotion.regression.data import (
    Rated,
    check_labels,
    context_windows,
    read_rated,
    standardise,
    within_memory,
)
from emotion.regression.fitting import HeldOut, solve_linear
from emotion.regression.pieces import PieceCutter, Training
from emotion.regression.predictor import ContextPredictor, LinearPredictor, NetworkPredictor
from emotion.regression.selection import Search
from framescore.distributed import gather, say, shard
from framescore.errors import InputError, listing
from framescore.predictors.base import by_name
from framescore.predictors.windows import Windows
from framescore.recordings.examples import Example
from framescore.recordings.source import Source
from framescore.recordings.splits import deal_folds
from framescore.segments import Segments
from framescore.specs import refuse_ignored
from framescore.stream import fraction, frames_in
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
        dimensions: The rated qualities to score. By default, those that the manifest has.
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
        categories: Words' ratings, such as `{pride: {arousal: 0.4, valence: 0.7}}`; null for none.
    """

    uses_weights = True
    labels_remedy = " For another rated column, add `--model.dimensions '[NAME]'`."

    def __init__(
        self,
        source: Source | None = None,
        extractor: str | dict[str, Any] | None = None,
        dimensions: Sequence[str] | None = None,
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
        categories: dict[str, dict[str, float] | None] | None = None,
    ) -> None:
        given = locals()
        common = {name: given[name] for name in getfullargspec(ContextPredictor.__init__).args[1:]}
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
        self.rescale, self.saturate, self.required_labels = rescale, saturate, dimensions or ()

    def measure(self, examples: Sequence[Example]) -> dict[str, Any]:
        first = next(iter(examples[0].inputs.values()))
        drift = next(iter(self.sources.values())).files(examples[0].recording)[0].drift
        rate = fraction(self.predictor.rate_hz or first.rate * (1 + drift))
        structure = super().measure(examples) | {"rate": str(rate)}
        rated = _kinds_of_rating(examples)
        names = [name for name in self.target.names if name in rated]
        if self.predictor.dimensions is None and names != list(DIMENSIONS):
            structure["dimensions"] = names
        if not names or (absent := [n for n in self.predictor.dimensions or () if n not in rated]):
            wanted = listing(absent if names else self.target.names)
            raise InputError(f"No training row has ratings of {wanted}. Change `dimensions`.")
        if self.predictor.normalise_recordings and _are_mostly_clips(examples, names):
            say("`normalise_recordings` is off, since it would erase what a clip's rating is of.")
            structure["has_clips"] = True
        return structure

    def differences(self, stored: Mapping[str, Any], in_training: bool = True) -> list[str]:
        """A checkpoint that names arousal and valence fits a config that names no `dimensions`."""
        changed = super().differences(stored, in_training)
        theirs = stored["module"]["init_args"].get("dimensions") or ()
        if self.predictor.dimensions is None and sorted(theirs) == list(DIMENSIONS):
            return [name for name in changed if name != "dimensions"]
        return changed

    @cached_property
    def rated(self) -> list[Rated]:
        """For a network, all the training recordings."""
        return self._standardised(within_memory(read_rated(self.predictor, self.data.train)))

    def _standardised(self, rated: list) -> list:
        """One person's few segments say little of their level and range, so those stay as given."""
        if self.predictor.normalise_recordings and self.rescale:
            for name, kinds in _kinds_of_rating(self.data.train).items():
                if name in self.target.names and kinds == {"curve"}:
                    standardise([each.targets[name] for each in rated if isinstance(each, Rated)])
        return rated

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
        kinds = _kinds_of_rating(self.data.train)
        if isinstance(predictor, LinearPredictor):
            self._solve_linear(
                predictor, set().union(*(kinds.get(n, ()) for n in self.target.names))
            )
            return
        _require_any(self.rated)
        if not predictor.fitted:
            for stage in predictor.stages.values():
                stage.delay_frames = frames_in(self.delays[0], predictor.rate)
            targets = context_windows(predictor, self.rated).targets
            predictor.network.fit_scale(targets.chunk(2, dim=1)[0])

    def _solve_linear(self, predictor: LinearPredictor, kinds: set[str]) -> None:
        recordings, rate = [example.recording for example in self.data.train], predictor.rate
        contexts = [max(1, frames_in(seconds, rate)) for seconds in self.contexts]
        search = Search(
            channels=predictor.projection.outputs,
            folds=deal_folds(recordings, _INNER_FOLDS if self.searches else 1),
            shape=predictor.shape,
            delays=sorted({frames_in(seconds, rate) for seconds in self.delays}),
            # A clip's mean cannot show what a longer context would do in a long recording.
            contexts=[min(contexts)] if kinds == {"clip"} else contexts,
            ridges=self.ridges,
            device=predictor.device,
        )
        tried = [*map(predictor.context_frames, predictor.stages)]
        cutter = PieceCutter(
            predictor, tried if predictor.fitted else search.contexts, search.folds
        )
        curves = filter(None, map(cutter.cut, read_rated(predictor, shard(self.data.train))))
        rated: list[Training] = [*within_memory(curves), *cutter.finish()]
        _require_any(rated)
        held_out, self.solved_loss = solve_linear(predictor, self._standardised(rated), search)
        for name, outputs in held_out.items():
            self._calibrate(name, rated, outputs)
            if self.searches:
                chosen = ", ".join(f"{k} {v:g}" for k, v in predictor.choices()[name].items())
                say(f"Chosen for {name}: {chosen}.")

    def calibrate(self) -> None:
        def outputs(name: str, recording: Training) -> Tensor:
            return recording.respond(self.predictor)[name]

        for name in self.target.names if self.learning_rate else ():
            self._calibrate(name, shard(self.rated), partial(outputs, name))

    def _calibrate(self, name: str, rated: Sequence[Training], outputs: HeldOut) -> None:
        stage, medians, curves = self.predictor.stages[name], self.medians[name], []
        for recording in rated if self.rescale or len(medians) > 1 else ():
            if compared := recording.compared(name, (outputs(recording) @ stage.mix).cpu().numpy()):
                curves.append(compared)
        if self.saturate:
            stage.fit_bounds(curves)
        stage.calibrate(curves, medians, self.rescale)

    def training_items(self, examples: Sequence[Example]) -> Windows:
        return context_windows(self.predictor, self.rated)

    def loss(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        """The squared error in units of the ratings' spread, over the targets that are present."""
        windows, (targets, weights) = batch[0], batch[1].chunk(2, dim=1)
        errors = (self(windows) - targets.nan_to_num()) / self.predictor.network.target_spread
        weights = weights * targets.isfinite()
        return (weights * errors.square()).sum() / weights.sum()


def _kinds_of_rating(examples: Sequence[Example]) -> dict[str, set[str]]:
    """For each label that has any value: whether it comes as a curve, a clip or a segment."""
    kinds: dict[str, set[str]] = {}
    for example in examples:
        for name, labels in example.labels.items():
            if labels.valid.any():
                is_curve = not isinstance(labels, Segments)
                kind = "curve" if is_curve else "clip" if labels.is_whole else "segment"
                kinds.setdefault(name, set()).add(kind)
    return kinds


def _are_mostly_clips(examples: Sequence[Example], names: Sequence[str]) -> bool:
    rated = ([each for n, each in example.labels.items() if n in names] for example in examples)
    clips = sum(all(isinstance(one, Segments) and one.is_whole for one in some) for some in rated)
    return 2 * clips >= len(examples)


def _require_any(rated: Sequence[Training]) -> None:
    if not sum(gather([len(rated)])):
        raise InputError("No training recording has any features, or any speech in its sound.")


def _listed(choices: Any) -> list[float]:
    values = list(choices) if isinstance(choices, Sequence) else [choices]
    if not values or min(values) < 0:
        raise InputError(f"{choices}: lengths, delays and ridges must be given, and not negative.")
    return values
