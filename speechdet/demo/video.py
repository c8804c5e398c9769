"""A simulated video of one person, who gestures and nods more while speaking, but not only then."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from framescore.media.video import write_video
from framescore.stream import fraction

SIDE_PIXELS = 100
_SUBPIXEL_BITS = 4


def write(path: Path, speaking: np.ndarray, rate_hz: float, rng: np.random.Generator) -> None:
    """Write a 100x100 MP4 with a frame for each value of the bool array ``speaking``."""
    frames = _draw(*_movements(np.asarray(speaking, bool), float(rate_hz), rng), rng)
    write_video(path, frames, fraction(rate_hz))


def _movements(
    speaking: np.ndarray, rate_hz: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Offsets in pixels: body ``(frames, 2)``, head ``(frames, 2)``, hands ``(frames, 2, 2)``."""
    count = len(speaking)

    def noise(seconds: float, *shape: int) -> np.ndarray:
        smooth = gaussian_filter1d(rng.normal(size=(count, *shape)), seconds * rate_hz, axis=0)
        return smooth / np.sqrt(np.mean(smooth**2))

    def bouts(share_speaking: float, share_silent: float) -> np.ndarray:
        """From 0 to 1: on for these shares of the time, in bouts of a second or two."""
        urge = noise(0.5)
        limit = np.quantile(urge, np.where(speaking, share_speaking, share_silent))
        return gaussian_filter1d((urge < limit).astype(float), 0.12 * rate_hz)[:, None]

    liveliness, tempo_seconds = rng.uniform(0.8, 1.25), rng.uniform(0.07, 0.11)
    gestures = bouts(0.62, 0.14)[:, None] * noise(tempo_seconds, 2, 2) * rng.uniform(3, 5, (2, 1))
    fidgets = bouts(0.15, 0.25)[:, None] * noise(0.25, 2, 2) * 3.5
    nods = bouts(0.5, 0.15) * noise(tempo_seconds, 2) * [1.0, 2.2]
    return noise(1.5, 2) * [1.5, 0.5], liveliness * nods, liveliness * (gestures + fidgets)


def _draw(
    body: np.ndarray, head: np.ndarray, hands: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    texture = cv2.GaussianBlur(rng.normal(size=(SIDE_PIXELS, SIDE_PIXELS)), (0, 0), 2)
    room = cv2.convertScaleAbs(rng.uniform(100, 140) + 60 * texture)
    skin, shirt, hair = rng.uniform(170, 230), rng.uniform(30, 75), rng.uniform(10, 60)
    chest = np.array([50.0, 72.0]) + rng.uniform(-4, 4, 2) + body
    build = rng.uniform(17, 22)
    sides = np.array([[-1, 1], [1, 1]])
    faces = chest + head + [0, -41]
    shoulders = chest[:, None] + sides * [build - 3, -18]
    elbows = shoulders + sides * [9, 20] + 0.3 * hands
    wrists = chest[:, None] + sides * [rng.uniform(10, 18), 4] + hands
    eyes = faces[:, None] + sides * [4.5, 0]
    for frame in range(len(body)):
        picture = room.copy()
        _oval(picture, chest[frame], (build, 30), shirt)
        _oval(picture, faces[frame] - [0, 3], (12, 12), hair)
        _oval(picture, faces[frame] + [0, 2], (10, 11), skin)
        for side in range(2):
            arm = np.array([shoulders[frame, side], elbows[frame, side], wrists[frame, side]])
            points = (arm * 2**_SUBPIXEL_BITS).astype(np.int32)
            cv2.polylines(picture, [points], False, shirt + 25, 6, cv2.LINE_AA, _SUBPIXEL_BITS)
            _oval(picture, wrists[frame, side], (4.5, 4.5), skin)
            _oval(picture, eyes[frame, side], (1.5, 1.5), hair)
        yield picture


def _oval(picture: np.ndarray, centre: np.ndarray, radii: tuple[float, float], grey: float) -> None:
    box = (centre.tolist(), (2 * radii[0], 2 * radii[1]), 0)
    cv2.ellipse(picture, box, grey, cv2.FILLED, cv2.LINE_AA)
