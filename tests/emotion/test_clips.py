import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression
from support import crossval, fit, pooled, regressor_config, smooth_noise, write_config, write_table

from emotion import FrontEnd
from emotion.audio.source import read_audio
from emotion.categories import Scale
from emotion.context import context_basis, stack_context
from framescore import load_model, score
from framescore.commands.main import run
from framescore.errors import InputError
from framescore.recordings.manifest import read_manifest
from framescore.recordings.recording import Recording
from framescore.segments import Segments
from framescore.stream import Stream, fraction

SEARCH = {"delay_seconds": "learn", "context_seconds": [1, 2], "dct_coefficients": 2}
SEARCH |= {"ridge": [0.001, 1], "rescale": True, "dimensions": None}


def clips(folder, count=60, rate=10):
    """Simulated clips of 1 to 3 s, with ``level`` the mean of their first feature."""
    rng, rows = np.random.default_rng(0), []
    for number in range(count):
        values = rng.normal(size=2) + 0.3 * rng.normal(size=(rng.integers(10, 30), 2))
        write_table(folder / f"c{number}.csv", rate, a=values[:, 0], b=values[:, 1])
        rows.append([f"c{number}.csv", f"s{number % 6}", *values.mean(0)])
    return pd.DataFrame(rows, columns=["file", "speaker", "level", "other"])


def saved(rows, path):
    rows.to_csv(path, index=False)
    return path


def test_segments_meet_frames_as_a_loop_over_both_does():
    rng = np.random.default_rng(0)
    for _ in range(30):
        values = np.where(rng.random((50, 1)) < 0.2, np.nan, rng.normal(size=(50, 1)))
        stream = Stream(values, fraction(7.5), fraction(round(rng.normal(), 2)))
        starts = rng.uniform(-3, 9, 6)
        edges = np.column_stack([starts, starts + rng.uniform(0.14, 3, 6)])
        segments = Segments(rng.normal(size=(6, 1)), edges, ("x",))
        inside = (edges[:, :1] <= stream.times) & (stream.times < edges[:, 1:])
        means = pd.DataFrame(np.where(inside, values.T, np.nan)).mean(axis=1)
        np.testing.assert_allclose(segments.means(stream).values[:, 0], means)
        laid = pd.DataFrame(np.where(inside, segments.values, np.nan)).mean()
        np.testing.assert_allclose(segments.on(stream).values[:, 0], laid, rtol=1e-5)
    brief = Segments(np.ones((1, 1)), np.array([[2.6, 2.8]]), ("x",))
    assert brief.means(Stream(np.arange(5.0)[:, None], fraction(1))).values == 3


@pytest.mark.parametrize(
    ("cell", "wanted"),
    [
        *[
            ("0,25", 0.25),
            ("\N{MINUS SIGN}1e-1", -0.1),
            ("3 4 8", 5),
            ("1,2,6", 3),
            ("1,5; 2,5", 2),
        ],
        *[("Angry", 0.8), ("anger:3 sad:1", 0.45), ("anger = 1, other = 9", 0.8)],
        *[("ang;ang;neutral;neutral", 0.3), ("mild surprise", 0.1), ("xxx", np.nan)],
    ],
)
def test_a_cell_is_the_mean_of_its_votes(cell, wanted):
    scale = Scale.of("arousal", {"Mild Surprise": {"arousal": 0.1}})
    np.testing.assert_allclose(scale.rating(cell), wanted)


def test_the_usual_words_do_not_join_a_map_on_another_scale():
    assert Scale.of("arousal", {"angry": {"arousal": 0.1}}).rating("anger sad") == -0.25
    with pytest.raises(InputError, match=r"'sad' is no.*--model.categories"):
        Scale.of("arousal", {"angry": {"arousal": 8}}).rating("anger sad")
    with pytest.raises(InputError, match="'3' is no category"):
        Scale.of("arousal").rating("3", takes_numbers=False)


def test_plain_rows_are_named_after_their_files_and_segments_are_joined(tmp_path):
    (path := tmp_path / "m.csv").write_text(
        "file;speaker;start;end;arousal\n"
        "a/1.wav;ann;;;0,5\nb/1.wav;bob;;;1\n2.flac;bob;;;r.csv\n"
        "call.mp3;ann;0;2;1\ncall.mp3;bob;2;3;2\ncall.mp3;ann;3;4,5;3\n"
    )
    rows = {row.id: row for row in read_manifest(path)}
    assert list(rows) == ["1_ann", "1_bob", "2", "call_ann", "call_bob"]
    assert rows["2"].files["audio"].path == tmp_path / "2.flac"
    assert rows["2"].files["arousal"].path == tmp_path / "r.csv"
    assert rows["call_ann"].files["arousal"].cells == ((0, 2, "1"), (3, 4.5, "3"))
    path.write_text("file,speaker,arousal\na.wav,ann,1\na.wav,ann,2\n")
    with pytest.raises(InputError, match="on several rows"):
        read_manifest(path)


