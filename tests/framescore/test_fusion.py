"""Fusion on simulated members whose worth is known."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from support import (
    crossval,
    edited,
    feature_corpus,
    fit,
    pooled,
    regressor_config,
    smooth_noise,
    write_config,
)

from framescore.commands.main import run
from framescore.predictors.checkpoint import load_model
from framescore.predictors.fusion_heads import LinearHead


def members_of_known_worth(rng, frames, person):
    truth = smooth_noise(rng, frames, sigma=3)
    # Each person's ratings follow one of many channels, which says nothing of anyone else.
    private = np.zeros((frames, 8))
    private[:, person] = truth[:, 0]
    return {
        "arousal": truth,
        "features_a": truth + 0.8 * smooth_noise(rng, frames, sigma=3),
        "features_b": truth + 0.8 * smooth_noise(rng, frames, sigma=3),
        "features_noise": smooth_noise(rng, frames, 3, sigma=3),
        "features_private": private,
    }


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("members")
    for name in ("a", "b", "noise", "private", "absent"):
        regressor_config(folder / f"{name}.yaml", f"features_{name}", rescale=True, ridge=1e-3)
    regressor_config(folder / "slow.yaml", "features_b", rescale=True, rate_hz=4)
    return feature_corpus(folder, members_of_known_worth, seconds=120)


def fusion(corpus, *names, **settings):
    members = {name: str(corpus.parent / f"{name}.yaml") for name in names}
    path = corpus.parent / f"fusion_{'_'.join([*names, *settings])}.yaml"
    return write_config(path, "framescore.LateFusion", members=members, folds=2, **settings)


def held_out_ccc(config, corpus, folder, *args):
    return pooled(crossval(config, corpus, folder / config.stem, "--folds=2", *args), "arousal")


def test_fusion_reaches_what_its_members_allow(corpus, tmp_path, capsys):
    """One member correlates at 1 / sqrt(1.64) = 0.78, and two at 1 / sqrt(1.32) = 0.87."""
    both = held_out_ccc(fusion(corpus, "a", "slow"), corpus, tmp_path)
    assert both == pytest.approx(0.87, abs=0.02)
    assert (
        held_out_ccc(fusion(corpus, "a", "slow", "noise", "absent"), corpus, tmp_path) > both - 0.01
    )
    assert capsys.readouterr().out.count("Skipping member absent") == 1


def test_a_member_that_memorises_is_not_trusted(corpus, tmp_path):
    model = fit(fusion(corpus, "a", "private"), corpus, tmp_path, "--data.validation_share=0")
    torch.save(load_model(model).structure["members"]["private"], tmp_path / "private.ckpt")
    run(["score", str(tmp_path / "private.ckpt"), f"--manifest={corpus}", f"--out={tmp_path}"])
    truth = pd.read_csv(corpus.parent / "arousal_0.csv").c0
    assert pd.read_csv(tmp_path / "p0.csv").arousal.corr(truth) > 0.99
    assert held_out_ccc(fusion(corpus, "a", "private"), corpus, tmp_path) > 0.76


def test_one_checkpoint_scores_raw_files_with_any_member_missing(corpus, tmp_path):
    both = fit(fusion(corpus, "a", "b"), corpus, tmp_path / "runs")
    stored = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/members/*/model.ckpt")}
    only_a = fit(fusion(corpus, "a"), corpus, tmp_path / "runs")
    assert stored == {
        path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/members/*/model.ckpt")
    }
    shutil.rmtree(tmp_path / "runs/members")
    a, b = (corpus.parent / f"features_{name}_0.csv" for name in "ab")
    pd.read_csv(b).query("not 40 <= time < 80").to_csv(tmp_path / "holed.csv", index=False)

    def score(model, *files):
        run(["score", str(model), f"features_a={a}", *files, f"--out={tmp_path}", "--overwrite"])
        return pd.read_csv(tmp_path / a.name, index_col="time").arousal

    alone, holed = score(only_a), score(both, f"features_b={tmp_path / 'holed.csv'}")
    np.testing.assert_allclose(score(both), alone)
    np.testing.assert_allclose(holed.loc[41:79], alone.loc[41:79])
    np.testing.assert_allclose(holed.loc[:39], score(both, f"features_b={b}").loc[:39])
    assert np.abs(holed.loc[:39] - alone.loc[:39]).mean() > 0.1


def test_a_network_head_uses_context(corpus, tmp_path):
    """The labels are 0.6 s late, which no member allows for."""
    late = edited(corpus, tmp_path / "m.csv", lambda rows: rows.assign(arousal_offset=0.6))
    config = fusion(corpus, "a", "b", hidden_units=16, learning_rate=0.02)
    assert held_out_ccc(config, late, tmp_path, "--trainer.max_epochs=3") > 0.7
    assert held_out_ccc(fusion(corpus, "a", "b"), late, tmp_path) < 0.4


def test_the_logistic_head_stays_calibrated_without_a_member():
    rng = np.random.default_rng(0)
    labels = rng.random(20_000) < 0.3
    evidence = labels[:, None] + rng.normal(size=(20_000, 2))
    inputs = torch.tensor(3 * evidence).sigmoid()  # overconfident members
    present = torch.ones(20_000, 2, dtype=torch.bool)
    head = LinearHead({0: [0], 1: [1]}, logistic=True).requires_grad_(False)
    head.fit([(inputs, present, torch.tensor(labels).double())], cautious=False)
    oracle = LogisticRegression(C=np.inf).fit(evidence, labels).predict_proba(evidence)[:, 1]
    np.testing.assert_allclose(head(inputs, present), oracle, atol=2e-3)
    present[:, 1] = False
    posterior = 1 / (1 + np.exp(0.5 - evidence[:, 0]) * 0.7 / 0.3)
    np.testing.assert_allclose(head(inputs, present), posterior, atol=0.02)
    assert head(inputs, present & False).isnan().all()
