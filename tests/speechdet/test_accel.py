import gzip

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import ExtraTreesRegressor
from support import ROOT, crossval, fit, pooled
from torch import nn

from framescore.commands.main import run
from framescore.errors import InputError
from framescore.predictors.checkpoint import load_model
from framescore.predictors.forest import Forest
from framescore.stream import Stream
from speechdet import AccelPredictor
from speechdet.accel.augmentation import random_mixing
from speechdet.accel.network import AccelNet
from speechdet.accel.statistics import window_statistics


def test_the_network_is_the_papers_stack_of_layers():
    net, windows = AccelNet(compress_above=None, posture=False).eval(), torch.randn(5, 60, 3)
    signal = windows.mT
    for number, layer in enumerate(net.convolutions):
        signal = (
            nn.MaxPool1d(3, 2)(layer(signal).relu())
            if number in (0, 1, 4)
            else layer(signal).relu()
        )
    assert signal.shape[1:] == (64, 6)
    hidden = net.dense[1](net.dense[0](signal.mT.flatten(1)).relu()).relu()
    torch.testing.assert_close(net(windows), net.output(hidden)[:, 0])


def test_the_sequence_model_gains_from_turns_and_skips_gaps(badges, tmp_path):
    args = ["--folds=2", "--trainer.max_epochs=16", "--model.trees=0"]
    alone = crossval("speechdet/accel", badges, tmp_path / "alone", *args)
    joined = crossval("speechdet/accel_sequence", badges, tmp_path / "joined", *args)
    assert pooled(joined, "speaking") > pooled(alone, "speaking") > 0.8
    model = load_model(tmp_path / "joined/folds/0/model.ckpt")
    values = np.random.default_rng(0).normal(size=(1200, 3)).astype(np.float32)
    holed = values.copy()
    holed[600:700] = np.nan
    with torch.no_grad():
        whole, partial = (model.infer({"accel": Stream(v, 20)}) for v in (values, holed))
    np.testing.assert_array_equal(partial.valid, (partial.times < 30) | (partial.times > 35))
    far = np.abs(whole.times - 32.5) > 2.5 + model.reach_seconds()[0]
    np.testing.assert_allclose(partial.values[far], whole.values[far], atol=1e-6)


def test_mixings_are_uniform_rotations_of_every_sensor_alike():
    torch.manual_seed(0)
    mixings = random_mixing(4000, 6, rotate=1, gain=0)
    torch.testing.assert_close(
        mixings @ mixings.mT, torch.eye(6).expand(4000, 6, 6), atol=1e-5, rtol=0
    )
    torch.testing.assert_close(mixings[:, :3, :3], mixings[:, 3:, 3:])
    assert (mixings[:, :3, :3].det() > 0).all() and mixings.mean(0).abs().max() < 0.04


@pytest.mark.parametrize(("span", "hop"), [(1, 1), (3, 3), (1, 0.5)])
def test_a_score_depends_only_on_the_three_seconds_around_it(span, hop):
    model = AccelPredictor(span_seconds=span, hop_seconds=hop)
    rate = int(model.sources["accel"].rate_hz)
    values = np.random.default_rng(0).normal(size=(900 * rate, 3)).astype(np.float32)
    changed = values.copy()
    changed[600 * rate : 601 * rate] *= 5
    with torch.no_grad():
        before, after = (model.eval().infer({"accel": Stream(v, rate)}) for v in (values, changed))
    np.testing.assert_array_equal(before.times, np.arange(hop / 2, 900, hop))
    moved = np.abs(before.values - after.values)[:, 0] > 1e-7
    np.testing.assert_array_equal(moved, (before.times > 598.5) & (before.times < 602.5))


