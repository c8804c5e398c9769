"""Simulated corpora in each layout, in which a badge shakes exactly while its wearer speaks."""

import ntpath
import os

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support import crossval

from framescore.commands.main import run
from framescore.corpora.draft import Draft
from framescore.errors import InputError
from framescore.media.boxes import Boxes
from framescore.media.video import Video, write_video
from framescore.recordings.manifest import read_manifest
from speechdet.labels import SpeakingLabels

PEOPLE = (2, 10, 73, 5, 31, 100)  # in neither numeric nor alphabetical order
SECONDS = 60
CONFLAB_HZ = 60_000 / 1001


def speaks(person, times):
    """The truth: turns of 2 to 6 s, different for everyone."""
    changes = np.random.default_rng(person).uniform(2, 6, 200).cumsum()
    return np.searchsorted(changes, times) % 2


def labels(person, seconds=SECONDS, rate=20, start=0):
    return speaks(person, start + (np.arange(round(seconds * rate)) + 0.5) / rate)


def shaking(person, seconds=SECONDS, rate=20):
    times = np.arange(seconds * rate) / rate
    noise = np.random.default_rng(1000 + person).normal(size=(len(times), 3))
    return times, (noise * (0.005 + 0.2 * speaks(person, times))[:, None] + [0, 0, 1]).round(4)


def save(path, rows, header=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows).to_csv(path, header=header, index=False)


def mediaeval(root):
    for split, people in (("train", PEOPLE), ("test", (9, 11))):
        for person in people:
            times, axes = shaking(person)
            rows = np.column_stack([(1000 * times).round() + 5000, axes])
            lost = slice(200, 260) if person == 10 else slice(0)
            save(root / split / f"acceleration/subject{person}.csv", np.delete(rows, lost, axis=0))
    save(root / "train/labels/Train_labels.csv", np.transpose([labels(p) for p in sorted(PEOPLE)]))
    return {f"subject{person}": person for person in PEOPLE}


def matchnmingle(root):
    people = [(1, 73), (1, 2), (2, 10), (2, 2), (3, 5), (3, 31), (3, 4)]
    seeds = [100 * day + number for day, number in people]
    frames, folder = SECONDS * 20, root / "Mingle/manual_annotations"
    actions = np.random.default_rng(0).integers(0, 2, (frames, len(people), 9))
    actions[:, :, 3] = np.transpose([labels(seed) for seed in seeds])
    lost, camera = np.zeros((frames, len(people)), int), np.ones((frames, len(people)), int)
    data = np.zeros((frames, len(people), 7), int)
    data[:, 0, 1:5], data[:, 1, 1:5] = (0, 0, 16, 16), (16, 0, 32, 16)
    lost[100:200, 0], data[100:200, 0], actions[100:200, 0, 3] = 1, 0, 0
    camera[300:, 1] = 2
    save(folder / "PARTICIPANTS.csv", people)
    for name, table in {"LABELS": actions, "DATA": data, "CAMERA": camera, "LOST": lost}.items():
        save(folder / f"{name}.csv", table.reshape(frames, -1))
    for (day, number), seed in list(zip(people, seeds, strict=True))[:-1]:
        path = root / f"Mingle/acceleration/day{day}_subject{number}.csv"
        save(path, np.column_stack(shaking(seed)))
    for number in (1, 2):
        picture = np.full((16, 32), 60 * number, np.uint8)
        path = root / f"Mingle/videos/downsample/30min_day1_cam{number}_20fps_960x540.MP4"
        write_video(path, [picture] * frames, 20)
    return {f"day{d}_subject{n}": seed for (d, n), seed in zip(people[:-1], seeds, strict=False)}


def conflab(root, joined=False):
    for person in PEOPLE[:4]:
        times, axes = shaking(person, 240, 50)
        header = ["time", "accelX", "accelY", "accelZ", "gyrX", "gyrY", "gyrZ"]
        rows = np.column_stack([times, axes, np.ones_like(axes)])
        save(root / f"data_processed/wearables/{person}.csv", rows, header)
    folder = root / "annotations/actions/speaking_status/processed"
    segments = {"vid2_seg8": (0, 7200), "vid2_seg9": (120, 6000), "vid3_seg1": (217, 1379)}
    tables = {
        name: pd.DataFrame({p: labels(p, rows / CONFLAB_HZ, CONFLAB_HZ, start) for p in order})
        for (name, (start, rows)), order in zip(
            segments.items(), (PEOPLE[:4], PEOPLE[3::-1], PEOPLE[:4]), strict=True
        )
    }
    if joined:
        save(folder / "speaking.csv", pd.concat(tables.values()), header=True)
    for name, table in {} if joined else tables.items():
        save(folder / f"speaking/{name}.csv", table, header=True)
    return {str(person): person for person in PEOPLE[:4]}


