"""Find everyone's face in a video."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from framescore.files import atomic, content_hash
from framescore.media.face_detector import CENTRE, FaceDetector, squares_around
from framescore.media.face_tracking import LOOK_SECONDS, ShotTracker
from framescore.media.video import CutDetector, Video
from framescore.progress import track

MAX_BRIDGED_SECONDS = 1.0
"""A face that goes undetected for longer is absent. It keeps its id all the same."""
_REMEMBERED_VIDEOS = 10_000  # a face takes 2 MB an hour


@dataclass(frozen=True, eq=False)
class Face:
    """One person within one shot.

    Attributes:
        numbers: ``(looks,)`` the stored frames in which they were detected, increasing.
        detections: Complex ``(looks, COLUMNS)``, as `face_detector` lays them out.
    """

    numbers: np.ndarray
    detections: np.ndarray

    def frames(self, video: Video) -> tuple[np.ndarray, np.ndarray]:
        """Every stored frame that shows the face, and its interpolated detection there."""
        numbers = np.arange(self.numbers[0], self.numbers[-1] + 1)
        after = np.searchsorted(self.numbers, numbers)
        waits = np.diff(video.timestamps[self.numbers], prepend=0)[after]
        numbers = numbers[(self.numbers[after] == numbers) | (waits <= MAX_BRIDGED_SECONDS + 0.1)]
        columns = [np.interp(numbers, self.numbers, column) for column in self.detections.T]
        return numbers, np.stack(columns, axis=1)


def find_faces(path: Path) -> dict[str, Face]:
    """Each face by its id: from 1, shot by shot, in order of appearance and then from the left.

    A process searches each video once.
    """
    return _find(Path(path).resolve(), content_hash(Path(path)))


@lru_cache(_REMEMBERED_VIDEOS)
def _find(path: Path, content: str) -> dict[str, Face]:
    faces = []
    for shot in _shots(Video.open(path)):
        numbers = [sorted(person) for person in shot]
        found = [
            Face(np.array(own), np.array([person[n] for n in own], np.complex64))
            for own, person in zip(numbers, shot, strict=True)
        ]
        faces += sorted(found, key=lambda f: (f.numbers[0], f.detections[0, CENTRE].real))
    return {str(index): face for index, face in enumerate(faces, start=1)}


def _shots(video: Video) -> Iterator[list[dict[int, np.ndarray]]]:
    detector, cuts = FaceDetector(), CutDetector()
    tracker, due = ShotTracker(detector), -np.inf
    frames = track(video.decode(), f"Finding faces in {video.path.name}", len(video.timestamps))
    marked: Iterator[tuple[int, Any, bool]] = (
        (number, frame, cuts.is_cut(video.picture(frame, "luma"))) for number, frame in frames
    )
    end: tuple[int, Any, bool] = (0, None, True)
    for (number, frame, _), (*_, is_last) in pairwise(chain(marked, [end])):
        if (seconds := video.timestamps[number]) >= due or is_last:
            tracker.push(number, seconds, partial(video.picture, frame, "bgr24"), is_last)
            due = seconds + LOOK_SECONDS - 1e-3
        if is_last:
            yield tracker.people()
            tracker, due = ShotTracker(detector), -np.inf


def write_boxes(path: Path, video_path: Path) -> None:
    """Write a square around each of a video's faces as MOT text, whose first frame is 1."""
    video, rows = Video.open(video_path), [np.empty((0, 6), np.float32)]
    for key, face in find_faces(video_path).items():
        numbers, detections = face.frames(video)
        rows.append(
            np.column_stack(
                [numbers + 1, np.full(len(numbers), int(key)), squares_around(detections)]
            )
        )
    boxes = np.concatenate(rows)
    with atomic(path) as temporary:
        order = np.argsort(boxes[:, 0], kind="stable")
        np.savetxt(temporary, boxes[order], "%d,%d,%.1f,%.1f,%.1f,%.1f,1,-1,-1,-1")
