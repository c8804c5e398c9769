import re

import numpy as np
import pandas as pd
import pytest
import soundfile
from praatio import textgrid
from pympi import Eaf
from scipy.stats import pearsonr
from support import crossval, feature_corpus, fit, regressor_config, smooth_noise, write_config

from emotion import FeatureTable, Ratings
from framescore import load_model, score
from framescore.commands.main import run
from framescore.errors import InputError
from framescore.recordings.cache import Cache
from framescore.recordings.manifest import read_manifest
from framescore.recordings.recording import Recording
from framescore.role_files import Layout

ROWS = [(0.5, 2.0, "anger"), (2.0, 3.5, "sad"), (6.0, 7.0, "neutral")]
PLACES = [0.8, -0.6, -0.2]


def write_tiers(path, tiers):
    if path.suffix == ".eaf":
        document = Eaf()
        for name, rows in tiers.items():
            document.add_tier(name)
            for start, end, text in rows:
                document.add_annotation(name, int(1000 * start), int(1000 * end), text)
        return document.to_file(str(path))
    if path.suffix == ".rttm":
        turns = ((name, a, b - a) for name, rows in tiers.items() for a, b, _ in rows)
        return path.write_text(
            "".join(f"SPEAKER call 1 {a} {d} <NA> <NA> {n}\n" for n, a, d in turns)
        )
    grid = textgrid.Textgrid()
    for name, rows in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, rows, 0, 20))
    return grid.save(str(path), "long_textgrid", True)


@pytest.mark.parametrize(
    ("role", "name", "text"),
    [
        ("arousal", "r.csv", "start,end,value\n0.5,2,0.8\n2,3.5,-0.6\n6,7,-0.2\n"),
        (
            "arousal",
            "r.csv",
            "Start (ms);Duration (ms);Valence;Arousal\n"
            "500;1500;1;0,8\n2000;1500;1;-0,6\n6000;1000;1;-0,2\n",
        ),
        ("arousal", "r.txt", "0.5\t2\t0.8\n2\t3.5\t-0.6\n6\t7\t-0.2\n"),
        (
            "arousal_raters",
            "r.csv",
            "start,end,a,b\n0.5,2,0.9,0.7\n2,3.5,-0.5,-0.7\n6,7,-0.2,-0.2\n",
        ),
        (
            "emotion",
            "r.csv",
            "start,end,text,emotion\n0.5,2,No!,anger\n2,3.5,Oh.,Sad\n6,7,So.,neu\n",
        ),
        ("emotion", "r.txt", "0.5\t2\tanger\n2\t3.5\tsad\n6\t7\tneutral\n"),
        ("emotion", "r.TextGrid", None),
        ("emotion", "r.eaf", None),
    ],
)
def test_every_form_gives_the_same_segments_on_the_recordings_clock(tmp_path, role, name, text):
    if text:
        (tmp_path / name).write_text(text)
    else:
        write_tiers(tmp_path / name, {"words": [(0, 1, "hello")], "Emotion": ROWS})
    (tmp_path / "m.csv").write_text(f"id,subject,{role},{role}_offset\na,a,{name},10\n")
    (row,) = read_manifest(tmp_path / "m.csv")
    found = Cache(tmp_path).load(Ratings(["arousal"]).sources["arousal"], row)
    np.testing.assert_allclose(found.edges - 10, [each[:2] for each in ROWS])
    np.testing.assert_allclose(found.values[:, 0], PLACES, atol=1e-6)


def features(path, text, **layout):
    path.write_text(text)
    row = Recording.of_files("a", features=path).with_layouts({"features": Layout(**layout)})
    (stream,) = FeatureTable().read(row)
    return stream


def test_features_of_segments_hold_within_them_and_one_row_is_a_clip(tmp_path):
    stream = features(tmp_path / "f.csv", "start,end,a,b\n1,2,1,2\n2,2.6,3,4\n4,5,5,6\n")
    assert stream.names == ("a", "b")
    at = np.searchsorted(stream.times, [1.4, 2.2, 3.2, 4.4])
    np.testing.assert_array_equal(stream.values[at, 0], [1, 3, np.nan, 5])
    assert (features(tmp_path / "g.csv", "name,a,b\nx,1,2\n").values == [1, 2]).all()


