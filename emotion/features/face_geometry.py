"""The shape of a face and its movement, from a table of landmarks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from emotion.features import face_shape
from emotion.features.landmarks import CHUNK_FRAMES, chunks, read_landmarks, split_by_face
from emotion.features.windows import deltas
from framescore.errors import InputError
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.resample import hold_missing, resample
from framescore.stream import Stream

NAMES = (
    *face_shape.OFFSET_NAMES,
    *(f"{name}_delta" for name in face_shape.OFFSET_NAMES),
    *face_shape.SHAPE_NAMES,
)


@dataclass(frozen=True)
class FaceGeometry(Source):
    """316 values that do not change when a face moves, grows or rolls in the picture.

    They are 98 offsets from a mean shape, their change a second, 71 distances and angles, and 49
    distances from the middle of the face. Frames with no face are missing.

    Args:
        rate_hz: Frames a second.
    """

    rate_hz: float = 25

    roles = ("landmarks",)

    def __post_init__(self) -> None:
        if not 0 < self.rate_hz <= 1000:
            raise InputError(f"FaceGeometry: rate_hz is {self.rate_hz}, expected up to 1000.")

    def read(self, recording: Recording) -> Iterator[Stream]:
        points = read_landmarks(recording.files["landmarks"])
        aligned = map(face_shape.align, chunks(points.values))
        offsets = np.vstack([face_shape.offsets(some).astype(np.float32) for some in aligned])
        moved = resample(replace(points, values=offsets, names=()), self.rate_hz)
        speeds = deltas(hold_missing(moved.values)) * np.float32(moved.rate)
        for first in range(0, len(moved), CHUNK_FRAMES):
            chunk = moved.cut(first, first + CHUNK_FRAMES)
            x, y = np.hsplit(chunk.values, 2)
            measures = face_shape.shape_measures(face_shape.MEAN_SHAPE + x + 1j * y)
            parts = [chunk.values, speeds[first : first + CHUNK_FRAMES], measures]
            values = np.hstack(parts, dtype=np.float32)
            values[~chunk.valid] = np.nan
            yield replace(chunk, values=values, names=NAMES)

    def parts(self, recording: Recording) -> list[Recording]:
        return split_by_face(recording)
