"""Follow faces through one shot, from a few pictures a second."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from framescore.media.face_detector import CENTRE, COLUMNS, SCORE, FaceDetector, side_of

LOOK_SECONDS = 0.2
"""How often known faces are looked at."""
_COARSE_SECONDS, _COARSE_PIXELS = 1.0, 320
_FINE_SECONDS, _FINE_PIXELS = 3.0, 640
_FINE_LEAST_SCALE = 0.5  # finds faces from about 20 pixels, below which a mouth cannot be seen
FOLLOW_BACK_SECONDS = _FINE_SECONDS + 2 * LOOK_SECONDS
"""How long after it comes into view a face may be found."""
_SEEK_SECONDS = 1.0  # a lost face is sought where it was for this long, and then left to scans
_MEMORY_SECONDS = 10.0
_MAX_REACH_SIDES = 3.0
_MAX_SIZE_RATIO = 1.8
_MAX_UNLIKENESS = 0.6
_START_SCORE, _SURE_SCORE = 0.7, 0.8
_LEAST_SECONDS = 0.5


class Look(NamedTuple):
    """A stored frame: its index, its time in seconds, and its uint8 BGR picture."""

    number: int
    seconds: float
    picture: np.ndarray


@dataclass(eq=False)
class Track:
    """One person's detections by frame index, and the state of the latest."""

    colours: np.ndarray
    seconds: float
    face: np.ndarray
    velocity: complex = 0
    faces: dict[int, np.ndarray] = field(default_factory=dict)
    serial: int = field(default_factory=count().__next__)

    def expected(self, seconds: float) -> complex:
        return self.face[CENTRE] + self.velocity * min(seconds - self.seconds, _SEEK_SECONDS)


class ShotTracker:
    """Gives each person in one shot a track.

    Searching a whole picture is slow, so it is done seldom, and a face that it turns up is followed
    back through the pictures since. In between, each face is detected only where it is expected.
    """

    def __init__(self, detector: FaceDetector) -> None:
        self._detector = detector
        self.tracks: list[Track] = []
        # Frames are kept as decoded: kept pictures would be larger, and fragment the heap.
        self._recent: deque[tuple[int, Callable[[], np.ndarray]]] = deque(
            maxlen=round(FOLLOW_BACK_SECONDS / LOOK_SECONDS)
        )
        self._coarse_seconds = self._fine_seconds = -np.inf
        self._looks = 0

    def push(
        self, number: int, seconds: float, picture: Callable[[], np.ndarray], is_last: bool
    ) -> None:
        """Take the next frame, with a function that gives its picture. The last is searched."""
        look = Look(number, seconds, picture())
        known = [t for t in self.tracks if look.seconds - t.seconds <= _MEMORY_SECONDS]
        sought = [t for t in known if look.seconds - t.seconds <= _SEEK_SECONDS]
        faces = np.empty((0, COLUMNS), complex)
        for track in sought:
            faces = self._add_close_up(
                faces, look.picture, track.expected(look.seconds), track.face
            )
        previous = self._recent[-1][0] if self._recent else None
        is_one_lost = len(faces) < sum(previous in track.faces for track in sought)
        for face in self._search(look, is_last, is_one_lost):
            if not _coincide(faces, face).any():
                faces = self._add_close_up(faces, look.picture, face[CENTRE], face)
        colours = [_colours(look.picture, face) for face in faces]
        owners = _assign(known, faces, colours, look.seconds)
        for index, face in enumerate(faces):
            if index in owners:
                self._extend(owners[index], look, face, colours[index])
            elif face[SCORE].real >= _START_SCORE:
                self.tracks.append(Track(colours[index], look.seconds, face))
                self._extend(self.tracks[-1], look, face, colours[index])
        self._recent.append((number, picture))
        self._looks += 1

    def people(self) -> list[Track]:
        """The tracks, without flickers and doubtful faces."""
        least = min(self._looks, int(_LEAST_SECONDS / LOOK_SECONDS) + 1)
        return [
            track
            for track in self.tracks
            if sum(face[SCORE].real >= _SURE_SCORE for face in track.faces.values()) >= least
        ]

    def _search(self, look: Look, is_last: bool, is_one_lost: bool) -> list[np.ndarray]:
        longest, scales = max(look.picture.shape), []
        if is_last or is_one_lost or look.seconds - self._coarse_seconds >= _COARSE_SECONDS:
            self._coarse_seconds = look.seconds
            scales.append(min(1, _COARSE_PIXELS / longest))
        if is_last or look.seconds - self._fine_seconds >= _FINE_SECONDS:
            self._fine_seconds = look.seconds
            scales.append(min(1, max(_FINE_LEAST_SCALE, _FINE_PIXELS / longest)))
        return [
            f for scale in sorted(set(scales)) for f in self._detector.scan(look.picture, scale)
        ]

    def _add_close_up(
        self, faces: np.ndarray, picture: np.ndarray, centre: complex, like: np.ndarray
    ) -> np.ndarray:
        """Add the face that is nearest a place, unless it is there already."""
        near = self._detector.close_up(picture, centre, float(side_of(like)))
        if not len(near):
            return faces
        face = near[np.abs(near[:, CENTRE] - centre).argmin()]
        return faces if _coincide(faces, face).any() else np.vstack([faces, face])

    def _extend(self, track: Track, look: Look, face: np.ndarray, colours: np.ndarray) -> None:
        if elapsed := look.seconds - track.seconds:
            track.velocity = (track.velocity + (face[CENTRE] - track.face[CENTRE]) / elapsed) / 2
        track.colours = 0.8 * track.colours + 0.2 * colours
        track.seconds, track.face, track.faces[look.number] = look.seconds, face, face
        for number, picture in reversed(self._recent):
            if number in track.faces:
                break
            others = [t.faces[number] for t in self.tracks if number in t.faces]
            faces = self._add_close_up(
                np.reshape(others, (-1, COLUMNS)), picture(), face[CENTRE], face
            )
            if len(faces) == len(others):
                break
            face = track.faces[number] = faces[-1]


