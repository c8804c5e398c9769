"""Simulated corpora in each layout, in which two features are what the person feels."""

import numpy as np
import pandas as pd
import pytest
from support import crossval, smooth_noise

from emotion.features.table import FeatureTable
from framescore.commands.main import run
from framescore.errors import InputError
from framescore.media.video import write_video
from framescore.recordings.manifest import read_manifest
from framescore.tables.reading import read_table
from framescore.tables.signals import read_signal

DIMENSIONS = ("arousal", "valence")
PARTS = {2: "train", 10: "train", 73: "train", 5: "devel", 31: "devel", 8: "test"}
SECONDS = 60
RATERS = "time;FM1 ;FM2 ;FM3 ;FF1 ;FF2 ;FF3"


def felt(person, dimension, times):
    """The truth, different for everyone."""
    rng = np.random.default_rng([person, DIMENSIONS.index(dimension)])
    return 0.3 * np.interp(times, np.arange(700) / 10, smooth_noise(rng, 700)[:, 0])


def clock(rate):
    return np.arange(SECONDS * rate + 1) / rate


def features(person, times, width=4):
    values = np.random.default_rng(person).normal(0, 0.02, (len(times), width))
    values[:, :2] += np.transpose([felt(person, dimension, times) for dimension in DIMENSIONS])
    return {f"f{i}": column for i, column in enumerate(values.T)}


