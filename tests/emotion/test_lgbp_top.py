"""LGBP-TOP against its definition, written out slowly."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.signal import correlate2d

from emotion.features.gabor import gabor_magnitudes
from emotion.features.lgbp_top import LGBP_TOP_VALUES, count_patterns, lgbp_top, sketch

RING = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
UNIFORM = [
    code
    for code in range(256)
    if sum((code >> bit & 1) != (code >> (bit + 1) % 8 & 1) for bit in range(8)) <= 2
]


def plain_gabor(image):
    magnitudes = []
    for wavelength in (4, 8, 16):
        y, x = np.mgrid[-wavelength : wavelength + 1, -wavelength : wavelength + 1]
        envelope = np.exp(-(x**2 + y**2) / (2 * (0.4 * wavelength) ** 2))
        envelope /= envelope.sum()
        padded = np.pad(image.astype(float), wavelength, mode="reflect")
        for angle in np.radians(range(0, 180, 30)):
            phase = 2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / wavelength
            kernel = envelope * np.exp(1j * phase)
            kernel -= kernel.sum() * envelope
            magnitudes.append(64 * np.abs(correlate2d(padded, kernel, mode="valid")))
    return np.array(magnitudes)


def plain_counts(volume):
    """Patterns of the middle frame of ``(3, filters, height, width)``."""
    _, filters, height, width = volume.shape
    counts = np.zeros((filters, 4, 4, 3, 59), int)
    for index in range(filters):
        v = volume[:, index].tolist()
        for y in range(1, height - 1):
            for x in range(1, width - 1):
                rings = (
                    [v[1][y + a][x + b] for a, b in RING],
                    [v[1 + a][y][x + b] for a, b in RING],
                    [v[1 + a][y + b][x] for a, b in RING],
                )
                row, column = (y - 1) * 4 // (height - 2), (x - 1) * 4 // (width - 2)
                for plane, ring in enumerate(rings):
                    code = sum(2**bit for bit, value in enumerate(ring) if value >= v[1][y][x])
                    bin_ = UNIFORM.index(code) if code in UNIFORM else 58
                    counts[index, row, column, plane, bin_] += 1
    return counts


def footage(frames, height, width, seed=0):
    noise = np.random.default_rng(seed).normal(size=(frames, height, width))
    smooth = gaussian_filter(noise, 1)
    return np.clip(110 + 30 * smooth / smooth.std(), 0, 220).astype(np.uint8)


@pytest.mark.parametrize("shape", [(24, 24), (19, 37)])
def test_gabor_bank_equals_full_convolutions(shape):
    image = footage(1, *shape)[0]
    assert np.abs(gabor_magnitudes(image) - plain_gabor(image)).max() < 0.51


def test_gabor_bank_ignores_brightness():
    image = footage(1, 32, 32)[0]
    assert np.abs(gabor_magnitudes(image + 35) - gabor_magnitudes(image)).max() <= 1
    assert not gabor_magnitudes(np.full((32, 32), 255, np.uint8)).any()


@pytest.mark.parametrize("shape", [(10, 10), (13, 40), (21, 9)])
def test_pattern_counts_are_exact_even_with_ties(shape):
    volume = np.random.default_rng(1).integers(0, 4, (3, 2, *shape)).astype(np.int16)
    np.testing.assert_array_equal(count_patterns(*volume), plain_counts(volume))


def test_whole_descriptor_matches_the_plain_one():
    frames = footage(7, 22, 22)
    magnitudes = np.array([np.rint(plain_gabor(frame)) for frame in frames])
    counts = np.array([plain_counts(magnitudes[at - 1 : at + 2]) for at in range(1, 6)])
    described = list(lgbp_top(frames))
    assert len(described) == 7
    for at, values in enumerate(described):
        total = counts[max(at - 3, 0) : at + 2].sum(axis=0)
        shares = (total / total.sum(axis=-1, keepdims=True)).ravel()
        assert values.shape == (LGBP_TOP_VALUES,) == (50_976,)
        # float32 rounds a rare magnitude the other way, which can move a pixel to another bin.
        assert np.abs(values**2 - shares).sum() / shares.sum() < 1e-3


def test_nothing_reaches_across_a_lost_face():
    frames = list(footage(16, 20, 20))
    described = list(lgbp_top([*frames[:6], None, frames[7], frames[8], None, *frames[10:]]))
    assert [at for at, values in enumerate(described) if values is None] == [6, 7, 8, 9]
    np.testing.assert_array_equal(described[:6], list(lgbp_top(frames[:6])))
    np.testing.assert_array_equal(described[10:], list(lgbp_top(frames[10:])))


def test_sketch_keeps_distances():
    vectors = np.array(list(lgbp_top(footage(20, 32, 32))))
    sketches = np.array([sketch(vector, 1024) for vector in vectors])
    full = np.linalg.norm(np.diff(vectors, axis=0), axis=1)
    np.testing.assert_allclose(np.linalg.norm(np.diff(sketches, axis=0), axis=1), full, rtol=0.1)
