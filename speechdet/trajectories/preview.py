"""A video of what was tracked: the scene with its crop windows, and each crop with its tracks."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from framescore.media.video import write_video
from speechdet.trajectories import layout
from speechdet.trajectories.scene import Scene

_HEIGHT = 600
_MAX_TILES = 16
_TILE_PIXELS_A_TRACK = 400
_TRAIL, _HEAD, _LABEL = (60, 255, 90), (255, 60, 60), (255, 220, 0)
_SUBPIXEL_BITS = 4


def positions(rows: np.ndarray) -> np.ndarray:
    """The points of tracks, ``(tracks, track_length + 1, 2)``, rebuilt from Wang's rows."""
    steps = rows[:, layout.HEADER : rows.shape[1] - layout.HISTOGRAMS]
    steps = (steps * rows[:, [layout.PATH_LENGTH]]).reshape(len(rows), steps.shape[1] // 2, 2)
    points = np.pad(np.cumsum(steps, axis=1), ((0, 0), (1, 0), (0, 0)))
    means = rows[:, None, [layout.MEAN_X, layout.MEAN_Y]]
    return points - points.mean(axis=1, keepdims=True) + means


def write_preview(
    path: Path, scene: Scene, names: Sequence[str], tracks: Sequence[np.ndarray]
) -> None:
    """Write an MP4 in which each track grows from its first point to its last.

    Args:
        names: One for each person in the scene.
        tracks: For each person, ``(tracks, values)`` Wang's rows.
    """
    write_video(path, _pictures(scene, names, tracks), scene.rate, crf=27)


def _pictures(
    scene: Scene, names: Sequence[str], tracks: Sequence[np.ndarray]
) -> Iterator[np.ndarray]:
    present = np.array(
        [np.ones(len(scene), bool) if w is None else ~np.isnan(w[:, 0]) for w in scene.windows]
    )
    tiles = int(np.clip(present.sum(axis=0).max(), 1, _MAX_TILES))
    grid_rows = math.ceil(math.sqrt(tiles))
    height = _HEIGHT // grid_rows
    width = max(round(height * size[1] / size[0]) for size in scene.sizes)
    has_boxes = any(windows is not None for windows in scene.windows)
    scene_width = round(_HEIGHT * scene.video.width / scene.video.height) if has_boxes else 0
    ends = [np.array(rows[:, layout.END_FRAME]) for rows in tracks]
    seats: list[int | None] = [None] * tiles
    for number, frame in enumerate(scene.frames("Drawing")):
        shape = (_HEIGHT, scene_width + width * math.ceil(tiles / grid_rows), 3)
        picture = np.zeros(shape, np.uint8)
        _update_seats(seats, np.flatnonzero(present[:, number]).tolist())
        if frame is not None and has_boxes:
            picture[:, :scene_width] = _draw_scene(frame, scene, number, names, scene_width)
        for seat, person in enumerate(seats):
            if person is not None and (view := scene.view(person, number, frame)) is not None:
                tile = _enlarge(view, (width, height))
                _draw_tracks(tile, view.shape, tracks[person], ends[person], number)
                _label(tile, names[person], (4, 16))
                top, left = seat % grid_rows * height, scene_width + seat // grid_rows * width
                picture[top : top + height, left : left + width] = tile
        yield picture


def _update_seats(seats: list[int | None], present: list[int]) -> None:
    """Each person keeps one tile for as long as they are in view."""
    arrivals = (person for person in present if person not in seats)
    for seat, person in enumerate(seats):
        if person not in present:
            seats[seat] = next(arrivals, None)


def _enlarge(grey: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.cvtColor(cv2.resize(grey, size), cv2.COLOR_GRAY2RGB)


def _label(picture: np.ndarray, text: str, corner: tuple[int, int]) -> None:
    cv2.putText(picture, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, _LABEL, 1, cv2.LINE_AA)


def _draw_scene(
    frame: np.ndarray, scene: Scene, number: int, names: Sequence[str], width: int
) -> np.ndarray:
    picture = _enlarge(frame, (width, _HEIGHT))
    for name, windows in zip(names, scene.windows, strict=True):
        if windows is not None and not np.isnan(windows[number, 0]):
            box = np.round(windows[number] * _HEIGHT / len(frame)).astype(int).tolist()
            cv2.rectangle(picture, box, _LABEL)
            _label(picture, name, (box[0] + 2, max(box[1] - 4, 16)))
    return picture


def _draw_tracks(
    tile: np.ndarray, size: tuple[int, ...], rows: np.ndarray, ends: np.ndarray, number: int
) -> None:
    length = (rows.shape[1] - layout.row_size(0)) // 2
    first, stop = np.searchsorted(ends, [number, number + length])
    # Too many tracks hide the person. Thinning by a power of two keeps the same ones on show.
    crowding = (stop - first) * _TILE_PIXELS_A_TRACK / (tile.shape[0] * tile.shape[1])
    every = 2 ** math.ceil(math.log2(max(crowding, 1)))
    shown = slice(first + -first % every, stop, every)
    zoom = np.array([tile.shape[1] / size[1], tile.shape[0] / size[0]])
    points = ((positions(rows[shown]) + 0.5) * zoom * 2**_SUBPIXEL_BITS).astype(np.int32)
    trails = [
        track[: number - int(end) + length + 1]
        for track, end in zip(points, ends[shown], strict=True)
    ]
    cv2.polylines(tile, trails, False, _TRAIL, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
    heads = [trail[[-1, -1]] for trail in trails]
    cv2.polylines(tile, heads, False, _HEAD, 2, cv2.LINE_8, _SUBPIXEL_BITS)
