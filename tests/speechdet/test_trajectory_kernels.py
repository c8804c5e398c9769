"""Each kernel against OpenCV or plain NumPy, at sizes that are not whole vectors."""

import cv2
import numpy as np
import pytest

from speechdet.trajectories.flow import median_5x5
from speechdet.trajectories.histograms import describe
from speechdet.trajectories.planes import PAD, fill_plane, new_planes, resize, resize_filter
from speechdet.trajectories.pyramid import Level, scales

SIZES = [(32, 32), (45, 67), (71, 40)]


def texture(size, seed=0):
    noise = np.random.default_rng(seed).normal(size=size)
    return cv2.convertScaleAbs(128 + 250 * cv2.GaussianBlur(noise, (0, 0), 1.5))


def plane_of(image):
    plane = new_planes(*image.shape)
    plane[:, PAD - 1 : PAD + image.shape[1] + 1] = np.pad(image, ((0, 0), (1, 1)), "reflect")
    return plane


def inside(plane, width):
    return plane[..., PAD : PAD + width]


def level_with(*frames):
    level = Level(frames[0].shape, 1.0, len(frames), 15)
    for frame, plane in zip(frames, level.greys, strict=True):
        fill_plane(frame, plane)
    return level


def test_scales_stop_at_the_last_that_holds_a_patch():
    assert [len(scales(side, 9000)) for side in (32, 45, 46, 64, 120, 1080)] == [1, 1, 2, 3, 4, 8]


@pytest.mark.parametrize("size", SIZES)
def test_the_median_is_opencvs(size):
    image = np.random.default_rng(0).normal(size=size).astype(np.float32)
    out = new_planes(*size)
    median_5x5(plane_of(image), size[1], out)
    np.testing.assert_array_equal(inside(out, size[1]), cv2.medianBlur(image, 5))


@pytest.mark.parametrize(
    ("new", "taps"), [((45, 67), 3), ((32, 47), 1), ((64, 95), 1), ((9, 13), 13)]
)
def test_resizing_is_opencvs_blur_and_bilinear_resize(new, taps):
    image, blur = texture((45, 67)).astype(np.float32), cv2.getGaussianKernel(taps, 2)
    down = resize_filter(45, new[0], tuple(blur[:, 0]), across=False)
    across = resize_filter(67, new[1], tuple(blur[:, 0]), across=True)
    out = new_planes(*new)
    resize(plane_of(image), down, across, out)
    expected = cv2.resize(cv2.sepFilter2D(image, -1, blur, blur), new[::-1])
    np.testing.assert_allclose(inside(out, new[1]), expected, atol=0.01)


@pytest.mark.parametrize("size", SIZES)
def test_seeds_are_opencvs_corners(size):
    fading = np.linspace(0, 1, size[1]) ** 4
    image = (texture(size) * fading).astype(np.uint8)
    level = level_with(image)
    level.find_seeds(None, np.array([0]))
    quality = cv2.cornerMinEigenVal(image, 3, ksize=3)
    expected = (quality > 0.001 * quality.max())[2::5, 2::5][: size[0] // 5, : size[1] // 5]
    assert 0.2 < expected.mean() < 0.8
    np.testing.assert_array_equal(level._corners[0], expected)


def test_flow_is_opencvs_farneback():
    before = texture((61, 75))
    after = cv2.warpAffine(
        before, cv2.getRotationMatrix2D((20, 30), 1.5, 1), (75, 61), borderMode=cv2.BORDER_REFLECT
    )
    level = level_with(before, after)
    level.find_flow(level, None, np.array([0, 1]))
    gaussian = cv2.OPTFLOW_FARNEBACK_GAUSSIAN
    expected = cv2.calcOpticalFlowFarneback(before, after, None, 0.5, 0, 10, 2, 7, 1.5, gaussian)
    found = inside(level.flows[0], 75).transpose(1, 2, 0)
    assert np.abs(expected).max() > 1
    assert np.abs(found - cv2.medianBlur(expected, 5))[10:-10, 10:-10].max() < 0.005


def plain_histogram(dx, dy, has_still_bin):
    """One 32x32 patch's normalised cells, ``(x cell, y cell, bin)``."""
    magnitude, angle = np.hypot(dx, dy), np.arctan2(dy, dx) * 4 / np.pi
    distance = np.abs((angle[..., None] - np.arange(8) + 4) % 8 - 4)
    votes = magnitude[..., None] * np.maximum(1 - distance, 0)
    if has_still_bin:
        still = (magnitude <= 0.4)[..., None]
        votes = np.concatenate([votes * ~still, still], axis=2)
    cells = votes.reshape(2, 16, 2, 16, -1).sum(axis=(1, 3)).transpose(1, 0, 2) + 0.05
    return np.sqrt(cells / cells.sum())


@pytest.mark.parametrize("is_flow", [False, True])
@pytest.mark.parametrize("length", [6, 7])
def test_histograms_follow_the_formula(is_flow, length):
    rng = np.random.default_rng(0)
    height, width, frames = 45, 67, 12
    fields = rng.normal(0.2, 0.5, (frames, 2, height, width)).astype(np.float32)
    ring = np.array([[plane_of(channel) for channel in field] for field in fields])
    ends = np.sort(rng.integers(length, frames + 1, 9))
    paths = (rng.random((9, length + 1, 2)) * [width, height]).astype(np.float32)
    rows = np.zeros((9, 12 * (8 + is_flow)), np.float32)
    for stretch in ((0, 5), (5, frames)):
        describe(ring, 1, is_flow, width, stretch, ends, paths, rows, 0)

    padded = np.pad(fields[:, 1], ((0, 0), (1, 1), (1, 1)), "reflect")
    gradient = [
        padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2],
        padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1],
    ]
    vectors = fields if is_flow else np.stack(gradient, axis=1)
    spans = np.arange(length) * 3 // length
    for row, end, path in zip(rows, ends, paths, strict=True):
        corners = np.clip(np.round(path[:-1]).astype(int) - 16, 0, [width - 32, height - 32])
        each = np.array(
            [
                plain_histogram(*vectors[frame, :, y : y + 32, x : x + 32], is_flow)
                for frame, (x, y) in enumerate(corners, end - length)
            ]
        )
        expected = [each[spans == span].mean(axis=0) for span in range(3)]
        np.testing.assert_allclose(row, np.ravel(expected), atol=1e-4)
