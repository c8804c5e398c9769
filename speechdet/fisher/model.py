"""Speaking from video: dense trajectories, Fisher vectors and a linear SVM."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from framescore.distributed import say, shared_seed
from framescore.errors import InputError
from framescore.recordings.examples import Example
from framescore.stream import Bags, Stream, fraction
from framescore.training.scorer import Scorer
from speechdet.fisher.classifier import WindowClassifier
from speechdet.fisher.encoding import Normalisation
from speechdet.fisher.training import LabelledWindows, fit_mixture, fit_svm
from speechdet.fisher.windows import Timeline, WindowBatch
from speechdet.labels import NAME, Speaking
from speechdet.trajectories.source import Trajectories

INPUT = "trajectories"
MAX_VECTOR_VALUES = 4_000_000


class FisherVectorSVM(Scorer):
    """Scores each second by the Fisher vectors of the trajectories in and around it.

    The mixture and the SVM are solved when fitting starts. With a `learning_rate`, the epochs then
    fine-tune both on the SVM's objective. The defaults are the recipe of Vargas and Hung (2019).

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
        mixture_tracks: The number of tracks sampled to fit the PCA and the mixture.
        train_hop_seconds: The time between the windows that training draws from.
        windows_per_person: The most windows of one subject that the SVM is solved on.
        max_windows: The most in all. Memory and time grow with its square.
        costs: The values of the SVM's C, chosen among by 4-fold cross-validation over groups.
        learning_rate: Adam's peak, to fine-tune the mixture with the classifier. 0 for none.
        median_seconds: The length of a median filter over the scores.
        mirror: Count each track as its mirror image too, so that left and right do not matter.
    """

    target: Speaking
    fitted: Tensor
    calibration: Tensor
    penalty: Tensor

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
        mixture_tracks: int = 256_000,
        train_hop_seconds: float = 1.0,
        windows_per_person: int = 200,
        max_windows: int = 12_000,
        costs: Sequence[float] = (0.01, 0.1, 1.0, 10.0, 100.0),
        learning_rate: float = 0.0,
        median_seconds: float = 0.0,
        mirror: bool = False,
    ) -> None:
        target = Speaking(span_seconds, hop_seconds)
        super().__init__(locals(), {INPUT: source}, target, median_seconds)
        cells = cells or [[-span_seconds / 2, span_seconds / 2]]
        _check(self.settings() | {"cells": cells}, source.descriptor_size)
        self.classifier = WindowClassifier(
            source.track_length,
            cells,
            appearance=appearance,
            mirror=mirror,
            pca_dimensions=pca_dimensions,
            components=components,
            normalisation=normalisation,
            rate_weight=rate_weight,
        )
        self.mixture_tracks, self.train_hop = mixture_tracks, fraction(train_hop_seconds)
        self.windows_per_person, self.max_windows = windows_per_person, max_windows
        self.costs, self.learning_rate = costs, learning_rate
        self.automatic_optimization = learning_rate > 0

    def build(self) -> None:
        self.register_buffer("fitted", torch.tensor(False))
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))  # slope and intercept
        self.register_buffer("penalty", torch.tensor(0.0))  # on the squared weights, per window

    def on_fit_start(self) -> None:
        if self.fitted:
            return
        rng = np.random.default_rng(shared_seed())
        windows = self._labelled(self.data.train)
        windows = windows.sample(self.windows_per_person, self.max_windows, rng)
        if not 0 < windows.speaking.sum() < len(windows):
            raise InputError(
                f"{self.data.manifest}: {windows.speaking.sum()} of the {len(windows)} training "
                "windows are speaking, and both kinds are needed. Check the labels and their clock."
            )
        fit_mixture(self.classifier, windows, self.mixture_tracks, rng)
        chosen = fit_svm(self.classifier, windows, self.costs)
        say(
            f"C = {chosen.cost:g}, with an AUC of {chosen.auc:.3f} in cross-validation "
            f"over {len(windows)} training windows."
        )
        self.calibration.copy_(torch.tensor([chosen.slope, chosen.intercept]))
        self.penalty.fill_(1 / (2 * chosen.cost * len(windows)))
        self.fitted.fill_(True)

    def training_windows(self, examples: Sequence[Example]) -> LabelledWindows | None:
        return self._labelled(examples) if self.learning_rate else None

    def training_step(self, batch: tuple[WindowBatch, Tensor], index: int) -> Tensor | None:
        if not self.learning_rate:
            self.solved_step()
            return None
        windows, speaking = batch
        slack = (1 - (2 * speaking - 1) * self.classifier(windows)).relu()
        size = self.classifier.weight.square().sum() + self.classifier.bias.square()
        loss = slack.square().mean() + self.penalty * size
        self.log_loss(loss, index)
        return loss

    def configure_optimizers(self) -> Any:
        return self.one_cycle(self.learning_rate, weight_decay=0)  # the loss has the SVM's own

    def infer(self, inputs: Mapping[str, Any]) -> Stream:
        bags: Bags = inputs[INPUT]
        grid, timeline = self.target.grid(bags), Timeline(bags, self.classifier.cells)
        visible = self._visible(timeline, grid.times)
        values = np.full((len(grid), 1), np.nan)
        if visible.any():
            batches = timeline.batches(grid.times[visible], self.device)
            decisions = torch.cat([self.classifier(batch) for batch in batches]).double()
            slope, intercept = self.calibration
            values[visible, 0] = torch.sigmoid(slope * decisions + intercept).cpu().numpy()
        return Stream(values, grid.rate, grid.start, self.target.names)

    def _visible(self, timeline: Timeline, centres: np.ndarray) -> np.ndarray:
        return timeline.seen_share(centres, float(self.target.span)) >= 0.5

    def _labelled(self, examples: Sequence[Example]) -> LabelledWindows:
        cells, parts = self.classifier.cells, []
        for owner, example in enumerate(examples):
            bags = example.inputs[INPUT]
            grid = self.target.grid(bags, self.train_hop)
            labels = self.target.on(example.labels[NAME], grid).values[:, 0]
            usable = ~np.isnan(labels) & self._visible(Timeline(bags, cells), grid.times)
            parts.append((np.full(usable.sum(), owner), grid.times[usable], labels[usable] == 1))
        return LabelledWindows(
            [example.recording for example in examples],
            lambda owner: examples[owner].inputs[INPUT],
            cells,
            *map(np.concatenate, zip(*parts, strict=True)),
        )


def _check(settings: Mapping[str, Any], descriptor_size: int) -> None:
    positive = ("components", "mixture_tracks", "windows_per_person", "max_windows")
    for name in (*positive, "train_hop_seconds", "pca_dimensions"):
        if settings[name] is not None and not 0 < settings[name] < math.inf:
            raise InputError(f"`{name}` is {settings[name]}, and must be above 0.")
    for name in ("rate_weight", "learning_rate"):
        if not 0 <= settings[name] < math.inf:
            raise InputError(f"`{name}` is {settings[name]}, and must be 0 or more.")
    if not settings["costs"] or not all(0 < cost < math.inf for cost in settings["costs"]):
        raise InputError(f"`costs` is {settings['costs']}. List values above 0, as in [0.1, 1].")
    for cell in settings["cells"]:
        if len(cell) != 2 or not -math.inf < cell[0] < cell[1] < math.inf:
            raise InputError(f"`cells` holds {cell}, expected [start, end], as in [-0.5, 0.5].")
    dimensions = min(settings["pca_dimensions"] or descriptor_size, descriptor_size)
    if (
        size := 2 * dimensions * settings["components"] * len(settings["cells"])
    ) > MAX_VECTOR_VALUES:
        raise InputError(
            f"A window would have {size:,} values, over the limit of {MAX_VECTOR_VALUES:,}. "
            "Lower `components`, set `pca_dimensions` or use fewer `cells`."
        )