def test_a_headerless_corpus_trains_through_its_overlay(tmp_path):
    """Simulated files in the UCI layout: index, three axes and an activity."""
    rng = np.random.default_rng(0)
    activity = np.repeat([1, 0, 7, 3, 6], 52 * 8)
    for person in range(3):
        axes = 2000 + rng.normal(size=(len(activity), 3)) * np.where(activity > 5, 40, 4)[:, None]
        with gzip.open(tmp_path / f"{person}.csv.gz", "wt") as file:
            np.savetxt(file, np.c_[np.arange(len(activity)), axes, activity], "%d", ",")
    rows = "".join(f"{n},{n},{n}.csv.gz,{n}.csv.gz\n" for n in range(2))
    (tmp_path / "m.csv").write_text("id,subject,accel,labels\n" + rows)
    args = [f"--config={ROOT / 'examples/uci_chest.yaml'}", "--data.batch_size=4"]
    model = fit("speechdet/accel", tmp_path / "m.csv", tmp_path, *args)
    # The same signal in a table that describes itself, to which the overlay does not apply.
    pd.DataFrame(
        axes.astype(int), pd.Index(np.arange(len(axes)) / 52, name="time"), [*"xyz"]
    ).to_csv(tmp_path / "plain.csv")
    run(
        [
            "score",
            str(model),
            *(str(tmp_path / n) for n in ("2.csv.gz", "plain.csv")),
            f"--out={tmp_path}/o",
        ]
    )
    scores = pd.read_csv(tmp_path / "o/2.csv", index_col="time").speaking
    assert scores[18:22].min() > max(scores[2:6].max(), scores[26:30].max())
    np.testing.assert_allclose(pd.read_csv(tmp_path / "o/plain.csv").speaking, scores, atol=1e-5)


@pytest.mark.parametrize(("frames", "channels"), [(60, 3), (19, 1), (150, 34)])
def test_window_statistics_ignore_how_the_sensor_is_turned(frames, channels):
    rng = np.random.default_rng(0)
    windows = rng.normal(size=(5, frames, channels)).cumsum(axis=1)
    turn = np.linalg.qr(rng.normal(size=(channels, channels))).Q
    np.testing.assert_allclose(
        window_statistics(windows @ turn), window_statistics(windows), atol=1e-5
    )


def test_a_tremor_along_one_line_shows_in_one_direction_of_its_band():
    tremor = np.sin(2 * np.pi * 4 * np.arange(60) / 20)[None, :, None] * [0.6, 0, 0.8]
    statistics = np.exp(window_statistics(tremor)[0])
    # Two directions in each of the two narrowest bands, then three; 4 Hz is in the sixth.
    assert statistics.argmax() == 2 * 2 + 3 * 4 - 1 and statistics[13:15].max() < 0.002
    assert statistics[15] == pytest.approx(60 * 61 / 8, rel=0.05)  # Parseval


def test_the_forest_scores_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 6)).astype(np.float32)
    labels = rows[:, 0] * rows[:, 1] + rng.normal(0, 0.3, 3000) > 0
    (forest := Forest(7)).fit(rows[:2500], labels[:2500], seed=3, leaf_rows=10)
    settings = {"max_features": "sqrt", "max_leaf_nodes": 512, "min_samples_leaf": 10}
    oracle = ExtraTreesRegressor(7, random_state=3, **settings).fit(rows[:2500], labels[:2500])
    np.testing.assert_allclose(forest(rows[2500:]), oracle.predict(rows[2500:]), atol=1e-6)


def test_loaded_trees_replace_those_in_use_and_damaged_ones_stay_within_bounds():
    rows = np.random.default_rng(0).normal(size=(203, 3)).astype(np.float32)
    (grown := Forest(5)).fit(rows, rows[:, 2], seed=0, leaf_rows=1)
    loaded = Forest(5)
    assert not loaded(rows).any()
    loaded.load_state_dict(grown.state_dict())
    np.testing.assert_allclose(loaded(rows), rows[:, 2], atol=1e-6)
    with pytest.raises(InputError, match="read 3 columns"):
        loaded(rows[:, :2])
    grown.children_of[:] = torch.randint(-(2**20), 2**20, grown.children_of.shape)
    grown.values[:] = 7
    loaded.load_state_dict(grown.state_dict())
    assert (loaded(rows) == 7).all()
