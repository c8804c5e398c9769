"""Read one face's 49 points from a landmark table, such as OpenFace's."""

import re
from dataclasses import replace

import numpy as np

from emotion.features.face_shape import INNER_OF_68, MEAN_SHAPE, align
from framescore.errors import InputError, listing
from framescore.recordings.recording import Recording
from framescore.role_files import RoleFile
from framescore.stream import Stream
from framescore.tables.reading import join_blocks
from framescore.tables.signals import open_blocks, place_rows
from framescore.tables.table import Table

_COORDINATE = re.compile(r"([xy])_?(\d+)")
CHUNK_FRAMES = 4096
_MAX_MISFIT = 0.3  # of the eyes' span; tracked faces are about 0.05 from the mean shape


def read_landmarks(file: RoleFile) -> Stream:
    """Complex points ``x + iy``, ``(frames, 49)``, at the table's rate; NaN for a lost face."""
    table, file = _open_landmarks(file)
    names = _coordinate_columns(table, file)
    table = _one_face(table, file)
    codes = np.array(file.layout.missing_numbers, np.float32)
    points = np.empty((len(table.cells), len(MEAN_SHAPE)), np.complex64)
    for part, axis in zip((points.real, points.imag), np.split(np.array(names), 2), strict=True):
        part[:] = table.matrix(axis[INNER_OF_68 if len(axis) == 68 else slice(None)].tolist())
        part[np.isin(part, codes)] = 0
    # Trackers mark a lost face with a flag beside stale numbers, or with one value everywhere.
    lost = (table.numbers("success") == 0) | (points == points[:, :1]).all(axis=1)
    points[lost | ~np.isfinite(points).all(axis=1)] = np.nan
    misfit = np.concatenate(
        [np.abs(align(some) - MEAN_SHAPE).mean(axis=1) for some in chunks(points)]
    )
    points[~(misfit < _MAX_MISFIT)] = np.nan
    if (misfit >= _MAX_MISFIT).sum() > (misfit < _MAX_MISFIT).sum():
        raise InputError(
            f"{file.path}: the points do not form a face. Expected the usual 68- or 49-point "
            "order, with y growing downwards."
        )
    return place_rows(table, file, points, ())


def _open_landmarks(file: RoleFile) -> tuple[Table, RoleFile]:
    """The table without OpenFace's hundreds of columns of eyes, depth and action units."""
    blocks, file = open_blocks(file)
    needed = "." if file.layout.columns else r"^(?!eye_lmk|au\d|p_|z_|[xy]_\d+ \(2\))"
    return join_blocks(replace(b, cells=b.cells.filter(regex=needed).copy()) for b in blocks), file


def chunks(points: np.ndarray) -> list[np.ndarray]:
    """A few frames at a time, since working on them takes several times their memory."""
    return np.split(points, range(CHUNK_FRAMES, len(points), CHUNK_FRAMES))


def split_by_face(recording: Recording) -> list[Recording]:
    """A recording for each face in its landmark table, unless its key has chosen one."""
    file = recording.files["landmarks"]
    ids = [] if file.key else np.unique(_face_ids(_open_landmarks(file)[0])).tolist()
    return [recording.part("landmarks", key) for key in ids] if len(ids) > 1 else [recording]


def _coordinate_columns(table: Table, file: RoleFile) -> list[str]:
    """Every x, and then every y."""
    if file.layout.columns:
        names = [table.require(column) for column in file.layout.columns]
    else:
        matches = filter(None, map(_COORDINATE.fullmatch, table.order))
        names = [match[0] for match in sorted(matches, key=lambda m: (m[1], int(m[2])))]
    if len(names) not in (2 * 49, 2 * 68):
        raise InputError(
            f"{file.path}: {len(names)} coordinate columns, expected x_0, x_1, ... and y_0, y_1, "
            f"... for 68 or 49 points. Name them, every x first, in {file.option('columns')}."
        )
    if not len(table.cells):
        raise InputError(f"{file.path}: the table has no rows. Run the face tracker again.")
    return names


def _face_ids(table: Table) -> np.ndarray:
    """Whose face each row is, as text. A table that does not say holds face 0."""
    ids = table.column("face_id").fillna(0).astype(str)
    return ids.str.strip().str.removesuffix(".0").to_numpy(str)


def _one_face(table: Table, file: RoleFile) -> Table:
    ids, key = _face_ids(table), file.key
    known = np.unique(ids).tolist()
    if key is None and len(known) == 1:
        return table
    if key not in known:
        problem = "several faces" if key is None else f"no face {key}"
        raise InputError(
            f"{table.path}: {problem} (`face_id` holds {listing(known)}). "
            f"Name one of them {file.key_remedy}."
        )
    return table.rows(ids == key)
