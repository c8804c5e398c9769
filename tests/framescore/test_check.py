"""`check` on simulated corpora with planted faults, and on real recordings."""

import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from support import ROOT, edited, feature_corpus, smooth_noise

from emotion.demo import corpus as rated
from framescore.checks.correlation import LAGS, correlate
from framescore.commands.main import run
from framescore.errors import InputError
from framescore.media.video import write_video
from framescore.stream import Stream
from speechdet.demo import corpus as spoken


@pytest.fixture(scope="module")
def talks(tmp_path_factory):
    return spoken.simulate(tmp_path_factory.mktemp("talks"), 2, seconds=90, with_video=False)


@pytest.fixture(scope="module")
def feelings(tmp_path_factory):
    return rated.simulate(tmp_path_factory.mktemp("feelings"), modalities=["eda"])


@pytest.fixture
def check(capsys):
    def checked(manifest, *args):
        """Whether it found a fault, and what it printed."""
        try:
            run(["check", f"--data.manifest={manifest}", *args])
        except InputError as error:
            assert "would stop or spoil training" in str(error)
            return True, capsys.readouterr().out
        return False, capsys.readouterr().out

    return checked


@pytest.fixture
def spoilt(talks, tmp_path):
    """A copy of the conversations, and a way to change one of its tables."""
    shutil.copytree(talks.parent, tmp_path / "copy")

    def change(name, how):
        how(pd.read_csv(tmp_path / "copy" / name)).to_csv(tmp_path / "copy" / name, index=False)

    return tmp_path / "copy" / "manifest.csv", change


def cells(output, role, name):
    """One row of one of the printed tables."""
    table = next(block for block in output.split("\n\n") if block.split()[:1] == [role])
    return next(line.split() for line in table.splitlines() if line.split()[0] == name)


def test_correlations_are_those_of_the_overlapping_parts():
    x, y = smooth_noise(np.random.default_rng(0), 600, 2, sigma=2).T
    found = correlate(Stream(x[:, None], 5, 10), Stream(y[20:, None], 5, 14))
    for lag in (-30, 0, 7):
        a, b = x[20:][max(0, -lag) :], y[20:][max(0, lag) :]
        a, b = a[: min(len(a), len(b))], b[: min(len(a), len(b))]
        expected = a @ b / np.sqrt((a @ a) * (b @ b))
        assert found.values[np.isclose(LAGS, lag / 5), 0] == pytest.approx(expected)


def test_clean_corpora_raise_no_alarm(talks, feelings, check):
    for manifest in (talks, feelings):
        failed, output = check(manifest)
        assert not failed and output.endswith("Nothing wrong was found.\n")
    curves = pd.read_csv(feelings.parent / "person01/arousal_raters.csv", sep=";").iloc[:, 1:]
    spread, means = curves.cov(ddof=0).to_numpy(), curves.mean().to_numpy()
    ccc = (
        2 * spread / (np.add.outer(*[spread.diagonal()] * 2) + np.subtract.outer(means, means) ** 2)
    )
    assert f"{ccc[~np.eye(6, dtype=bool)].mean():.2f}" in cells(
        output, "arousal_raters", "person01"
    )


@pytest.mark.parametrize(("seconds", "way"), [(5, "behind"), (-5, "ahead of")])
def test_late_or_early_speaking_labels_are_found(seconds, way, talks, tmp_path, check):
    everyone = edited(talks, tmp_path / "all.csv", lambda rows: rows.assign(labels_offset=seconds))
    failed, output = check(everyone)
    assert failed and f"the 6 recordings together: labels 5.0 s {way} accel" in output
    offsets = [0, seconds, 0, 0, 0, 0]
    one = edited(talks, tmp_path / "one.csv", lambda rows: rows.assign(labels_offset=offsets))
    failed, output = check(one)
    lines = [line for line in output.splitlines() if line.startswith("  - ")]
    assert failed and len(lines) == 1 and "person02: labels" in lines[0] and way in lines[0]
    assert float(lines[0].split()[3]) == pytest.approx(5, abs=0.25)


@pytest.mark.parametrize(("seconds", "is_fault"), [(3, False), (5, True)])
def test_raters_may_be_up_to_four_seconds_late(seconds, is_fault, feelings, tmp_path, check):
    late = edited(feelings, tmp_path / "m.csv", lambda r: r.assign(arousal_raters_offset=seconds))
    failed, output = check(late)
    assert failed == ("Likely label lag" in output) == is_fault


