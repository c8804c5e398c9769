import hashlib
from unittest import mock

import cv2
import numpy as np
import pytest
from simulated_faces import BLUE, GREEN, RED, detect_discs, film

from emotion import FaceAppearance
from framescore import Recording
from framescore.commands.main import run
from framescore.errors import InputError
from framescore.media.boxes import Boxes
from framescore.media.face_detector import CENTRE, FaceDetector, pinned_file
from framescore.media.faces import VideoMemo, find_faces
from framescore.media.video import Video, write_video
from framescore.recordings.people import own_faces
from speechdet import Trajectories


def paths_of(video):
    """For each id, the frames that show it and its centre in each."""
    found = {key: face.frames(Video.open(video)) for key, face in find_faces(video).items()}
    return {key: (numbers, rows[:, CENTRE]) for key, (numbers, rows) in found.items()}


def test_people_who_cross_keep_their_ids(disc_detector, tmp_path):
    def crossing(n):
        return [(RED, 50 + 2.2 * n, 90, 50), (BLUE, 270 - 2.2 * n, 94, 50)]

    paths = paths_of(film(tmp_path / "a.mp4", crossing, 100))
    assert list(paths) == ["1", "2"]
    for index, (numbers, centres) in enumerate(paths.values()):
        assert (numbers[0], numbers[-1]) == (0, 99)
        assert np.abs(centres.real - [crossing(n)[index][1] for n in numbers]).max() < 4


def test_a_short_occlusion_is_bridged_and_a_long_one_keeps_the_id(disc_detector, tmp_path):
    def hiding(n):
        return [] if 20 <= n < 32 or 60 <= n < 140 else [(RED, 100, 90, 50)]

    ((numbers, _),) = paths_of(film(tmp_path / "a.mp4", hiding, 170)).values()
    assert set(range(56)) | set(range(145, 170)) <= set(numbers) and not {*range(60, 140)} & {
        *numbers
    }


def test_a_cut_starts_afresh_a_flicker_is_dropped_and_a_newcomer_is_new(disc_detector, tmp_path):
    def people(n):
        sitter = [(RED, 100, 90, 50)] if n < 62 else [(BLUE, 100, 90, 50)] * (n >= 80)
        return sitter + [(GREEN, 250, 90, 50)] * (n < 7)

    video = film(tmp_path / "a.mp4", people, 110, wall=lambda n: 110 if n < 33 else 30)
    spans = [(numbers[0], numbers[-1]) for numbers, _ in paths_of(video).values()]
    np.testing.assert_allclose(spans, [(0, 32), (33, 61), (80, 109)], atol=4)
    assert (spans[0][1], spans[1][0]) == (32, 33)
    (own,) = own_faces([Recording.of_files("a", video=video)], Video.open(video), 25)
    assert np.flatnonzero(np.isnan(own[:55, 0])).tolist() == [32]


def test_a_small_late_face_is_followed_back_with_few_searches(disc_detector, tmp_path):
    video = film(
        tmp_path / "a.mp4", lambda n: [(RED, 900, 300, 26)] * (n >= 10), 50, 10, (1280, 400)
    )
    with mock.patch.object(
        FaceDetector, "_detect", autospec=True, side_effect=detect_discs
    ) as calls:
        ((numbers, _),) = paths_of(video).values()
    assert (numbers[0], numbers[-1]) == (10, 49)
    assert sum(call.args[1].shape[1] > 320 for call in calls.mock_calls) == 3


def test_only_the_latest_videos_are_remembered(tmp_path):
    memo, paths = VideoMemo(), [tmp_path / name for name in "abcd"]
    for path, megabytes in zip(paths, (40, 12, 12, 12), strict=True):
        path.write_text(path.name)
        memo.put(path, bytes(megabytes * 10**6))
        assert memo.get(path)
    assert [memo.get(path) is not None for path in paths] == [False, False, True, True]
    paths[-1].write_text("changed")
    assert memo.get(paths[-1]) is None


@pytest.fixture
def pair(disc_detector, tmp_path):
    return film(tmp_path / "pair.mp4", lambda n: [(BLUE, 240, 60, 60), (RED, 80, 60, 60)], 25)


