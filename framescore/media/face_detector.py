"""Detect faces in one picture with YuNet (Wu, Peng and Yu, 2023)."""

import os
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from framescore.errors import InputError
from framescore.files import content_hash

REPOSITORY = "opencv/face_detection_yunet"
REVISION = "3cc26e7f1014a5ee5d74a42acee58bafc9d0a310"
FILE_NAME = "face_detection_yunet_2023mar.onnx"
SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"

# A detection is a row of seven points, x + iy in pixels, and the detector's confidence.
CENTRE, SIZE, EYES, NOSE, MOUTH, SCORE = 0, 1, slice(2, 4), 4, slice(5, 7), 7
COLUMNS = 8

_FRONTAL = np.array([0, 0, -0.17 - 0.12j, 0.17 - 0.12j, 0.08j, -0.14 + 0.25j, 0.14 + 0.25j, 0])
_MIN_SCORE = 0.5
_CLOSE_UP_PIXELS = 96
_CLOSE_UP_SIDES = 2.0


@cache
def pinned_file(repository: str, name: str, revision: str, sha256: str) -> Path:
    """A file from the folder that $FRAMESCORE_MODELS names, or else from the Hugging Face Hub."""
    address = f"https://huggingface.co/{repository}/resolve/{revision}/{name}"
    folder = os.environ.get("FRAMESCORE_MODELS")
    remedy = f"Download {address} into " + (folder or "a folder, and set FRAMESCORE_MODELS to it")
    if not folder or not (path := Path(folder, name)).is_file():
        from huggingface_hub import hf_hub_download  # slow to import

        try:
            path = Path(hf_hub_download(repository, name, revision=revision))
        except Exception as error:  # the Hub's client has no one base class for its failures
            raise InputError(
                f"{name}: could not be downloaded ({type(error).__name__}). {remedy}."
            ) from error
    if (found := content_hash(path)) != sha256:
        raise InputError(f"{path}: its SHA-256 is {found}, expected {sha256}. {remedy}.")
    return path


def side_of(faces: np.ndarray) -> np.ndarray:
    """The longer side of each detection's box, in pixels."""
    return np.maximum(faces[..., SIZE].real, faces[..., SIZE].imag)


def squares_around(faces: np.ndarray) -> np.ndarray:
    """Left, top, width and height of a square around each detection, ``(faces, 4)``."""
    side = side_of(faces)
    corner = faces[:, CENTRE] - side * (0.5 + 0.5j)
    return np.stack([corner.real, corner.imag, side, side], axis=1)


def face_filling(boxes: np.ndarray) -> np.ndarray:
    """The detection that an upright frontal face would give in each of ``(boxes, 4)``."""
    left, top, width, height = boxes.T[..., None]
    faces = left + width / 2 + 1j * (top + height / 2) + np.minimum(width, height) * _FRONTAL
    faces[:, [SIZE]], faces[:, SCORE] = np.minimum(width, height) * (0.75 + 1j), 1
    return faces


class FaceDetector:
    """Finds faces in uint8 BGR pictures, as complex ``(faces, COLUMNS)``. Not thread-safe."""

    def __init__(self) -> None:
        self._path = str(pinned_file(REPOSITORY, FILE_NAME, REVISION, SHA256))
        self._networks: dict[tuple[int, int], cv2.FaceDetectorYN] = {}

    def scan(self, picture: np.ndarray, scale: float) -> np.ndarray:
        """Every face that is from about 10 to 300 pixels high once the picture is scaled."""
        return _placed(self._detect(_scaled(picture, scale)), scale, 0)

    def close_up(self, picture: np.ndarray, centre: complex, side: float) -> np.ndarray:
        """The faces around one place, seen at the size at which landmarks are best."""
        reach = max(2, round(_CLOSE_UP_SIDES * side / 2))
        left, top = round(centre.real) - reach, round(centre.imag) - reach
        x, y = max(left, 0), max(top, 0)
        region = picture[y : max(top + 2 * reach, 0), x : max(left + 2 * reach, 0)]
        scale = _CLOSE_UP_PIXELS / (2 * reach)
        if min(region.shape[:2]) * scale < 8:
            return np.empty((0, COLUMNS), complex)
        patch = np.zeros((_CLOSE_UP_PIXELS, _CLOSE_UP_PIXELS, 3), np.uint8)
        small = _scaled(region, scale)
        patch[: small.shape[0], : small.shape[1]] = small
        return _placed(self._detect(patch), scale, complex(x, y))

    def _detect(self, picture: np.ndarray) -> np.ndarray:
        size = picture.shape[1], picture.shape[0]
        if size not in self._networks:  # changing a network's size costs more than running it
            # OpenCV 5 warns of a setting that this class passes to it.
            level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
            self._networks[size] = cv2.FaceDetectorYN.create(self._path, "", size, _MIN_SCORE)
            cv2.utils.logging.setLogLevel(level)
        rows = self._networks[size].detect(picture)[1]
        return np.empty((0, 15)) if rows is None else rows.astype(np.float64)


def _scaled(picture: np.ndarray, scale: float) -> np.ndarray:
    # Halving is OpenCV's fast way to average, and after it interpolation does not alias.
    while scale <= 0.5 and min(picture.shape[:2]) > 1:
        even = picture[: picture.shape[0] // 2 * 2, : picture.shape[1] // 2 * 2]
        picture = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        scale *= 2
    return cv2.resize(picture, None, fx=scale, fy=scale)


def _placed(rows: np.ndarray, scale: float, origin: complex) -> np.ndarray:
    points = (rows[:, 0:14:2] + 1j * rows[:, 1:14:2]) / scale
    points[:, CENTRE] += points[:, SIZE] / 2
    points[:, np.arange(SCORE) != SIZE] += origin
    return np.hstack([points, rows[:, 14:]])
