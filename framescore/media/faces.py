"""Find everyone's face in a video."""

import pickle
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import av
import numpy as np

from framescore.files import atomic, content_hash
from framescore.media.face_detector import CENTRE, COLUMNS, FaceDetector, squares_around
from framescore.media.face_tracking import FOLLOW_BACK_SECONDS, LOOK_SECONDS, ShotTracker, Track
from framescore.media.video import CutDetector, Video
from framescore.progress import track

MAX_BRIDGED_SECONDS = 1.0
"""A face that goes undetected for longer is absent. It keeps its id all the same."""
_MEMO_BYTES = 32e6  # a face takes about 1 MB an hour
_MAX_WAITING_BYTES = 256e6  # enough for 1080p


@dataclass(frozen=True, eq=False)
class Face:
    """One person within one shot.

    Attributes:
        numbers: ``(looks,)`` the stored frames in which they were detected, increasing.
        detections: Complex ``(looks, COLUMNS)``, as `face_detector` lays them out.
    """

    numbers: np.ndarray
    detections: np.ndarray

    @classmethod
    def of(cls, track: Track, numbers: Iterable[int]) -> "Face":
        """A track's detections among these stored frames."""
        own = sorted(number for number in numbers if number in track.faces)
        return cls(np.array(own), np.array([track.faces[n] for n in own], np.complex64))

    def frames(self, video: Video) -> tuple[np.ndarray, np.ndarray]:
        """Every stored frame that shows the face, and its interpolated detection there."""
        numbers = np.arange(self.numbers[0], self.numbers[-1] + 1)
        after = np.searchsorted(self.numbers, numbers)
        waits = np.diff(video.timestamps[self.numbers], prepend=0)[after]
        numbers = numbers[(self.numbers[after] == numbers) | (waits <= MAX_BRIDGED_SECONDS + 0.1)]
        columns = [np.interp(numbers, self.numbers, column) for column in self.detections.T]
        return numbers, np.stack(columns, axis=1)

    def at(self, video: Video, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices of those of some stored frames that show the face, and its detections."""
        shown, detections = self.frames(video)
        indices = np.flatnonzero(np.isin(numbers, shown))
        return indices, detections[np.searchsorted(shown, numbers[indices])]


class VideoMemo:
    """What was last worked out about videos, by their content. The oldest go to bound its size."""

    def __init__(self) -> None:
        self._entries: dict[tuple[Path, str], tuple[Any, int]] = {}
        self._bytes = 0

    def get(self, path: Path) -> Any:
        return self._entries.get((path.resolve(), content_hash(path)), [None])[0]

    def put(self, path: Path, value: Any) -> None:
        if self.get(path) is None:
            size = 2000 + len(pickle.dumps(value))  # with about what its key and objects take
            self._entries[path.resolve(), content_hash(path)] = value, size
            self._bytes += size
        while self._bytes > _MEMO_BYTES and len(self._entries) > 1:
            self._bytes -= self._entries.pop(next(iter(self._entries)))[1]


_FOUND = VideoMemo()


def find_faces(path: Path) -> dict[str, Face]:
    """Each face by its id: from 1, shot by shot, in order of appearance and then from the left."""
    if _FOUND.get(path := Path(path)) is None:
        deque(FaceSearch(Video.open(path)).decode(), maxlen=0)
    return _FOUND.get(path)


class FaceSearch:
    """One search of a video, whose frames can be used meanwhile. `find_faces` keeps the result.

    Attributes:
        ids: The id of each track that has proved to be a person, once its shot is over.
    """

    def __init__(self, video: Video) -> None:
        self._video = video
        self._tracks: list[Track] = []
        self.ids: dict[int, str] = {}

    def decode(self) -> Iterator[tuple[int, av.VideoFrame]]:
        """`Video.decode`, searching as it goes."""
        video, detector, cuts = self._video, FaceDetector(), CutDetector()
        tracker, due = ShotTracker(detector), -np.inf
        faces: dict[str, Face] = {}
        frames = track(video.decode(), f"Finding faces in {video.path.name}", len(video.timestamps))
        marked: Iterator[tuple[int, Any, bool]] = (
            (number, frame, cuts.is_cut(video.picture(frame, "luma"))) for number, frame in frames
        )
        end: tuple[int, Any, bool] = (0, None, True)
        for (number, frame, _), (*_, is_last) in pairwise(chain(marked, [end])):
            if (seconds := video.timestamps[number]) >= due or is_last:
                tracker.push(number, seconds, partial(video.picture, frame, "bgr24"), is_last)
                due = seconds + LOOK_SECONDS - 1e-3
                self._tracks = [
                    *(t for t in self._tracks if 0 < seconds - t.seconds < 3 * FOLLOW_BACK_SECONDS),
                    *(t for t in tracker.tracks if t.seconds == seconds),
                ]
            if is_last:
                found = [(Face.of(each, each.faces), each) for each in tracker.people()]
                found.sort(
                    key=lambda pair: (pair[0].numbers[0], pair[0].detections[0, CENTRE].real)
                )
                for face, each in found:
                    faces[key := str(len(faces) + 1)] = face
                    self.ids[each.serial] = key
                tracker, due = ShotTracker(detector), -np.inf
            yield number, frame
        _FOUND.put(video.path, faces)

    def pictures(self, rate: Fraction, seconds: Fraction) -> Iterator[np.ndarray | None]:
        """`Video.frames` as luma, each once the faces of the next ``seconds`` are known.

        The frames wait in memory for that, or are decoded a second time if they are too large.
        """
        video, count = self._video, round((FOLLOW_BACK_SECONDS + seconds) * rate)
        fits = count * video.width * video.height <= _MAX_WAITING_BYTES
        waiting: deque[np.ndarray | None] = deque()
        again, stored = video.frames(rate, "luma"), self.decode()
        for picture in video.frames(rate, "luma", stored):
            waiting.append(picture.copy() if fits and picture is not None else None)
            if len(waiting) > count:
                picture = waiting.popleft()
                yield picture if fits else next(again)
        deque(stored, maxlen=0)
        yield from waiting if fits else again

    def recent(self, numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each lately seen track's serial, and its detection or NaN in these stored frames."""
        margin = round(2 * MAX_BRIDGED_SECONDS * self._video.rate)
        shown = numbers[numbers >= 0]
        for each in self._tracks if len(shown) else ():
            face = Face.of(each, range(shown[0] - margin, shown[-1] + margin))
            if len(face.numbers):
                indices, detections = face.at(self._video, numbers)
                own = np.full((len(numbers), COLUMNS), np.nan, np.complex64)
                own[indices] = detections
                yield each.serial, own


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
