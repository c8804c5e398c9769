"""Speaking from a window of acceleration."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from framescore.data.examples import Example
from framescore.data.windows import Windows
from framescore.errors import InputError
from framescore.models.scorer import Scorer
from framescore.resample import hold_missing, span_mean
from framescore.stream import Stream, Timed, frames_in
from speechdet.accel.augmentation import random_mixing
from speechdet.accel.network import MIN_FRAMES, AccelNet
from speechdet.accel.source import Acceleration
from speechdet.labels import NAME, Speaking

_WINDOWS_AT_ONCE = 512
_MIXINGS = 8192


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
        compress_above: If given, each window loses its mean, and amplitudes above this many
            standard deviations are compressed by asinh.
        rotate: Train on randomly rotated windows.
        gain: Train on randomly scaled windows, with this standard deviation of the log gain.
        learning_rate: The peak of AdamW's one-cycle schedule.
        median_seconds: The length of a median filter on the scores.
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
        dropout: float = 0.5,
        compress_above: float | None = 0.05,
        rotate: bool = True,
        gain: float = 0.3,
        learning_rate: float = 2e-3,
        median_seconds: float = 0.0,
    ) -> None:
        target = Speaking(span_seconds, hop_seconds)
        super().__init__(locals(), {"accel": source}, target, median_seconds)
        self.frames = frames_in(window_seconds, source.rate_hz)
        if self.frames < MIN_FRAMES or window_seconds < span_seconds:
            raise InputError(
                f"`window_seconds` must cover `span_seconds`, and {MIN_FRAMES} samples or more."
            )
        self.layers = (widths, hidden_units, dropout)
        self.compress_above, self.rotate, self.gain = compress_above, rotate, gain
        self.learning_rate = learning_rate

    def build(self) -> None:
        self.channels = len(self.structure["channels"]["accel"])
        self.network = AccelNet(self.channels, self.frames, *self.layers)

    def forward(self, windows: Tensor) -> Tensor:
        """Logits ``(batch,)`` from standardised windows ``(batch, frames, channels)``."""
        if self.compress_above:
            windows = torch.asinh((windows - windows.mean(1, keepdim=True)) / self.compress_above)
        return self.network(windows)

    def reach_seconds(self) -> tuple[float, float]:
        smoothed = frames_in(self.median_seconds[NAME], 1 / self.target.hop) // 2
        reach = (self.settings()["window_seconds"] / 2) + float(smoothed * self.target.hop)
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
        frames, firsts, present = self._cut(inputs["accel"], grid)
        windows = Windows([(frames, firsts, firsts)], self.frames, self.device)
        scores = np.full((len(grid), 1), np.nan)
        for index in torch.arange(len(grid))[present].split(_WINDOWS_AT_ONCE):
            if len(index):
                scores[index.numpy(), 0] = self(windows[index][0]).double().sigmoid().cpu().numpy()
        return Stream(scores, grid.rate, grid.start, self.target.names)

    def training_windows(self, examples: Sequence[Example]) -> Windows:
        pieces = []
        for example in examples:
            signal = self.inputs_of(example)["accel"]
            grid = self.target.grid(signal)
            frames, firsts, present = self._cut(signal, grid)
            labels = self.target.on(example.labels[NAME], grid)
            keep = present & labels.valid
            pieces.append((frames, firsts[keep], torch.tensor(labels.values[keep, 0]).float()))
        windows = Windows(pieces, self.frames, self.device)
        if len(windows) and len(windows.targets.unique()) == 1:
            raise InputError(
                "Every training label is the same. Check `data.tables.labels` and the clocks."
            )
        return windows

    def on_train_epoch_start(self) -> None:
        # Drawn in bulk: making a batch's rotations would cost a tenth of its step.
        self.mixings = random_mixing(_MIXINGS, self.channels, self.rotate, self.gain).to(
            self.device
        )

    def training_step(self, batch: tuple[Tensor, Tensor], index: int) -> Tensor:
        windows, labels = batch
        if self.rotate or self.gain:
            windows = (
                windows @ self.mixings[torch.randint_like(labels, _MIXINGS, dtype=torch.int64)]
            )
        loss = functional.binary_cross_entropy_with_logits(self(windows), labels)
        self.log_loss(loss, index)
        return loss

    def configure_optimizers(self) -> Any:
        return self.one_cycle(self.learning_rate)
