"""Geometry from landmark tables: invariance, planted movements and lost faces."""

import numpy as np
import pandas as pd
import pytest

from emotion.features.face_geometry import NAMES, FaceGeometry
from emotion.features.face_shape import INNER_OF_68, MEAN_SHAPE
from framescore.errors import InputError
from framescore.recordings.recording import Recording
from framescore.role_files import Layout


def faces(frames=50, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.01, (frames, 49, 2)) @ [1, 1j]
    return 100 * (MEAN_SHAPE + noise) + 300 + 200j


def table_of(points, rate=25, **columns):
    count = points.shape[1]
    names = [f"{axis}_{point}" for axis in "xy" for point in range(count)]
    table = pd.DataFrame(np.hstack([points.real, points.imag]), columns=names)
    return table.assign(timestamp=np.arange(len(points)) / rate, **columns)


def read(recording):
    chunks = list(FaceGeometry().read(recording))
    values, times = np.vstack([c.values for c in chunks]), np.hstack([c.times for c in chunks])
    return pd.DataFrame(values, times, NAMES)


@pytest.fixture
def saved(tmp_path):
    def save(table):
        table.to_csv(tmp_path / "landmarks.csv", index=False)
        return Recording.of_files("a", landmarks=tmp_path / "landmarks.csv")

    return save


@pytest.mark.parametrize("rate", [25, 30])
def test_moving_scaling_and_rotating_change_nothing(saved, rate):
    rng, points = np.random.default_rng(1), faces()
    gain = rng.uniform(0.3, 5, (50, 1)) * np.exp(1j * rng.uniform(-np.pi, np.pi, (50, 1)))
    moved = gain * points + rng.uniform(-500, 500, (50, 1, 2)) @ [1, 1j]
    still = read(saved(table_of(points, rate)))
    assert still.shape[1] == len(set(NAMES)) == 316
    assert still.notna().all(axis=None)
    np.testing.assert_allclose(read(saved(table_of(moved, rate))), still, atol=2e-3)


def test_an_opening_mouth_is_measured(saved):
    points = np.tile(MEAN_SHAPE, (25, 1))
    times = np.arange(25) / 25
    points[:, [*range(38, 43), 46, 47, 48]] += 0.2j * times[:, None]
    table = read(saved(table_of(80 * points)))
    corner = np.degrees(np.arctan2(0.1 + 0.2 * times, 0.11) - np.arctan2(0.1, 0.11))
    np.testing.assert_allclose(table["y_40"], 0.2 * times, atol=1e-5)
    np.testing.assert_allclose(table["y_40_delta"].iloc[1:], 0.2, atol=1e-4)
    np.testing.assert_allclose(table["distance_44_47"], 0.04 + 0.2 * times, atol=1e-5)
    np.testing.assert_allclose(np.degrees(table["angle_42_31_32"]).abs(), corner, atol=1e-2)
    np.testing.assert_allclose(table["radius_40"], 0.85 - 0.21 + 0.2 * times, atol=1e-5)
    np.testing.assert_allclose(table[["x_40", "y_2", "y_34", "angle_1_2_3"]], 0, atol=1e-5)


def test_68_points_give_the_same_as_their_inner_49(saved):
    points = np.full((50, 68), 5 + 5j)
    points[:, INNER_OF_68] = faces()
    pd.testing.assert_frame_equal(read(saved(table_of(points))), read(saved(table_of(faces()))))


@pytest.mark.parametrize("how", ["success", "zeros", "blank", "no rows", "no rows or times"])
def test_a_lost_face_is_masked(saved, how):
    table, lost = table_of(faces(), success=1), np.arange(20, 30)
    whole = read(saved(table))
    if how == "success":
        table.loc[lost, "success"] = 0
    elif how in ("zeros", "blank"):
        table.iloc[lost, :98] = 0 if how == "zeros" else np.nan
    else:
        table = table.drop(lost)
    if how == "no rows or times":
        table = table.drop(columns="timestamp").assign(frame=table.index + 1)
    result = read(saved(table).with_layouts({"landmarks": Layout(rate_hz=25)}))
    assert result.iloc[lost].isna().all(axis=None)
    assert result.iloc[30].notna().all()
    kept = np.r_[:20, 31:50]
    pd.testing.assert_frame_equal(result.iloc[kept], whole.iloc[kept])


def test_a_face_never_found_is_all_missing(saved):
    assert read(saved(table_of(0 * faces(), success=0))).isna().all(axis=None)


def test_the_key_picks_one_of_several_faces(saved):
    tables = [table_of(faces(seed=face), face_id=face) for face in (0, 1)]
    alone = [read(saved(table)) for table in tables]
    recording = saved(pd.concat(tables).sort_values("timestamp"))
    for part, expected in zip(FaceGeometry().parts(recording), alone, strict=True):
        pd.testing.assert_frame_equal(read(part), expected)
    with pytest.raises(InputError, match=r"several faces.*landmarks_key"):
        read(recording)
    with pytest.raises(InputError, match="no face 7"):
        read(recording.part("landmarks", "7"))


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (faces()[:, :30], "60 coordinate columns"),
        (faces()[:, ::-1], "do not form a face"),
        (faces().conj(), "do not form a face"),
        (faces(0), "no rows"),
    ],
)
def test_other_tables_are_refused(saved, points, message):
    with pytest.raises(InputError, match=message):
        read(saved(table_of(points)))


def test_real_tracker_output(shared_data):
    openface = read(Recording.of_files("a", landmarks=shared_data / "faces/OpenFace_Test.csv"))
    assert openface.iloc[:, :98].abs().mean(axis=None) < 0.04
    smile = read(Recording.of_files("b", landmarks=shared_data / "faces/face_noface_landmarks.csv"))
    width = smile["distance_31_37"]
    assert width.loc[2] > 1.15 * width.loc[0]
    assert width.loc[:2.3].notna().all()
    assert width.loc[2.7:].isna().all()