def test_extract_writes_mot_text_from_left_to_right(pair, tmp_path):
    run(["extract", "faces", str(pair), f"--out={tmp_path}", "--preview=true"])
    boxes = Boxes.read(tmp_path / "pair_boxes.txt")
    assert boxes.people == ["1", "2"] and len(boxes.ids) == 50
    np.testing.assert_allclose(boxes.values[boxes.ids == "1"], [[50, 30, 60, 60]] * 25, atol=2.5)
    assert len(Video.open(tmp_path / "pair_preview.mp4").timestamps) == 25


def test_a_recording_is_about_the_face_in_its_box_or_the_one_it_names(pair, tmp_path):
    (tmp_path / "body.txt").write_text("".join(f"{n},7,190,20,100,160\n" for n in range(1, 26)))
    whole, video = Recording.of_files("a", video=pair), Video.open(pair)
    boxed = Recording.of_files("a", video=pair, boxes=tmp_path / "body.txt")
    found = own_faces([boxed, whole.part("video", "1")], video, 25)
    np.testing.assert_allclose([own[:, CENTRE].mean().real for own in found], [240, 80], atol=2)
    for recording, problem in ((whole, "several faces"), (whole.part("video", "3"), "no face 3")):
        with pytest.raises(InputError, match=f"{problem}.*the ids are 1.*video_key"):
            list(own_faces([recording], video, 25))


def test_video_sources_score_nobody_only_where_they_find_faces(disc_detector, tmp_path):
    video = film(tmp_path / "a.mp4", lambda n: [(RED, 100, 90, 70)] * (n < 26), 50, size=(200, 180))
    whole = Recording.of_files("a", video=video)
    for source in (
        FaceAppearance(face_pixels=32, find_faces=True),
        Trajectories(32, find_faces=True),
    ):
        (person,) = source.parts(whole)
        valid = np.concatenate([chunk.valid for chunk in source.read(person)])
        assert person.id == "a_1" and valid[3:22].all() and not valid[26:].any()
    assert Trajectories(32).parts(whole) == [whole]
    assert np.concatenate([chunk.valid for chunk in Trajectories(32).read(whole)]).all()


def test_the_detectors_file_comes_from_the_folder_or_the_pinned_revision(tmp_path, monkeypatch):
    (file := tmp_path / "net.onnx").write_bytes(b"weights")
    pin, fetch = (
        ("maker/net", "net.onnx", "abc", hashlib.sha256(b"weights").hexdigest()),
        pinned_file.__wrapped__,
    )
    monkeypatch.setenv("FRAMESCORE_MODELS", str(tmp_path / "empty"))
    with mock.patch("huggingface_hub.hf_hub_download", return_value=str(file)) as download:
        assert fetch(*pin) == file
        download.assert_called_once_with("maker/net", "net.onnx", revision="abc")
        download.side_effect = OSError
        with pytest.raises(
            InputError, match=r"Download https://\S+/maker/net/resolve/abc/net.onnx into \S+empty"
        ):
            fetch(*pin)
        monkeypatch.setenv("FRAMESCORE_MODELS", str(tmp_path))
        assert fetch(*pin) == file
        with pytest.raises(InputError, match="SHA-256"):
            fetch(*pin[:3], "0" * 64)


def test_yunet_finds_small_real_faces_in_a_large_frame(yunet, shared_data, tmp_path):
    picture = next(Video.open(shared_data / "scenes/scene12.mp4").frames(pixels="rgb24"))
    large = np.full((1080, 1920, 3), 90, np.uint8)
    large[700:880, 1000:1320] = cv2.resize(picture, (320, 180), interpolation=cv2.INTER_AREA)
    write_video(tmp_path / "a.mp4", [large] * 6, 10)
    marked = np.loadtxt(shared_data / "scenes/scene12_boxes.txt", delimiter=",", max_rows=4)
    found = [centres[0].real for _, centres in paths_of(tmp_path / "a.mp4").values()]
    np.testing.assert_allclose(found, np.sort(1000 + (marked[:, 2] + marked[:, 4] / 2) / 4), atol=8)
    assert not find_faces(shared_data / "faces/no_face.mp4")