@pytest.mark.parametrize(
    ("columns", "wanted"),
    [(["MFCC*"], "mfcc1 mfcc2"), (["0..3"], "f0 mfcc1"), (["mfcc2..z", "f0"], "mfcc2 z f0")],
)
def test_ranges_and_patterns_pass_over_labels_and_clocks(tmp_path, columns, wanted):
    text = "time,f0,arousal,mfcc1,mfcc2,z\n0,1,2,3,4,5\n1,2,1,2,1,2\n2,1,2,1,2,1\n"
    assert features(tmp_path / "f.csv", text, columns=columns).names == tuple(wanted.split())
    with pytest.raises(InputError, match=r"no column 'au\*'"):
        features(tmp_path / "f.csv", text, columns=["au*"])


def test_a_rating_in_the_table_of_features_is_no_input(tmp_path):
    (path := tmp_path / "f.csv").write_text(
        "time,a,arousal,engagement\n0,1,2,3\n1,2,1,2\n2,1,2,1\n"
    )
    row = Recording.of_files("a", features=path, engagement=path).with_layouts({})
    assert next(iter(FeatureTable().read(row))).names == ("a",)


def test_segments_are_learned_listed_and_reported_one_by_one(tmp_path):
    manifest = feature_corpus(tmp_path, lambda rng, n, _: {"features": smooth_noise(rng, n, 2)}, 4)
    rows, edges = pd.read_csv(manifest), [(1, 2), (3, 5), (6, 30), (31, 34), (40, 41), (50, 55)]
    for name in rows.id:
        table = pd.read_csv(tmp_path / f"features_{name[1]}.csv")
        rated = [(a, b, table.c0[table.time.between(a, b, "left")].mean()) for a, b in edges]
        pd.DataFrame(rated, columns=["start", "end", "value"]).to_csv(
            tmp_path / f"{name}.csv", index=False
        )
    rows.assign(arousal=rows.id + ".csv").to_csv(manifest, index=False)
    config = regressor_config(
        tmp_path / "c.yaml", delay_seconds="learn", ridge=[0.001, 9], rescale=True
    )
    found = crossval(config, manifest, out := tmp_path / "out", "--folds=2")["arousal"]
    table = pd.read_csv(out / "segments.csv")
    assert len(table) == found["frames"] == 24
    assert found["pearson"] == pytest.approx(pearsonr(table.arousal, table.arousal_rating)[0], 1e-5)
    assert found["rmse"] == pytest.approx(
        np.sqrt(np.mean((table.arousal - table.arousal_rating) ** 2)), 1e-4
    )
    assert found["pearson"] > 0.85
    run(["report", str(out)])
    page = (out / "report.html").read_text()
    assert re.search(r'class="dots c0 many" d="([^"]*)"', page)[1].count("M") == 24
    assert f"{found['rmse']:.3f}" in page
    assert '<th>delay_seconds</th><td class="n">0</td><td class="n">0</td>' in page

    own = table[table.fold == 0].reset_index()
    for name in own.id.unique():  # the second run adds to the first one's table
        given = [f"features={tmp_path}/features_{name[1]}.csv", f"--segments={tmp_path / name}.csv"]
        run(["score", str(out / "folds/0/model.ckpt"), *given, f"--out={tmp_path / 'scores'}"])
    scored = pd.read_csv(tmp_path / "scores/summary/segments.csv")
    np.testing.assert_allclose(
        scored[["start", "end", "arousal"]], own[["start", "end", "arousal"]], atol=1e-5
    )


@pytest.fixture(scope="module")
def voice_model(tmp_path_factory):
    from emotion.demo.corpus import simulate

    folder = tmp_path_factory.mktemp("voices")
    manifest = simulate(folder, people=2, seconds=14, modalities=["audio"])
    settings = ["--model.trees=0", "--model.delay_seconds=1", "--data.validation_share=0"]
    model = fit("emotion/audio", manifest, folder, *settings, "--model.context_seconds=2")
    return model, [soundfile.read(path) for path in sorted(folder.glob("person*/audio.wav"))]


