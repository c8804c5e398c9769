import cv2
import numpy as np
import pytest

from benchmarks.trajectories import agreement_with
from framescore.errors import InputError
from framescore.media.video import Video
from speechdet import dense_trajectories
from speechdet.trajectories import layout
from speechdet.trajectories.preview import positions


def sliding(count, velocity, size=(70, 90)):
    """A texture that moves by a known (x, y) each frame."""
    noise = np.random.default_rng(0).normal(size=size)
    image = cv2.convertScaleAbs(128 + 300 * cv2.GaussianBlur(noise, (0, 0), 2))
    shifts = [np.c_[np.eye(2), np.multiply(velocity, frame)] for frame in range(count)]
    options = {"flags": cv2.INTER_CUBIC, "borderMode": cv2.BORDER_WRAP}
    return np.stack([cv2.warpAffine(image, shift, size[::-1], **options) for shift in shifts])


def test_agrees_with_wangs_published_rows(shared_data):
    folder = shared_data / "kth_trajectories"
    reference = np.loadtxt(folder / "boxing_reference.tsv.gz")
    rows = dense_trajectories(np.stack(list(Video.open(folder / "boxing.avi").frames())))
    matched, correlation = agreement_with(reference, rows)
    assert len(rows) == pytest.approx(len(reference), rel=0.03)
    assert matched > 0.85 and correlation > 0.995
    np.testing.assert_allclose(rows[:, :10].mean(axis=0), reference[:, :10].mean(axis=0), rtol=0.03)


@pytest.mark.parametrize("length", [15, 20])
def test_tracks_follow_a_planted_motion_at_every_scale(length):
    rows = dense_trajectories(sliding(40, (0.8, -0.5)), track_length=length)
    assert rows.dtype == np.float32 and rows.shape[1] == 406 + 2 * length
    assert (np.diff(rows[:, layout.END_FRAME]) >= 0).all() and rows[0, layout.END_FRAME] == length
    for scale in (1, 2**0.5, 2):
        steps = np.diff(positions(rows[np.isclose(rows[:, layout.SCALE], scale)]), axis=1)
        np.testing.assert_allclose(np.median(steps, axis=(0, 1)), (0.8, -0.5), atol=0.04)
    directions = rows[:, layout.histogram_columns("hof", length)].reshape(-1, 9).mean(axis=0)
    assert np.argsort(directions)[-2:].tolist() == [0, 7]
    middles = (rows[:, layout.END_FRAME] - length / 2) / 40
    np.testing.assert_allclose(rows[:, layout.FRACTION_TIME], middles, rtol=1e-6)


def test_the_static_threshold_is_a_setting():
    slow = sliding(20, (0.2, 0))
    assert len(dense_trajectories(slow)) == 0
    assert len(dense_trajectories(slow, static_pixels=0.5)) > 200


def test_the_result_depends_on_neither_workers_nor_blocks_nor_later_frames():
    frames = sliding(150, (0.6, 0.3), (41, 53))
    rows = dense_trajectories(frames, workers=1)
    assert len(rows) > 300
    for workers in (2, 3, 16):
        np.testing.assert_array_equal(dense_trajectories(frames, workers=workers), rows)
    for count in (16, 17, 32, 33, 77):
        early = dense_trajectories(frames[:count], workers=1)
        np.testing.assert_array_equal(early[:, 10:], rows[rows[:, 0] < count, 10:])


@pytest.mark.parametrize("count", [0, 1, 15])
def test_too_few_frames_give_no_tracks(count):
    assert dense_trajectories(sliding(15, (1, 0))[:count]).shape == (0, 436)


def test_extreme_pictures_give_finite_rows():
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:47, :50]
    stripes = np.array([(x + y + 3 * frame) // 4 % 2 * 255 for frame in range(30)], np.uint8)
    noise = rng.integers(0, 2, (30, 47, 50), np.uint8) * 255
    rows = dense_trajectories(np.concatenate([stripes, noise, 0 * noise]), static_pixels=0)
    assert len(rows) and np.isfinite(rows).all()
    assert len(dense_trajectories(0 * noise, static_pixels=0)) == 0


@pytest.mark.parametrize(
    ("shape", "dtype", "settings", "message"),
    [
        ((5, 40, 40), np.float32, {}, "expected uint8"),
        ((5, 40, 40, 3), np.uint8, {}, "expected uint8"),
        ((5, 31, 40), np.uint8, {}, "40x31"),
        ((0, 4000, 4000), np.uint8, {}, "4000x4000"),
        ((5, 40, 40), np.uint8, {"track_length": 2}, "track_length"),
        ((5, 40, 40), np.uint8, {"static_pixels": float("nan")}, "static_pixels"),
        ((5, 40, 40), np.uint8, {"workers": -1}, "workers"),
    ],
)
def test_bad_arguments_are_explained(shape, dtype, settings, message):
    with pytest.raises(InputError, match=message):
        dense_trajectories(np.zeros(shape, dtype), **settings)


def test_mirrored_descriptors_are_those_of_the_mirrored_video():
    """A texture turns about a corner, so that every histogram has a direction and a side."""
    image = np.roll(sliding(1, (0, 0), (120, 120))[0], 7)
    image = cv2.filter2D(image, -1, np.eye(5) / 5)
    turns = [cv2.getRotationMatrix2D((10, 30), 0.4 * n, 1 + 0.004 * n) for n in range(20)]
    frames = np.stack([cv2.warpAffine(image, turn, (120, 120))[30:90, 30:90] for turn in turns])
    plain, flipped = (
        dense_trajectories(each)[:, layout.HEADER :].mean(axis=0)
        for each in (frames, frames[:, :, ::-1])
    )
    columns, signs = layout.mirror(15)
    for part in np.split(np.arange(426), [30, 126, 234, 330]):
        error = np.linalg.norm((plain[columns] * signs - flipped)[part])
        assert error < 0.2 * np.linalg.norm((plain - flipped)[part])
    without_hog = np.delete(np.arange(426), np.s_[30:126])
    np.testing.assert_array_equal(without_hog[layout.mirror(15, False)[0]], columns[without_hog])
