"""Speaking from windows of acceleration: a network, with an optional sequence model and forest."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from framescore.errors import InputError
from framescore.predictors.base import Predictor
from framescore.predictors.forest import Forest
from framescore.predictors.windows import Windows
from framescore.resample import hold_missing, span_mean
from framescore.specs import refuse_ignored
from framescore.stream import Stream, Timed, frames_in
from speechdet.accel.network import MIN_FRAMES, AccelNet
from speechdet.accel.sequence import SequenceHead
from speechdet.accel.source import Acceleration
from speechdet.accel.statistics import window_statistics
from speechdet.labels import NAME, Speaking

_WINDOWS_AT_ONCE = 512
_FOREST_DOUBT = 0.01  # keeps a unanimous forest's logit finite


class AccelPredictor(Predictor):
    """Reads a window of acceleration and scores the span at its middle.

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
        median_seconds: The length of a median filter on the scores.
        trees: If above 0, a forest of so many reads statistics of the same window, and its logit
            is averaged with the network's.
        network: In place of the CNN, any module from standardised windows
            `(batch, frames, channels)` to one logit each.
    """

    target: Speaking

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
        median_seconds: float = 0.0,
        trees: int = 0,
        network: nn.Module | None = None,
    ) -> None:
        super().__init__({"accel": source}, Speaking(span_seconds, hop_seconds), median_seconds)
        self.window_seconds, self.frames = window_seconds, frames_in(window_seconds, source.rate_hz)
        if self.frames < MIN_FRAMES or window_seconds < span_seconds:
            raise InputError(
                f"`window_seconds` must cover `span_seconds`, and {MIN_FRAMES} samples or more."
            )
        if not 0 <= dropout < 1 or min(*widths, hidden_units) < 1:
            raise InputError("`dropout` must be a share, and every width at least 1.")
        if network is not None:
            unused = {"widths": widths, "hidden_units": hidden_units, "dropout": dropout}
            unused |= {"compress_above": compress_above, "context_seconds": context_seconds}
            refuse_ignored(
                AccelPredictor, "on your `network`", **unused, posture=posture or bool(trees)
            )
        self.compress_above, self.posture = compress_above, posture
        self._layers = (widths, hidden_units, dropout, compress_above, posture)
        self._has_cnn = network is None
        self.reach = frames_in(max(0, context_seconds) / 2, 1 / self.target.hop)
        if context_seconds and not self.reach:
            raise InputError("`context_seconds` has no effect below `hop_seconds`. Raise it.")
        self.network: Any = AccelNet(3, self.frames, *self._layers) if network is None else network
        self.sequence = SequenceHead(hidden_units, self.reach) if self.reach else None
        self.forest = Forest(trees) if trees else None

    def build(self) -> None:
        channels = len(self.structure["channels"]["accel"])
        if channels != 3 and self._has_cnn:
            self.network = AccelNet(channels, self.frames, *self._layers)

    def forward(self, windows: Tensor) -> Tensor:
        """Standardised windows ``(batch, frames, channels)`` to logits ``(batch,)``.

        With a sequence model, to the summaries that it reads instead.
        """
        if self.sequence:
            embeddings = self.network.embed(windows)
            return self.sequence.summarise(self.network.output(embeddings)[:, 0], embeddings)
        if (logits := self.network(windows)).numel() != len(windows):
            raise InputError(
                f"`network` turned windows {tuple(windows.shape)} into {tuple(logits.shape)}, "
                "expected one logit for each."
            )
        return logits.flatten()

    def reach_seconds(self) -> tuple[float, float]:
        smoothed = frames_in(self.median_seconds[NAME], 1 / self.target.hop) // 2
        reach = self.window_seconds / 2 + float((smoothed + self.reach) * self.target.hop)
        return reach, reach

    def cut(self, signal: Stream, grid: Timed) -> tuple[Tensor, Tensor, np.ndarray]:
        """Padded frames, each window's first frame, and whether its span is mostly present."""
        values = np.nan_to_num(hold_missing(signal.values))
        # Zeros are the recording's mean; to a window that loses its own mean they are a jump.
        mode: Any = "edge" if self.compress_above else "constant"
        padded = np.pad(values, ((self.frames, self.frames), (0, 0)), mode)
        firsts = np.ceil(grid.positions_in(signal) + self.frames / 2).astype(np.int64)
        present = np.isfinite(span_mean(signal, grid, self.target.span)).all(axis=1)
        return torch.from_numpy(padded), torch.from_numpy(firsts), present

    def statistics(self, windows: Windows, chosen: Tensor) -> np.ndarray:
        """What the forest reads of the ``chosen`` windows, ``(windows, statistics)``."""
        batches = (windows[some][0].cpu().numpy() for some in chosen.split(_WINDOWS_AT_ONCE))
        return np.vstack(list(map(window_statistics, batches)))[:, : None if self.posture else -1]

    def infer(self, inputs: Mapping[str, Stream]) -> Stream:
        grid = self.target.grid(inputs["accel"])
        if not len(grid):
            return Stream(np.empty((0, 1)), grid.rate, grid.start, self.target.names)
        frames, firsts, present = self.cut(inputs["accel"], grid)
        windows = Windows([(frames.to(self.dtype), firsts, firsts)], self.frames, self.device)
        every = torch.arange(len(grid))
        outputs = torch.cat([self.run(windows[some][0]) for some in every.split(_WINDOWS_AT_ONCE)])
        if self.sequence:
            outputs = outputs * torch.from_numpy(present).to(outputs)[:, None]
            outputs = self.sequence(functional.pad(outputs, (0, 0, self.reach, self.reach)))
        if self.forest:
            votes = self.forest(self.statistics(windows, every))
            outputs = self.forest.blend(outputs, votes.logit(_FOREST_DOUBT))
        scores = np.where(present, outputs.double().sigmoid().cpu().numpy(), np.nan)
        return Stream(scores[:, None], grid.rate, grid.start, self.target.names)
