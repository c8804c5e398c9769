"""Speaking from a face: a small network on the motion of the mouth."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d, pad

from framescore.chunks import with_margins
from framescore.errors import InputError
from framescore.predictors.base import Predictor
from framescore.resample import span_mean
from framescore.stream import Stream
from speechdet.labels import Speaking
from speechdet.mouth.measure import NAMES
from speechdet.mouth.source import RATE, MouthMotion

INPUT = "mouth"
_SYLLABLE_FRAMES, _WORDS_FRAMES, _PHRASE_FRAMES = 9, 21, 61
REACH_FRAMES = 1 + _SYLLABLE_FRAMES // 2 + _PHRASE_FRAMES // 2
# For each of NAMES, a value that a still face gives. Larger ones count by their logarithm.
_FLOORS = (0.2, 0.2, 0.01)
_CHUNK_FRAMES = 15_000


class MouthPredictor(Predictor):
    """Scores a face by how its mouth moves within about a second and a half either way.

    Args:
        source: How the mouth's motion is measured.
        span_seconds: The length of time that one score speaks for.
        hop_seconds: The time from one score to the next.
        width: Channels in each layer.
    """

    target: Speaking

    def __init__(
        self,
        source: MouthMotion = MouthMotion(),
        span_seconds: float = 0.2,
        hop_seconds: float = 0.2,
        width: int = 24,
    ) -> None:
        super().__init__({INPUT: source}, Speaking(span_seconds, hop_seconds))
        if not 1 <= width <= 1024:
            raise InputError(f"`width` is {width}, expected 1 to 1024.")
        self.frames = nn.Sequential(nn.Conv1d(len(NAMES), width, 3, padding=1), nn.ReLU())
        self.syllables = nn.Sequential(
            nn.Conv1d(width, width, 1), nn.ReLU(), nn.Conv1d(width, 2, 1)
        )

    def forward(self, motion: Tensor) -> Tensor:
        """From ``(batch, frames, 3)`` motion, NaN if unseen, to ``(batch, frames)`` logits."""
        seen = motion[:, None, :, 0].isfinite().to(motion.dtype)
        levels = (motion.nan_to_num().abs() / motion.new_tensor(_FLOORS)).log1p().mT - 1.5
        hidden = self.syllables(_mean(self.frames(levels * seen), seen, _SYLLABLE_FRAMES))
        near, far = hidden.split(1, dim=1)
        return (_mean(near, seen, _WORDS_FRAMES) + _mean(far, seen, _PHRASE_FRAMES))[:, 0]

    def reach_seconds(self) -> tuple[float, float]:
        reach = float(REACH_FRAMES / RATE + self.target.span / 2)
        return reach, reach

    def infer(self, inputs: Mapping[str, Stream]) -> Stream:
        motion, parts = inputs[INPUT], []
        for rows, kept in with_margins([motion.values], _CHUNK_FRAMES, REACH_FRAMES):
            logits = self.run(torch.tensor(rows[None], dtype=self.dtype, device=self.device))
            parts.append(logits[0, kept].double().sigmoid().cpu().numpy())
        frames = np.where(motion.valid, np.concatenate(parts), np.nan)[:, None]
        grid = self.target.grid(motion)
        scores = span_mean(Stream(frames, motion.rate, motion.start), grid, self.target.span)
        return Stream(scores, grid.rate, grid.start, self.target.names)


def _mean(values: Tensor, seen: Tensor, frames: int) -> Tensor:
    """A centred running mean over the frames that are seen."""
    total, share = (
        avg_pool1d(pad(x, (frames // 2,) * 2), frames, 1) for x in (values * seen, seen)
    )
    return total / share.clamp(min=1 / frames)