def test_a_lag_shows_in_a_feature_that_falls_as_ratings_rise(tmp_path, check):
    def make(rng, frames, _person):
        features = smooth_noise(rng, frames + 70, 6)
        return {"features": features[70:], "valence": -features[:-70, 4]}

    failed, output = check(feature_corpus(tmp_path, make))
    assert failed and "valence 7.0 s behind features" in output


def test_blemishes_are_counted_but_are_no_faults(spoilt, check):
    manifest, change = spoilt
    change("accel/person01.csv", lambda t: t[(t.time < 20) | (t.time >= 50)])
    change("accel/person02.csv", lambda t: t.assign(x=0.5, y=t.y.clip(upper=t.y.quantile(0.9))))
    change("accel/person03.csv", lambda t: t.iloc[[0, 1, 1, 2, 4, 3, *range(5, len(t))]])
    change("labels/person04.csv", lambda t: t.iloc[:0])
    failed, output = check(manifest)
    assert not failed
    assert cells(output, "accel", "person01")[2:6] == ["90.0", "50", "1", "30.0"]
    assert cells(output, "accel", "person03")[-3:-1] == ["1", "1"]
    turns = pd.read_csv(manifest.parent / "labels/person05.csv")
    assert cells(output, "labels", "person05")[-1] == f"{(turns.end - turns.start).sum() / 90:.0%}"
    for case in ("accel of person01: 30 s", "person02: x", "person02: y 10.", "of person04: 0"):
        assert case in output


def test_every_fault_is_listed_at_once(spoilt, check):
    manifest, change = spoilt
    (manifest.parent / "accel/person01.csv").unlink()
    change("accel/person02.csv", lambda t: t.assign(time=t.time % 45))
    change("accel/person03.csv", lambda t: t.assign(time=t.time + 1.7e9))
    change("accel/person04.csv", lambda t: t.assign(x=0, y=0, z=1))
    change("accel/person05.csv", lambda t: t.drop(columns="z"))
    failed, output = check(manifest)
    faults = "".join(block for block in output.split("\n\n") if block.startswith("FAULT"))
    cases = ["person01.csv: no such file", "person02.csv: time steps back", "labels of person03"]
    assert failed and all(c in faults for c in [*cases, "accel of person04", "person05 has 2"])


@pytest.mark.parametrize("is_exact", [True, False])
def test_a_copy_under_another_id_is_a_fault(is_exact, spoilt, check):
    manifest, change = spoilt
    for role in ("accel", "labels"):
        shutil.copy(*(manifest.parent / role / f"person0{number}.csv" for number in (1, 6)))
    if not is_exact:
        change("accel/person06.csv", lambda t: (t * [1, 9.81, 9.81, 9.81]).iloc[100:])
    failed, output = check(manifest)
    assert failed and "in different groups\n  - accel of person01, person06" in output


def test_people_who_take_turns_are_grouped(tmp_path, check):
    manifest = spoken.simulate(tmp_path, groups=2, seconds=600, with_video=False)
    alone = edited(manifest, tmp_path / "m.csv", lambda rows: rows.drop(columns=["group", "accel"]))
    failed, output = check(alone)
    assert not failed and "- person01, person02, person03: they take turns" in output
    assert "- person04, person05, person06: they take turns" in output


def test_the_four_who_walked_together_are_grouped(shared_data, tmp_path, check):
    manifest = shared_data / "uci_chest/manifest.csv"
    alone = edited(manifest, tmp_path / "m.csv", lambda rows: rows.drop(columns="group"))
    failed, output = check(alone, f"--config={ROOT / 'examples/uci_chest.yaml'}")
    together = output.partition("recorded together")[2].split("\n\n")[0]
    assert not failed and together.count("  - ") == 1 and "  - 2, 6, 8, 10: " in together


def test_only_the_files_that_a_model_reads_can_be_at_fault(talks, tmp_path, check):
    manifest = edited(talks, tmp_path / "m.csv", lambda rows: rows.assign(video="lost.mp4"))
    failed, output = check(manifest, "--config=speechdet/accel")
    assert not failed and "this model does not read" in output
    assert check(manifest, "--config=speechdet/fusion")[0]
    failed, output = check(talks, "--config=emotion/eda")
    assert failed and "No training row has both" in output