def imported(layout, tmp_path, **options):
    truth = globals()[layout](tmp_path / "corpus", **options)
    manifest = tmp_path / "work" / "manifest.csv"
    run(["import", layout, str(tmp_path / "corpus"), f"--out={manifest}"])
    return manifest, truth


def exported(layout, folder):
    """Each person's exported scores from time 0, and their rate."""
    if layout == "mediaeval":
        table = pd.read_csv(folder / "Train_labels.csv", header=None)
        assert pd.read_csv(folder / "Train_seconds.csv", header=None).shape == (SECONDS, 6)
        return {f"subject{p}": table[i] for i, p in enumerate(sorted(PEOPLE))}, 20, 0
    if layout == "matchnmingle":
        table = pd.read_csv(folder / "LABELS.csv", header=None)
        people = pd.read_csv(folder / "PARTICIPANTS.csv", header=None).to_numpy()
        return {f"day{d}_subject{n}": table[9 * i + 3] for i, (d, n) in enumerate(people)}, 20, 0
    sizes = [len(pd.read_csv(path, skip_blank_lines=False)) for path in sorted(folder.iterdir())]
    assert sizes == [7200, 6000, 7200]
    return pd.read_csv(folder / "vid3_seg1.csv")[:1379], CONFLAB_HZ, 217


@pytest.mark.parametrize("layout", ["mediaeval", "matchnmingle", "conflab"])
def test_the_planted_turns_are_found_for_the_right_person(layout, tmp_path):
    manifest, truth = imported(layout, tmp_path)
    run(["check", f"--data.manifest={manifest}"])
    out = tmp_path / "run"
    crossval("speechdet/accel", manifest, out, "--folds=2", "--data.batch_size=16")
    run(["report", str(out)])
    assert (out / "report.html").is_file()
    run(["export", layout, str(out), f"--manifest={manifest}", f"--out={tmp_path / 'own'}"])
    columns, rate, start = exported(layout, tmp_path / "own")
    for name, person in truth.items():
        scores = pd.read_csv(out / "scores" / f"{name}.csv").dropna()
        fits = [roc_auc_score(speaks(person, scores.time + s), scores.speaking) for s in (0, -1, 1)]
        assert fits[0] > 0.85 and fits[0] == max(fits), (name, fits)
        own = columns[name].dropna()
        assert len(own) > 0.9 * len(columns[name])
        assert roc_auc_score(speaks(person, start + (own.index + 0.5) / rate), own) > 0.8


def test_mediaeval_keeps_lost_rows_as_a_gap_and_test_rows_without_labels(tmp_path):
    manifest, _ = imported("mediaeval", tmp_path)
    rows = {recording.id: recording for recording in read_manifest(manifest)}
    assert (rows["subject9"].split, set(rows["subject9"].files)) == ("test", {"accel"})
    written = pd.read_csv(rows["subject10"].files["accel"].path)
    times, axes = shaking(10)
    np.testing.assert_allclose(written.iloc[200], [times[260], *axes[260]])


def test_mediaeval_refuses_labels_that_it_cannot_give_to_their_people(tmp_path):
    mediaeval(tmp_path / "corpus")
    (tmp_path / "corpus/train/acceleration/subject5.csv").unlink()
    with pytest.raises(InputError, match=r"Train_labels\.csv: 6 columns, expected 5"):
        run(["import", "mediaeval", str(tmp_path / "corpus"), f"--out={tmp_path / 'w/m.csv'}"])
    assert not list((tmp_path / "w").iterdir())


def test_matchnmingle_voids_lost_frames_and_keeps_boxes_with_their_camera(tmp_path):
    manifest, _ = imported("matchnmingle", tmp_path)
    rows = {recording.id: recording for recording in read_manifest(manifest)}
    assert {name: row.group for name, row in rows.items()} == {name: name[:4] for name in rows}
    assert set(rows["day3_subject4"].files) == {"labels"}
    (stream,) = SpeakingLabels().read(rows["day1_subject73"])
    assert np.flatnonzero(~stream.valid).tolist() == list(range(100, 200))
    files = rows["day1_subject2"].files
    assert "cam2" in files["video"].path.name
    windows = Boxes.read(files["boxes"].path).windows(None, Video.open(files["video"].path))
    assert np.isnan(windows[:300]).all()
    np.testing.assert_allclose(windows[300:], np.tile([16, 0, 16, 16], (900, 1)), atol=0.01)


