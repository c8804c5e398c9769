"""Speaking from video: dense trajectories, Fisher vectors and a linear classifier."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from framescore.errors import InputError
from framescore.predictors.base import Predictor
from framescore.stream import Bags, Stream
from speechdet.fisher.classifier import WindowClassifier
from speechdet.fisher.encoding import Normalisation
from speechdet.fisher.windows import Timeline, WindowBatch
from speechdet.labels import Speaking
from speechdet.trajectories.source import Trajectories

INPUT = "trajectories"
MAX_VECTOR_VALUES = 4_000_000


class FisherPredictor(Predictor):
    """Scores each second by the Fisher vectors of the trajectories in and around it.

    Args:
        source: How trajectories are extracted.
        span_seconds: The length of time that one score speaks for.
        hop_seconds: The time from one score to the next.
        cells: Time cells with a Fisher vector each, as [start, end] in seconds from the score's
            time. They may overlap. By default there is one, the span itself.
        appearance: Whether to use HOG, which describes how things look and not how they move.
        pca_dimensions: Whiten descriptors to this many dimensions first.
        components: The size of the mixture.
        normalisation: The order of each Fisher vector's square root and unit length.
        rate_weight: The weight of each component's log tracks a second, beside its Fisher vector.
        median_seconds: The length of a median filter over the scores.
        mirror: Count each track as its mirror image too, so that left and right do not matter.
        regions: Rows and columns of spatial cells, each with its own Fisher vectors.

    Attributes:
        calibration: The slope and intercept from a decision value to the log-odds of speaking.
        penalty: The SVM's, on the squared weights, for each window.
    """

    target: Speaking
    chosen = (*Predictor.chosen, "calibration", "penalty")

    def __init__(
        self,
        source: Trajectories = Trajectories(),
        span_seconds: float = 1.0,
        hop_seconds: float = 1.0,
        cells: list[list[float]] | None = None,
        appearance: bool = True,
        pca_dimensions: int | None = None,
        components: int = 256,
        normalisation: Normalisation = "power_l2",
        rate_weight: float = 0.0,
        median_seconds: float = 0.0,
        mirror: bool = False,
        regions: Sequence[int] = (1, 1),
    ) -> None:
        super().__init__({INPUT: source}, Speaking(span_seconds, hop_seconds), median_seconds)
        cells = cells or [[-span_seconds / 2, span_seconds / 2]]
        require_positive(components=components, pca_dimensions=pca_dimensions)
        if not 0 <= rate_weight < math.inf:
            raise InputError(f"`rate_weight` is {rate_weight}, and must be 0 or more.")
        for cell in cells:
            if len(cell) != 2 or not -math.inf < cell[0] < cell[1] < math.inf:
                raise InputError(f"`cells` holds {cell}, expected [start, end], as in [-0.5, 0.5].")
        if len(regions) != 2 or min(regions) < 1:
            raise InputError(f"`regions` is {regions}, expected [rows, columns], as in [3, 3].")
        dimensions = min(pca_dimensions or source.descriptor_size, source.descriptor_size)
        size = 2 * dimensions * components * len(cells) * math.prod(regions)
        if size > MAX_VECTOR_VALUES:
            raise InputError(
                f"A window would have {size:,} values, over the limit of {MAX_VECTOR_VALUES:,}. "
                "Lower `components`, set `pca_dimensions` or use fewer `cells` or `regions`."
            )
        self.calibration, self.penalty = [1.0, 0.0], 0.0
        self.classifier = WindowClassifier(
            source.track_length,
            cells,
            regions=regions,
            appearance=appearance,
            mirror=mirror,
            pca_dimensions=pca_dimensions,
            components=components,
            normalisation=normalisation,
            rate_weight=rate_weight,
        )

    def forward(self, windows: WindowBatch) -> Tensor:
        """``(windows,)`` decision values, positive for speaking."""
        return self.classifier(windows)

    def visible(self, timeline: Timeline, centres: np.ndarray) -> np.ndarray:
        """Whether the person is in view for most of the span around each centre."""
        return timeline.seen_share(centres, float(self.target.span)) >= 0.5

    def infer(self, inputs: Mapping[str, Bags]) -> Stream:
        grid = self.target.grid(inputs[INPUT])
        timeline = Timeline(inputs[INPUT], self.classifier.cells)
        visible, values = self.visible(timeline, grid.times), np.full((len(grid), 1), np.nan)
        if visible.any():
            batches = timeline.batches(grid.times[visible], self.device)
            decisions = torch.cat([self.run(batch) for batch in batches]).double()
            slope, intercept = self.calibration
            values[visible, 0] = torch.sigmoid(slope * decisions + intercept).cpu().numpy()
        return Stream(values, grid.rate, grid.start, self.target.names)


def require_positive(**settings: float | None) -> None:
    for name, value in settings.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"`{name}` is {value}, and must be above 0.")
