"""The commands as users call them, on simulated corpora."""

import json
import shutil
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from support import QUIET, crossval, edited, fit, lightning, pooled, read_metrics
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from framescore.commands.main import main, run
from framescore.errors import InputError
from framescore.predictors.checkpoint import load_model
from speechdet.demo.corpus import simulate

QUICK = ["--trainer.max_epochs=16", "--data.batch_size=16"]
SPLITS = {"circle1": "train", "circle2": "val", "circle3": "test"}


@pytest.fixture(scope="module")
def split(badges, tmp_path_factory):
    path = tmp_path_factory.mktemp("split") / "manifest.csv"
    return edited(badges, path, lambda rows: rows.assign(split=rows.group.map(SPLITS)))


@pytest.fixture(scope="module")
def model(split):
    return fit("speechdet/accel", split, split.parent / "runs", *QUICK)


def test_fit_leaves_a_config_and_tensorboard_events(model):
    events = EventAccumulator(str(model.parent)).Reload()
    assert {"train/loss", "val/loss", "val/auc", "val/coverage"} <= set(events.Tags()["scalars"])
    assert events.Tags()["images"] == ["val/scores"]
    assert "speechdet.AccelCNN" in (model.parent / "config.yaml").read_text()


def test_test_scores_agree_with_scikit_learn(model, split, badges, tmp_path):
    folder = lightning(
        "test", split, tmp_path, f"--ckpt_path={model}", f"--config={model.parent}/config.yaml"
    )
    scores, labels = [], []
    for name in ("person07", "person08", "person09"):
        table = pd.read_csv(folder / "scores" / f"{name}.csv")
        np.testing.assert_array_equal(table.time, np.arange(60) + 0.5)
        ticks = np.arange(6000) / 100 + 0.005
        turns = pd.read_csv(badges.parent / "labels" / f"{name}.csv").to_numpy()
        speaks = ((ticks > turns[:, :1]) & (ticks < turns[:, 1:])).any(axis=0)
        scores, labels = (
            [*scores, *table.speaking],
            [*labels, *(speaks.reshape(60, 100).sum(1) >= 50)],
        )
    assert pooled(read_metrics(folder), "speaking") == pytest.approx(roc_auc_score(labels, scores))
    assert roc_auc_score(labels, scores) > 0.75


def test_known_subjects_are_refused_by_name(model, badges, tmp_path):
    def marked(group, split):
        change = lambda rows: rows[rows.group == group].assign(split=split)  # noqa: E731
        return edited(badges, tmp_path / "manifest.csv", change)

    checkpoint = f"--ckpt_path={model}"
    with pytest.raises(InputError, match="person01, person02, person03"):
        lightning("validate", marked("circle1", "val"), tmp_path, checkpoint)
    with pytest.raises(InputError, match="person04"):
        lightning("test", marked("circle2", "test"), tmp_path, checkpoint)
    validated = read_metrics(lightning("validate", badges, tmp_path, checkpoint))
    assert set(validated["speaking"]["subjects"]) == {"person04", "person05", "person06"}


def test_people_are_known_by_their_files_not_their_names(model, badges, tmp_path):
    renamed = edited(badges, tmp_path / "m.csv", lambda r: r[:1].assign(subject="x", group="x"))
    with pytest.raises(InputError, match=r"subject x \(the same files as person01\)"):
        lightning("test", renamed, tmp_path, f"--ckpt_path={model}")
    namesakes = simulate(tmp_path / "other", groups=1, seconds=20, with_video=False, seed=1)
    tested = read_metrics(lightning("test", namesakes, tmp_path, f"--ckpt_path={model}"))
    assert "person01" in tested["speaking"]["subjects"]


def test_a_setting_that_the_checkpoint_contradicts_is_refused(model, split, tmp_path):
    args = ["--config=speechdet/accel", "--model.hop_seconds=0.5", f"--ckpt_path={model}"]
    with pytest.raises(InputError, match="differ in hop_seconds"):
        lightning("test", split, tmp_path, *args)


