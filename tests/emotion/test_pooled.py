import shutil
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge
from support import SMALL_EXTRACTOR, feature_corpus, fit, lightning, write_config

import emotion
import framescore
from emotion.pooled import predictor as module
from emotion.pooled.statistics import COUNT, StatisticsReadout
from framescore.errors import InputError
from framescore.stream import Stream
from framescore.training.experiment import as_arguments


def flagged(rng, frames, _person):
    """One channel gives the rating where another is 1, and its opposite elsewhere."""
    rating = np.repeat(rng.uniform(10, 90, frames // 60), 60)
    flag = rng.random(frames) < 0.4
    return {"features": np.c_[np.where(flag, rating, 100 - rating), flag], "arousal": rating}


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pooled")
    settings = {"source": {"class_path": "emotion.FeatureTable"}, "dimensions": ["arousal"]}
    config = write_config(
        folder / "c.yaml", "emotion.PooledRegressor", learning_rate=0.2, **settings
    )
    options = ["--trainer.max_epochs=8", "--data.batch_size=4", "--data.validation_share=0"]
    return framescore.load_model(fit(config, feature_corpus(folder, flagged), folder, *options))


def scores_of(model, values, rate):
    (names,) = model.structure["channels"].values()
    return model.predict({"features": Stream(values, Fraction(rate), names=tuple(names))})


def test_it_learns_which_frames_count_on_the_ratings_own_scale(linear):
    new = flagged(np.random.default_rng(99), 1200, 0)
    scores = scores_of(linear, new["features"], 10).values[:, 0]
    assert np.abs(scores - new["arousal"])[30::60].mean() < 6  # a plain mean is 24 off


def test_a_gap_gets_no_score_and_is_no_part_of_its_neighbours(linear):
    values = np.tile([70.0, 1], (100, 1))
    whole = scores_of(linear, values, 10).values
    values[40:50] = np.nan
    whole[40:50] = np.nan
    np.testing.assert_allclose(scores_of(linear, values, 10).values, whole, rtol=1e-5)


@pytest.fixture(scope="module")
def tuned(corpora, tmp_path_factory):
    """A fine-tuned model whose extractor's file is gone, and that extractor."""
    folder = tmp_path_factory.mktemp("tuned")
    file = fit(
        "emotion/bottleneck", corpora["phones"], folder / "e", *as_arguments(SMALL_EXTRACTOR)
    )
    options = [f"--model.extractor={file}", "--model.degraded_copies=0", "--data.batch_size=2"]
    model = fit("emotion/voice", corpora["emotion"], folder, *options, "--trainer.max_epochs=2")
    extractor = framescore.load_model(file)
    shutil.rmtree(folder / "e")
    return model, extractor


def test_the_extractor_is_fine_tuned_and_its_file_is_not_needed_again(tuned, corpora, tmp_path):
    model, parent = framescore.load_model(tuned[0]), tuned[1]
    for ours, theirs in [
        (model.extractor.first.lower, parent.first.lower),
        (model.head.hidden, parent.second_head.hidden),
    ]:
        assert 0 < (ours.weight - theirs.weight).abs().max() < 0.01
    assert set(parent.seen) < set(model.seen)
    run = lightning("predict", corpora["emotion"], tmp_path, f"--ckpt_path={tuned[0]}")
    assert pd.read_csv(next(run.glob("scores/*.csv"))).arousal.std() > 0


@pytest.mark.parametrize("frames", [1, 7, 333, 1004])
def test_scores_do_not_depend_on_the_chunks(tuned, monkeypatch, frames):
    model = framescore.load_model(tuned[0])
    model.ranges, values = {}, torch.randn(frames, 37, generator=torch.manual_seed(0)).numpy()
    whole = scores_of(model, values, 100)
    monkeypatch.setattr(module, "_CHUNK_FRAMES", 50)
    assert whole.rate == 20 and len(whole) == -(-frames // 5) and whole.valid.all()
    np.testing.assert_allclose(scores_of(model, values, 100).values, whole.values, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "either `--model.extractor` or"),
        ({"source": emotion.FeatureTable(), "degraded_copies": 1}, "has no effect"),
        ({"source": emotion.FeatureTable(), "ridge": -1}, "0 or more"),
        ({"source": emotion.FeatureTable(), "window_seconds": 0}, "0.1 to 60"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    with pytest.raises(InputError, match=message):
        emotion.PooledRegressor(**settings)


def test_the_statistics_readout_is_a_ridge_regression_on_the_rated_rows():
    rng = np.random.default_rng(0)
    rows = rng.normal(3, 2, (300, COUNT))
    ratings = rows[:, :2] + rng.normal(size=(300, 2))
    ratings[::3, 1] = np.nan
    (readout := StatisticsReadout(2)).fit(torch.from_numpy(rows), torch.from_numpy(ratings))
    standard, found = (rows - rows.mean(0)) / rows.std(0), readout(torch.from_numpy(rows))
    for column, known in enumerate(np.isfinite(ratings).T):
        ridge = Ridge(0.1 * known.sum()).fit(standard[known], ratings[known, column])
        np.testing.assert_allclose(found[:, column], ridge.predict(standard), atol=1e-4)


def test_the_shipped_models_statistics_do_not_depend_on_the_chunks(corpora, monkeypatch):
    sound = corpora["emotion"].parent / "person01/audio.wav"
    whole = framescore.score("voice-emotion", audio=sound)
    monkeypatch.setattr(module, "_CHUNK_FRAMES", 150)
    np.testing.assert_allclose(framescore.score("voice-emotion", audio=sound), whole, atol=1e-5)
