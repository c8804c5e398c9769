"""The model through the commands, on simulated trajectory files with a planted truth."""

import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch

from framescore.commands.main import main
from framescore.errors import InputError
from framescore.predictors.checkpoint import load_model
from framescore.stream import Bags
from speechdet import FisherVectorSVM
from speechdet.trajectories import layout

PEOPLE, SECONDS, RATE = 6, 60, 10
SMALL = [
    f"--model.init_args.source.rate_hz={RATE}",
    "--model.components=3",
    "--model.pca_dimensions=3",
    "--model.train_hop_seconds=1",
    "--trainer.enable_progress_bar=false",
    "--trainer.accelerator=cpu",
]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """Each second is speech or not at random, and only the second before it shows which."""
    folder, rng = tmp_path_factory.mktemp("planted"), np.random.default_rng(0)
    lines = ["id,subject,trajectories,labels"]
    for person in range(PEOPLE):
        speaking = rng.random(SECONDS + 1) < 0.4
        middles = np.sort(rng.integers(7, SECONDS * RATE - 8, size=6 * SECONDS))
        rows = np.zeros((len(middles), 436))
        rows[:, 0], rows[:, 6], rows[:, 9] = middles + 8, 1, (middles + 0.5) / (SECONDS * RATE)
        rows[:, 10:16] = rng.normal(scale=0.1, size=(len(rows), 6))
        rows[:, 10] += 0.3 * speaking[middles // RATE + 1]
        np.savetxt(folder / f"{person}.tsv", rows, "%.6g", "\t")
        turns = [f"{second},{second + 1}" for second in np.flatnonzero(speaking[:-1])]
        (folder / f"{person}.csv").write_text("\n".join(["start,end", *turns]))
        lines.append(f"{person},{person},{person}.tsv,{person}.csv")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return folder / "manifest.csv"


def arguments(manifest, *options, config="speechdet/video"):
    return [f"--config={config}", f"--data.manifest={manifest}", *SMALL, *options]


def fit(folder, manifest, *options, run=main):
    run(["fit", f"--trainer.default_root_dir={folder}", *arguments(manifest, *options)])
    return load_model(next(folder.rglob("model.ckpt")))


@pytest.fixture(scope="module")
def model(manifest, tmp_path_factory):
    return fit(tmp_path_factory.mktemp("run"), manifest, "--data.batch_size=32")


@pytest.mark.parametrize(
    ("config", "low", "high"), [("speechdet/video", 0.95, 1), ("speechdet/paper/video", 0.35, 0.65)]
)
def test_only_context_finds_what_precedes_speech(manifest, tmp_path, config, low, high):
    main(["crossval", f"--out={tmp_path}", "--folds=2", *arguments(manifest, config=config)])
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert low <= metrics["speaking"]["pooled"]["value"] <= high
    assert metrics["speaking"]["coverage"] == 1


def test_fine_tuning_moves_the_mixture_and_lowers_the_loss(manifest, tmp_path):
    few = "--model.windows_per_person=6"
    solved = fit(tmp_path / "solved", manifest, few, "--model.learning_rate=0")
    tuning = ("--model.learning_rate=0.02", "--trainer.max_epochs=2")
    tuned = fit(tmp_path / "tuned", manifest, few, *tuning)
    mixtures = (model.classifier.fisher.mixture.parameters() for model in (solved, tuned))
    assert all((before != after).any() for before, after in zip(*mixtures, strict=True))

    def errors(model):
        main(
            [
                "score",
                str(next(model.rglob("model.ckpt"))),
                f"--manifest={manifest}",
                f"--out={model}",
            ]
        )
        scores = np.loadtxt(model / "0.csv", delimiter=",", skiprows=1)[:, 1]
        turns = np.loadtxt(manifest.parent / "0.csv", delimiter=",", skiprows=1)
        return np.mean((scores - np.isin(np.arange(SECONDS), turns[:, 0])) ** 2)

    assert errors(tmp_path / "tuned") < 0.9 * errors(tmp_path / "solved")


def test_two_processes_learn_the_same_model(manifest, model, tmp_path):
    def run(args):
        script = Path(__file__).parents[2] / "train.py"
        subprocess.run([sys.executable, script, *args], check=True, timeout=600)

    options = ("--trainer.devices=2", "--trainer.strategy=ddp", "--data.batch_size=16")
    shared = fit(tmp_path, manifest, *options, run=run)
    torch.testing.assert_close(shared.state_dict(), model.state_dict(), atol=1e-4, rtol=1e-4)


def test_a_still_person_is_scored_and_an_absent_one_is_not(model):
    valid = np.ones(100, bool)
    valid[34:66] = False
    empty = np.zeros((0, 428), np.float16)
    with torch.no_grad():
        scores = model.infer({"trajectories": Bags(empty, np.zeros(101, int), valid, Fraction(10))})
    np.testing.assert_allclose(scores.times, np.arange(10) + 0.5)
    assert np.flatnonzero(~scores.valid).tolist() == [3, 4, 5, 6]
    assert np.ptp(scores.values[scores.valid]) == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"components": 0}, "`components` is 0"),
        ({"components": 10**7}, "over the limit"),
        ({"cells": [[1, 0]]}, "`cells` holds"),
        ({"costs": []}, "`costs`"),
        ({"learning_rate": -1}, "`learning_rate`"),
    ],
)
def test_absurd_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        FisherVectorSVM(**settings)


def test_the_default_scores_a_mirror_image_alike(model):
    values = np.random.default_rng(0).normal(0, 0.1, (300, 428)).astype(np.float16)
    columns, signs = layout.mirror(15)
    mirrored = np.hstack([values[:, :2], values[:, 2:][:, columns] * signs], dtype=np.float16)
    with torch.no_grad():
        plain, other = (
            model.infer(
                {"trajectories": Bags(v, np.arange(101) * 3, np.ones(100, bool), Fraction(10))}
            )
            for v in (values, mirrored)
        )
    assert plain.values.std() > 0.01
    np.testing.assert_allclose(plain.values, other.values, atol=1e-4)
