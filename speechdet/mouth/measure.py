"""How much a mouth changes between two steadied crops, beyond what the head's motion explains."""

import cv2
import numpy as np

from framescore.media.lower_face import PIXELS

NAMES = ("mouth", "upper_face", "opening")

_BLUR_PIXELS = 0.7
_MARGIN = 3
_MIRRORED = np.pad(np.arange(PIXELS), _MARGIN, "reflect")
_ROWS, _COLUMNS = (np.mgrid[:PIXELS, :PIXELS].astype(np.float32) + 0.5) / PIXELS - 0.5
_FACE = np.flatnonzero(np.hypot(_COLUMNS / 0.36, _ROWS / 0.52) < 1)
_Y, _X = _ROWS.take(_FACE), _COLUMNS.take(_FACE)
_MOUTH = (abs(_X) < 1 / 6) & (_Y > 0) & (_Y < 1 / 4)
_UPPER = (abs(_X) < 1 / 4) & (_Y > -1 / 3) & (_Y < -1 / 12)
_REGIONS = np.array([_MOUTH / _MOUTH.sum(), _UPPER / _UPPER.sum()], np.float32)
# The lips and chin have a small say in the head's motion: with none it would be extrapolated.
_WEIGHTS = np.where((_Y > 0) & (abs(_X) < 0.2), 0.3, 1).astype(np.float32)
_QUADRATIC = np.stack([_X**0, _X, _Y, _X * _X, _X * _Y, _Y * _Y])
_RIDGE = np.eye(2 * len(_QUADRATIC) + 3, dtype=np.float32)
_OPENING = np.tanh((_Y - 0.07) / 0.04) * np.exp(-(_X**2 + (_Y - 0.1) ** 2) / 0.2**2)


def mouth_change(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The values of ``NAMES``, ``(pairs, 3)``, from uint8 crops ``(pairs, PIXELS, PIXELS)``.

    The difference between the crops is fitted by a quadratic flow field, as a turning head gives,
    and by changes of light and focus. ``mouth`` and ``upper_face`` are the mean size of what is
    left, as a share of the face's contrast. ``opening`` is the flow that parts the lips, in sides.
    """
    contrast = before[..., PIXELS // 4 : -PIXELS // 4].std(axis=(1, 2), dtype=np.float32) + 2
    # The crops are filtered as one tall picture, in which mirrored rows keep them apart.
    first, second = (
        cv2.GaussianBlur(crops[:, _MIRRORED].reshape(-1, PIXELS).astype("f4"), (5, 5), _BLUR_PIXELS)
        for crops in (before, after)
    )
    mean = (first + second) / 2
    slopes = (cv2.Sobel(mean, -1, x, 1 - x, scale=1 / 8) for x in (1, 0))
    across, down, focus, level, change = (
        picture.reshape(len(before), 1, -1).take(_FACE + _MARGIN * PIXELS, axis=2)
        for picture in (*slopes, cv2.Laplacian(mean, -1), mean, second - first)
    )
    light = level - level.mean(axis=2, keepdims=True), np.full_like(level, 10), focus
    causes = np.concatenate([_QUADRATIC * across, _QUADRATIC * down, *light], axis=1)
    weighted = causes * _WEIGHTS
    fit = np.linalg.solve(
        weighted @ causes.swapaxes(1, 2) + _RIDGE, weighted @ change.swapaxes(1, 2)
    )
    left, parting = (change - fit.swapaxes(1, 2) @ causes)[:, 0], down[:, 0] * _OPENING
    opening = -(parting * left).sum(1) / ((parting**2).sum(1) + contrast**2 / 4) / PIXELS
    return np.column_stack([np.abs(left) @ _REGIONS.T / contrast[:, None], opening])
