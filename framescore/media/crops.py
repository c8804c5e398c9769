"""Cut one person out of a frame."""

import cv2
import numpy as np

_MAX_OVERSAMPLING = 8


def crop(frame: np.ndarray, box: np.ndarray, size: int) -> np.ndarray:
    """Resize the inside of a box to a square.

    The box is not rounded to whole pixels, which would make a slowly moving crop shake.

    Args:
        frame: uint8 ``(height, width)``.
        box: ``(left, top, width, height)`` in pixels, inside the frame.
        size: The side of the result, in pixels.

    Returns:
        uint8 ``(size, size)``.
    """
    import torch  # slow to import, and upright crops do without
    from torchvision.ops import roi_align

    left, top, width, height = (float(value) for value in box)
    # Blur what will shrink, or fine texture aliases into flicker. Odd sizes shift nothing.
    blur_x, blur_y = (2 * int(side / size / 2) + 1 for side in (width, height))
    margin = 2 + max(blur_x, blur_y) // 2
    x, y = max(int(left) - margin, 0), max(int(top) - margin, 0)
    region = frame[y : int(top + height) + margin, x : int(left + width) + margin]
    blurred = cv2.boxFilter(region, cv2.CV_32F, (blur_x, blur_y))
    roi = torch.tensor([[0, left - x, top - y, left - x + width, top - y + height]])
    square = roi_align(
        torch.from_numpy(blurred)[None, None], roi, size, sampling_ratio=1, aligned=True
    )
    return cv2.convertScaleAbs(square[0, 0].numpy())


def crop_upright(frame: np.ndarray, square: np.ndarray, size: int) -> np.ndarray:
    """Cut out a turned square as uint8 ``(size, size)``.

    Args:
        frame: uint8 ``(height, width)``.
        square: Its centre, and its top edge as a vector, both as x + iy in pixels.
        size: The side of the result, in pixels.
    """
    centre, edge = square.tolist()
    # A large face is cut out large and then averaged down, or its fine texture would alias.
    side = size * min(max(round(abs(edge) / size), 1), _MAX_OVERSAMPLING)
    step = edge / side
    origin = centre - step * (side - 1) / 2 * (1 + 1j)
    to_frame = np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    face = cv2.warpAffine(frame, to_frame, (side, side), None, flags, cv2.BORDER_REPLICATE)
    return cv2.resize(face, (size, size), interpolation=cv2.INTER_AREA)