@pytest.mark.parametrize(
    "settings",
    [
        SEARCH | {"trees": 5, "saturate": True, "normalise_recordings": True},
        {"hidden_units": 8, "learning_rate": 0.03, "dimensions": None},
    ],
)
def test_clips_teach_the_dimensions_that_they_have_and_count_once(tmp_path, settings):
    rows = clips(tmp_path).rename(columns={"level": "valence", "other": "dominance"})
    config = regressor_config(tmp_path / "c.yaml", **settings)
    manifest, out = saved(rows, tmp_path / "m.csv"), tmp_path / "out"
    metrics = crossval(config, manifest, out, "--folds=2", "--trainer.max_epochs=8")
    assert list(metrics) == ["valence", "dominance"]
    assert min(pooled(metrics, name) for name in metrics) > 0.9
    means = [pd.read_csv(out / "scores" / name).valence.mean() for name in rows.file]
    spread = np.var(means) + rows.valence.var(ddof=0) + (np.mean(means) - rows.valence.mean()) ** 2
    wanted = 2 * np.cov(means, rows.valence, ddof=0)[0, 1] / spread
    assert pooled(metrics, "valence") == pytest.approx(wanted, abs=1e-5)
    assert load_model(out / "folds/0/model.ckpt").stages["valence"].delay_frames == 0


def test_weighted_corpora_give_weighted_least_squares_on_the_clips_means(tmp_path):
    rows = clips(tmp_path).assign(corpus=["a", "b"] * 30)
    rows["trust"] = rows.level + rows.other * (rows.corpus == "a")
    settings = {"dimensions": ["trust"], "context_seconds": 0.5, "dct_coefficients": 2}
    config = regressor_config(tmp_path / "c.yaml", **settings)
    args = ["--data.validation_share=0", "--data.corpus_weights={a: 5}"]
    model = load_model(fit(config, saved(rows, tmp_path / "m.csv"), tmp_path, *args))
    model.ranges = {}
    tables = (torch.tensor(pd.read_csv(tmp_path / name).to_numpy()[:, 1:]) for name in rows.file)
    inputs = np.stack([stack_context(t, context_basis(5, 1, 2)).mean(0) for t in tables])
    wanted = LinearRegression().fit(inputs, rows.trust, np.tile([5, 1], 30)).predict(inputs)
    found = [score(model, features=tmp_path / name).trust.mean() for name in rows.file[:5]]
    np.testing.assert_allclose(found, wanted[:5], atol=1e-4)
    with pytest.raises(InputError, match="names c, but its `corpus` column has a, b"):
        fit(config, tmp_path / "m.csv", tmp_path, "--data.corpus_weights={c: 5}")


def test_a_fusion_learns_a_column_that_only_its_members_name(tmp_path):
    rows = clips(tmp_path, 24).assign(warmth=lambda rows: rows.level + rows.other**2)
    members = {"features*": str(regressor_config(tmp_path / "c.yaml", dimensions=["warmth"]))}
    config = write_config(tmp_path / "f.yaml", "framescore.LateFusion", members=members, folds=2)
    fit(config, saved(rows, tmp_path / "m.csv"), tmp_path, "--data.validation_share=0")
    (model,) = tmp_path.glob("*/version_0/model.ckpt")
    means = [score(model, features=tmp_path / name).warmth.mean() for name in rows.file]
    assert np.corrcoef(means, rows.level)[0, 1] > 0.5


