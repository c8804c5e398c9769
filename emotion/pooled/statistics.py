"""Acoustic statistics of the wideband front end's frames, and a linear model of them.

It errs on other voices than the network does, so their mean carries over better to new corpora.
"""

from itertools import pairwise

import numpy as np
import scipy.fft
import torch
from scipy.ndimage import correlate1d, gaussian_filter1d
from scipy.special import expit
from torch import Tensor, nn

from emotion.frontend.spectra import BANDS
from emotion.frontend.wideband import WIDE_BANDS
from framescore.predictors.projection import Projection

_SWING_FRAMES = (1, 2, 4, 8, 16)  # of the Gaussians between which a band's swing is measured
TERMS_REACH = 4 * _SWING_FRAMES[-1]
_BAND_GROUPS = (0, 3, 7, 11, 14, 17, 20, 24, 28)
_CEPSTRA = 9
_FLOOR = 1e-4  # of the local level
_SPEECH_LEVEL = -3.5  # the log energy, against the local level, at which a frame half counts
_LEVEL_GLIDE = 0.03
_RIDGE = 0.1
# The numbers of measures that are averaged over speech, over voiced speech, and also in spread.
_OF_SPEECH = len(_BAND_GROUPS) * len(_SWING_FRAMES) + 3
_IN_SPREAD = len(_BAND_GROUPS) + 2
_OF_VOICE = _CEPSTRA + 4 + _IN_SPREAD
COUNT = _OF_SPEECH + _OF_VOICE + _IN_SPREAD


def frame_terms(frames: np.ndarray) -> np.ndarray:
    """From wideband ``(frames, 37)`` to the terms whose sums `statistics` takes."""
    energies = np.exp(frames[:, :WIDE_BANDS])
    f0_hz, voicing, kaldi_voicing, pitch, glide = frames[:, WIDE_BANDS:].T
    level = np.log(energies[:, :BANDS].sum(axis=1))
    groups = np.log(np.add.reduceat(energies, _BAND_GROUPS, axis=1) + _FLOOR)
    smoothed = [groups, *(gaussian_filter1d(groups, width, axis=0) for width in _SWING_FRAMES)]
    swings = [abs(finer - coarser) for finer, coarser in pairwise(smoothed)]
    cepstra = scipy.fft.dct(np.log(energies[:, :BANDS] + _FLOOR), norm="ortho")[:, :_CEPSTRA]
    speeds = correlate1d(cepstra, [-0.5, 0, 0.5], axis=0, mode="nearest")
    melody = abs(glide), glide.clip(0), abs(pitch), abs(glide) < _LEVEL_GLIDE
    shape = np.column_stack([groups - level[:, None], np.log(f0_hz), level])
    ones, speech = np.ones_like(level), expit(2 * (level - _SPEECH_LEVEL))[:, None]
    of_speech = np.column_stack([ones, *swings, speeds[:, 0].clip(0), voicing, kaldi_voicing])
    of_voice = np.column_stack([ones, abs(speeds), *melody, shape, shape**2])
    return np.hstack([of_speech * speech, of_voice * (speech * voicing[:, None] + 1e-4)])


def statistics(sums: np.ndarray) -> np.ndarray:
    """``(rows, COUNT)``, from float64 sums of `frame_terms` with any weights."""
    speech, voice = (part[:, 1:] / part[:, :1] for part in np.hsplit(sums, [1 + _OF_SPEECH]))
    means, squares = np.hsplit(voice, [_OF_VOICE])
    return np.hstack([speech, means, np.sqrt((squares - means[:, -_IN_SPREAD:] ** 2).clip(0))])


class StatisticsReadout(nn.Module):
    """From `statistics` to ``(rows, dimensions)``."""

    weights: Tensor

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.standardise = Projection(COUNT)
        self.register_buffer("weights", torch.zeros(COUNT + 1, dimensions))

    def forward(self, rows: Tensor) -> Tensor:
        return self._inputs(rows) @ self.weights

    def fit(self, rows: Tensor, ratings: Tensor) -> None:
        """Ridge regression on ratings that may be NaN. Fitted again, it shrinks to its last fit."""
        if not self.weights.any():
            (moments := self.standardise.moments()).add(rows)
            self.standardise.fit(moments)
        inputs, errors = (
            self._inputs(rows).double(),
            (ratings.to(self.weights) - self(rows)).double(),
        )
        penalty = torch.diag(inputs.new_tensor([_RIDGE] * COUNT + [0]))
        for column, error in enumerate(errors.T):
            if len(rated := inputs[known := error.isfinite()]):
                products = rated.T @ rated + len(rated) * penalty
                self.weights[:, column] += torch.linalg.solve(products, rated.T @ error[known])

    def _inputs(self, rows: Tensor) -> Tensor:
        return nn.functional.pad(self.standardise(rows.to(self.weights)), (0, 1), value=1)