@pytest.mark.parametrize("joined", [False, True])
def test_conflab_places_segments_by_their_start(joined, tmp_path):
    manifest, truth = imported("conflab", tmp_path, joined=joined)
    for recording in read_manifest(manifest):
        (stream,) = SpeakingLabels().read(recording)
        late = stream.times > 217
        assert stream.extent[1] == pytest.approx(240, abs=0.05)
        right = stream.values[:, 0] == speaks(truth[recording.id], stream.times)
        assert right.mean() > 0.995 and right[late].mean() > 0.995


def test_conflabs_joined_labels_are_on_time_to_their_end(tmp_path):
    starts = [0, 120, *range(217, 937, 120)]
    rows = np.diff([0, 7200, 13200, 20400, 27600, 34800, 42000, 49200, 56400])
    parts = [labels(2, n / CONFLAB_HZ, CONFLAB_HZ, s) for s, n in zip(starts, rows, strict=True)]
    save(tmp_path / "speaking_status/speaking.csv", {2: np.concatenate(parts)}, header=True)
    run(["import", "conflab", str(tmp_path), f"--out={tmp_path / 'm.csv'}"])
    (stream,) = SpeakingLabels().read(read_manifest(tmp_path / "m.csv")[0])
    assert stream.extent[1] == pytest.approx(817 + 7200 / CONFLAB_HZ, abs=0.02)
    assert (stream.values[:, 0] == speaks(2, stream.times)).mean() > 0.997


def test_a_corpus_on_another_windows_drive_keeps_absolute_paths(tmp_path, monkeypatch):
    draft, video = Draft(tmp_path / "m.csv", tmp_path), tmp_path / "a.mp4"
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", lambda *_: ntpath.relpath("D:/a.mp4", "C:/work"))
        draft.add("a", video=video)
    assert draft.rows["a"]["video"] == video.as_posix()


def test_an_import_leaves_the_corpus_alone_and_replaces_only_its_own_when_asked(tmp_path):
    corpus, manifest = tmp_path / "corpus", tmp_path / "m.csv"
    mediaeval(corpus)

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in corpus.rglob("*")}

    before, command = contents(), ["import", "mediaeval", str(corpus)]
    run([*command, f"--out={manifest}"])
    with pytest.raises(InputError, match="already there"):
        run([*command, f"--out={manifest}"])
    run([*command, f"--out={manifest}", "--overwrite"])
    assert len(read_manifest(manifest)) == 8
    with pytest.raises(InputError, match="not a manifest"):
        run([*command, f"--out={corpus / 'train/labels/Train_labels.csv'}", "--overwrite"])
    (tmp_path / "mine.tables").mkdir()
    with pytest.raises(InputError, match="not from an import"):
        run([*command, f"--out={tmp_path / 'mine.csv'}", "--overwrite"])
    with pytest.raises(InputError, match="no recordings found"):
        run(["import", "conflab", str(corpus), f"--out={tmp_path / 'other.csv'}"])
    assert contents() == before


@pytest.mark.parametrize(
    ("axes", "start"), [(["accelX", "accelY", "accelZ"], 2), (list("XYZ"), 86_400 * 18_193 + 2)]
)
def test_conflab_puts_dated_badges_on_the_labels_clock_unless_they_are_raw(axes, start, tmp_path):
    for person, first in ((2, "2019-10-24 00:00:00"), (10, "2019-10-24 00:00:02")):
        table = pd.DataFrame(shaking(person, 2, 50)[1], columns=axes)
        table.insert(0, "time", pd.date_range(first, periods=len(table), freq="20ms"))
        save(tmp_path / f"wearables/{person}.csv", table, header=True)
    run(["import", "conflab", str(tmp_path), f"--out={tmp_path / 'm.csv'}"])
    file = read_manifest(tmp_path / "m.csv")[1].files["accel"]
    assert float(file.offset) + pd.read_csv(file.path).time[0] == pytest.approx(start, abs=1e-3)


def test_mediaeval_gives_each_subject_their_video_and_renames_a_repeated_one(tmp_path):
    mediaeval(tmp_path)
    for name in ("train/videos/subject10.mp4", "test/videos/subject10.mp4"):
        write_video(tmp_path / name, np.zeros((2, 16, 16), np.uint8), 20)
    run(["import", "mediaeval", str(tmp_path), f"--out={tmp_path / 'm.csv'}"])
    videos = pd.read_csv(tmp_path / "m.csv", index_col="id").video.dropna().to_dict()
    assert videos == {
        "subject10": "train/videos/subject10.mp4",
        "test_subject10": "test/videos/subject10.mp4",
    }
