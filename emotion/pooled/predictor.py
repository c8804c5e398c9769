"""A network that rates each frame and says how much it counts, and the mean of that in a window."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.ndimage import convolve1d
from torch import Tensor, nn

from emotion.acoustic.sliding import check_window
from emotion.bottleneck.network import REACH, STEP, Head
from emotion.bottleneck.stacked import BottleneckNetwork
from emotion.ratings import Ratings
from framescore.chunks import with_margins
from framescore.errors import InputError
from framescore.predictors.base import PAUSES, Predictor
from framescore.predictors.projection import Projection
from framescore.recordings.source import NO_SPEECH_SECONDS, Source
from framescore.stream import Stream, frames_in

_CHUNK_FRAMES = 2000
# In a longer pause the window would hold little speech.
_LONGEST_PAUSE_SECONDS = 1.0


class PooledPredictor(Predictor):
    """Its arguments are `PooledRegressor`'s, but for ``stages``: the extractor's own arguments."""

    def __init__(
        self,
        source: Source | None = None,
        stages: dict[str, Any] | None = None,
        dimensions: Sequence[str] = ("arousal", "valence"),
        categories: dict[str, dict[str, float] | None] | None = None,
        hidden_units: int = 0,
        window_seconds: float = 4.0,
    ) -> None:
        extractor = BottleneckNetwork(**stages) if stages else None
        if (source is None) == (extractor is None):
            raise InputError("This model needs either `--model.extractor` or a `--model.source`.")
        features: Any = extractor.sources["front_end"] if extractor else source
        super().__init__({"features": features}, Ratings(dimensions, categories))
        check_window(window_seconds)
        if hidden_units < 0:
            raise InputError(f"`hidden_units` is {hidden_units}, and must be 0 or more.")
        self.extractor, self.step = extractor, STEP if extractor else 1
        self.hidden_units, self.window_seconds = hidden_units, window_seconds

    def build(self) -> None:
        outputs = len(self.target.names) + 1
        if extractor := self.extractor:
            extractor.build()
            self.head: Any = Head(extractor.bottleneck_units, extractor.hidden_units, outputs)
        else:
            width, hidden = len(self.structure["channels"]["features"]), self.hidden_units
            self.standardise = Projection(width)
            self.head = Head(width, hidden, outputs) if hidden else nn.Linear(width, outputs)
        self.scale = Projection(len(self.target.names))

    def rows(self, frames: np.ndarray) -> Tensor:
        """What `forward` reads, for every ``step``-th of the source's ``(frames, channels)``."""
        rows = torch.from_numpy(frames).float()
        return self.extractor.step_inputs(rows) if self.extractor else rows

    def forward(self, rows: Tensor, pieces: Tensor) -> Tensor:
        """``(rows, dimensions + 1)``: standardised ratings, and a weight from 0 to 1.

        Args:
            rows: Those of one or more pieces, end to end.
            pieces: ``(rows,)``, ascending: each row's piece.
        """
        if self.extractor:
            outputs = self.head(self.extractor.step_features(rows, pieces))
        else:
            outputs = self.head(self.standardise(rows))
        return torch.cat([outputs[:, :-1], outputs[:, -1:].sigmoid()], dim=1)

    def infer(self, inputs: Mapping[str, Stream]) -> Stream:
        features, parts = inputs["features"], []
        for frames, kept in with_margins([features.values], _CHUNK_FRAMES, REACH):
            rows = self.rows(frames).to(self.device, self.dtype)
            outputs = self.run(rows, rows.new_zeros(len(rows), dtype=torch.long))
            parts.append(outputs[kept.start // self.step : -(-kept.stop // self.step)].cpu())
        weighted = torch.cat(parts).double().numpy()
        weighted[:, :-1] *= weighted[:, -1:]
        weighted[np.isnan(weighted).any(axis=1)] = 0
        rate = features.rate / self.step
        window = np.hanning(frames_in(self.window_seconds / 2, rate) * 2 + 3)[1:-1]
        sums = convolve1d(weighted, window, axis=0, mode="constant")
        sums[(sums[:, -1] == 0) | ~features.valid[:: self.step]] = np.nan
        mean, scale = self.scale.mean.cpu().numpy(), self.scale.scale.cpu().numpy()
        values = sums[:, :-1] / sums[:, -1:] / np.where(scale, scale, np.inf) + mean
        return Stream(values, rate, features.start, self.target.names)

    def predict(self, inputs: Mapping[str, Any], detail: bool = False) -> Stream:
        """It rates speech alone, however long the pauses that were rated in training."""
        if pauses := inputs.get(PAUSES):
            seconds = np.where(pauses.values > _LONGEST_PAUSE_SECONDS, NO_SPEECH_SECONDS, 0)
            inputs = {**inputs, PAUSES: replace(pauses, values=seconds)}
        return super().predict(inputs, detail)
