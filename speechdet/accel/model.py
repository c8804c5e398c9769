"""Speaking from a window of acceleration."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits as _cross_entropy

from framescore.distributed import shared_seed
from framescore.errors import InputError
from framescore.predictors.forest import Forest
from framescore.recordings.examples import Example
from framescore.resample import hold_missing, span_mean
from framescore.stream import Stream, Timed, frames_in
from framescore.training.data import WindowData
from framescore.training.scorer import Scorer
from framescore.training.steps import BURST_STEPS, can_step_by_hand
from framescore.training.windows import Batchable, Windows
from speechdet.accel.augmentation import random_mixing
from speechdet.accel.network import MIN_FRAMES, AccelNet
from speechdet.accel.sequence import SequenceHead, Sequences
from speechdet.accel.source import Acceleration
from speechdet.accel.statistics import window_statistics
from speechdet.labels import NAME, Speaking

_AT_ONCE = 512
_POSTURE_SCALE = 0.3
_WEIGHT_DECAY = 0.2
_MIXINGS = 8192
_FOREST_WINDOWS, _LEAF_WINDOWS, _FOREST_DOUBT = 50_000, 10, 0.01


class AccelCNN(Scorer):
    """A CNN that reads a window of acceleration and scores the span at its middle.

    Args:
        source: The rate and scaling of the input.
        window_seconds: What the network sees.
        span_seconds: What one score speaks for.
        hop_seconds: From one score to the next.
        widths: Channels of the five convolutions.
        hidden_units: Of the two dense layers.
        dropout: Before each dense layer.
        compress_above: If given, each window loses its mean, and amplitudes above this share of the
            recording's scale are compressed by asinh.
        posture: Tell the dense layers how far each window's mean is from the recording's centre.
        context_seconds: If above 0, a sequence model reads the windows within this span.
        rotate: The share of training windows that are turned any way up. The rest are turned a
            little. 0 turns none.
        gain: Train on randomly scaled windows, with this standard deviation of the log gain.
        learning_rate: The peak of AdamW's one-cycle schedule.
        median_seconds: The length of a median filter on the scores.
        trees: If above 0, a forest of so many reads statistics of the same window, and its logit
            is averaged with the network's.
    """

    target: Speaking
    mixings: Tensor

    def __init__(
        self,
        source: Acceleration = Acceleration(),
        window_seconds: float = 3.0,
        span_seconds: float = 1.0,
        hop_seconds: float = 1.0,
        widths: tuple[int, int, int, int, int] = (24, 64, 96, 96, 64),
        hidden_units: int = 192,
        dropout: float = 0.1,
        compress_above: float | None = 0.15,
        posture: bool = True,
        context_seconds: float = 0.0,
        rotate: float = 0.3,
        gain: float = 0.3,
        learning_rate: float = 2e-3,
        median_seconds: float = 0.0,
        trees: int = 0,
    ) -> None:
        target = Speaking(span_seconds, hop_seconds)
        super().__init__(locals(), {"accel": source}, target, median_seconds)
        self.frames = frames_in(window_seconds, source.rate_hz)
        if self.frames < MIN_FRAMES or window_seconds < span_seconds:
            raise InputError(
                f"`window_seconds` must cover `span_seconds`, and {MIN_FRAMES} samples or more."
            )
        if not (0 <= dropout < 1 and 0 <= rotate <= 1) or min(*widths, hidden_units) < 1:
            raise InputError("`dropout` and `rotate` must be shares, and every width at least 1.")
        self.forest = Forest(trees) if trees else None
        self.layers = (widths, hidden_units, dropout)
        self.compress_above, self.rotate, self.gain = compress_above, rotate, gain
        self.learning_rate, self.posture = learning_rate, posture
        self.reach = frames_in(max(0, context_seconds) / 2, 1 / target.hop)

    def build(self) -> None:
        self.channels = len(self.structure["channels"]["accel"])
        self.network = AccelNet(self.channels, self.frames, *self.layers, int(self.posture))
        if self.reach:
            self.sequence = SequenceHead(self.network.output.in_features, self.reach)

    def forward(self, windows: Tensor) -> Tensor:
        """Standardised windows ``(batch, frames, channels)`` to logits ``(batch,)``.

        With a sequence model, to the summaries that it reads instead.
        """
        return self._respond(*self._describe(windows))

    def _describe(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The network's inputs: the signal, and the posture, which may have no column."""
        mean = windows.mean(1, keepdim=True)
        # A distance, so it does not depend on how the badge hangs.
        posture = torch.asinh(mean.norm(dim=2) / _POSTURE_SCALE)[:, : int(self.posture)]
        if self.compress_above:
            windows = _asinh((windows - mean) / self.compress_above)
        return windows, posture

    def _respond(self, signal: Tensor, posture: Tensor) -> Tensor:
        embeddings = self.network.embed(signal, posture if self.posture else None)
        logits = self.network.output(embeddings)[:, 0]
        return self.sequence.summarise(logits, embeddings) if self.reach else logits

    def reach_seconds(self) -> tuple[float, float]:
        smoothed = frames_in(self.median_seconds[NAME], 1 / self.target.hop) // 2
        reach = (self.settings()["window_seconds"] / 2) + float(
            (smoothed + self.reach) * self.target.hop
        )
        return reach, reach

    def _cut(self, signal: Stream, grid: Timed) -> tuple[Tensor, Tensor, np.ndarray]:
        """Padded frames, each window's first frame, and whether its span is mostly present."""
        values = np.nan_to_num(hold_missing(signal.values))
        # Zeros are the recording's mean; to a window that loses its own mean they are a jump.
        mode: Any = "edge" if self.compress_above else "constant"
        padded = np.pad(values, ((self.frames, self.frames), (0, 0)), mode)
        firsts = np.ceil(grid.positions_in(signal) + self.frames / 2).astype(np.int64)
        present = np.isfinite(span_mean(signal, grid, self.target.span)).all(axis=1)
        return torch.from_numpy(padded), torch.from_numpy(firsts), present

    def infer(self, inputs: Mapping[str, Stream]) -> Stream:
        grid = self.target.grid(inputs["accel"])
        if not len(grid):
            return Stream(np.empty((0, 1)), grid.rate, grid.start, self.target.names)
        frames, firsts, present = self._cut(inputs["accel"], grid)
        windows = Windows([(frames, firsts, firsts)], self.frames, self.device)
        every = torch.arange(len(grid))
        outputs = torch.cat([self(windows[some][0]) for some in every.split(_AT_ONCE)])
        if self.reach:
            outputs = outputs * torch.from_numpy(present).to(outputs)[:, None]
            outputs = self.sequence(functional.pad(outputs, (0, 0, self.reach, self.reach)))
        if self.forest:
            votes = self.forest(self._statistics(windows, every))
            outputs = (outputs + votes.logit(_FOREST_DOUBT).to(outputs)) / 2
        scores = np.where(present, outputs.double().sigmoid().cpu().numpy(), np.nan)
        return Stream(scores[:, None], grid.rate, grid.start, self.target.names)

    def _statistics(self, windows: Windows, chosen: Tensor) -> np.ndarray:
        parts = [window_statistics(windows[i][0].cpu().numpy()) for i in chosen.split(_AT_ONCE)]
        return np.vstack(parts)[:, : None if self.posture else -1]

    def _labelled(
        self, examples: Sequence[Example], with_context: bool
    ) -> tuple[Windows, list[int]]:
        """The windows that have a label, or else all of them; and how many each recording has."""
        pieces = []
        for example in examples:
            signal = self.inputs_of(example)["accel"]
            grid = self.target.grid(signal)
            frames, firsts, present = self._cut(signal, grid)
            wanted = self.target.on(example.labels[NAME], grid).values[:, 0]
            labels = torch.tensor(np.where(present, wanted, np.nan), dtype=torch.float32)
            if with_context:
                pieces.append((frames, firsts, torch.stack([labels, torch.tensor(present)], dim=1)))
            else:
                pieces.append((frames, firsts[labels.isfinite()], labels[labels.isfinite()]))
        windows = Windows(pieces, self.frames, self.device)
        labels = windows.targets[:, 0] if with_context else windows.targets
        if (labels == 0).any() != (labels == 1).any():
            raise InputError(
                "Every training label is the same. Check `data.tables.labels` and the clocks."
            )
        return windows, [len(firsts) for _, firsts, _ in pieces]

    def training_windows(self, examples: Sequence[Example]) -> Batchable:
        windows, counts = self._labelled(examples, with_context=bool(self.reach))
        return Sequences(windows, counts, self.reach) if self.reach else windows

    def _grow(self, forest: Forest) -> None:
        """The seed decides the trees, so every rank and a resumed fit get the same ones."""
        windows, _ = self._labelled(self.data.train, with_context=False)
        order = torch.randperm(len(windows), generator=torch.Generator().manual_seed(shared_seed()))
        if len(chosen := order[:_FOREST_WINDOWS]):
            labels = windows.targets.cpu()[chosen].numpy()
            forest.fit(self._statistics(windows, chosen), labels, shared_seed(), _LEAF_WINDOWS)

    def on_fit_start(self) -> None:
        if self.forest:
            self._grow(self.forest)
        if not self.reach and can_step_by_hand(self.trainer):
            self.step_by_hand(self._loss, BURST_STEPS)

    def on_train_epoch_start(self) -> None:
        self.mixings = random_mixing(_MIXINGS, self.channels, self.rotate, self.gain).to(
            self.device
        )

    def training_step(self, batch: tuple[Tensor, ...], index: int) -> Tensor:
        windows, labels = batch[:2]
        if self.rotate or self.gain:  # all the windows of a sequence alike
            chosen = torch.randint(_MIXINGS, (len(labels),), device=labels.device)
            mixed = windows.reshape(len(labels), -1, self.channels) @ self.mixings[chosen]
            windows = mixed.view(windows.shape)
        inputs = (labels, *self._describe(windows))
        if self.reach:
            loss = self._sequence_loss(batch[2], *inputs)
        elif self.steps:
            loss = self.steps.burst(inputs, cast(WindowData, self.data).batch_size)
        else:
            loss = self._loss(*inputs)
        self.log_loss(loss, index)
        return loss

    def _loss(self, labels: Tensor, *inputs: Tensor) -> Tensor:
        return _cross_entropy(self._respond(*inputs), labels)

    def _sequence_loss(self, present: Tensor, labels: Tensor, *inputs: Tensor) -> Tensor:
        summaries = self._respond(*inputs).unflatten(0, present.shape) * present[..., None]
        # The CNN keeps a loss of its own, so that it does not lean on its neighbours.
        both = torch.stack([self.sequence(summaries), summaries[:, self.reach : -self.reach, 0]])
        losses = _cross_entropy(both, labels.nan_to_num().expand_as(both), reduction="none")
        return (losses * labels.isfinite()).sum() / (2 * labels.isfinite().sum())

    def configure_optimizers(self) -> Any:
        return self.one_cycle(self.learning_rate, _WEIGHT_DECAY)


def _asinh(values: Tensor) -> Tensor:
    """Torch's own is not vectorised on the CPU."""
    return (values.abs() + (values.square() + 1).sqrt()).log().copysign(values)
