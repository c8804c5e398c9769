"""Simulated faces: coloured, freckled discs with a mouth, on a grey wall."""

import cv2
import numpy as np

from framescore.media.video import write_video

RED, GREEN, BLUE = (220, 90, 70), (80, 200, 80), (80, 110, 230)
_LANDMARKS = np.array([[-0.17, -0.12], [0.17, -0.12], [0, 0.08], [-0.14, 0.25], [0.14, 0.25]])
_FRECKLES = cv2.resize(np.random.default_rng(0).uniform(0.6, 1.1, (14, 14)), (128, 128))


def face(colour, opening=0.0):
    """RGBA ``(128, 128, 4)``, with a mouth that is open by this share of its most."""
    y, x = np.mgrid[:128, :128] / 128 - 0.5
    lips = np.clip((np.hypot(x / 0.15, (y - 0.25) / (0.02 + 0.06 * opening)) - 0.7) * 2, 0.45, 1)
    return np.dstack([(_FRECKLES * lips)[..., None] * colour, np.hypot(x, y) < 0.5]).astype("f4")


def film(path, people, frames, rate=25, size=(320, 180), wall=lambda frame: 110):
    """``people(frame)`` lists ``(colour, x, y, height[, opening])``, from the back to the front."""

    def pictures():
        for number in range(frames):
            picture = np.full((size[1], size[0], 3), wall(number), np.float32)
            for colour, x, y, height, *opening in people(number):
                place = np.array([[1, 0, -64], [0, 1, -64]]) * height / 128
                place[:, 2] += x, y
                layer = cv2.warpAffine(face(colour, *opening), place, size)
                picture += layer[..., 3:] * (layer[..., :3] - picture)
            yield picture.astype(np.uint8)

    write_video(path, pictures(), rate)
    return path


def detect_discs(_detector, picture):
    """YuNet's rows for each whole disc that is at least 10 pixels high."""
    is_coloured = np.ptp(picture, axis=2) > 25
    rows = []
    for channel in range(3):
        mask = is_coloured & (picture.argmax(axis=2) == channel)
        for left, top, width, height, area in cv2.connectedComponentsWithStats(mask.view("u1"))[2][
            1:
        ]:
            if height >= 10 and area > 0.65 * max(width, height) ** 2:
                points = [left + width / 2, top + height / 2] + height * _LANDMARKS
                rows.append([left, top, width, height, *points.ravel(), 0.9])
    return np.reshape(rows, (-1, 15)).astype(float)
