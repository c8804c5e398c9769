"""Simulate a face whose smile follows valence, as a small video and a tracker's landmark table.

The face in the video and the smile that the tracker reports each stray from the felt valence in
their own way, so that appearance and geometry make independent errors.
"""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from emotion.demo.noise import slow_noise
from emotion.features.face_shape import INNER_OF_68, MEAN_SHAPE, Points
from framescore.media.video import write_video

FRAME_RATE_HZ = 25
FRAME_PIXELS = 80
LOST_SECONDS = 3

_CANVAS_PIXELS = 96
_CANVAS_GAIN, _CANVAS_SHIFT = 40, 48 + 34j  # from the mean shape's units to the canvas
_SMILES = np.linspace(-1.6, 1.6, 65)
_JAW = 0.1j + 0.82 * np.cos(np.linspace(np.pi, 0, 17)) + 1.15j * np.sin(np.linspace(np.pi, 0, 17))


def write(
    landmarks_path: Path,
    video_path: Path,
    arousal: NDArray,
    valence: NDArray,
    rate_hz: float,
    rng: np.random.Generator,
) -> None:
    """Write one person's landmark table, in OpenFace's layout, and the MP4 that it belongs to.

    The face is out of view for one stretch of 3 s, or a tenth of a shorter recording.

    Args:
        arousal, valence: ``(frames,)`` what the person feels, in [-1, 1], at `rate_hz`.
    """
    frames = round(len(valence) / rate_hz * FRAME_RATE_HZ)
    times = np.arange(frames) / FRAME_RATE_HZ

    def wander() -> NDArray:
        return slow_noise(frames, FRAME_RATE_HZ, rng)

    def shown(felt: NDArray, error: float) -> NDArray:
        return np.interp(times, np.arange(len(felt)) / rate_hz, felt) + error * wander()

    neutral = MEAN_SHAPE.real * rng.uniform(0.95, 1.05) + 1j * MEAN_SHAPE.imag
    neutral += _scatter(0.006, (49,), rng)
    gain = FRAME_PIXELS * rng.uniform(0.36, 0.42) * np.exp(0.02 * wander() + 0.06j * wander())
    shift = FRAME_PIXELS * (0.5 + 0.38j + 0.025 * (wander() + 1j * wander()))
    lost_frames = min(LOST_SECONDS * FRAME_RATE_HZ, frames // 10)
    seen = np.ones(frames, bool)
    seen[rng.integers(frames - lost_frames) + np.arange(lost_frames)] = False

    tracked = _with_jaw(_express(neutral, shown(valence, 0.3), shown(arousal, 0.8)))
    points = gain[:, None] * tracked + shift[:, None] + _scatter(0.08, tracked.shape, rng)
    _write_landmarks(landmarks_path, times, points, seen)
    pictures = _film(neutral, shown(valence, 0.3), gain, shift, seen, rng)
    write_video(video_path, pictures, FRAME_RATE_HZ)


def _scatter(spread: float, shape: tuple[int, ...], rng: np.random.Generator) -> Points:
    return rng.normal(0, spread, shape) + 1j * rng.normal(0, spread, shape)


def _express(neutral: Points, smile: NDArray, alertness: NDArray) -> Points:
    """Faces ``(frames, 49)`` with the mouth's corners and the brows raised or lowered."""
    smiling, alert = np.zeros((2, 49), complex)
    across = MEAN_SHAPE[31:].real / MEAN_SHAPE[37].real
    smiling[31:] = 0.06 * across - 0.08j * across**2
    alert[:10] = -0.04j
    alert[[20, 21, 26, 27]] = -0.012j
    return neutral + smile[:, None] * smiling + alertness[:, None] * alert


def _with_jaw(inner: Points) -> Points:
    points = np.empty((len(inner), 68), complex)
    points[:, :17], points[:, INNER_OF_68] = _JAW, inner
    points[:, [60, 64]] = 0.8 * inner[:, [31, 37]] + 0.2 * inner[:, [44]]
    return points


def _write_landmarks(path: Path, times: NDArray, points: Points, seen: NDArray) -> None:
    columns = {
        "frame": np.arange(len(times)) + 1,
        " timestamp": times,
        " success": seen.astype(int),
    }
    for axis, values in (("x", points.real), ("y", points.imag)):
        columns |= {f" {axis}_{point}": values[:, point].round(2) for point in range(68)}
    pd.DataFrame(columns).to_csv(path, index=False)


def _film(
    neutral: Points,
    smile: NDArray,
    gain: Points,
    shift: Points,
    seen: NDArray,
    rng: np.random.Generator,
) -> Iterator[NDArray]:
    """Yield frames: each is the nearest of a few drawn expressions, moved into place."""
    size = (FRAME_PIXELS, FRAME_PIXELS)
    tone, wall = rng.uniform(140, 200), rng.uniform(40, 90)
    pores = cv2.GaussianBlur(rng.normal(0, 8, (_CANVAS_PIXELS, _CANVAS_PIXELS)), (0, 0), 1.5)
    faces = _express(neutral, _SMILES, np.zeros(len(_SMILES)))
    drawings = [_draw(*each, tone, wall) + pores for each in zip(faces, _SMILES, strict=True)]
    nearest = np.abs(smile[:, None] - _SMILES).argmin(axis=1)
    for frame, scale in enumerate(gain / _CANVAS_GAIN):
        origin = shift[frame] - scale * _CANVAS_SHIFT
        place = np.array(
            [[scale.real, -scale.imag, origin.real], [scale.imag, scale.real, origin.imag]]
        )
        picture = cv2.warpAffine(drawings[nearest[frame]], place, size, borderValue=wall)
        grain = 3 * rng.random(size, np.float32)
        yield cv2.convertScaleAbs((picture if seen[frame] else wall) + grain)


def _draw(face: Points, smile: float, tone: float, wall: float) -> NDArray[np.uint8]:
    canvas = np.full((_CANVAS_PIXELS, _CANVAS_PIXELS), wall, np.uint8)

    def pixels(points: Points) -> list[NDArray[np.int32]]:
        placed = 16 * (points * _CANVAS_GAIN + _CANVAS_SHIFT)  # OpenCV's 4 fractional bits
        return [np.stack([placed.real, placed.imag], axis=1).round().astype(np.int32)]

    def fill(points: Points, shade: float) -> None:
        cv2.fillPoly(canvas, pixels(points), (shade * tone,), cv2.LINE_AA, shift=4)

    def stroke(points: Points, shade: float) -> None:
        cv2.polylines(canvas, pixels(points), False, (shade * tone,), 2, cv2.LINE_AA, shift=4)

    fill(np.concatenate([_JAW, _JAW.real[::-1] - 0.6j * _JAW.imag]), 1)
    for part, shade in ((face[19:25], 0.2), (face[25:31], 0.2), (face[31:43], 0.5)):
        fill(part, shade)
    for part, shade in ((face[:5], 0.3), (face[5:10], 0.3), (face[10:14], 0.8), (face[14:19], 0.6)):
        stroke(part, shade)
    # A smile deepens the folds beside the nose, and a frown those between the brows.
    for side, wing, corner, brow in ((-1, 14, 31, 4), (1, 18, 37, 5)):
        stroke(face[[wing, corner]] + 0.1 * side, 0.75 - 0.15 * smile)
        stroke(face[brow] - 0.05 * side + np.array([0, -0.2j]), 0.75 + 0.15 * smile)
    return cv2.GaussianBlur(canvas, (0, 0), 0.8).astype(np.uint8)
