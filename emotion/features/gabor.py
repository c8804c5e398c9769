"""Magnitudes of a bank of 18 Gabor filters: 3 wavelengths by 6 orientations.

A Gabor filter with a round envelope is the product of a filter down the columns and one along the
rows, and two orientations that mirror each other share all four real products. The 36 real 2-D
convolutions thus become 60 short 1-D passes.
"""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from framescore.kernels import kernel

WAVELENGTHS_PX = (4, 8, 16)
ORIENTATIONS = 6
FILTERS = len(WAVELENGTHS_PX) * ORIENTATIONS
SIGMA_WAVELENGTHS = 0.4  # a bandwidth of 1.5 octaves; the kernel ends one wavelength out
STEPS_PER_GREY_LEVEL = 64  # rounding keeps float noise from drawing patterns on flat regions


def gabor_magnitudes(image: NDArray[np.uint8]) -> NDArray[np.int16]:
    """Filter a grey image, mirrored at its edges, with kernels that ignore its brightness.

    Args:
        image: ``(height, width)``.

    Returns:
        ``(18, height, width)`` in 64ths of a grey level, by wavelength and then by orientation,
        which turns from the x axis towards the y axis in steps of 30 degrees.
    """
    magnitudes = np.empty((len(WAVELENGTHS_PX), ORIENTATIONS, *image.shape), np.int16)
    grey = image.astype(np.float32)
    for radius, out in zip(WAVELENGTHS_PX, magnitudes, strict=True):
        padded: np.ndarray = cv2.copyMakeBorder(grey, *(radius,) * 4, cv2.BORDER_REFLECT_101)
        _filter_one_wavelength(padded.ravel(), *_half_kernels(radius), out)
    return magnitudes.reshape(FILTERS, *image.shape)


@cache
def _half_kernels(wavelength_px: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Cosine and sine taps ``(4, radius + 1)``, centre outwards, for 0, 30, 60 and 90 degrees."""
    offsets = np.arange(wavelength_px + 1)
    envelope = np.exp(-0.5 * (offsets / (SIGMA_WAVELENGTHS * wavelength_px)) ** 2)
    envelope /= 2 * envelope.sum() - envelope[0]
    phases = np.outer(np.cos(np.radians([0, 30, 60, 90])), 2 * np.pi * offsets / wavelength_px)
    waves = envelope * np.exp(1j * phases)
    return waves.real.astype(np.float32), waves.imag.astype(np.float32)


@kernel(fastmath=True)
def _correlate(
    source: NDArray[np.float32], step: int, taps: NDArray[np.float32], sign: float
) -> NDArray[np.float32]:
    """Apply an even (sign 1) or odd (-1) kernel, whose taps lie `step` apart, to a flat image."""
    radius = len(taps) - 1
    centre = radius * step
    out = np.empty(len(source) - 2 * centre, np.float32)
    mirror = np.float32(sign)
    middle, weight = source[centre:], taps[0]
    for i in range(len(out)):
        out[i] = weight * middle[i]
    # Four pairs of taps a pass, and slices in place of index sums, let the loop vectorise well.
    for k in range(1, radius, 4):
        a0, b0 = source[centre + k * step :], source[centre - k * step :]
        a1, b1 = source[centre + (k + 1) * step :], source[centre - (k + 1) * step :]
        a2, b2 = source[centre + (k + 2) * step :], source[centre - (k + 2) * step :]
        a3, b3 = source[centre + (k + 3) * step :], source[centre - (k + 3) * step :]
        w0, w1, w2, w3 = taps[k], taps[k + 1], taps[k + 2], taps[k + 3]
        for i in range(len(out)):
            out[i] += (
                w0 * (a0[i] + mirror * b0[i])
                + w1 * (a1[i] + mirror * b1[i])
                + w2 * (a2[i] + mirror * b2[i])
                + w3 * (a3[i] + mirror * b3[i])
            )
    return out


@kernel(fastmath=True)
def _filter_one_wavelength(
    padded: NDArray[np.float32],
    cosines: NDArray[np.float32],
    sines: NDArray[np.float32],
    out: NDArray[np.int16],
) -> None:
    """Fill ``out (6, height, width)`` from a flat image padded by the kernels' radius."""
    _, height, width = out.shape
    stride = width + 2 * (cosines.shape[1] - 1)
    along = stride // stride  # a plain 1 would be a literal, and compile _correlate twice
    blurred_down = _correlate(padded, stride, cosines[3], 1.0)
    blurred = _correlate(blurred_down, along, cosines[3], 1.0)
    zeros = np.zeros(len(blurred), np.float32)
    steps, half = np.float32(STEPS_PER_GREY_LEVEL), np.float32(0.5)
    for turn in range(4):
        cos_x, sin_x, cos_y, sin_y = cosines[turn], sines[turn], cosines[3 - turn], sines[3 - turn]
        even = _correlate(padded, stride, cos_y, 1.0) if turn > 0 else blurred_down
        odd = _correlate(padded, stride, sin_y, -1.0) if turn > 0 else zeros
        cos_cos = _correlate(even, along, cos_x, 1.0)
        cos_sin = _correlate(even, along, sin_x, -1.0) if turn < 3 else zeros
        sin_cos = _correlate(odd, along, cos_x, 1.0) if turn > 0 else zeros
        sin_sin = _correlate(odd, along, sin_x, -1.0) if 0 < turn < 3 else zeros
        gain = np.float32((2 * cos_x.sum() - cos_x[0]) * (2 * cos_y.sum() - cos_y[0]))
        for mirrored in range(2 if 0 < turn < 3 else 1):
            sign = np.float32(1 - 2 * mirrored)
            plane = out[ORIENTATIONS - turn if mirrored else turn]
            for y in range(height):
                for x in range(width):
                    at = np.uint64(y * stride) + np.uint64(x)  # unsigned, so that it vectorises
                    real = cos_cos[at] - sign * sin_sin[at] - gain * blurred[at]
                    imaginary = sin_cos[at] + sign * cos_sin[at]
                    magnitude = np.sqrt(real * real + imaginary * imaginary)
                    plane[y, x] = np.int32(magnitude * steps + half)
