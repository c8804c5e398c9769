"""Labelled frames, shuffled from the cache in bounded memory."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from emotion.bottleneck.augmentation import change_tempo, change_voice
from emotion.bottleneck.network import OFFSETS, REACH, stack_frames
from emotion.bottleneck.schedule import Phase
from emotion.bottleneck.stacked import BottleneckNetwork
from emotion.frontend.stacking import COEFFICIENTS
from framescore.distributed import rank, shard, shared_seed, world_size
from framescore.errors import InputError, listing
from framescore.recordings.examples import Example
from framescore.recordings.recording import Recording
from framescore.training.data import RecordingData

UNLABELLED, UNKNOWN_PHONE = -1, -2
_UNNAMED_LANGUAGE = "unnamed"
_MOST_CLASSES = 20_000
# In standard deviations. Clean pitch features tell a small corpus's speakers apart, not its phones.
_BAND_NOISE, _PITCH_NOISE, _BOTTLENECK_NOISE = 0.15, 1.5, 0.5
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
        self._batches: FrameBatches | None = None
        super().setup(stage)

    def batches(self) -> "FrameBatches":
        if self._batches is None:  # only now does the model know its classes
            model, sizes = self.model, (self.batch_size, self.augmentation)
            self._batches = FrameBatches(
                model.predictor, self.train, *sizes, lambda: model.current_epoch
            )
        return self._batches


def phone_classes(examples: Sequence[Example]) -> dict[str, list[int]]:
    """The codes of each language's classes."""
    found: dict[str, set[int]] = defaultdict(set)
    for example in examples:
        phones = example.labels["phones"]
        codes = np.unique(phones.values[phones.valid]).astype(np.int64)
        found[example.recording.language or _UNNAMED_LANGUAGE].update(codes.tolist())
    if (count := sum(map(len, found.values()))) > _MOST_CLASSES:
        raise InputError(
            f"The phone files hold {count:,} different labels, over the limit of "
            f"{_MOST_CLASSES:,}. If they are words, name the phones' tier in `phones_key`."
        )
    return {language: sorted(found[language]) for language in sorted(found)}


def language_block(network: BottleneckNetwork, recording: Recording) -> int:
    """The number of the softmax block of a recording's language."""
    languages, language = (
        list(network.structure["classes"]),
        recording.language or _UNNAMED_LANGUAGE,
    )
    if language not in languages:
        raise InputError(
            f"{recording.id}: its language is {language}, but the model is trained "
            f"on {listing(languages)}. Correct the `language` column, or train on it too."
        )
    return languages.index(language)


def labelled_frames(
    network: BottleneckNetwork, example: Example, first: int = 0, stop: int = 2**62
) -> tuple[np.ndarray, np.ndarray]:
    """Frames ``(frames, 37)`` of a recording, and their classes, which are negative if none."""
    signal, phones = example.inputs["front_end"].cut(first, stop), example.labels["phones"]
    nearest = np.rint(signal.positions_in(phones)).astype(np.int64)
    codes = phones.values[nearest.clip(0, len(phones) - 1), 0]
    blocks, block = (
        list(network.structure["classes"].values()),
        language_block(network, example.recording),
    )
    known, before = np.array(blocks[block], float), sum(map(len, blocks[:block]))
    place = np.searchsorted(known, codes).clip(max=len(known) - 1)
    classes = np.where(known[place] == codes, before + place, UNKNOWN_PHONE)
    classes[np.isnan(codes) | (nearest < 0) | (nearest >= len(phones))] = UNLABELLED
    return signal.values, classes


def training_inputs(network: BottleneckNetwork, frames: Tensor) -> Tensor:
    """What a step of this phase takes, standardised, for consecutive ``(frames, 37)``."""
    inputs = network.learning.standardise(network.stage_inputs(frames))
    return stack_frames(inputs) if network.phase == Phase.JOINT else inputs


