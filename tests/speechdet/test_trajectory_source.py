"""From files to bags and to exported rows."""

from dataclasses import replace
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from framescore.errors import InputError
from framescore.media.video import Video, write_video
from framescore.recordings.cache import Cache
from framescore.recordings.recording import Recording
from framescore.role_files import Layout
from speechdet import Trajectories, dense_trajectories
from speechdet.demo import video as simulated
from speechdet.trajectories import layout, wang_files
from speechdet.trajectories.export import extract_trajectories

FRAMES = 120
SOURCE = Trajectories(crop_pixels=48, static_pixels=0.5)


def swaying(seed, count=FRAMES, amplitude=4, step=1):
    noise = np.random.default_rng(seed).normal(size=(48, 48))
    image = cv2.convertScaleAbs(128 + 400 * cv2.GaussianBlur(noise, (0, 0), 2.5))
    times = step * np.arange(count)
    shifts = [np.array([[1, 0, amplitude * np.sin(i / 6)], [0, 1, 0]]) for i in times]
    return np.stack([cv2.warpAffine(image, m, (48, 48), None, 1, cv2.BORDER_WRAP) for m in shifts])


@pytest.fixture(scope="module")
def person(tmp_path_factory):
    path = tmp_path_factory.mktemp("person") / "person.mp4"
    write_video(path, swaying(0), 20)
    return Recording.of_files("person", video=path)


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """Person 1 sways and is lost in frames 50 to 59; person 2 is still, in a jittery box."""
    folder = tmp_path_factory.mktemp("crowd")
    picture = np.concatenate([swaying(0), swaying(1, amplitude=0)], axis=2)
    write_video(folder / "crowd.mp4", picture, 20)
    jitter = np.random.default_rng(0).normal(0, 0.8, (FRAMES, 4))
    boxes = [[i + 1, 1, 0, 0, 48, 48] for i in range(FRAMES) if not 50 <= i < 60]
    boxes += [[i + 1, 2, *(jitter[i] + [54, 6, 36, 36])] for i in range(FRAMES)]
    np.savetxt(folder / "boxes.txt", boxes, "%g", ",")
    return Recording.of_files("crowd", video=folder / "crowd.mp4", boxes=folder / "boxes.txt")


def test_each_track_is_in_the_bag_of_its_middle_frame(person, tmp_path):
    frames = np.stack(list(Video.open(person.files["video"].path).frames()))
    rows = dense_trajectories(frames, static_pixels=0.5)
    bags = Cache(tmp_path).load(SOURCE, person)
    assert (len(bags), bags.rate, bags.start) == (FRAMES, 20, 0) and bags.valid.all()
    np.testing.assert_array_equal(np.repeat(range(FRAMES), np.diff(bags.offsets)), rows[:, 0] - 8)
    np.testing.assert_array_equal(bags.values[:, layout.DESCRIPTOR], rows[:, 10:].astype("f2"))
    np.testing.assert_allclose(bags.values[:, layout.POSITION], rows[:, 1:3] / 48, atol=1e-3)


