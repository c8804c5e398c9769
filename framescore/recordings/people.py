"""Which person of a video a recording is about, and where they are in each frame."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from framescore.errors import InputError, listing
from framescore.media.boxes import Boxes, steady_windows
from framescore.media.face_detector import CENTRE, COLUMNS, face_filling, side_of, squares_around
from framescore.media.faces import MAX_BRIDGED_SECONDS, Face, find_faces
from framescore.media.video import Video
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.role_files import RoleFile

NO_FACE = "no face in view"


class VideoSource(Source):
    """The base of sources that watch people in a ``video``. A subclass gives ``read_shared``.

    Its setting ``find_faces`` says whether faces are found. If so, a recording is about the face in
    its box, or else the face whose id is the video's key, or else the only face. If not, it is
    about its box, or else the whole frame.
    """

    find_faces: bool
    roles: tuple[str, ...] = ("video",)
    optional_roles: tuple[str, ...] = ("boxes",)

    def read(self, recording: Recording) -> Iterator[Any]:
        return (chunk for _, chunk in self.read_shared([recording]))

    def finds_people(self, recording: Recording) -> bool:
        return self.find_faces and [file.role for file in self.files(recording)] == ["video"]

    def parts(self, recording: Recording) -> list[Recording]:
        return people_in(recording, self.find_faces)


def people_in(recording: Recording, finds_faces: bool) -> list[Recording]:
    """One recording for each id among the boxes or else the faces, unless this one names an id."""
    if boxes := recording.files.get("boxes"):
        keys = [] if boxes.key else Boxes.read(boxes.path).people
        return [recording.part("boxes", key) for key in keys] if len(keys) > 1 else [recording]
    video = recording.files["video"]
    keys = list(find_faces(video.path)) if finds_faces and video.key is None else []
    return [recording.part("video", key) for key in keys] or [recording]


def box_windows(
    recordings: Sequence[Recording], video: Video, rate: Fraction
) -> list[np.ndarray | None]:
    """Each recording's `Boxes.windows`, or None if it has no boxes. A file is read once."""
    files = [recording.files.get("boxes") for recording in recordings]
    boxes = {path: Boxes.read(path) for path in {file.path for file in files if file}}
    return [
        boxes[file.path].on_video_clock(file, each.files["video"]).windows(file.key, video, rate)
        if file
        else None
        for file, each in zip(files, recordings, strict=True)
    ]


def own_faces(
    recordings: Sequence[Recording], video: Video, rate: Fraction, finds_faces: bool = True
) -> Iterator[np.ndarray]:
    """Each recording's detection in each of ``video.frames(rate)``, ``(frames, COLUMNS)``.

    It is NaN where they are absent, and for one frame where their face changes, as at a cut.
    Without ``finds_faces``, a frontal face is taken to fill the box or the frame.
    """
    if finds_faces:
        return (own for own, _ in identified_faces(recordings, video, rate))
    whole = _whole(video, len(video.frame_numbers(rate)))
    return (face_filling(whole if w is None else w) for w in box_windows(recordings, video, rate))


def identified_faces(
    recordings: Sequence[Recording], video: Video, rate: Fraction
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """`own_faces`, each with the face's id in each frame as a number, or 0 for none."""
    numbers, windows = video.frame_numbers(rate), box_windows(recordings, video, rate)
    for recording, own in zip(recordings, windows, strict=True):
        faces = _named(recording.files["video"], video) if own is None else find_faces(video.path)
        yield _follow(faces, own, video, numbers)


def shown_boxes(
    recordings: Sequence[Recording], video: Video, finds_faces: bool
) -> Iterator[np.ndarray]:
    """Where each recording's person is in each of ``video.frames()``, ``(frames, 4)``."""
    if finds_faces:
        return map(squares_around, own_faces(recordings, video, video.rate))
    whole = _whole(video, len(video.frame_numbers()))
    return (whole if own is None else own for own in box_windows(recordings, video, video.rate))


def _whole(video: Video, frames: int) -> np.ndarray:
    return np.tile([0.0, 0, video.width, video.height], (frames, 1))


def face_windows(detections: np.ndarray, video: Video, rate: Fraction) -> np.ndarray:
    """As `Boxes.windows`, around one of `own_faces`."""
    return steady_windows(squares_around(detections).astype(float), video, rate)


def _follow(
    faces: Mapping[str, Face], windows: np.ndarray | None, video: Video, numbers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """In each of these stored frames, the face that best fits the window, or else the largest."""
    own = np.full((len(numbers), COLUMNS), np.nan, np.complex64)
    misfits, owners = np.full(len(numbers), np.inf), np.zeros(len(numbers), int)
    for key, face in faces.items():
        at, detections = face.at(video, numbers)
        misfit = -side_of(detections) if windows is None else _misfit(detections, windows[at])
        is_better = misfit < misfits[at]
        at = at[is_better]
        own[at], misfits[at], owners[at] = detections[is_better], misfit[is_better], int(key)
    owners[:-1][np.diff(owners).astype(bool) & (owners[1:] > 0)] = 0
    own[owners == 0] = np.nan
    return own, owners


def _named(file: RoleFile, video: Video) -> dict[str, Face]:
    faces = find_faces(video.path)
    if file.key is not None and file.key in faces:
        return {file.key: faces[file.key]}
    if file.key is None:
        counts = np.bincount(
            np.concatenate([[0], *(f.frames(video)[0] + 1 for f in faces.values())])
        )
        if (counts > 1).sum() <= min(MAX_BRIDGED_SECONDS * video.rate, len(video.timestamps) / 10):
            return faces
    problem = "several faces at once" if file.key is None else f"no face {file.key}"
    raise InputError(
        f"{file.path}: {problem} (the ids are {listing(faces) or 'none'}). See who is who with "
        f"`framescore extract faces`, and name one {file.key_remedy}."
    )


def _misfit(detections: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """How far a face is from where a head would be in a box of a face or a body; NaN outside it."""
    left, top, width, height = windows.T
    x, y = detections[:, CENTRE].real - left, detections[:, CENTRE].imag - top
    is_inside = (x > 0) & (x < width) & (y > 0) & (y < height)
    head = np.minimum(width, height) / 2
    return np.where(is_inside, np.hypot(x - width / 2, y - head) / side_of(detections), np.nan)
