"""Training the video predictor: a mixture and an SVM, then optionally both by gradient."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from framescore.distributed import say, shared_seed
from framescore.errors import InputError
from framescore.recordings.examples import Example
from framescore.stream import fraction
from framescore.training.scorer import Scorer
from speechdet.fisher.predictor import FisherPredictor, require_positive
from speechdet.fisher.training import LabelledWindows, fit_mixture, fit_svm
from speechdet.fisher.windows import WindowBatch


class FisherVectorSVM(Scorer):
    """Trains a `FisherPredictor`, whose arguments it also takes.

    The mixture and the SVM are solved when fitting starts. With a `learning_rate`, the epochs then
    fine-tune both on the SVM's objective. The defaults are the recipe of Vargas and Hung (2019).

    Args:
        mixture_tracks: The number of tracks sampled to fit the PCA and the mixture.
        train_hop_seconds: The time between the windows that training draws from.
        windows_per_person: The most windows of one subject that the SVM is solved on.
        max_windows: The most in all. Memory and time grow with its square.
        costs: The values of the SVM's C, chosen among by 4-fold cross-validation over groups.
        learning_rate: Adam's peak, to fine-tune the mixture with the classifier. 0 for none.
    """

    predictor: FisherPredictor

    def __init__(
        self,
        mixture_tracks: int = 256_000,
        train_hop_seconds: float = 1.0,
        windows_per_person: int = 200,
        max_windows: int = 12_000,
        costs: Sequence[float] = (0.01, 0.1, 1.0, 10.0, 100.0),
        learning_rate: float = 0.0,
        **kwargs: Any,
    ) -> None:
        predictor = FisherPredictor(**kwargs)
        super().__init__(predictor, learning_rate, weight_decay=0)  # the loss has the SVM's own
        require_positive(mixture_tracks=mixture_tracks, train_hop_seconds=train_hop_seconds)
        require_positive(windows_per_person=windows_per_person, max_windows=max_windows)
        if not costs or not all(0 < cost < math.inf for cost in costs):
            raise InputError(f"`costs` is {costs}. List values above 0, as in [0.1, 1].")
        self.mixture_tracks, self.train_hop = mixture_tracks, fraction(train_hop_seconds)
        self.windows_per_person, self.max_windows = windows_per_person, max_windows
        self.costs = costs

    def solve(self) -> None:
        predictor, rng = self.predictor, np.random.default_rng(shared_seed())
        if predictor.fitted and not self.learning_rate:
            raise InputError("Fine-tuning needs a `learning_rate` above 0, such as 0.003.")
        if predictor.fitted:
            return
        windows = self.training_items(self.data.train)
        windows = windows.sample(self.windows_per_person, self.max_windows, rng)
        if not 0 < windows.speaking.sum() < len(windows):
            raise InputError(
                f"{self.data.manifest}: {windows.speaking.sum()} of the {len(windows)} training "
                "windows are speaking, and both kinds are needed. Check the labels and their clock."
            )
        fit_mixture(predictor.classifier, windows, self.mixture_tracks, rng)
        chosen, self.solved_loss = fit_svm(predictor.classifier, windows, self.costs)
        say(
            f"C = {chosen.cost:g}, with an AUC of {chosen.auc:.3f} in cross-validation "
            f"over {len(windows)} training windows."
        )
        predictor.calibration = [float(chosen.slope), float(chosen.intercept)]
        predictor.penalty = 1 / (2 * chosen.cost * len(windows))

    def training_items(self, examples: Sequence[Example]) -> LabelledWindows:
        return LabelledWindows.of(self.predictor, examples, self.train_hop)

    def loss(self, batch: tuple[WindowBatch, Tensor]) -> Tensor:
        (windows, speaking), classifier = batch, self.predictor.classifier
        slack = (1 - (2 * speaking - 1) * self(windows)).relu()
        size = classifier.weight.square().sum() + classifier.bias.square()
        return slack.square().mean() + self.predictor.penalty * size
