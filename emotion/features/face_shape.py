"""The mean face, alignment to it, and the 316 geometric values.

A point is the complex number x + iy, with y downwards as in an image, so that moving, scaling and
rotating a face is one multiplication and one addition. The 49 points are those of the usual
68-point scheme without the jaw and the inner corners of the lips. Left and right are the image's.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.complex128]

INNER_OF_68 = [point for point in range(17, 68) if point not in (60, 64)]

# A symmetric, neutral face drawn for this project. The eyes' outer corners are one unit apart.
MEAN_SHAPE: Points = np.array([
    (-.64, -.16), (-.54, -.25), (-.40, -.28), (-.26, -.26), (-.12, -.20),  # 0-4 left brow
    (.12, -.20), (.26, -.26), (.40, -.28), (.54, -.25), (.64, -.16),  # 5-9 right brow
    (0, -.03), (0, .09), (0, .21), (0, .33),  # 10-13 bridge of the nose
    (-.16, .43), (-.08, .45), (0, .47), (.08, .45), (.16, .43),  # 14-18 base of the nose
    (-.50, 0), (-.41, -.05), (-.30, -.05), (-.21, .01), (-.31, .04), (-.41, .04),  # 19-24 left eye
    (.21, .01), (.30, -.05), (.41, -.05), (.50, 0), (.41, .04), (.31, .04),  # 25-30 right eye
    (-.30, .70), (-.19, .64), (-.08, .61), (0, .63), (.08, .61), (.19, .64),  # 31-36 upper lip
    (.30, .70), (.19, .80), (.09, .84), (0, .85), (-.09, .84), (-.19, .80),  # 37-42 lower lip
    (-.08, .69), (0, .70), (.08, .69), (.08, .73), (0, .74), (-.08, .73),  # 43-48 inside the lips
]) @ np.array([1, 1j])  # fmt: skip

# The eyes' corners and the nose, which expressions hardly move.
STABLE = [19, 22, 25, 28, *range(10, 19)]

_DISTANCES = [
    *pairwise(range(5)), *pairwise(range(5, 10)),  # along the brows
    (0, 19), (1, 19), (2, 20), (3, 21), (4, 22), (5, 25), (6, 26), (7, 27), (8, 28), (9, 28),
    *pairwise([*range(19, 25), 19]), *pairwise([*range(25, 31), 25]),  # around the eyes
    (20, 24), (21, 23), (26, 30), (27, 29),  # between the lids
    *pairwise([*range(31, 43), 31]),  # around the mouth
    (31, 37), (34, 40), (43, 48), (44, 47), (45, 46),  # its width, height and opening
]  # fmt: skip
_ANGLES = [  # at the middle point
    *((point - 1, point, point + 1) for point in (1, 2, 3, 6, 7, 8, 32, 34, 36, 38, 40, 42)),
    (24, 19, 20), (21, 22, 23), (30, 25, 26), (27, 28, 29),  # the eyes' corners
    (42, 31, 32), (36, 37, 38), (48, 31, 43), (45, 37, 46),  # the mouth's corners
]  # fmt: skip

OFFSET_NAMES = [f"{axis}_{point}" for axis in "xy" for point in range(49)]
SHAPE_NAMES = [
    *(f"distance_{first}_{second}" for first, second in _DISTANCES),
    *(f"angle_{first}_{vertex}_{last}" for first, vertex, last in _ANGLES),
    *(f"radius_{point}" for point in range(49)),
]


def fit_similarity(points: Points) -> tuple[Points, Points]:
    """Find the least-squares map from the mean shape to each face, on the stable points.

    Args:
        points: ``(frames, 49)``.

    Returns:
        ``gain`` and ``shift``, each ``(frames, 1)``: a face is near ``gain * MEAN_SHAPE + shift``.
    """
    centre = MEAN_SHAPE[STABLE].mean()
    model = MEAN_SHAPE[STABLE] - centre
    gain = points[:, STABLE] @ model.conj() / np.vdot(model, model)
    shift = points[:, STABLE].mean(axis=1) - gain * centre
    return gain[:, None], shift[:, None]


def align(points: Points) -> Points:
    """Undo the position, size and roll of faces ``(frames, 49)``."""
    gain, shift = fit_similarity(points)
    with np.errstate(invalid="ignore"):  # a lost face is NaN and stays so
        return (points - shift) / gain


def offsets(aligned: Points) -> NDArray[np.float64]:
    """Each point's offset from the mean shape: ``(frames, 98)``, as in `OFFSET_NAMES`."""
    moved = aligned - MEAN_SHAPE
    return np.hstack([moved.real, moved.imag])


def shape_measures(aligned: Points) -> NDArray[np.float64]:
    """Measure aligned faces: ``(frames, 120)``, as in `SHAPE_NAMES`.

    These are 51 distances and 20 angles within the eyes with their brows and within the mouth,
    and each point's distance from the median of the stable points.
    """
    first, second = np.transpose(_DISTANCES)
    # Radians from the mean shape's angle, so that no real face is near the jump at 180 degrees.
    # Adding 0 removes negative zeros, which give coinciding points an angle of 180 degrees.
    angles = np.angle(_turns(aligned) * _turns(MEAN_SHAPE).conj() + 0j)
    stable = aligned[:, STABLE]
    median = np.median(stable.real, axis=1) + 1j * np.median(stable.imag, axis=1)
    distances = np.abs(aligned[:, first] - aligned[:, second])
    return np.hstack([distances, angles, np.abs(aligned - median[:, None])])


def _turns(points: Points) -> Points:
    first, vertex, last = (points[..., index] for index in np.transpose(_ANGLES))
    return (last - vertex) * (first - vertex).conj()
