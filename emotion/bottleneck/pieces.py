"""Batches of a few seconds of many recordings, each in a simulated voice and condition."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from emotion.bottleneck.augmentation import change_bandwidth, change_pitch, change_voice
from emotion.bottleneck.network import STEP
from emotion.frontend.source import FrontEnd
from emotion.frontend.spectra import BANDS
from emotion.frontend.wideband import WIDE_BANDS
from framescore.recordings.examples import Example, fill_cache
from framescore.recordings.source import Source
from framescore.stream import Stream

PIECE_SECONDS = 6


class Piece(NamedTuple):
    """Frames ``first`` to before ``stop`` of one recording's features."""

    example: Example
    first: int
    stop: int


class PieceBatch(NamedTuple):
    """Pieces laid end to end: ``(rows, channels)``, each row's piece ``(rows,)``, and targets."""

    rows: Tensor
    pieces: Tensor
    targets: Tensor


def cut_pieces(example: Example, features: Stream, first: int = 0, stop: int = 0) -> list[Piece]:
    """A stretch of features, by default all, as equally long pieces of up to `PIECE_SECONDS`."""
    stop = stop or len(features)
    count = math.ceil((stop - first) / (PIECE_SECONDS * features.rate))
    edges = np.linspace(first, stop, count + 1).round().astype(int).tolist()
    return [Piece(example, *span) for span in pairwise(edges)]


def piece_means(rows: Tensor, pieces: Tensor, weights: Tensor | None = None) -> Tensor:
    """Each piece's mean of ``(rows, channels)``, with optional ``(rows,)`` weights."""
    members = functional.one_hot(pieces).T.to(rows) * (1 if weights is None else weights)
    return members @ rows / members.sum(1, keepdim=True).clamp_min(1e-9)


class Pieces:
    """What WindowData shuffles. A batch's indices seed its changes, so a resumed fit repeats them.

    Args:
        pieces: The training items.
        source: Their features. Only the front end's can be changed.
        item: Gives a piece's rows and targets, from its number and its features.
        degraded_copies: Of each recording, in simulated rooms, noise and telephone lines.
        augmentation: The strength of the changes of voice and pitch.
        weights: If given, each batch is drawn anew with these odds for the pieces.
    """

    def __init__(
        self,
        pieces: Sequence[Piece],
        source: Source,
        item: Callable[[int, Stream], tuple[Tensor, Tensor]],
        degraded_copies: int,
        augmentation: float,
        weights: np.ndarray | None = None,
    ) -> None:
        self.pieces, self.item, self.augmentation = pieces, item, augmentation
        self.copies = [source]
        self.odds = None if weights is None else np.cumsum(weights) / np.sum(weights)
        if isinstance(source, FrontEnd) and pieces:
            self.copies += [replace(source, degradation=1 + n) for n in range(degraded_copies)]
            recordings = {piece.example.recording.id: piece.example.recording for piece in pieces}
            fill_cache(list(recordings.values()), pieces[0].example.cache, self.copies)

    def __len__(self) -> int:
        return len(self.pieces)

    def __getitem__(self, index: Tensor) -> PieceBatch:
        numbers, rng = index.tolist(), np.random.default_rng(index.tolist())
        if self.odds is not None:
            numbers = self.odds.searchsorted(rng.random(len(numbers))).tolist()
        items = [self.item(number, self._features(self.pieces[number], rng)) for number in numbers]
        rows, targets = zip(*items, strict=True)
        pieces = torch.repeat_interleave(torch.tensor(list(map(len, rows))))
        return PieceBatch(torch.cat(rows), pieces, torch.cat(targets))

    def _features(self, piece: Piece, rng: np.random.Generator) -> Stream:
        source = self.copies[rng.integers(len(self.copies))]
        features = piece.example.cache.load(source, piece.example.recording)
        if not isinstance(source, FrontEnd):
            return features.cut(piece.first, piece.stop)
        # Otherwise the network would only ever meet one in `STEP` of the frames.
        skipped = int(rng.integers(min(STEP, piece.stop - piece.first)))
        features = features.cut(piece.first + skipped, piece.stop)
        values, strength = features.values, self.augmentation
        if source.wideband:
            values = change_bandwidth(values, strength, rng)
        values = change_voice(values, WIDE_BANDS if source.wideband else BANDS, strength, rng)
        return replace(features, values=change_pitch(values, features.names, strength, rng))
