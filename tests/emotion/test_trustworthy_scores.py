"""Silence gets no scores, and the regressor's choices hold on short clips. All is simulated."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from support import (
    feature_corpus,
    fit,
    lightning,
    regressor_config,
    smooth_noise,
    write_config,
    write_table,
)

import framescore
from emotion.demo import speech
from framescore.commands.main import run


def talk(folder, name, seconds, rng):
    arousal = np.tanh(smooth_noise(rng, 25 * seconds, sigma=25)[:, 0])
    speech.write(folder / f"{name}.wav", arousal, 0 * arousal, 25, rng)
    return *soundfile.read(folder / f"{name}.wav"), arousal


def with_pause(samples, rate, seconds):
    hiss = np.random.default_rng(0).normal(0, 1e-3, seconds * rate)
    return np.concatenate([samples[: 4 * rate], hiss, samples[4 * rate :]])


def voice_model(folder, pause_seconds):
    """From two people, each rated through a pause of this length."""
    rng = np.random.default_rng(0)
    for name in "ab":
        samples, rate, arousal = talk(folder, name, 12, rng)
        soundfile.write(folder / f"{name}.wav", with_pause(samples, rate, pause_seconds), rate)
        rated = np.insert(arousal, 100, np.zeros(25 * pause_seconds))
        write_table(folder / f"{name}.csv", 25, arousal=rated)
    (folder / "m.csv").write_text("id,subject,audio,arousal\na,a,a.wav,a.csv\nb,b,b.wav,b.csv\n")
    source = {"class_path": "emotion.AcousticStatistics"}
    settings = {"source": source, "dimensions": ["arousal"], "ridge": 0.1}
    config = write_config(folder / "c.yaml", "emotion.ContextRegressor", **settings)
    return fit(config, folder / "m.csv", folder, "--data.validation_share=0")


@pytest.mark.parametrize(("trained_pause", "is_scored"), [(0, False), (15, True)])
def test_a_pause_is_scored_only_if_training_rated_its_like(
    tmp_path, capsys, trained_pause, is_scored
):
    model = voice_model(tmp_path, trained_pause)
    samples, rate, _ = talk(tmp_path, "new", 8, np.random.default_rng(1))
    scores = framescore.score(model, audio=(with_pause(samples, rate, 30), rate)).set_index("time")
    assert set(scores.arousal.loc[5:33].notna()) == {is_scored}
    assert scores.arousal.loc[:3].notna().all() and scores.arousal.loc[36:].notna().all()

    hum = 0.1 * np.sin(2 * np.pi * 50 * np.arange(5 * rate) / rate)
    for name, sound in (("silence", 0 * hum), ("hum", hum), ("hiss", with_pause(hum[:0], rate, 5))):
        soundfile.write(tmp_path / f"{name}.wav", sound, rate)
        run(["score", str(model), str(tmp_path / f"{name}.wav"), f"--out={tmp_path / 'out'}"])
        assert f"{name}.csv: 0.0% scored (nobody speaks)" in capsys.readouterr().out
        assert pd.read_csv(tmp_path / "out" / f"{name}.csv").arousal.isna().all()


def test_a_badge_on_a_table_gets_no_scores_and_a_reason():
    from tests.framescore.test_released import RELEASED

    flicker = np.random.default_rng(0).integers(-2, 3, (3000, 3)) / 1000 + [0, 0, 1]
    scores = framescore.score(RELEASED / "0.2.0/accel.ckpt", accel=(flicker, 50))
    assert len(scores) == 60 and scores.speaking.isna().all() and "still" in scores.attrs["reason"]


def test_scores_stay_within_the_training_ratings(tmp_path):
    def rated(rng, frames, _person):
        return {"features": (felt := rng.uniform(1, 9, frames)), "arousal": felt}

    model = fit(regressor_config(tmp_path / "c.yaml"), feature_corpus(tmp_path, rated), tmp_path)
    scores = framescore.score(model, features=(np.array([-50, 2, 5, 50.0]), 10)).arousal
    np.testing.assert_allclose(scores, [1, 2, 5, 9], atol=0.02)


def test_a_few_long_clips_do_not_choose_the_delay_of_many_short_ones(tmp_path, capsys):
    def clip(rng, _frames, number):
        frames, level = 80 if number < 5 else 30, rng.normal()
        felt = level + 0.5 * smooth_noise(rng, frames + 50, sigma=4)[:, 0]
        # In the long clips, by chance, the ratings follow 5 s late.
        rating = felt[:frames] if number < 5 else felt[50:]
        return {"features": felt[50:] + rng.normal(0, 0.1, frames), "arousal": rating}

    config = regressor_config(tmp_path / "c.yaml", delay_seconds="learn")
    model = fit(
        config, feature_corpus(tmp_path, clip, people=60), tmp_path, "--data.validation_share=0"
    )
    assert framescore.load_model(model).stages["arousal"].delay_frames == 0
    assert "Chosen for arousal: delay_seconds 0," in capsys.readouterr().out


def test_fine_tuning_keeps_what_little_data_cannot_teach(tmp_path):
    """The first cue never varies in the new data, and the second counts only there."""

    def corpus(name, weights, spread, **size):
        def rated(rng, frames, _person):
            cues = smooth_noise(rng, frames, 2, sigma=1) * spread
            return {"features": cues + 1e-3 * len(name), "arousal": cues @ weights}

        return feature_corpus(tmp_path / name, rated, **size)

    config = regressor_config(tmp_path / "c.yaml", ridge=0.01)
    first = fit(config, corpus("old", [1, 0], [1, 1]), tmp_path)
    new = corpus("newer", [1, 0.5], [0, 1], people=3, seconds=5)
    tuned = lightning("fit", new, tmp_path, f"--start_from={first}") / "model.ckpt"
    scores = framescore.score(tuned, features=(np.eye(2), 10)).arousal
    np.testing.assert_allclose(scores, [1, 0.5], atol=0.03)
    assert set(framescore.load_model(first).seen) < set(framescore.load_model(tuned).seen)
