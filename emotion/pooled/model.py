"""Training a `PooledPredictor` on rated clips and segments, with its extractor."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from emotion.bottleneck.pieces import Piece, PieceBatch, Pieces, cut_pieces, piece_means
from emotion.bottleneck.stacked import load_trained
from emotion.frontend.source import FrontEnd
from emotion.pooled.predictor import PooledPredictor
from emotion.pooled.statistics import frame_terms, statistics
from framescore.distributed import shard
from framescore.errors import InputError, listing
from framescore.progress import track
from framescore.recordings.examples import Example
from framescore.recordings.source import Source
from framescore.segments import Segments
from framescore.specs import refuse_ignored
from framescore.stream import stretches
from framescore.training.data import RecordingData
from framescore.training.scorer import Scorer

_STANDARDISING_RECORDINGS = 1000
_READOUT_PIECES = 12_000


class PooledRegressor(Scorer):
    """Rates each frame, and averages over a few seconds with weights that it learns too.

    With a wideband extractor, half of each score is a ridge regression's on acoustic statistics.

    Args:
        extractor: `multilingual` or another extractor's model.ckpt, which is fine-tuned.
        source: Other features, in place of an extractor.
        dimensions: The rated qualities to score.
        categories: Words' ratings, such as `{pride: {arousal: 0.4, valence: 0.7}}`; null for none.
        hidden_units: With a `source`, the size of the hidden layer. 0 is linear.
        window_seconds: The length of the Hann window that scores are averaged in.
        ridge: The penalty on the last layer's squared weights.
        degraded_copies: Of each recording, in simulated rooms, noise and telephone lines.
        augmentation: The strength of the changes of voice and pitch.
        learning_rate: The peak.
        stages: The extractor's sizes. A checkpoint sets them, so that it needs no other file.
    """

    predictor: PooledPredictor
    uses_weights = True
    _pieces: Any = None  # the examples that `_rated` last read, and its result

    def __init__(
        self,
        extractor: str | None = None,
        source: Source | None = None,
        dimensions: Sequence[str] = ("arousal", "valence"),
        categories: dict[str, dict[str, float] | None] | None = None,
        hidden_units: int = 0,
        window_seconds: float = 4.0,
        ridge: float = 0.0,
        degraded_copies: int = 2,
        augmentation: float = 1.0,
        learning_rate: float = 5e-4,
        stages: dict[str, Any] | None = None,
    ) -> None:
        if extractor and not stages:
            self.update_setting("stages", stages := load_trained(extractor).settings())
        predictor = PooledPredictor(
            source, stages, dimensions, categories, hidden_units, window_seconds
        )
        super().__init__(predictor, learning_rate, weight_decay=0.05)
        if extractor:
            refuse_ignored(PooledRegressor, "with an extractor", hidden_units=hidden_units)
        elif not isinstance(source, FrontEnd):
            changes = {"degraded_copies": degraded_copies, "augmentation": augmentation}
            refuse_ignored(PooledRegressor, "on this source", **changes)
        if min(ridge, degraded_copies, augmentation) < 0 or not learning_rate:
            raise InputError(
                "`learning_rate` must be above 0, and `ridge`, `degraded_copies` and "
                "`augmentation` 0 or more."
            )
        self.extractor, self.ridge = extractor, ridge
        self.degraded_copies, self.augmentation = degraded_copies, augmentation

    @property
    def _last_layer(self) -> nn.Linear:
        return getattr(self.predictor.head, "output", self.predictor.head)

    def prepare(self, data: RecordingData) -> None:
        predictor: Any = self.predictor
        parent = load_trained(self.extractor) if self.extractor and not predictor.fitted else None
        predictor.remember(parent.seen if parent else [])
        super().prepare(data)
        if parent:
            predictor.extractor.load_state_dict(parent.state_dict(), strict=False)
            layers = parent.second_head.state_dict().items()
            kept = {name: weights for name, weights in layers if not name.startswith("output.")}
            predictor.head.load_state_dict(kept, strict=False)

    def solve(self) -> None:
        if not self.predictor.fitted:  # or else `start_from` has brought this
            self._standardise()
        if readout := self.predictor.readout:
            pieces = self._items(self.data.train, _piece_statistics)
            draws = torch.arange(min(_READOUT_PIECES, 4 * len(pieces))).split(100)
            batches = [pieces[some] for some in track(draws, "Acoustic statistics")]
            ratings = torch.cat([batch.targets for batch in batches]).to(self.device)
            readout.fit(torch.cat([batch.rows for batch in batches]), self.predictor.scale(ratings))

    def _standardise(self) -> None:
        """Standardise the features and the ratings, and start from the mean rating."""
        predictor, examples = self.predictor, self.data.train
        for weights in self._last_layer.parameters():
            weights.zero_()
        ratings = self._rated(examples)[1]
        if absent := [
            n for n, c in zip(self.target.names, ratings.T, strict=True) if c.isnan().all()
        ]:
            raise InputError(f"The training frames lack ratings of {listing(absent)}.")
        moments = predictor.scale.moments()
        moments.add(ratings.where(ratings.isfinite(), ratings.nanmean(0)))
        predictor.scale.fit(moments)
        if not predictor.extractor:
            moments = predictor.standardise.moments()
            for example in shard(examples[:: math.ceil(len(examples) / _STANDARDISING_RECORDINGS)]):
                features = predictor.inputs_of(example)["features"]
                moments.add(torch.from_numpy(features.values[features.valid]))
            predictor.standardise.fit(moments.reduce())

    def _rated(self, examples: Sequence[Example]) -> tuple[list[Piece], Tensor]:
        """The pieces that are rated, and their mean ratings ``(pieces, dimensions)``."""
        if self._pieces and self._pieces[0] is examples:
            return self._pieces[1]
        pieces, means = [], [torch.empty(0, len(self.target.names))]
        for example in track(examples, "Reading ratings"):
            features, labels = self.predictor.inputs_of(example)["features"], example.labels
            ratings = np.full((len(features), len(self.target.names)), np.nan, np.float32)
            for column, name in enumerate(self.target.names):
                if name in labels:
                    ratings[:, column] = self.target.on(labels[name], features).values[:, 0]
            rated = features.valid & np.isfinite(ratings).any(axis=1)
            if any(isinstance(each, Segments) for each in labels.values()):  # end where they do
                rated[1:] &= ~np.diff(np.nan_to_num(ratings), axis=0).any(axis=1)
            for first, stop in stretches(rated):
                for piece in cut_pieces(example, features, first, stop):
                    pieces.append(piece)
                    means.append(
                        torch.from_numpy(ratings[piece.first : piece.stop]).nanmean(0, True)
                    )
        self._pieces = examples, (pieces, torch.cat(means))
        return self._pieces[1]

    def training_items(self, examples: Sequence[Example]) -> Pieces:
        return self._items(examples, self.predictor.rows)

    def _items(self, examples: Sequence[Example], rows: Callable[[np.ndarray], Tensor]) -> Pieces:
        pieces, ratings = self._rated(examples)
        return Pieces(
            pieces,
            self.sources["features"],
            lambda number, frames: (rows(frames.values), ratings[number, None]),
            self.degraded_copies,
            self.augmentation,
            np.array([piece.example.recording.weight for piece in pieces]),
        )

    def loss(self, batch: PieceBatch) -> Tensor:
        outputs, wanted = self(batch.rows, batch.pieces), self.predictor.scale(batch.targets)
        scores = piece_means(outputs[:, :-1], batch.pieces, outputs[:, -1])
        scores, wanted = scores * wanted.isfinite(), wanted.nan_to_num()
        # One less the CCC, as the ratings are standardised. Squared error would shrink the scores.
        discord = (scores - wanted).square().mean(0) / (1 + scores.square().mean(0))
        return discord.sum() + self.ridge * self._last_layer.weight.square().sum()


def _piece_statistics(frames: np.ndarray) -> Tensor:
    return torch.from_numpy(statistics(frame_terms(frames).sum(0, np.float64, keepdims=True)))