def test_the_rate_and_size_are_settings(person, tmp_path):
    bags = Cache(tmp_path).load(replace(SOURCE, rate_hz=10, crop_pixels=64), person)
    assert (len(bags), bags.rate) == (FRAMES // 2, 10) and len(bags.values) > 100


def filmed(folder, rate):
    """The same six seconds of motion at any rate."""
    frames = swaying(0, round(6 * rate), step=25 / float(rate))
    write_video(folder / f"{float(rate):.0f}.mp4", frames, rate)
    return Recording.of_files("person", video=folder / f"{float(rate):.0f}.mp4")


def test_every_video_is_brought_to_the_usual_rate_of_training(tmp_path):
    clips = [filmed(tmp_path, rate) for rate in (25, 60, 15, 50, Fraction(30000, 1001), 24, 20)]
    source, cache = SOURCE.settled(clips), Cache(tmp_path / "cache")
    assert source.rate_hz == 25 and source.settled(clips[1:2]) == source
    assert cache.load(SOURCE.settled(clips[4:5]), clips[0]).rate == Fraction(30000, 1001)

    def motion(bags):
        return bags.values[:, layout.DESCRIPTOR][:, 126:234].astype(float).mean(axis=0)  # HOF

    expected = cache.load(source, clips[0])
    unsettled = np.linalg.norm(motion(cache.load(SOURCE, clips[1])) - motion(expected))
    for clip in (clips[1], *clips[3:5]):
        bags = cache.load(source, clip)
        assert (bags.rate, len(bags)) == (25, 150)
        assert len(bags.values) == pytest.approx(len(expected.values), rel=0.1)
        assert np.linalg.norm(motion(bags) - motion(expected)) < unsettled / 3
    with pytest.raises(InputError, match=r"10\.mp4: 10 frames a second.*at least 11"):
        cache.load(source, filmed(tmp_path, 10))


def test_a_file_of_tracks_must_have_the_rate_of_training(person, tmp_path):
    source, fast = SOURCE.settled([person]), filmed(tmp_path, 40).files["video"].path

    def rate(made_hz, stated_hz=None, **video):
        clip = Recording.of_files("a", video=fast)
        extract_trajectories([clip], tmp_path, rate_hz=made_hz, static_pixels=0.5)
        recording = Recording.of_files("a", trajectories=tmp_path / "a.npy", **video)
        file = replace(recording.files["trajectories"], layout=Layout(rate_hz=stated_hz))
        (bags, *_) = source.read(replace(recording, files=recording.files | {"trajectories": file}))
        return bags.rate

    assert rate(20, video=fast) == rate(20, 20) == 20
    with pytest.raises(InputError, match="rate is unknown"):
        rate(40)
    for known in ({"stated_hz": 40}, {"video": fast}):
        with pytest.raises(InputError, match="again with `--rate_hz 20`"):
            rate(40, **known)


def test_a_crowd_is_decoded_once_with_gaps_masked_and_jitter_ignored(crowd, tmp_path, monkeypatch):
    decodes, decode = [], Video.decode
    monkeypatch.setattr(Video, "decode", lambda video: decodes.append(1) or decode(video))
    cache, people = Cache(tmp_path), SOURCE.parts(crowd)
    assert cache.fill(SOURCE, cache.pending(SOURCE, people)) == []
    moving, still = (cache.load(SOURCE, each) for each in people)
    assert [each.id for each in people] == ["crowd_1", "crowd_2"] and len(decodes) == 1
    assert np.flatnonzero(~moving.valid).tolist() == list(range(50, 60))
    counts = np.diff(moving.offsets)
    assert counts[:42].any() and not counts[42:67].any() and counts[67] > 0
    assert still.valid.all() and len(still) == FRAMES and len(still.values) == 0


def test_no_track_crosses_a_cut(tmp_path):
    write_video(tmp_path / "cut.mp4", [*swaying(0, 40, 2), *swaying(1, 40, 2)], 20)
    bags = Cache(tmp_path).load(SOURCE, Recording.of_files("cut", video=tmp_path / "cut.mp4"))
    counts = np.diff(bags.offsets)
    assert bags.valid.all() and counts[:32].any() and not counts[32:47].any() and counts[47] > 0


@pytest.mark.parametrize("suffix", ["txt", "npy"])
def test_exported_rows_are_read_back_as_the_same_bags(person, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(wang_files, "_CHUNK_ROWS", 37)
    extract_trajectories([person], tmp_path, text=True, static_pixels=0.5)
    cache = Cache(tmp_path / "cache")
    recording = Recording.of_files("rows", trajectories=tmp_path / f"person.{suffix}")
    assert SOURCE.available(recording)
    found, expected = cache.load(replace(SOURCE, rate_hz=20), recording), cache.load(SOURCE, person)
    np.testing.assert_array_equal(found.offsets, expected.offsets)
    np.testing.assert_allclose(found.values, expected.values, atol=1e-3)


def test_wangs_own_file_is_read(shared_data, tmp_path):
    folder = shared_data / "kth_trajectories"
    files = {"video": folder / "boxing.avi", "trajectories": folder / "boxing_reference.tsv.gz"}
    bags = Cache(tmp_path).load(Trajectories(), Recording.of_files("boxing", **files))
    assert (bags.values.shape, len(bags), bags.rate) == ((2092, 428), 360, 25)


def row(end, values=436, share=0.1):
    return "\t".join(map(str, [end, *[share] * (values - 1)])) + "\n"


@pytest.mark.parametrize(
    ("text", "rate_hz", "message"),
    [
        (row(15), None, "rate is unknown"),
        (row(15), -5, "rate_hz"),
        (row(20, 446), 20, "446 values.*track_length"),
        (row(15) + row(16, 200), 20, "complete"),
        ("these are\nno tracks\n", 20, "436 numbers"),
        (row(30) + row(15), 20, "in order"),
        (row(10**12), 20, "in order"),
        ("", 20, "no tracks"),
    ],
    ids=range(8),
)
def test_bad_trajectory_files_are_explained(tmp_path, text, rate_hz, message):
    (tmp_path / "rows.txt").write_text(text)
    recording = Recording.of_files("rows", trajectories=tmp_path / "rows.txt")
    with pytest.raises(InputError, match=message):
        list(replace(SOURCE, rate_hz=rate_hz).read(recording))


def test_rows_made_at_another_rate_than_the_videos_are_refused(person, tmp_path):
    extract_trajectories([person], tmp_path, rate_hz=10, static_pixels=0.5)
    files = {"video": person.files["video"].path, "trajectories": tmp_path / "person.npy"}
    with pytest.raises(InputError, match="made from 60 frames"):
        list(SOURCE.read(Recording.of_files("person", **files)))


def test_a_crowd_is_exported_by_person_with_one_preview(crowd, tmp_path):
    extract_trajectories([crowd], tmp_path, preview=True, crop_pixels=48, rate_hz=10)
    names = ["crowd_1.npy", "crowd_2.npy", "crowd_preview.mp4"]
    assert sorted(path.name for path in tmp_path.iterdir()) == names
    assert np.load(tmp_path / "crowd_2.npy").shape == (0, 436)
    with av.open(str(tmp_path / "crowd_preview.mp4")) as container:
        assert container.streams.video[0].frames == FRAMES // 2
        frames = container.decode(video=0)
        picture = [next(frames) for _ in range(12)][-1].to_ndarray(format="rgb24").astype(int)
    is_track = (picture[..., 1] - picture[..., 0] > 60)[:, -300:]
    assert is_track[:300].sum() > 200 and not is_track[300:].any()


def test_the_simulated_person_moves_more_while_speaking_but_not_always(tmp_path):
    speaking = np.arange(1200) // 100 % 2 == 0
    simulated.write(tmp_path / "a.mp4", speaking, 20, np.random.default_rng(0))
    bags = Cache(tmp_path).load(SOURCE, Recording.of_files("a", video=tmp_path / "a.mp4"))
    assert 0.65 < roc_auc_score(speaking[::20], np.diff(bags.offsets[::20])) < 0.95