def _input_noise(network: BottleneckNetwork) -> Tensor:
    """The standard deviation of the noise to add to each of the ``training_inputs``."""
    if network.phase == Phase.SECOND:
        return torch.full_like(network.second.standardise.mean, _BOTTLENECK_NOISE)
    noise = torch.full_like(network.first.standardise.mean, _BAND_NOISE)
    noise[network.bands * COEFFICIENTS :] = _PITCH_NOISE
    return noise.repeat(len(OFFSETS)) if network.phase == Phase.JOINT else noise


class FrameBatches:
    """This rank's batches for whichever stage is being trained. Every rank gets as many.

    The seed and the epoch set the order and the augmentation, so a resumed fit repeats them.
    """

    def __init__(
        self,
        network: BottleneckNetwork,
        examples: Sequence[Example],
        batch_size: int,
        augmentation: float,
        epoch: Callable[[], int],
    ) -> None:
        self.network, self.examples, self.epoch = network, examples, epoch
        self.batch_size, self.augmentation = batch_size, augmentation
        pieces, self.frames = [], 0
        for index, example in enumerate(examples):
            labelled = np.flatnonzero(labelled_frames(network, example)[1] >= 0)
            self.frames += len(labelled)
            pieces += [(index, piece) for piece in np.unique(labelled // PIECE_FRAMES)]
        if not pieces:
            raise InputError("No training frame has both sound and a phone. Check their clocks.")
        self.pieces = np.array(pieces)

    def __len__(self) -> int:
        return math.ceil(self.frames / (world_size() * self.batch_size))

    def __iter__(self) -> Iterator[Batch]:
        seed = [shared_seed(), self.epoch()]
        order: Any = np.random.default_rng(seed).permutation(self.pieces)
        pieces = itertools.cycle(shard(order) if len(order) >= world_size() else order)
        rng = np.random.default_rng([*seed, 1 + rank()])
        generator = torch.Generator(self.network.device).manual_seed(int(rng.integers(2**62)))
        left = len(self)
        while left:
            phase, noise = self.network.phase, self.augmentation * _input_noise(self.network)
            batches = min(left, math.ceil(POOL_VALUES / (len(noise) * self.batch_size)))
            inputs, classes = self._pool(pieces, batches * self.batch_size, rng)
            shuffled = torch.randperm(len(classes), generator=generator, device=generator.device)
            for rows in shuffled.split(self.batch_size)[:batches]:
                left -= 1
                yield self._add_noise_and_mixup(inputs[rows], classes[rows], noise, generator)
                if self.network.phase != phase:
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
        frames, classes = labelled_frames(self.network, self.examples[index], int(first), int(stop))
        own = np.arange(first, first + len(classes)) // PIECE_FRAMES == piece
        return frames, np.where(own, classes, -1)

    @torch.no_grad()
    def _pool(self, pieces: Iterator[Any], frames: int, rng: np.random.Generator) -> list[Tensor]:
        """The inputs and classes of at least so many labelled frames."""
        pool, device = [], self.network.device
        while frames > 0:
            values, classes = self._cut(*next(pieces))
            values, nearest = change_tempo(values, self.augmentation, rng)
            values = change_voice(values, self.network.bands, self.augmentation, rng)
            classes = classes[nearest]
            kept = np.flatnonzero(classes >= 0)
            inputs = training_inputs(self.network, torch.from_numpy(values).to(device))
            pool.append((inputs[kept], torch.from_numpy(classes[kept]).to(device)))
            frames -= len(kept)
        return [torch.cat(parts) for parts in zip(*pool, strict=True)]

    def _add_noise_and_mixup(
        self, inputs: Tensor, classes: Tensor, noise: Tensor, generator: torch.Generator
    ) -> Batch:
        """Add noise, and mix a little of another frame into each."""
        inputs = inputs.addcmul_(torch.empty_like(inputs).normal_(generator=generator), noise)
        largest = self.augmentation * _LARGEST_SHARE_MIXED_IN
        share = inputs.new_empty(len(inputs)).uniform_(0, largest, generator=generator)
        mixed = inputs.lerp(inputs.roll(1, 0), share[:, None])
        return mixed, torch.stack([classes, classes.roll(1)]), torch.stack([1 - share, share])
