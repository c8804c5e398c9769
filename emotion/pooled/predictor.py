"""A network that rates each frame and says how much it counts, and the mean of that in a window."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.ndimage import convolve1d
from torch import Tensor, nn

from emotion.acoustic.sliding import check_window
from emotion.bottleneck.network import CONTEXT_STEPS, REACH, STEP, ContextHead, Head
from emotion.bottleneck.stacked import BottleneckNetwork
from emotion.pooled.statistics import TERMS_REACH, StatisticsReadout, frame_terms, statistics
from emotion.ratings import Ratings
from framescore.chunks import with_margins
from framescore.errors import InputError
from framescore.mapped import release_pages
from framescore.predictors.base import Predictor
from framescore.predictors.projection import Projection
from framescore.recordings.source import Source
from framescore.stream import Stream, frames_in
from framescore.threads import map_ahead

_CHUNK_FRAMES = 4000
# In a longer pause the window would hold little speech.
_LONGEST_PAUSE_SECONDS = 1.0


class _Piece(NamedTuple):
    """Rows of one ``recording`` of a batch. Those not ``kept`` are margins."""

    recording: int
    rows: Tensor
    kept: slice
    missing: Tensor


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
            self.head: Any = ContextHead(
                extractor.bottleneck_units, extractor.hidden_units, outputs
            )
        else:
            width, hidden = len(self.structure["channels"]["features"]), self.hidden_units
            self.standardise = Projection(width)
            self.head = Head(width, hidden, outputs) if hidden else nn.Linear(width, outputs)
        self.scale = Projection(len(self.target.names))
        is_wideband = extractor and extractor.settings()["wideband"]
        self.readout = StatisticsReadout(len(self.target.names)) if is_wideband else None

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
            outputs = self.head(self.extractor.step_features(rows, pieces), pieces)
        else:
            outputs = self.head(self.standardise(rows))
        return torch.cat([outputs[:, :-1], outputs[:, -1:].sigmoid()], dim=1)

    def infer(self, inputs: Mapping[str, Stream]) -> Stream:
        return self.infer_batch([inputs])[0]

    def infer_batch(self, batch: Sequence[Mapping[str, Stream]]) -> list[Stream]:
        streams = [inputs["features"] for inputs in batch]
        pieces = (piece for n, stream in enumerate(streams) for piece in self._pieces(n, stream))
        # Filled in place: small results kept between large passing ones would fragment memory.
        width, done = len(self.target.names) + 1, [0] * len(streams)
        outputs = [np.empty((math.ceil(len(stream) / self.step), width)) for stream in streams]
        while some := list(islice(pieces, len(streams))):
            lengths = [len(piece.rows) for piece in some]
            rows = torch.cat([piece.rows for piece in some]).to(self.device, self.dtype)
            numbers = torch.repeat_interleave(torch.tensor(lengths)).to(self.device)
            for piece, own in zip(some, self.run(rows, numbers).cpu().split(lengths), strict=True):
                kept = own[piece.kept].masked_fill(piece.missing, math.nan)
                outputs[piece.recording][done[piece.recording] :][: len(kept)] = kept.numpy()
                done[piece.recording] += len(kept)
        return [self._pooled(own, s) for own, s in zip(outputs, streams, strict=True)]

    def _pieces(self, recording: int, features: Stream) -> Iterator[_Piece]:
        margin = REACH + CONTEXT_STEPS * STEP if self.extractor else 0
        for frames, kept in with_margins([features.values], _CHUNK_FRAMES, margin):
            missing = ~np.isfinite(frames[kept][:: self.step]).all(axis=1, keepdims=True)
            yield _Piece(
                recording, self.rows(frames), self._rows_of(kept), torch.from_numpy(missing)
            )
            release_pages(features.values)

    def _pooled(self, weighted: np.ndarray, features: Stream) -> Stream:
        """Scores from `forward`'s outputs for a whole recording, NaN where it has gaps."""
        weighted[:, :-1] *= weighted[:, -1:]
        weighted[missing := np.isnan(weighted).any(axis=1)] = 0
        rate = features.rate / self.step
        window = np.hanning(frames_in(self.window_seconds / 2, rate) * 2 + 3)[1:-1]
        sums = convolve1d(weighted, window, axis=0, mode="constant")
        sums[(sums[:, -1] == 0) | missing] = np.nan
        mean, scale = self.scale.mean.cpu().numpy(), self.scale.scale.cpu().numpy()
        scores = sums[:, :-1] / sums[:, -1:]
        if self.readout:
            scores = (scores + self._from_statistics(self.readout, features, window)) / 2
        values = scores / np.where(scale, scale, np.inf) + mean
        return Stream(values, rate, features.start, self.target.names)

    def _from_statistics(
        self, readout: nn.Module, features: Stream, window: np.ndarray
    ) -> np.ndarray:
        """Standardised ratings ``(rows, dimensions)`` from the statistics in each row's window."""

        def of_block(block: tuple[np.ndarray, slice]) -> np.ndarray:
            frames, kept = block
            terms = np.add.reduceat(frame_terms(frames), range(0, len(frames), STEP), dtype=float)
            sums = convolve1d(terms, window, axis=0, mode="constant")[self._rows_of(kept)]
            release_pages(features.values)
            return statistics(sums)

        margin = STEP * (len(window) // 2 + TERMS_REACH // STEP + 2)
        blocks = map_ahead(of_block, with_margins([features.values], _CHUNK_FRAMES, margin))
        return np.vstack([readout(torch.from_numpy(rows)).cpu().numpy().copy() for rows in blocks])

    def _rows_of(self, frames: slice) -> slice:
        return slice(frames.start // self.step, -(-frames.stop // self.step))

    def is_unscored(self, pause_seconds: np.ndarray) -> np.ndarray:
        """It rates speech alone, however long the pauses that were rated in training."""
        return pause_seconds > _LONGEST_PAUSE_SECONDS
