"""Crops of the lower face that move with the head, so that a nod is not a moving mouth."""

import math
from fractions import Fraction

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from framescore.media.crops import crop_upright
from framescore.media.face_detector import EYES, MOUTH, side_of
from framescore.stream import stretches

PIXELS = 48
_SIDE = 0.85  # of the face's height: from the brows to below the chin
_ABOVE_MOUTH = 0.07
_PLACE_SECONDS, _SHAPE_SECONDS = 0.15, 0.6
SMOOTHING_SECONDS = 4 * _SHAPE_SECONDS
"""How far either way `lower_face_squares` reads."""
_RETURN_SECONDS = 0.4
_MOMENTUM = 0.8
_MAX_STRAY = 0.25
# Points on the eyes, nose and cheeks, which speech does not move. The square's side is 1.
_RIGID = (np.linspace(-0.24, 0.24, 5) + 1j * np.linspace(-0.37, -0.08, 4)[:, None]).ravel()
_RIGID_TERMS = _RIGID**0, _RIGID, _RIGID * _RIGID.conj()
_RIGID_PIXELS = np.stack([_RIGID.real, _RIGID.imag], 1).astype("f4") * PIXELS + (PIXELS - 1) / 2


def lower_face_squares(detections: np.ndarray, rate: Fraction) -> np.ndarray:
    """Smoothed squares for `crop_upright`, ``(frames, 2)``, from a detection or NaN each frame."""
    squares = np.full((len(detections), 2), np.nan, complex)
    for start, stop in stretches(~np.isnan(detections[:, 0])):
        run = detections[start:stop].astype(complex)
        mouth = run[:, MOUTH].mean(axis=1)
        # The line from the eyes to the mouth holds in profile; the one between the eyes does not.
        down, side, mouth = (
            gaussian_filter1d(values, seconds * float(rate), mode="nearest")
            for values, seconds in [
                (mouth - run[:, EYES].mean(axis=1), _SHAPE_SECONDS),
                (side_of(run), _SHAPE_SECONDS),
                (mouth, _PLACE_SECONDS),
            ]
        )
        down = np.exp(1j * np.angle(down)) * _SIDE * side
        squares[start:stop] = np.stack([mouth - _ABOVE_MOUTH * down, down / 1j], axis=1)
    return squares


class Steadier:
    """Moves a square with the eyes and nose, through an unbroken run of frames.

    Following alone would drift, so the square is also drawn slowly to where the detector has it.

    Attributes:
        square: Where to crop the latest frame, for `crop_upright`.
        crop: That crop, uint8 ``(PIXELS, PIXELS)``.
    """

    def __init__(self, frame: np.ndarray, detected: np.ndarray, rate: Fraction) -> None:
        self._pull = 1 - math.exp(-1 / (_RETURN_SECONDS * rate))
        self._step = 0j
        self.square, self.crop = detected, crop_upright(frame, detected, PIXELS)

    def follow(self, frame: np.ndarray, detected: np.ndarray) -> np.ndarray:
        """Go on to the next frame. Returns the square as the head alone has moved it."""
        # Expecting the last step again keeps a fast head within the flow's reach.
        centre, edge = expected = self.square + np.array([self._step, 0])
        motion = _head_motion(self.crop, crop_upright(frame, expected, PIXELS))
        gain, shift = motion or (1, 0)
        carried = np.array([centre + edge * shift, edge * gain])
        self._step = _MOMENTUM * (carried[0] - self.square[0]) if motion else 0
        stray = np.abs(detected - carried).max() / abs(detected[1])
        self.square = carried + (detected - carried) * max(
            self._pull, 1 - _MAX_STRAY / (stray + 1e-9)
        )
        self.crop = crop_upright(frame, self.square, PIXELS)
        return carried


def _head_motion(before: np.ndarray, after: np.ndarray) -> tuple[complex, complex] | None:
    """The ``gain * point + shift`` that most rigid points follow. A blink or a hand is outvoted."""
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, _RIGID_PIXELS, _RIGID_PIXELS.copy(), winSize=(11, 11), maxLevel=1
    )
    targets = _RIGID + (moved - _RIGID_PIXELS).view(np.complex64)[:, 0] / PIXELS
    usable = weights = found[:, 0].astype(float)
    if usable.sum() < 4:
        return None
    terms = np.array([*_RIGID_TERMS, targets, _RIGID.conj() * targets])
    for rounds_left in (2, 1, 0):
        total, *sums = (terms @ weights).tolist()
        middle, spread, target, product = (each / total for each in sums)
        gain = (product - middle.conjugate() * target) / (spread - abs(middle) ** 2 + 1e-12)
        shift = target - gain * middle
        if rounds_left:
            errors = np.abs(gain * _RIGID + shift - targets)
            weights = usable / (1 + (errors / (weights @ errors / total.real + 1e-4)) ** 2)
    return (gain, shift) if abs(gain - 1) < 0.2 else None
