from fractions import Fraction
from unittest import mock

import cv2
import numpy as np
import pandas as pd
import pytest
from pympi import Eaf
from simulated_faces import BLUE, RED, face, film
from support import fit

import framescore
from framescore import Recording, Stream
from framescore.commands.main import run
from framescore.errors import InputError
from framescore.media.video import Video
from speechdet import MouthMotion, MouthPredictor, Trajectories
from speechdet.mouth import predictor as predictor_module
from speechdet.mouth.measure import mouth_change


def talking(seconds):
    return 0.5 + 0.5 * np.sin(2 * np.pi * 3.3 * seconds)


def nodding(seconds):
    return 60 + 7 * np.sin(2 * np.pi * 2 * seconds)


def one_face(path, rate=25, speaks=lambda t: True, seconds=2):
    def people(n):
        return [(RED, 60, nodding(n / rate), 80, talking(n / rate) * speaks(n / rate))]

    return Recording.of_files("a", video=film(path, people, seconds * rate, rate, (120, 120)))


def motion_of(recording):
    return np.concatenate([chunk.values for chunk in MouthMotion().read(recording)])


def test_parting_lips_are_measured_and_a_change_of_pose_or_light_is_not():
    def crop(opening=0.3, shift=0.0, gain=1.0):
        place = np.array([[0.44, 0, -4], [0, 0.44 + shift / 100, -15 + shift]])
        return cv2.warpAffine(gain * face(RED, opening)[..., 0], place, (48, 48)).astype(np.uint8)

    changed = np.array([crop(0.6), crop(0), crop(shift=0.3, gain=0.9)])
    opened, closed, moved = mouth_change(np.array([crop()] * 3), changed)
    np.testing.assert_allclose(mouth_change(crop()[None], changed[1:2])[0], closed, atol=1e-5)
    assert opened[2] > 0 > closed[2] and opened[0] > 3 * opened[1]
    assert opened[0] > 3 * moved[0] and opened[2] > 5 * abs(moved[2])


def test_a_nod_is_no_moving_mouth_at_any_frame_rate(disc_detector, tmp_path):
    silent = np.nanmean(motion_of(one_face(tmp_path / "silent.mp4", speaks=lambda t: False))[:, 0])
    speaking = [motion_of(one_face(tmp_path / f"{rate}.mp4", rate)) for rate in (15, 25, 60)]
    assert all(len(values) == 50 and np.isfinite(values[2:]).all() for values in speaking)
    levels = [np.nanmean(values[:, 0]) for values in speaking]
    assert min(levels) > 2.5 * silent and max(levels) < 1.4 * min(levels)
    with pytest.raises(InputError, match="5 frames a second"):
        MouthMotion().parts(one_face(tmp_path / "slow.mp4", 5))


def test_one_decoding_finds_and_measures_as_two_would(disc_detector, tmp_path, monkeypatch):
    def people(n):
        late = [(BLUE, 150, 60, 60, talking(n / 10))] * (n >= 22)
        return [(RED, 50, nodding(n / 10), 60)] * (n < 45) + late

    def measure(name):
        whole = Recording.of_files("a", video=film(tmp_path / name, people, 65, 10, (200, 120)))
        with mock.patch.object(Video, "decode", autospec=True, side_effect=Video.decode) as calls:
            streams = MouthMotion().read_shared(MouthMotion().parts(whole))
            return np.array([stream.values for _, stream in streams]), calls.call_count

    once, decodings = measure("small.mp4")
    seen = [np.flatnonzero(np.isfinite(own[:, 0]))[[0, -1]] / 2.5 for own in once]
    np.testing.assert_allclose(seen, [(1, 44), (23, 64)], atol=1.5)
    monkeypatch.setattr("framescore.media.faces._MAX_WAITING_BYTES", 0)
    twice, more = measure("large.mp4")
    assert (decodings, more) == (1, 2)
    np.testing.assert_array_equal(once, twice)


def test_the_steadied_lower_face_gives_few_tracks_for_a_nod(disc_detector, tmp_path):
    recording = one_face(tmp_path / "a.mp4", speaks=lambda t: False)
    plain, steadied = (
        sum(len(bags.values) for bags in source.read(recording))
        for source in (
            Trajectories(64, find_faces=True, lower_face=lower) for lower in (False, True)
        )
    )
    assert plain > 50 and steadied < plain / 10


def test_chunks_change_no_score_and_gaps_have_none(monkeypatch):
    values = np.random.default_rng(0).random((400, 3), np.float32)
    values[100:150] = np.nan
    model, inputs = MouthPredictor().eval(), {"mouth": Stream(values, Fraction(25))}
    whole = model.predict(inputs)
    monkeypatch.setattr(predictor_module, "_CHUNK_FRAMES", 70)
    np.testing.assert_allclose(model.predict(inputs).values, whole.values, atol=1e-6)
    assert np.flatnonzero(~whole.valid).tolist() == list(range(20, 30))


def test_a_trained_model_writes_everything_for_a_video(disc_detector, tmp_path):
    for name, start in (("a", 1), ("b", 2)):
        one_face(tmp_path / f"{name}.mp4", speaks=lambda t, s=start: s < t < s + 3, seconds=6)
        (tmp_path / f"{name}.csv").write_text(f"start,end\n{start},{start + 3}\n")
    (tmp_path / "m.csv").write_text("id,subject,video,labels\na,a,a.mp4,a.csv\nb,b,b.mp4,b.csv\n")
    model = fit(
        "speechdet/faces",
        tmp_path / "m.csv",
        tmp_path,
        "--data.batch_size=1",
        "--data.validation_share=0",
    )

    def people(n):
        t = n / 25
        return [
            (RED, 60, nodding(t), 80, talking(t) * (t < 2.4)),
            (BLUE, 180, nodding(t), 80, talking(t) * (t > 2.4)),
        ]

    video, out = film(tmp_path / "talk.mp4", people, 125, size=(240, 120)), tmp_path / "out"
    run(["score", str(model), str(video), f"--out={out}", "--turns=elan", "--preview"])
    assert sorted(path.name for path in out.glob("talk*")) == [
        f"talk_{end}" for end in ("1.csv", "2.csv", "boxes.txt", "preview.mp4", "timeline.png")
    ]
    document = Eaf(str(out / "turns/talk.eaf"))
    turns = [
        [turn[:2] for turn in document.get_annotation_data_for_tier(f"talk_{key}")] for key in "12"
    ]
    np.testing.assert_allclose(turns, [[(0, 2400)], [(2400, 5000)]], atol=400)
    assert document.get_linked_files()[0]["MEDIA_URL"] == video.as_uri()
    picture = list(Video.open(out / "talk_preview.mp4").frames(pixels="rgb24"))[25].astype(int)
    is_lit = picture[..., 1] - picture[..., [0, 2]].max(axis=2) > 60
    assert is_lit[:, :120].sum() > 300 and not is_lit[:, 120:].any()
    table = framescore.score(model, video=video)
    np.testing.assert_allclose(
        table[table.key == "2"].speaking, pd.read_csv(out / "talk_2.csv").speaking, atol=1e-4
    )

    empty = film(tmp_path / "empty.mp4", lambda n: [], 25, size=(120, 120))
    run(["score", str(model), str(empty), f"--out={out}", "--turns=rttm", "--preview"])
    assert pd.read_csv(out / "empty.csv").speaking.isna().all()
    assert (out / "empty_boxes.txt").read_text() == (out / "turns/empty.rttm").read_text() == ""
