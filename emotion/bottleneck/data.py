"""Labelled frames, shuffled from the cache in bounded memory."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from torch import Tensor

from emotion.bottleneck.augmentation import change_tempo, change_voice
from emotion.bottleneck.network import REACH
from framescore.distributed import rank, shard, shared_seed, world_size
from framescore.errors import InputError
from framescore.recordings.examples import Example
from framescore.training.data import RecordingData

if TYPE_CHECKING:
    from emotion.bottleneck.model import StackedBottleneck

PIECE_FRAMES = 400
POOL_VALUES = 2**25  # 134 MB: 14 minutes of the second stage's inputs
_LARGEST_SHARE_MIXED_IN = 0.5

# Inputs (frames, width); the two classes that each frame mixes, and their shares, both (2, frames).
Batch = tuple[Tensor, Tensor, Tensor]


class PhoneData(RecordingData):
    """Frames with their phones for training, and whole recordings for evaluation.

    Pieces of 4 s are drawn from all recordings into a pool, whose frames are shuffled.

    Args:
        batch_size: Frames in one step on each device.
        augmentation: The strength of the changes of voice and tempo, the noise and the mixing of
            frames. 1 suits minutes of speech, and 0 turns them off.
    """

    def __init__(self, batch_size: int = 256, augmentation: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if batch_size < 1 or not 0 <= augmentation <= 2:
            raise InputError(
                "`data.batch_size` must be at least 1, and `data.augmentation` from 0 to 2."
            )
        self.batch_size, self.augmentation = batch_size, augmentation

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self._batches: FrameBatches | None = None

    def train_dataloader(self) -> "FrameBatches":
        if self._batches is None:  # only now does the model know its classes
            model = cast("StackedBottleneck", self.model)
            self._batches = FrameBatches(model, self.train, self.batch_size, self.augmentation)
        return self._batches


class FrameBatches:
    """This rank's batches for whichever stage is being trained. Every rank gets as many.

    The seed and the epoch set the order and the augmentation, so a resumed fit repeats them.
    """

    def __init__(
        self,
        model: "StackedBottleneck",
        examples: Sequence[Example],
        batch_size: int,
        augmentation: float,
    ) -> None:
        self.model, self.examples = model, examples
        self.batch_size, self.augmentation = batch_size, augmentation
        pieces, self.frames = [], 0
        for index, example in enumerate(examples):
            labelled = np.flatnonzero(model.labelled(example)[1] >= 0)
            self.frames += len(labelled)
            pieces += [(index, piece) for piece in np.unique(labelled // PIECE_FRAMES)]
        if not pieces:
            raise InputError("No training frame has both sound and a phone. Check their clocks.")
        self.pieces = np.array(pieces)

    def __len__(self) -> int:
        return math.ceil(self.frames / (world_size() * self.batch_size))

    def __iter__(self) -> Iterator[Batch]:
        seed = [shared_seed(), self.model.current_epoch]
        order: Any = np.random.default_rng(seed).permutation(self.pieces)
        pieces = itertools.cycle(shard(order) if len(order) >= world_size() else order)
        rng = np.random.default_rng([*seed, 1 + rank()])
        generator = torch.Generator(self.model.device).manual_seed(int(rng.integers(2**62)))
        left = len(self)
        while left:
            phase, noise = self.model.phase, self.augmentation * self.model.input_noise()
            batches = min(left, math.ceil(POOL_VALUES / (len(noise) * self.batch_size)))
            inputs, classes = self._pool(pieces, batches * self.batch_size, rng)
            shuffled = torch.randperm(len(classes), generator=generator, device=generator.device)
            for rows in shuffled.split(self.batch_size)[:batches]:
                left -= 1
                yield self._blur(inputs[rows], classes[rows], noise, generator)
                if self.model.phase != phase:
                    break

    def sample(self, pieces: int) -> Iterator[Tensor]:
        """The unchanged frames of this rank's share of some pieces, spread over the corpus."""
        chosen: Any = self.pieces[:: math.ceil(len(self.pieces) / pieces)]
        for index, piece in shard(chosen):
            yield torch.from_numpy(self._cut(index, piece)[0])

    def _cut(self, index: int, piece: int) -> tuple[np.ndarray, np.ndarray]:
        """A piece's frames with their context, and their classes, which are -1 in the context."""
        first = max(0, piece * PIECE_FRAMES - REACH)
        stop = (piece + 1) * PIECE_FRAMES + REACH
        frames, classes = self.model.labelled(self.examples[index], int(first), int(stop))
        own = np.arange(first, first + len(classes)) // PIECE_FRAMES == piece
        return frames, np.where(own, classes, -1)

    @torch.no_grad()
    def _pool(self, pieces: Iterator[Any], frames: int, rng: np.random.Generator) -> list[Tensor]:
        """The inputs and classes of at least so many labelled frames."""
        pool, device = [], self.model.device
        while frames > 0:
            values, classes = self._cut(*next(pieces))
            values, nearest = change_tempo(values, self.augmentation, rng)
            values, classes = change_voice(values, self.augmentation, rng), classes[nearest]
            kept = np.flatnonzero(classes >= 0)
            inputs = self.model.training_inputs(torch.from_numpy(values).to(device))
            pool.append((inputs[kept], torch.from_numpy(classes[kept]).to(device)))
            frames -= len(kept)
        return [torch.cat(parts) for parts in zip(*pool, strict=True)]

    def _blur(
        self, inputs: Tensor, classes: Tensor, noise: Tensor, generator: torch.Generator
    ) -> Batch:
        """Add noise, and mix a little of another frame into each."""
        inputs = inputs.addcmul_(torch.empty_like(inputs).normal_(generator=generator), noise)
        largest = self.augmentation * _LARGEST_SHARE_MIXED_IN
        share = inputs.new_empty(len(inputs)).uniform_(0, largest, generator=generator)
        mixed = inputs.lerp(inputs.roll(1, 0), share[:, None])
        return mixed, torch.stack([classes, classes.roll(1)]), torch.stack([1 - share, share])