def _coincide(faces: np.ndarray, face: np.ndarray) -> np.ndarray:
    """Which of ``faces`` are this face, detected again."""
    distances = np.abs(faces[:, CENTRE] - face[CENTRE])
    return distances < 0.35 * np.maximum(side_of(faces), side_of(face))


def _colours(picture: np.ndarray, face: np.ndarray) -> np.ndarray:
    """The share of each colour in the head and the chest below it. A turn changes it little."""
    side, centre = float(side_of(face)), face[CENTRE]
    left, top = max(0, int(centre.real - 0.4 * side)), max(0, int(centre.imag - 0.6 * side))
    step = int(side // 32) + 1
    region = picture[top : top + int(2 * side) : step, left : left + int(0.8 * side) + 1 : step]
    counts: np.ndarray = np.zeros((6, 6, 6), np.float32)
    if region.size:
        counts = cv2.calcHist(
            [np.ascontiguousarray(region)], [0, 1, 2], None, [6] * 3, [0, 256] * 3
        )
    return counts.ravel() / max(1, counts.sum())


def _assign(
    tracks: list[Track], faces: np.ndarray, colours: list[np.ndarray], seconds: float
) -> dict[int, Track]:
    """The track of each face that continues one, by place, size and colour."""
    impossible = 1e6
    costs = np.full((len(faces), len(tracks)), impossible)
    for column, track in enumerate(tracks if len(faces) else []):
        side, unseen = side_of(track.face), seconds - track.seconds
        places = np.array([[track.expected(seconds)], [track.face[CENTRE]]])
        distance = np.abs(faces[:, CENTRE] - places).min(axis=0) / side
        growth = np.abs(np.log(side_of(faces) / side))
        unlikeness = np.sqrt(np.maximum(0, 1 - np.sqrt(np.array(colours) * track.colours).sum(1)))
        fits = distance < min(1 + 3 * unseen, _MAX_REACH_SIDES)
        fits &= growth < np.log(_MAX_SIZE_RATIO)
        # A face that has just been seen in this place is the same, however the light has changed.
        fits &= (unlikeness < _MAX_UNLIKENESS) | ((distance < 0.5) & (unseen < 2 * LOOK_SECONDS))
        costs[fits, column] = (distance + growth + 3 * unlikeness + 0.3 * min(unseen, 1))[fits]
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    return {row: tracks[column] for row, column in pairs if costs[row, column] < impossible}
