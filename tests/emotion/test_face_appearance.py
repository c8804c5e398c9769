"""The appearance source: finding the face, masks, and what it tells about real video."""

from dataclasses import replace
from fractions import Fraction

import cv2
import numpy as np
import pandas as pd
import pytest

from benchmarks.face_appearance import speech_auc
from emotion.demo import face as demo
from emotion.features.face_appearance import FaceAppearance, cut_faces
from emotion.features.face_geometry import NAMES, FaceGeometry
from emotion.features.face_shape import MEAN_SHAPE
from framescore.errors import InputError
from framescore.media.video import Video, write_video
from framescore.recordings.recording import Recording

SMALL = FaceAppearance(face_pixels=32, sketch_size=128)
VALENCE = np.sin(np.arange(500) / 20)


def read(recording, source=SMALL):
    return np.vstack([chunk.values for chunk in source.read(recording)])


def missing(values):
    return np.flatnonzero(np.isnan(values[:, 0])).tolist()


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("face")
    files = {"landmarks": folder / "face.csv", "video": folder / "face.mp4"}
    demo.write(*files.values(), 0 * VALENCE, VALENCE, 25, np.random.default_rng(0))
    return Recording.of_files("a", **files)


def with_table(recording, role, table, folder):
    table.to_csv(folder / "table.csv", index=False)
    files = {"video": recording.files["video"].path, role: folder / "table.csv"}
    return Recording.of_files("b", **files)


def test_a_moving_face_is_cut_out_upright_and_still(tmp_path):
    frames = np.arange(12)[:, None]
    points = (90 + 8 * frames) * np.exp(0.1j * frames) * (MEAN_SHAPE - 0.33j) + 170 + 160j + frames
    pixels = np.arange(360) + 1j * np.arange(320)[:, None]
    # A spot on the left eye's outer corner, 0.5 left of the square's centre and 0.33 above it.
    spots = [200 * np.exp(-(np.abs((pixels - p[19]) / (p[28] - p[19]) / 0.1) ** 2)) for p in points]
    write_video(tmp_path / "v.mp4", [spot.astype(np.uint8) for spot in spots], 25)
    table = pd.DataFrame(
        np.hstack([points.real, points.imag, frames / 25]),
        columns=[*(f"{axis}_{point}" for axis in "xy" for point in range(49)), "time"],
    )
    video = Video.open(tmp_path / "v.mp4")
    recording = with_table(Recording.of_files("a", video=video.path), "landmarks", table, tmp_path)
    cut = list(cut_faces(recording, video, video.frames(), video.rate, 64))
    moments = [cv2.moments(face * (face > 20)) for face in cut]
    centres = [(m["m10"] / m["m00"], m["m01"] / m["m00"]) for m in moments]
    np.testing.assert_allclose(centres, [(31.5 - 0.5 * 40, 31.5 - 0.33 * 40)] * 12, atol=0.15)


def test_both_sources_follow_the_simulated_smile_and_mask_the_lost_face(simulated):
    lost = np.flatnonzero(pd.read_csv(simulated.files["landmarks"].path)[" success"] == 0).tolist()
    appearance, geometry = read(simulated), read(simulated, FaceGeometry())
    assert appearance.shape == (500, 128)
    assert len(lost) == 50
    assert missing(appearance) == missing(geometry) == lost
    seen = np.delete(np.arange(500), lost)
    centred = appearance[seen] - appearance[seen].mean(axis=0)
    component = np.linalg.svd(centred, full_matrices=False)[0][:, 0]
    for values in (component, geometry[seen, NAMES.index("distance_31_37")]):
        assert 0.6 < abs(np.corrcoef(values, VALENCE[seen])[0, 1]) < 0.99


def test_frames_beyond_a_short_table_are_masked(simulated, tmp_path):
    table = pd.read_csv(simulated.files["landmarks"].path).assign(**{" success": 1})
    recording = with_table(simulated, "landmarks", table[100:150], tmp_path)
    assert missing(read(recording)) == [*range(100), *range(150, 500)]
    late = replace(recording.files["landmarks"], offset=Fraction(2))
    recording = replace(recording, files={**recording.files, "landmarks": late})
    assert missing(read(recording)) == [*range(150), *range(200, 500)]


def test_people_in_one_video_are_read_together_as_they_are_apart(simulated, tmp_path):
    rows = [(frame, 1, 0, 0, 80, 80) for frame in range(1, 501)]
    rows += [(frame, 2, 20, 20, 40, 40) for frame in range(241, 281)]
    boxes = pd.DataFrame(rows, columns=["frame", "id", "left", "top", "width", "height"])
    people = SMALL.parts(with_table(simulated, "boxes", boxes, tmp_path))
    chunks = list(SMALL.read_shared(people))
    whole, brief = (np.vstack([c.values for i, c in chunks if i == who]) for who in (0, 1))
    assert [c.start for i, c in chunks if i == 1] == [0, 10]
    no_boxes = Recording.of_files("c", video=simulated.files["video"].path)
    np.testing.assert_array_equal(whole, read(no_boxes))
    np.testing.assert_array_equal(brief, read(people[1]))
    assert missing(brief) == [*range(240), *range(280, 500)]


def test_boxes_follow_their_own_clock(simulated, tmp_path):
    box = {"left": 0, "top": 0, "width": 80, "height": 80}
    recording = with_table(
        simulated, "boxes", pd.DataFrame({"time": np.arange(100) / 25, **box}), tmp_path
    )
    late = replace(recording.files["boxes"], offset=Fraction(8))
    values = read(replace(recording, files=recording.files | {"boxes": late}))
    assert missing(values) == [*range(200), *range(300, 500)]


def test_another_videos_landmarks_are_refused(simulated, tmp_path):
    table = pd.read_csv(simulated.files["landmarks"].path)
    table.iloc[:, 3:] *= 10
    with pytest.raises(InputError, match="no face lies within the 80x80"):
        read(with_table(simulated, "landmarks", table, tmp_path))


def test_absurd_settings_are_refused():
    with pytest.raises(InputError, match="face_pixels is 100000"):
        FaceAppearance(face_pixels=100_000)


def test_a_real_face_is_lost_on_time_at_a_variable_frame_rate(shared_data):
    folder = shared_data / "faces"
    files = {"video": folder / "face_noface.mov", "landmarks": folder / "face_noface_landmarks.csv"}
    table = pd.read_csv(files["landmarks"], skipinitialspace=True)
    values = read(Recording.of_files("a", **files))
    first_lost = missing(values)[0]
    assert first_lost / 25 == pytest.approx(table.timestamp[table.success == 0].min(), abs=0.08)
    assert np.isnan(values[first_lost:]).all()


def test_speech_is_told_from_silence(shared_data):
    manifest = shared_data / "grid_retimed/manifest.csv"
    assert speech_auc(manifest, FaceAppearance(face_pixels=48), clips=20) >= 0.9


def test_training_lowers_the_rate_to_its_slowest_video_and_a_slower_one_is_refused(tmp_path):
    clips = {}
    for rate in (15, 24, 60):
        write_video(tmp_path / f"{rate}.mp4", np.zeros((6, 32, 32), np.uint8), rate)
        clips[rate] = Recording.of_files("a", video=tmp_path / f"{rate}.mp4")
    source = FaceAppearance(face_pixels=32)
    settled = source.settled([clips[24], clips[60]])
    assert settled.rate_hz == source.rate_hz
    assert next(source.settled(list(clips.values())).read(clips[60])).rate == 15
    with pytest.raises(InputError, match=r"15\.mp4: 15 frames a second.*`rate_hz` set to 15"):
        next(settled.read(clips[15]))