def test_curves_keep_their_delay_among_clips_and_are_reported_apart(tmp_path):
    rows, rng = clips(tmp_path).rename(columns={"level": "arousal"}), np.random.default_rng(1)
    rows["arousal"] = rows.arousal.astype(object)
    for person in range(6):
        a, b = smooth_noise(rng, 400, 2, sigma=5).T
        write_table(tmp_path / f"long{person}.csv", 10, a=a, b=b)
        write_table(tmp_path / f"curve{person}.csv", 10, arousal=np.roll(a, 20))
        rows.loc[len(rows)] = [f"long{person}.csv", f"s{person}", f"curve{person}.csv", 0]
    config = regressor_config(tmp_path / "c.yaml", **SEARCH | {"trees": 5})
    metrics = crossval(config, saved(rows, tmp_path / "m.csv"), tmp_path / "out", "--folds=2")
    assert load_model(tmp_path / "out/folds/0/model.ckpt").stages["arousal"].delay_frames == 20
    assert pooled(metrics, "arousal") > 0.9
    assert pooled(metrics, "arousal_segments") > 0.98
    assert metrics["arousal_segments"]["frames"] == 60


def test_check_sums_up_clips_and_names_unknown_categories(tmp_path, capsys):
    rows = clips(tmp_path, 70)
    rows["emotion"] = np.where(rows.level > 0, "angry", "sad:3 neutral:1")
    manifest = f"--data.manifest={saved(rows, tmp_path / 'm.csv')}"
    run(["check", manifest])
    said = capsys.readouterr().out
    assert "median of 70" in said
    assert len(said.splitlines()) < 30
    saved(rows.assign(emotion=["pride"] * 68 + ["sad", "joy"]), tmp_path / "m.csv")
    with pytest.raises(InputError, match="1 fault "):
        run(["check", manifest])
    config = f"--config={regressor_config(tmp_path / 'c.yaml')}"
    run(["check", manifest, config, "--model.categories={pride: {arousal: 0.4}}"])
    with pytest.raises(InputError, match="1 fault "):
        run(
            [
                "check",
                manifest,
                config,
                "--model.dimensions=[arousal, liking]",
                "--model.categories={pride: null}",
            ]
        )
    assert "asks for liking" in capsys.readouterr().out
    saved(rows.assign(arousal=[7, None] * 35), tmp_path / "m.csv")
    with pytest.raises(InputError, match="one scale"):
        fit(tmp_path / "c.yaml", tmp_path / "m.csv", tmp_path)


def test_two_microphones_are_one_voice_and_a_call_with_echo_is_two(tmp_path):
    rng, time = np.random.default_rng(0), np.arange(64000) / 8000
    voice = rng.normal(size=len(time)) * np.sin(2 * np.pi * 2 * time) ** 2 / 8
    far = lfilter(rng.normal(size=200) / 30, 1, voice) + rng.normal(size=len(time)) / 300
    first, second = voice * (time % 4 < 2), voice * (time % 4 >= 2)
    files = {"phone": [far, voice], "call": [first + 0.3 * second, second + 0.3 * first]}
    talk, brief = np.tile(voice, 15), np.arange(15 * len(time)) < 20000
    echo = 0.4 * np.roll(talk * ~brief, 80)
    files["lecture"] = [talk * ~brief, echo + talk * brief]
    for name, channels in files.items():
        soundfile.write(tmp_path / f"{name}.wav", np.transpose(channels), 8000, "FLOAT")
    phone, *calls = (Recording.of_files(name, audio=tmp_path / f"{name}.wav") for name in files)
    assert FrontEnd().parts(phone) == [phone]
    heard = np.concatenate(list(read_audio(phone.files["audio"], 8000)))
    np.testing.assert_allclose(heard, voice, atol=1e-6)
    assert [len(FrontEnd().parts(call)) for call in calls] == [2, 2]


def test_cremad_is_rated_by_the_votes_on_the_voice_and_banglaser_by_its_names(tmp_path):
    for name in ("1001_IEO_HAP_LO", "1002_DFA_ANG_XX", "03-01-04-02-03-02-33"):
        (tmp_path / f"{name}.wav").touch()
    (tmp_path / "tabulatedVotes.csv").write_text(
        '"","A","D","F","H","N","S","fileName"\n"100001",0,0,0,3,6,0,"1001_IEO_HAP_LO"\n'
        '"100002",9,1,0,0,0,0,"1002_DFA_ANG_XX"\n"200001",0,0,0,9,0,0,"1001_IEO_HAP_LO"\n'
    )
    found = []
    for name in ("cremad", "banglaser"):
        run(["import", name, str(tmp_path), f"--out={tmp_path / name}.csv"])
        rows = read_manifest(tmp_path / f"{name}.csv")
        found += [(row.subject, row.files["emotion"].cells[0][2]) for row in rows]
    assert found == [
        ("cremad-1001", "happiness:3 neutral:6"),
        ("cremad-1002", "anger:9 disgust:1"),
        ("banglaser-33", "surprise"),
    ]