def test_score_needs_only_the_checkpoint(model, split, badges, tmp_path, monkeypatch):
    predicted = lightning("predict", split, tmp_path / "runs", f"--ckpt_path={model}")
    shutil.copy(model, tmp_path)
    table = pd.read_csv(badges.parent / "accel" / "person07.csv")
    table[["z", "time", "x", "y"]].to_csv(tmp_path / "new.csv.gz", index=False)
    table[(table.time < 20) | (table.time >= 30)].to_csv(tmp_path / "holed.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FRAMESCORE_CACHE", str(tmp_path / "unused"))
    run(["score", "model.ckpt", "new.csv.gz", "holed.csv", "--out", "out", "--turns=csv", "--plot"])
    scores = pd.read_csv("out/new.csv")
    pd.testing.assert_frame_equal(scores, pd.read_csv(predicted / "scores/person07.csv"), atol=1e-5)
    holed = pd.read_csv("out/holed.csv")
    assert holed.time[holed.speaking.isna()].tolist() == [t + 0.5 for t in range(20, 30)]
    turns = pd.read_csv("out/turns/new.csv")
    above = scores.speaking > float(load_model(model).threshold)
    assert (turns.end - turns.start).sum() == above.sum() > 0
    assert (tmp_path / "out/new.png").exists() and not (tmp_path / "unused").exists()
    assert str(badges.parent).encode() not in model.read_bytes()


def test_score_joins_the_turns_of_a_group_unless_it_spans_sessions(model, badges, tmp_path):
    def score(name, change):
        manifest = edited(badges, tmp_path / f"{name}.csv", change)
        run(
            [
                "score",
                str(model),
                f"--manifest={manifest}",
                f"--out={tmp_path / name}",
                "--turns=csv",
            ]
        )
        return {path.stem: pd.read_csv(path) for path in (tmp_path / name).glob("turns/*")}

    turns = score("together", lambda rows: rows[:3])
    assert (tmp_path / "together/circle1_timeline.png").is_file()
    for name, own in turns.pop("circle1").groupby("speaker"):
        assert own[["start", "end"]].to_numpy().tolist() == turns.pop(name).to_numpy().tolist()
    assert not turns
    assert set(score("apart", lambda rows: rows[:2].assign(subject="a"))) == {
        "person01",
        "person02",
    }
    with pytest.raises(InputError, match="needs a video"):
        run(
            [
                "score",
                str(model),
                str(badges.parent / "accel/person01.csv"),
                f"--out={tmp_path}",
                "--preview",
            ]
        )


def test_score_overwrites_nothing_unasked(model, badges, tmp_path):
    source = badges.parent / "accel" / "person07.csv"
    copy = shutil.copy(source, tmp_path)
    with pytest.raises(InputError, match="replace this input"):
        run(["score", str(model), copy, f"--out={tmp_path}", "--overwrite"])
    with pytest.raises(InputError, match="already there"):
        run(["score", str(model), str(source), f"--out={tmp_path}"])
    with pytest.raises(InputError, match="Several inputs are called person07"):
        run(["score", str(model), str(source), copy, f"--out={tmp_path / 'out'}"])
    assert (tmp_path / "person07.csv").read_bytes() == source.read_bytes()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("cut", "cut short"),
        ("object", "Python objects"),
        ("newer", "format version 99"),
        ("foreign", "this.Foreign"),
        ("foreign source", "this.Foreign"),
    ],
)
def test_bad_checkpoints_end_in_a_message(model, tmp_path, capsys, fault, message):
    stored, path = torch.load(model, weights_only=True), tmp_path / "bad.ckpt"
    ours = stored["framescore"]
    ours["format_version"] = 99 if fault == "newer" else 2
    stored["extra"] = Fraction(1, 2) if fault == "object" else None
    if "foreign" in fault:
        spec = ours["predictor"]["init_args"]["source"] if "source" in fault else ours["predictor"]
        spec["class_path"] = "this.Foreign"
    torch.save(stored, path)
    if fault == "cut":
        path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(SystemExit, match=f"bad.ckpt.*{message}"):
        main(["score", str(path), "a.csv", f"--out={tmp_path}"])
    assert "Zen" not in capsys.readouterr().out  # which importing `this` would print


