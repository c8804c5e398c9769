"""Several ranks, and killed runs."""

import json
import socket
import sys
import time

import pytest
import torch
from support import (
    QUIET,
    SMALLER,
    edited,
    finish,
    fit,
    lightning,
    read_metrics,
    start,
    write_config,
)
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from framescore.predictors.checkpoint import load_model
from framescore.training.experiment import as_arguments
from framescore.training.presets import preset_names

TWO = ["--trainer.devices=2", "--trainer.strategy=ddp", *QUIET]
RUN = "runs/lightning_logs/version_0"


def loopback():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]


def assert_same_weights(one, other):
    torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=1e-5, atol=1e-6)


def test_two_ranks_train_the_cnn_and_evaluate_as_one_does(badges, tmp_path):
    """Each fold holds three recordings, an odd number."""
    args = ["--config=speechdet/accel", f"--data.manifest={badges}", "--trainer.max_epochs=2"]
    finish(start("crossval", *args, "--folds=3", "--out=out", *TWO, cwd=tmp_path))
    model = tmp_path / "out/folds/0/model.ckpt"
    seen = {entry.group for entry in load_model(model).seen}
    unseen = edited(badges, tmp_path / "m.csv", lambda rows: rows[~rows.group.isin(seen)])
    alone = read_metrics(lightning("test", unseen, tmp_path, f"--ckpt_path={model}"))["speaking"]
    together = read_metrics(tmp_path / "out")["speaking"]
    assert together["frames"] == 9 * 60 and len(alone["subjects"]) == 3
    assert alone["subjects"].items() <= together["subjects"].items()


def test_two_nodes_train_a_fusion_as_one_process_does(skin, tmp_path):
    members = {"full": "emotion/eda", "plain": "emotion/paper/eda_arousal"}
    config = write_config(
        tmp_path / "fusion.yaml", "framescore.LateFusion", members=members, folds=2
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += loopback()
    args = ["fit", f"--config={config}", f"--data.manifest={skin}", "--trainer.num_nodes=2", *QUIET]
    nodes = [start(*args, cwd=tmp_path, python=[*torchrun, f"--node-rank={n}"]) for n in (0, 1)]
    alone = load_model(fit(config, skin, tmp_path / "alone"))
    for node in nodes:
        finish(node)
    together = load_model(tmp_path / RUN / "model.ckpt")
    torch.testing.assert_close(together.state_dict(), alone.state_dict(), rtol=1e-3, atol=1e-3)
    assert_same_weights(together.members["full"], alone.members["full"])


IN_TURN = """
import json, sys
from framescore.commands.main import main, run
import lightning, torch

def log(self, name, value, *args, sync_dist=False, logged=lightning.LightningModule.log, **kwargs):
    # NCCL cannot reduce a tensor that was made on the CPU, and only losses are sure not to be.
    assert not (sync_dist and torch.is_tensor(value) and not value.requires_grad), name
    logged(self, name, value, *args, sync_dist=sync_dist, **kwargs)

lightning.LightningModule.log = log
*first, last = json.loads(sys.argv[1])
for command in first:
    run(command)
main(last)
"""


PRESETS = [name for name in preset_names() if "/paper/" not in name and "encoder" not in name]
PRESETS += ["speechdet/paper/fusion", "emotion/paper/fusion_valence"]
VERSION = "lightning_logs/version_0"


@pytest.fixture(scope="module")
def two_ranks(corpora, skin, tmp_path_factory):
    """The folder of many fits by one launch, since starting takes longer than any of them."""
    folder, splits = tmp_path_factory.mktemp("two_ranks"), ["train"] * 5 + ["val", "test"]
    split = edited(skin, folder / "split.csv", lambda rows: rows.assign(split=splits))
    smaller = SMALLER | {"speechdet/paper/fusion": SMALLER["speechdet/fusion"]}
    smaller["emotion/paper/fusion_valence"] = {"model.folds": 2}
    fits = {"solved": ["--config=emotion/eda", f"--data.manifest={split}", "--model.trees=10"]}
    for preset in PRESETS:
        manifest = corpora["phones" if "bottleneck" in preset else preset.partition("/")[0]]
        fits[preset] = [f"--config={preset}", f"--data.manifest={manifest}"]
        fits[preset] += as_arguments(smaller.get(preset, {}))
    commands = [["fit", *a, *TWO, f"--trainer.default_root_dir={name}"] for name, a in fits.items()]
    (script := folder / "in_turn.py").write_text(IN_TURN)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *loopback()]
    finish(start(json.dumps(commands), cwd=folder, python=torchrun, script=script))
    return folder


def test_every_default_config_and_the_papers_networks_train_on_two_ranks(two_ranks):
    for preset in PRESETS:
        model = load_model(two_ranks / preset / VERSION / "model.ckpt")
        assert all(weights.isfinite().all() for weights in model.parameters()), preset


def test_two_ranks_solve_as_one_does(two_ranks, tmp_path):
    """Five recordings train, and the one that validates leaves a rank with none of its own."""
    shared = two_ranks / "solved" / VERSION
    alone = fit("emotion/eda", two_ranks / "split.csv", tmp_path, "--model.trees=10")
    assert_same_weights(load_model(shared / "model.ckpt"), load_model(alone))
    events = [EventAccumulator(str(folder)).Reload() for folder in (shared, alone.parent)]
    for name in ("val/ccc", "val/loss", "val/coverage"):
        two, one = (each.Scalars(name)[-1].value for each in events)
        assert two == pytest.approx(one, rel=1e-5)


def test_a_killed_fit_resumes(badges, tmp_path):
    args = ["--config=speechdet/accel", "--trainer.max_epochs=20"]
    process = start("fit", *args, f"--data.manifest={badges}", *QUIET, cwd=tmp_path)
    last = tmp_path / RUN / "checkpoints/last.ckpt"
    while not last.exists():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)
    process.kill()
    process.communicate()
    done = torch.load(last)["epoch"] + 1
    assert not (tmp_path / RUN / "model.ckpt").exists()
    folder = lightning("fit", badges, tmp_path / "runs", *args, "--ckpt_path=last")
    resumed = torch.load(folder / "checkpoints/last.ckpt")
    assert done < 20 and resumed["global_step"] == 20 * torch.load(last)["global_step"] / done
    validated = lightning("validate", badges, tmp_path, f"--ckpt_path={folder / 'model.ckpt'}")
    assert read_metrics(validated)["speaking"]["pooled"]["value"] == pytest.approx(0.9, abs=0.12)