@pytest.mark.parametrize("suffix", [".rttm", ".TextGrid", ".eaf"])
def test_each_speaker_of_a_mono_call_is_scored_from_their_own_speech(voice_model, tmp_path, suffix):
    model, ((ann, rate), (bob, _)) = voice_model
    call = np.concatenate([ann[: 4 * rate], bob[: 4 * rate], ann[4 * rate : 8 * rate]])
    soundfile.write(tmp_path / "call.wav", call, rate)
    turns = {"Ann": [(0, 4, "a"), (8, 12, "a")], "Bob": [(4, 8, "b")], "Cy": [(12, 12.1, "c")]}
    write_tiers(tmp_path / f"call{suffix}", turns)
    run(
        [
            "score",
            str(model),
            f"{tmp_path}/call.wav",
            f"--segments={tmp_path}",
            f"--out={tmp_path}/o",
        ]
    )
    with (loaded := load_model(model)).without_delay():
        alone = score(loaded, audio=(ann[: 8 * rate], rate))
    curve = pd.read_csv(tmp_path / "o/call_Ann.csv")
    assert curve.arousal[curve.time.between(4, 8, "left")].isna().all()
    own = curve.arousal[~curve.time.between(4, 8, "left")][: len(alone)]
    np.testing.assert_allclose(own, alone.arousal, atol=1e-5)
    table = pd.read_csv(tmp_path / "o/summary/segments.csv")
    assert list(table.speaker) == ["Ann", "Ann", "Bob", "Cy"]
    assert table.arousal[0] == pytest.approx(alone.arousal[alone.time < 4].mean(), abs=1e-5)
    assert list(table.arousal.notna()) == [True, True, True, False]


def test_overlapping_speech_is_nobodys_and_other_recordings_turns_are_refused(
    voice_model, tmp_path
):
    model, ((ann, rate), _) = voice_model
    write_tiers(turns := tmp_path / "t.rttm", {"a": [(0, 6, "")], "b": [(4, 10, "")]})
    table = score(model, segments=turns, audio=(ann, rate)).dropna().groupby("key").time
    assert table.max()["a"] < 4 < 6 <= table.min()["b"]
    write_tiers(turns, {"a": [(0, 6, "")], "b": [(4000, 4010, "")]})
    with pytest.raises(InputError, match="before a speaker's first turn"):
        score(model, segments=turns, audio=(ann, rate))


def test_a_fusion_takes_each_column_of_features_once_however_many(tmp_path, monkeypatch):
    for module in ("predictors.fusion_heads", "training.fusion"):
        monkeypatch.setattr(f"framescore.{module}.MOST_FOR_EVERY_SUBSET", 2)

    def make(rng, frames, _):
        a, b, c = smooth_noise(rng, frames, 3).T
        return {"features_a": a, "features_b": b, "features_c": c, "arousal": a + 2 * b}

    rows = pd.read_csv(manifest := feature_corpus(tmp_path, make, people=2))
    rows.assign(features=rows.features_a).to_csv(manifest, index=False)
    members = {"features*": str(regressor_config(tmp_path / "member.yaml"))}
    config = write_config(tmp_path / "f.yaml", "framescore.LateFusion", members=members, folds=2)
    model = load_model(fit(config, manifest, tmp_path, "--data.validation_share=0"))
    assert list(model.members) == ["features", "features_b", "features_c"]
    files = {name: tmp_path / rows[name][0] for name in ("features_b", "features_c")}
    files["features"] = tmp_path / rows.features_a[0]
    parts = np.transpose(
        [score(member, **{n: files[n]}).arousal for n, member in model.members.items()]
    )
    weights = [model.choices()["arousal"][f"weight of {name}"] for name in model.members]
    assert np.std(score(model, **files).arousal - parts @ weights) < 1e-5