def test_crossval_finds_the_signal_resumes_and_guards_its_folder(skin, tmp_path):
    out = tmp_path / "out"
    metrics = crossval("emotion/eda", skin, out, "--folds=3")
    assert pooled(metrics, "arousal") > 0.5 and metrics["arousal"]["coverage"] == 1
    assert len(list((out / "scores").iterdir())) == 7
    first = out / "folds/0/model.ckpt"
    written = first.stat().st_mtime_ns
    shutil.rmtree(out / "folds/2")
    assert crossval("emotion/eda", skin, out, "--folds=3") == metrics
    assert first.stat().st_mtime_ns == written
    with pytest.raises(InputError, match="other settings"):
        crossval("emotion/eda", skin, out, "--folds=3", "--model.pca=3")


def test_labels_of_other_people_give_chance(badges, tmp_path):
    mixed = edited(badges, tmp_path / "m.csv", lambda r: r.assign(labels=np.roll(r.labels, 4)))
    metrics = crossval("speechdet/accel", mixed, tmp_path / "out", "--folds=2", *QUICK)
    assert pooled(metrics, "speaking") == pytest.approx(0.5, abs=0.12)


def test_a_missing_modality_lowers_coverage(skin, tmp_path):
    partial = edited(skin, tmp_path / "m.csv", lambda r: r.assign(eda=r.eda.mask(r.index == 0)))
    metrics = crossval("emotion/eda", partial, tmp_path / "out", "--folds=2")
    assert metrics["arousal"]["coverage"] == pytest.approx(6 / 7)


def test_labels_on_another_clock_are_refused(badges, tmp_path):
    shifted = edited(badges, tmp_path / "m.csv", lambda rows: rows.assign(accel_offset=1.7e9))
    with pytest.raises(InputError, match="do not overlap"):
        fit("speechdet/accel", shifted, tmp_path)


def test_fit_names_every_bad_file_before_any_member_trains(badges, tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "words.csv").write_text("start,end\n5,1\n")

    def spoil(rows):
        rows.loc[1, "accel"], rows.loc[2, "labels"] = "gone.csv", "words.csv"
        return rows.assign(video="empty.mp4")

    with pytest.raises(InputError) as raised:
        fit("speechdet/fusion", edited(badges, tmp_path / "m.csv", spoil), tmp_path / "runs")
    assert all(name in str(raised.value) for name in ("gone.csv", "words.csv", "empty.mp4"))
    assert not (tmp_path / "runs/members").exists()


def test_a_sweep_never_touches_held_out_rows(skin, tmp_path):
    splits = ["train"] * 4 + ["val", "test", "test"]
    manifest = edited(skin, tmp_path / "m.csv", lambda rows: rows.assign(split=splits))
    args = ["--config=emotion/paper/eda_arousal", "--model.pca=4", "--model.rescale=true"]
    args += [f"--data.manifest={manifest}", f"--out={tmp_path / 'out'}"]
    run(["sweep", *args, *QUIET, "--folds=2", "--vary=model.delay_seconds", "--values", "1", "20"])
    short, long = json.loads((tmp_path / "out/sweep.json").read_text())["points"]
    assert set(short["metrics"]["arousal"]["subjects"]) == {f"person0{n}" for n in range(1, 5)}
    assert pooled(short["metrics"], "arousal") > pooled(long["metrics"], "arousal")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["fit", "--config=speechdet/acel"], "The presets are"),
        (["fit", "--config=speechdet/accel"], "--data.manifest"),
        (["fit", "--config=speechdet/accel", "--data.manifest=none.csv"], "none.csv"),
        (["fit", "--config=speechdet/accel", "--model.window_seconds=0.1"], "window_seconds"),
        (["fit", "--config=emotion/paper/multitask"], "--model.extractor"),
        (["test", "--config=speechdet/accel"], "--ckpt_path"),
        (["fit", "--config=speechdet/accel", "--ckpt_path=last"], "no run there"),
        (["fit", "--config=speechdet/accel", "--trainer.devices=0"], "do not work here"),
        (["fit", "--config=speechdet/accel", "--trainer.strategy=dpp"], "do not work here"),
        (["trian"], "is no command"),
    ],
)
def test_mistakes_end_in_a_message(args, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=message):
        main(args)