def test_seconds_without_a_track_are_counted(tmp_path, check):
    texture = smooth_noise(np.random.default_rng(0), 200, 100, sigma=2).T
    shifts = np.minimum(np.arange(120), 60)  # it moves for 3 s, and then rests for 3 s
    frames = [(128 + 30 * texture[:, s : s + 100]).clip(0, 255).astype("u1") for s in shifts]
    write_video(tmp_path / "a.mp4", frames, 20)
    (tmp_path / "a.csv").write_text("start,end\n0,3\n")
    (tmp_path / "m.csv").write_text("id,subject,video,labels\na,a,a.mp4,a.csv\n")
    _, output = check(tmp_path / "m.csv", "--config=speechdet/video")
    assert cells(output, "tracks", "a")[1:3] in (["6", "2"], ["6", "3"])  # a track lasts 0.75 s


def test_the_extractor_s_sound_and_phones_are_checked(tmp_path, check):
    noise = np.random.default_rng(0).normal(size=(2, 16_000))
    for name, samples in {
        "a": 0.1 * noise[0],
        "b": noise[1].clip(-1, 1),
        "c": 0 * noise[0],
    }.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 8000)
    (tmp_path / "p.lab").write_text("0 10000000 aa\n10000000 20000000 s\n")
    rows = "".join(f"{name},{name},{name}.wav,p.lab\n" for name in "abc")
    (tmp_path / "m.csv").write_text(f"id,subject,audio,phones\n{rows}")
    failed, output = check(tmp_path / "m.csv", "--config=emotion/bottleneck")
    assert failed and "audio of c: silent" in output and "audio of b: 99.0% of the time" in output
    assert "audio of a" not in output and cells(output, "phones", "a")[-1] == "2", output


@pytest.mark.parametrize(
    ("usual", "other"), [((1, 9), (0, 100)), ((1, 9), (-1, 1)), ((-1, 1), (-1000, 1000))]
)
def test_ratings_on_another_scale_are_found(usual, other, tmp_path, check):
    def make(rng, frames, person):
        low, high = other if person == 2 else usual
        share = (0.5 + smooth_noise(rng, frames) * (0.01 if person == 4 else 0.2)).clip(0, 1)
        return {"features": smooth_noise(rng, frames, 2), "arousal": low + (high - low) * share}

    failed, output = check(feature_corpus(tmp_path, make))
    cases = [line for line in output.splitlines() if line.startswith("  - ")]
    assert not failed and "on another scale" in output
    assert len(cases) == 1 and cases[0].startswith("  - arousal of p2: ")


def test_a_fault_that_repeats_is_summed_up_and_hides_no_other(tmp_path, check):
    (tmp_path / "empty.csv").write_text("time,eda\n")
    names = [a + b for a in "abcdef" for b in "abcdefghij"]
    rows = "".join(f"{name},{name},{name}.csv\n" for name in [*names, "empty"])
    (tmp_path / "m.csv").write_text(f"id,subject,eda\n{rows}")
    failed, output = check(tmp_path / "m.csv")
    assert failed and output.count("no such file") == 8 and "and 52 more like these" in output
    assert "empty.csv" in output


def test_a_call_s_two_channels_are_people_together_and_no_copies(tmp_path, check):
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).normal(0, 0.1, (8000, 2)), 8000)
    (tmp_path / "m.csv").write_text("id,subject,audio,audio_key\na,a,a.wav,0\nb,b,a.wav,1\n")
    failed, output = check(tmp_path / "m.csv")
    assert not failed and "a, b: they are in one audio file" in output
    (tmp_path / "m.csv").write_text("id,subject,audio,audio_key\na,a,a.wav,0\nb,b,a.wav,left\n")
    failed, output = check(tmp_path / "m.csv")
    assert failed and "audio of a, b" in output and "recorded together" not in output


@pytest.mark.parametrize("edges", [{}, {"start": [0, 2, 7], "end": [1, 5, 9]}])
def test_features_of_clips_and_segments_are_read_as_training_reads_them(edges, check, tmp_path):
    rng, rows = np.random.default_rng(0), ["id,subject,features,arousal"]
    for name in "abcd":
        table = pd.DataFrame(rng.random((3 if edges else 1, 2)), columns=["f0", "energy"])
        table.assign(**edges).to_csv(tmp_path / f"{name}.csv", index=False)
        rows.append(f"{name},{name},{name}.csv,{rng.random()}")
    (manifest := tmp_path / "m.csv").write_text("\n".join(rows))
    has_fault, output = check(manifest)
    assert not has_fault and "Nothing wrong" in output
    table.assign(**edges).rename(columns={"f0": "other"}).to_csv(tmp_path / "d.csv", index=False)
    has_fault, output = check(manifest)
    assert has_fault and "not in both: f0, other" in output
