"""Ratings from feature streams with long context, through a linear map or a small network."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from emotion import QUALITIES
from emotion.context import pad_context
from emotion.ratings import DIMENSIONS, Ratings
from emotion.regression.inputs import FeatureMatrix, Features, GatedProjection
from emotion.regression.output import OutputStage
from emotion.regression.readout import ContextShape, LinearReadout, NetworkReadout
from framescore.errors import InputError
from framescore.predictors.base import Predictor, by_name
from framescore.predictors.forest import Forest
from framescore.predictors.projection import Projection
from framescore.recordings.source import Source
from framescore.stream import Stream, frames_in

MAX_LINEAR_INPUTS = 12_000
_CHUNK_VALUES = 2**22
_MARGINS_A_CHUNK = 8  # at least, so that few frames are read twice


class ContextPredictor(Predictor):
    """Normalisation, PCA, a subclass's regressor, an average over raters and a median filter.

    Its arguments are `ContextRegressor`'s. It has room for the longest of ``context_seconds``.
    """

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
        context_seconds: float | list[float] = 0.0,
        context_step: int = 1,
        dct_coefficients: int | None = None,
        raters: dict[str, dict[Any, float]] | None = None,
        categories: dict[str, dict[str, float] | None] | None = None,
    ) -> None:
        sources = {"features": source} if source else {}
        if extractor:
            from emotion.bottleneck.source import BottleneckFeatures  # a slow import

            sources["bottleneck"] = BottleneckFeatures(extractor, rate_hz or 25.0)
            self.update_setting("extractor", sources["bottleneck"].settings()["extractor"])
        if not sources:
            raise InputError("This model needs `--model.extractor` or a `--model.source`.")
        super().__init__(sources)
        self.dimensions, self.categories, self._raters = dimensions, categories, raters
        if min(context_step, pca or 1, dct_coefficients or 1) < 1 or (rate_hz or 0) < 0:
            raise InputError(
                "`context_step`, `pca` and `dct_coefficients` must be above 0, like `rate_hz`."
            )
        self.rate_hz, self.pca, self.gated, self.limit = rate_hz, pca, gated, limit_deviations
        self.normalise_recordings, self.context_seconds = normalise_recordings, context_seconds
        self.shape = ContextShape(context_step, dct_coefficients)
        placed = [name for place in (categories or {}).values() for name in place or ()]
        self._use_dimensions([*QUALITIES, *placed] if dimensions is None else dimensions)

    def _use_dimensions(self, dimensions: Sequence[str]) -> None:
        self.set_target(Ratings(dimensions, self.categories), 0.0)
        if taken := [name for name in dimensions if hasattr(nn.ModuleDict(), name)]:
            raise InputError(f"A rating cannot be named {taken[0]!r}. Rename its column.")
        chosen = by_name(self._raters or {}, self.target.names, "raters")
        self.raters: dict[str, dict] = {name: some or {} for name, some in chosen.items()}
        if any(weight <= 0 for some in self.raters.values() for weight in some.values()):
            raise InputError("Every weight in `raters` must be above 0.")
        self.stages: Any = nn.ModuleDict(
            {name: OutputStage(list(some.values()) or [1.0]) for name, some in self.raters.items()}
        )
        self.sizes = [max(1, len(some)) for some in self.raters.values()]

    def build(self) -> None:
        self._use_dimensions(self.dimensions or self.structure.get("dimensions", DIMENSIONS))
        self.normalise_recordings &= not self.structure.get("has_clips")
        self.rate = Fraction(self.structure["rate"])
        width = sum(map(len, self.structure["channels"].values()))
        self.projection = (GatedProjection if self.gated else Projection)(width, self.pca)
        self.longest_context = max(1, frames_in(float(np.max(self.context_seconds)), self.rate))

    def context_frames(self, name: str) -> int:
        return self.longest_context

    @property
    def uses_trees(self) -> bool:
        return False

    def respond(self, features: Features) -> dict[str, Tensor]:
        """Each dimension's ``(frames, outputs)``."""
        raise NotImplementedError

    @contextmanager
    def without_delay(self) -> Iterator[None]:
        delays = {stage: stage.delay_frames for stage in self.stages.values()}
        try:
            for stage in delays:
                stage.delay_frames = 0
            yield
        finally:
            for stage, frames in delays.items():
                stage.delay_frames = frames

    def reach_seconds(self) -> tuple[float, float]:
        if self.normalise_recordings:
            return super().reach_seconds()
        behind, ahead = 0, 0
        for name, stage in self.stages.items():
            context, smoothed = (
                self.context_frames(name),
                frames_in(stage.median_seconds, self.rate) // 2,
            )
            behind = max(behind, context // 2 + stage.delay_frames + smoothed)
            ahead = max(ahead, (context - 1) // 2 + smoothed - stage.delay_frames)
        return float(behind / self.rate), float(ahead / self.rate)

    def matrix(self, inputs: Mapping[str, Stream]) -> FeatureMatrix:
        streams = [inputs[name] for name in self.sources]
        return FeatureMatrix(streams, self.rate, self.normalise_recordings, self.device)

    def features_of(self, matrix: FeatureMatrix, span: slice = slice(None)) -> Features:
        """A ``span`` of a recording that has some valid frame."""
        components, standardised = [], [torch.empty(0)]
        for chunk in matrix.chunks(matrix.held[span]):
            rows = self.projection.standardised(chunk, self.limit)
            components.append(self.projection.components(rows))
            if self.uses_trees:
                standardised.append(rows.cpu())
        return Features(torch.cat(components), torch.cat(standardised))

    def _outputs(self, inputs: Mapping[str, Stream]) -> Stream:
        """Every chosen rater's output, before they are averaged."""
        matrix = self.matrix(inputs)
        values = np.full((len(matrix.grid), sum(self.sizes)), np.nan)
        margin = max(self.context_frames(n) // 2 + s.delay_frames for n, s in self.stages.items())
        step = max(matrix.chunk_frames, _MARGINS_A_CHUNK * margin)
        for first in range(0, len(values), step):
            if (valid := matrix.valid[first : first + step]).any():
                span = slice(max(0, first - margin), first + step + margin)
                raw = torch.cat([*self.respond(self.features_of(matrix, span)).values()], dim=1)
                kept = raw[first - span.start :][:step].cpu().numpy()
                values[first : first + step][valid] = kept[valid]
        names = [
            f"{name}:{rater}" for name, some in self.raters.items() for rater in some or ["gold"]
        ]
        return Stream(values, self.rate, matrix.grid.start, tuple(names))

    def infer_detail(self, inputs: Mapping[str, Stream]) -> Stream:
        return self.finish(self._outputs(inputs))

    def infer(self, inputs: Mapping[str, Stream]) -> Stream:
        outputs = self._outputs(inputs)
        parts = np.split(outputs.values, np.cumsum(self.sizes)[:-1], axis=1)
        mixes = [stage.mix.cpu().numpy() for stage in self.stages.values()]
        values = np.stack([part @ mix for part, mix in zip(parts, mixes, strict=True)], axis=1)
        return replace(outputs, values=values, names=self.target.names)

    def finish(self, raw: Stream) -> Stream:
        columns = [self.stages[n.partition(":")[0]].finish(raw.select((n,))) for n in raw.names]
        return replace(raw, values=np.hstack(columns))


class LinearPredictor(ContextPredictor):
    """A linear map for each dimension, blended with a forest of so many ``trees`` if any."""

    def __init__(self, trees: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._forest = len(Forest(trees)) if trees else 0  # which checks the number

    def build(self) -> None:
        super().build()
        forests = {name: Forest(self._forest, share=0.0) for name in self.stages if self._forest}
        self.trees: Any = nn.ModuleDict(forests)
        channels, longest = self.projection.outputs, self.longest_context
        if channels * (values := len(self.shape.basis(longest))) > MAX_LINEAR_INPUTS:
            raise InputError(
                f"{channels} features with {values} values of context each are over the limit "
                f"of {MAX_LINEAR_INPUTS:,} inputs. Set `pca` or `dct_coefficients`."
            )
        self.linear: Any = nn.ModuleDict(
            {
                n: LinearReadout(channels, len(s.mix), self.shape, longest)
                for n, s in self.stages.items()
            }
        )

    def context_frames(self, name: str) -> int:
        return self.linear[name].context_frames

    def choices(self) -> dict[str, dict[str, float]]:
        return {
            name: {
                "delay_seconds": float(stage.delay_frames / self.rate),
                "context_seconds": float(self.context_frames(name) / self.rate),
                "ridge": self.linear[name].ridge,
                "median_seconds": stage.median_seconds,
            }
            | ({"trees' share": self.trees[name].share} if self.trees else {})
            for name, stage in self.stages.items()
        }

    @property
    def uses_trees(self) -> bool:
        return any(forest.share or not self.fitted for forest in self.trees.values())

    def respond(self, features: Features) -> dict[str, Tensor]:
        components, standardised = features
        outputs = {n: stage.delayed(self.linear[n], components) for n, stage in self.stages.items()}
        for name, forest in self.trees.items():
            if forest.share:
                outputs[name] = forest.blend(outputs[name], self.votes(name, standardised))
        return outputs

    def votes(self, name: str, standardised: Tensor, part: slice = slice(None)) -> Tensor:
        """The mean of a ``part`` of one dimension's trees, ``(frames, 1)``."""
        forest, stage = self.trees[name], self.stages[name]
        return stage.delayed(lambda rows: forest(rows.numpy(), part), standardised)[:, None]


class NetworkPredictor(ContextPredictor):
    """One hidden layer for all dimensions, which share a delay."""

    def __init__(self, hidden_units: int = 243, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden_units = hidden_units

    def build(self) -> None:
        super().build()
        basis, channels = self.shape.basis(self.longest_context), self.projection.outputs
        self.network = NetworkReadout(channels, self.hidden_units, sum(self.sizes), basis)

    def forward(self, windows: Tensor) -> Tensor:
        """``(batch, context_frames, components)`` to ``(batch, outputs)``."""
        return self.network(windows)

    def respond(self, features: Features) -> dict[str, Tensor]:
        def every_frame(frames: Tensor) -> Tensor:
            windows = (
                pad_context(frames, self.longest_context).unfold(0, self.longest_context, 1).mT
            )
            chunks = windows.split(max(1, _CHUNK_VALUES // windows[0].numel()))
            return torch.cat([self.run(chunk) for chunk in chunks]).double()

        outputs = next(iter(self.stages.values())).delayed(every_frame, features.components)
        return dict(zip(self.stages, outputs.split(self.sizes, 1), strict=True))