def save(path, columns, sep=",", header=True, top=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = pd.DataFrame(columns).round(4).to_csv(sep=sep, header=header, index=False)
    path.write_text(top + rows, newline="\r\n")


def save_arff(path, columns):
    kinds = {name: "string" if "name" in name else "numeric" for name in columns}
    attributes = "".join(f"@attribute {name} {kind}\n" for name, kind in kinds.items())
    save(path, columns, header=False, top=f"@relation data\n\n{attributes}\n@data\n\n")


def save_raters(path, person, dimension):
    times = clock(25)
    curves = {i: felt(person, dimension, times - 0.1 * i + 0.25) + 0.02 * i for i in range(6)}
    save(path, {"time": times, **curves}, ";", header=False, top=RATERS + "\n")


def save_physiology(path, person, eda="EDA"):
    times = clock(50)
    columns = {eda: 5 + felt(person, "arousal", times), "ECG": np.sin((6 + person / 99) * times)}
    save(path, {"time": times, **columns}, ";")


def avec(root, year):
    names = {f"{part.removesuffix('el')}_{person}": person for person, part in PARTS.items()}
    for name, person in names.items():
        times = clock(25)
        for dimension in () if "test" in name else DIMENSIONS:
            gold = {"Instance_name": name, "frameTime": times}
            gold["GoldStandard"] = felt(person, dimension, times)
            save_arff(root / f"ratings_gold_standard/{dimension}/{name}.arff", gold)
            save_raters(root / f"ratings_individual/{dimension}/{name}.csv", person, dimension)
        audio = {
            "name": "'x'",
            "frameTime": times[:-3],
            **features(person, times[:-3]),
            "class": "?",
        }
        face = features(person + 100 * (year == 2016), times)
        for column in face.values():
            column[100:150] = 0
        sets = {"audio": audio, "video_geometric": {"frameIndex": np.arange(len(times)), **face}}
        sets["ecg" if year == 2015 else "ECG"] = {"timeStamp": times, **features(person + 1, times)}
        for kind, columns in sets.items():
            for level in ("",) if year == 2015 else DIMENSIONS:
                save_arff(root / f"features_{kind}" / level / f"{name}.arff", columns)
        save_physiology(root / f"recordings_physio/filtered/{name}.csv", person, "EDA_filtered")
    return names


def avec2015(root):
    return avec(root, 2015)


def avec2016(root):
    return avec(root, 2016)


def recola(root):
    names = {f"P{person}": person for person in PARTS}
    for name, person in names.items():
        for dimension in DIMENSIONS:
            folder = root / "RECOLA-Annotation/emotional_behaviour" / dimension
            save_raters(folder / f"{name}.csv", person, dimension)
        columns = {"frameTime": clock(25), **features(person, clock(25))}
        save_arff(root / f"RECOLA-Audio-features/{name}.arff", columns)
        save_physiology(root / f"RECOLA-Biosignals-recordings/{name}.csv", person)
    return names


def sewa(root):
    names = {f"{part.title()}_DE_{person:02}": person for person, part in PARTS.items()}
    for name, person in names.items():
        first = {"name": f"'{name}'", "timestamp": clock(10)}
        ratings = {d: felt(person, d, clock(10)) * ("Test" not in name) for d in DIMENSIONS}
        save(root / f"labels/{name}.csv", {**first, **ratings, "liking": 0.5}, ";", person != 10)
        columns = first | features(person, clock(10))
        save(root / f"audio_features_egemaps/{name}.csv", columns, ";", header=False)
        save(root / f"turns/{name}.csv", {"start": [1.0], "end": [2.0]}, ";", header=False)
    return names


def muse(root):
    times = clock(4)[2:]
    rows = {"timestamp": (1000 * times).astype(int), "segment_id": 1 + (times // 20).astype(int)}
    for person, part in PARTS.items():
        save(root / f"feature_segments/egemaps/{person}.csv", rows | features(person, times))
        save(root / f"feature_segments/bert-4/{person}.csv", rows | features(person + 200, times))
        for dimension in DIMENSIONS:
            values = np.nan if part == "test" else felt(person, dimension, times)
            save(root / f"label_segments/{dimension}/{person}.csv", rows | {"value": values})
    save(root / "metadata/partition.csv", {"Id": list(PARTS), "Proposal": list(PARTS.values())})
    return {str(person): person for person in PARTS}


def folder(root):
    for person in PARTS:
        ratings = {d: felt(person, d, clock(10)) for d in DIMENSIONS}
        save(root / f"ratings/{person}.csv", {"time": clock(10), **ratings})
        save(root / f"{person}_features.csv", {"time": clock(5), **features(person, clock(5))})
    return {str(person): person for person in PARTS}


def imported(layout, tmp_path):
    truth = globals()[layout](tmp_path / "corpus")
    manifest = tmp_path / "work" / "manifest.csv"
    run(["import", layout, str(tmp_path / "corpus"), f"--out={manifest}"])
    return manifest, truth


def exported(layout, root, name, dimension):
    """Times and scores, read with no help from the project."""
    if layout == "sewa":
        table = pd.read_csv(root / f"{name}.csv", sep=";", quotechar="'")
        assert list(table) == ["name", "timestamp", *DIMENSIONS, "liking"]
        assert set(table.name) == {name} and len(table) == len(clock(10))
        return table.timestamp, table[dimension]
    if layout == "muse":
        table = pd.read_csv(root / dimension / f"{name}.csv")
        original = pd.read_csv(root.parent / f"corpus/label_segments/{dimension}/{name}.csv")
        pd.testing.assert_frame_equal(table.drop(columns="value"), original.drop(columns="value"))
        return table.timestamp / 1000, table.value
    if layout == "recola":
        table = pd.read_csv(root / dimension / f"{name}.csv", sep=";")
        return table.time, table[dimension]
    table = pd.read_csv(root / dimension / f"{name}.arff", comment="@", header=None, na_values="?")
    assert set(table[0]) == {name} and len(table) == len(clock(25))
    return table[1], table[2]


def assert_follows(person, dimension, times, scores):
    times, scores = times[scores.notna()], scores.dropna()
    fits = [np.corrcoef(felt(person, dimension, times + s), scores)[0, 1] for s in (0, -0.4, 0.4)]
    assert len(times) > SECONDS and fits[0] > 0.9 and fits[0] == max(fits), (person, fits)


@pytest.mark.parametrize("layout", ["avec2015", "avec2016", "recola", "sewa", "muse", "folder"])
def test_the_planted_feelings_are_found_for_the_right_person(layout, tmp_path):
    manifest, truth = imported(layout, tmp_path)
    run(["check", f"--data.manifest={manifest}"])
    out, own = tmp_path / "run", tmp_path / "own"
    quick = ["--model.context_seconds=0", "--model.dct_coefficients=null", "--model.ridge=0.01"]
    crossval("emotion/features", manifest, out, "--folds=2", *quick)
    run(["report", str(out)])
    assert (out / "report.html").is_file()
    if layout != "folder":
        run(["export", layout, str(out / "scores"), f"--manifest={manifest}", f"--out={own}"])
    for name, person in truth.items():
        if PARTS[person] == "test" and layout not in ("recola", "folder"):
            continue
        scores = pd.read_csv(out / "scores" / f"{name}.csv")
        for dimension in DIMENSIONS:
            assert_follows(person, dimension, scores.time, scores[dimension])
            if layout != "folder":
                assert_follows(person, dimension, *exported(layout, own, name, dimension))


def test_muse_2023_keeps_arousal_under_another_name(tmp_path):
    muse(tmp_path)
    labels, manifest = tmp_path / "label_segments", tmp_path / "m.csv"
    (labels / "arousal").rename(labels / "physio-arousal")
    run(["import", "muse", str(tmp_path), f"--out={manifest}"])
    first = read_manifest(manifest)[0]
    assert first.files["arousal"].path.parent.name == "physio-arousal"
    save(tmp_path / f"scores/{first.id}.csv", {"time": clock(4), "arousal": 0.5})
    options = [f"--manifest={manifest}", f"--out={tmp_path / 'own'}"]
    run(["export", "muse", str(tmp_path / "scores"), *options])
    assert set(pd.read_csv(tmp_path / f"own/physio-arousal/{first.id}.csv").value) == {0.5}


def test_a_paper_config_runs_on_avec_as_it_is(tmp_path):
    manifest, _ = imported("avec2015", tmp_path)
    metrics = crossval("emotion/paper/geometry_arousal", manifest, tmp_path / "run", "--folds=2")
    assert metrics["arousal"]["pooled"]["value"] > 0.3  # its 7 s median blurs this quick signal


def test_avec_2016_fills_the_roles_and_masks_frames_without_a_face(tmp_path):
    manifest, _ = imported("avec2016", tmp_path)
    rows = {recording.id: recording for recording in read_manifest(manifest)}
    assert [rows[name].split for name in ("train_2", "dev_5", "test_8")] == ["train", "val", "test"]
    files = rows["train_73"].files
    assert files["features_ecg"].path.parent.name == "arousal"
    assert files["features_ecg_valence"].path.parent.name == "valence"
    (face,) = FeatureTable("features_video_geometric").read(rows["train_73"])
    assert (face.rate, face.names) == (25, ("f0", "f1", "f2", "f3"))
    assert np.flatnonzero(~face.valid).tolist() == list(range(100, 150))
    eda = read_signal(files["eda"], one_channel=True)
    np.testing.assert_allclose(eda.values[:, 0], 5 + felt(73, "arousal", eda.times), atol=1e-3)


def test_dropped_video_frames_become_a_drift(tmp_path):
    times = np.delete(np.arange(500) / 25, slice(10, None, 20))
    write_video(tmp_path / "recordings_video/dev_1.mp4", np.zeros((len(times), 16, 16), "u1"), 25)
    columns = {"frame": np.arange(len(times)), "time": times}
    save(tmp_path / "recordings_video_frame_time/dev_1.csv", columns, ";", header=False)
    run(["import", "avec2016", str(tmp_path), f"--out={tmp_path / 'm.csv'}"])
    video = read_manifest(tmp_path / "m.csv")[0].files["video"]
    placed = float(video.offset) + float(1 + video.drift) * np.arange(len(times)) / 25
    np.testing.assert_allclose(placed, times, atol=0.03)


@pytest.mark.parametrize("layout", ["sewa", "muse"])
def test_withheld_ratings_are_no_labels(layout, tmp_path):
    manifest, _ = imported(layout, tmp_path)
    for recording in read_manifest(manifest):
        assert ("arousal" in recording.files) == (recording.split != "test")
        assert "egemaps" in str(recording.files["features_audio"].path)


def test_a_submission_has_every_frame_and_gaps_are_filled_only_when_asked(tmp_path):
    (tmp_path / "m.csv").write_text("id,subject,split\ntest_1,1,test\n")
    times = np.arange(1499) / 5
    values = np.where((times > 10) & (times < 20), np.nan, times / 300)
    save(tmp_path / "scores/test_1.csv", {"time": times, "arousal": values})
    command = ["export", "avec2016", str(tmp_path), f"--manifest={tmp_path / 'm.csv'}"]
    command.append(f"--out={tmp_path / 'own'}")
    run(command)
    written = read_table(tmp_path / "own/arousal/test_1.arff").numbers("goldstandard")
    assert len(written) == 7501 and np.isnan(written[260:490]).all()
    with pytest.raises(InputError, match="already there"):
        run(command)
    run([*command, "--fill", "--overwrite"])
    written = read_table(tmp_path / "own/arousal/test_1.arff").numbers("goldstandard")
    np.testing.assert_allclose(
        written[[300, 450, 7500]], np.array([10, 20, 299.6]) / 300, atol=1e-4
    )
    with pytest.raises(InputError, match="this corpus's labels are speaking"):
        run(["export", "conflab", *command[2:]])


def test_real_voices_in_the_avec_layout_get_the_files_of_their_own_manifest(shared_data, tmp_path):
    corpus = shared_data / "emodb_sessions"
    run(["import", "avec2015", str(corpus), f"--out={tmp_path / 'm.csv'}"])
    ours, theirs = (
        {(r.id, role): f.path.resolve() for r in read_manifest(m) for role, f in r.files.items()}
        for m in (tmp_path / "m.csv", corpus / "manifest.csv")
    )
    assert ours == theirs
