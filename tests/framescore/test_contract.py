"""What a user of Lightning expects, of every model, through a plain Trainer on simulated data."""

from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.callbacks import (
    EarlyStopping,
    EMAWeightAveraging,
    LearningRateMonitor,
    ModelCheckpoint,
)
from simulated_faces import RED, film
from support import feature_corpus, regressor_config, smooth_noise
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import emotion
import framescore
import speechdet
from emotion.demo.speech import write_phone_corpus
from framescore import InputError, load_model
from framescore.training.cli import quieten_lightning
from speechdet.fisher.windows import Timeline, WindowBatch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CNN = {"widths": (4, 4, 4, 4, 4), "hidden_units": 8}
VIDEO = {"source": speechdet.Trajectories(rate_hz=10), "components": 2, "pca_dimensions": 3}
VIDEO |= {"mirror": True, "cells": [[-0.5, 0.5], [-1, 1]], "rate_weight": 0.5, "costs": [1]}
RATED = {"source": emotion.FeatureTable(), "dimensions": ["arousal"], "rescale": True}
RATED |= {"context_seconds": 0.5, "delay_seconds": 0.7}
POOLED = {"source": emotion.FeatureTable(), "dimensions": ["arousal"], "learning_rate": 0.01}
DISTILLED = {"teacher": emotion.FrontEnd(), "components": 2, "degraded_copies": 0}
DISTILLED |= {"hidden_units": 8, "bottleneck_units": 3}
# For each: the class, its settings, its corpus and its batch size.
MODELS = {
    "cnn": (speechdet.AccelCNN, CNN | {"trees": 5}, "speaking", 16),
    "sequence": (speechdet.AccelCNN, CNN | {"context_seconds": 2}, "speaking", 2),
    "svm": (speechdet.FisherVectorSVM, VIDEO, "speaking", 16),
    "fisher": (speechdet.FisherVectorSVM, VIDEO | {"learning_rate": 0.01}, "speaking", 16),
    "mouth": (speechdet.MouthCNN, {"source": speechdet.MouthMotion(False), "gain": 0}, "faces", 2),
    "linear": (emotion.ContextRegressor, RATED | {"trees": 5}, "rated", 64),
    "network": (emotion.ContextRegressor, RATED | {"hidden_units": 4}, "rated", 128),
    "pooled": (emotion.PooledRegressor, POOLED, "rated", 4),
    "bottleneck": (
        emotion.StackedBottleneck,
        {"hidden_units": 8, "bottleneck_units": 3},
        "phones",
        800,
    ),
    "distilled": (emotion.DistilledBottleneck, DISTILLED, "speech", 4),
    "fusion": (framescore.LateFusion, {"folds": 2}, "rated", 64),
    "fusion_network": (framescore.LateFusion, {"folds": 2, "hidden_units": 4}, "rated", 128),
}
SOLVED = ["svm", "linear", "fusion"]
STEPPED = [name for name in MODELS if name not in SOLVED]
SCORERS = [name for name in MODELS if name not in ("bottleneck", "distilled")]
EPOCHS = 2


def speaking_corpus(folder):
    def badge(rng, frames, _person):
        speaking = np.repeat(rng.random(frames // 20) < 0.5, 20)
        return {
            "accel": rng.normal(size=(frames, 3)) * (1 + speaking[:, None]),
            "labels": 1 * speaking,
        }

    rows = pd.read_csv(manifest := feature_corpus(folder, badge, people=4, seconds=20, rate=20))
    for person, name in enumerate(rows.id):
        tracks = np.random.default_rng(person).normal(0, 0.1, (120, 436)).astype(np.float32)
        tracks[:, 0], tracks[:, 6] = np.linspace(15, 199, 120).round(), 1
        tracks[:, 9] = (tracks[:, 0] - 7.5) / 200
        np.save(folder / f"{name}.npy", tracks)
    rows.assign(trajectories=rows.id + ".npy").to_csv(manifest, index=False)
    return manifest


def face_corpus(folder):
    folder.mkdir()
    rows = ["id,subject,video,labels"]
    for person in range(3):
        openings = np.random.default_rng(person).random(100) * (np.arange(100) < 50)
        film(
            folder / f"p{person}.mp4",
            lambda n, o=openings: [(RED, 24, 24, 48, o[n])],
            100,
            size=(48, 48),
        )
        rows.append(f"p{person},p{person},p{person}.mp4,turns.csv")
    (folder / "turns.csv").write_text("start,end\n0,2\n")
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder / "manifest.csv"


def rated_corpus(folder):
    def rated(rng, frames, _person):
        felt = smooth_noise(rng, frames, sigma=3)
        late = np.roll(np.abs(felt) + felt / 2, 7)
        return {"features": felt + 0.2 * smooth_noise(rng, frames, 2, 1), "arousal": late}

    return feature_corpus(folder, rated, people=5, seconds=15)


class Hooks:
    """A user's subclass, with an argument of its own and Lightning's hooks."""

    def on_before_backward(self, loss):
        self.calls["before backward"] += 1

    def on_after_backward(self):
        self.calls["after backward"] += 1

    def on_before_optimizer_step(self, optimizer):
        super().on_before_optimizer_step(optimizer)
        self.calls["before step"] += 1


@cache
def subclass(base):
    class Mine(Hooks, base):
        def __init__(self, extra=0, **kwargs):
            super().__init__(**kwargs)
            self.extra, self.calls = extra, Counter()

    return Mine


@dataclass
class Bench:
    folder: object
    manifests: dict

    def model(self, name, kind=None, **more):
        base, settings, _, _ = MODELS[name]
        if base is framescore.LateFusion:
            member = regressor_config(self.folder / "member.yaml", rescale=True)
            settings = settings | {"members": {"only": str(member)}}
        seed_everything(0, verbose=False)
        return (kind or base)(**settings, **more)

    def data(self, name):
        _, _, corpus, batch_size = MODELS[name]
        kind = emotion.PhoneData if corpus == "phones" else framescore.WindowData
        return kind(batch_size, manifest=str(self.manifests[corpus]))

    def trainer(self, **settings):
        quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
        quiet |= {"enable_checkpointing": False, "num_sanity_val_steps": 0, "accelerator": DEVICE}
        settings = quiet | {"max_epochs": EPOCHS, "devices": 1} | settings
        return Trainer(default_root_dir=self.folder, **settings)

    def inputs(self, name):
        folder = self.manifests[MODELS[name][2]].parent
        if MODELS[name][0] is speechdet.FisherVectorSVM:
            return {"trajectories": folder / "p0.npy"}
        if name == "mouth":
            return {"video": folder / "p0.mp4"}
        role = "accel" if MODELS[name][2] == "speaking" else "features"
        return {role: folder / f"{role}_0.csv"}

    def scores(self, name, model):
        return framescore.score(model, **self.inputs(name)).iloc[:, 1]

    @cache  # noqa: B019
    def fitted(self, name):
        """A subclass, fitted with the usual callbacks."""
        model = self.model(name, subclass(MODELS[name][0]), extra=7)
        saving = ModelCheckpoint(self.folder / name, "{step}", every_n_train_steps=1, save_top_k=-1)
        callbacks = [saving, LearningRateMonitor("step"), EarlyStopping("train/loss", patience=9)]
        logs = {"logger": True, "log_every_n_steps": 1, "enable_checkpointing": True}
        (trainer := self.trainer(callbacks=callbacks, **logs)).fit(model, self.data(name))
        trainer.save_checkpoint(self.folder / f"{name}.ckpt")
        return model, trainer, self.folder / f"{name}.ckpt"

    __hash__ = object.__hash__


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    quieten_lightning()
    folder = tmp_path_factory.mktemp("contract")
    phones = write_phone_corpus(folder / "phones", np.random.default_rng(0), people=3)
    manifests = {"speaking": speaking_corpus(folder / "s"), "rated": rated_corpus(folder / "r")}
    manifests["faces"] = face_corpus(folder / "f")
    return Bench(folder, manifests | {"phones": phones, "speech": phones})


@pytest.mark.parametrize("name", MODELS)
def test_callbacks_and_hooks_see_every_step(bench, name):
    model, trainer, _ = bench.fitted(name)
    steps = 1 if name in SOLVED else EPOCHS * trainer.num_training_batches
    assert model.automatic_optimization and trainer.global_step == steps
    assert len(list((bench.folder / name).iterdir())) == steps
    assert list(model.calls.values()) == [steps] * 3
    assert trainer.callback_metrics["train/loss"].isfinite()


@pytest.mark.parametrize("name", MODELS)
def test_tensorboard_has_one_step_axis_and_the_hyperparameters(bench, name):
    _, trainer, _ = bench.fitted(name)
    events = EventAccumulator(trainer.logger.log_dir).Reload()
    tags = events.Tags()["scalars"]
    shown = [next(tag for tag in tags if tag.startswith(start)) for start in ("val/", "lr-")]
    assert {events.Scalars(tag)[-1].step for tag in ("train/loss", *shown)} == {
        trainer.global_step - 1
    }
    assert events.PluginTagToContent("hparams")
    with open(f"{trainer.logger.log_dir}/hparams.yaml") as file:
        assert "extra: 7" in (text := file.read()) and "!!python" not in text


@pytest.mark.parametrize("name", MODELS)
def test_load_from_checkpoint_gives_the_same_model(bench, name):
    model, _, path = bench.fitted(name)
    loaded = type(model).load_from_checkpoint(path)
    assert loaded.extra == 7
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())
    if name in SCORERS:
        pd.testing.assert_series_equal(bench.scores(name, path), bench.scores(name, model))
        assert bench.scores(name, loaded).std() > 0


@pytest.mark.parametrize("name", STEPPED)
def test_a_fit_resumes_on_the_cpu_within_an_epoch(bench, name):
    model, trainer, _ = bench.fitted(name)
    resumed, again = bench.model(name, type(model), extra=7), bench.trainer(accelerator="cpu")
    done = trainer.num_training_batches + 1
    again.fit(resumed, bench.data(name), ckpt_path=bench.folder / name / f"step={done}.ckpt")
    assert again.global_step == trainer.global_step == done + resumed.calls["before step"]
    if name not in ("cnn", "sequence", "bottleneck"):  # these draw random numbers
        torch.testing.assert_close(
            list(resumed.parameters()), list(model.parameters()), atol=1e-3, rtol=0
        )


@pytest.mark.filterwarnings("ignore:You passed `Trainer.accelerator='cpu', precision='16-mixed'")
@pytest.mark.parametrize(
    "settings",
    [
        lambda: {"precision": "bf16-mixed", "gradient_clip_val": 10},
        lambda: {"precision": "16-mixed"},
        lambda: {"callbacks": EMAWeightAveraging(decay=0.01)},
    ],
    ids=["bf16 with clipping", "float16", "weight averaging"],
)
@pytest.mark.parametrize("name", MODELS)
def test_mixed_precision_and_weight_averaging_learn_much_the_same(bench, name, settings):
    model, trainer = bench.model(name), bench.trainer(**settings())
    trainer.fit(model, bench.data(name))
    trainer.save_checkpoint(path := bench.folder / "variant.ckpt")
    if name not in SCORERS:
        frames = torch.randn(50, 37)
        ours, plain = (load_model(p)(frames)[1].detach() for p in (path, bench.fitted(name)[2]))
    else:
        ours, plain = bench.scores(name, path), bench.scores(name, bench.fitted(name)[0])
    assert np.abs(np.asarray(ours - plain)).mean() < (1e-6 if name in SOLVED else 0.03)


@pytest.mark.parametrize("name", MODELS)
def test_an_overridden_forward_is_trained_and_scored_or_else_refused(bench, name):
    class Shifted(MODELS[name][0]):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.shift = nn.Parameter(torch.zeros(()))

        def forward(self, *batch):
            return super().forward(*batch) * (1 + self.shift)

    Shifted.__qualname__ += name  # an earlier case's class may not have been collected yet
    if name not in ("cnn", "sequence", "fisher", "mouth", "network", "pooled"):
        with pytest.raises(InputError, match="overrides `forward`"):
            bench.model(name, Shifted)
        return
    bench.trainer().fit(model := bench.model(name, Shifted), bench.data(name))
    before = bench.scores(name, model)
    assert model.shift != 0
    model.shift.data.fill_(1)
    model.save(path := bench.folder / "shifted.ckpt")
    pd.testing.assert_series_equal(after := bench.scores(name, path), bench.scores(name, model))
    assert (after - before).abs().max() > 1e-3


@pytest.mark.parametrize("name", MODELS)
def test_a_dataloader_trains_the_cnn_and_the_others_say_what_they_need(bench, name):
    labels = torch.arange(256) % 2
    windows = torch.randn(256, 60, 3) * (0.2 + labels[:, None, None])
    loader, trainer = DataLoader(TensorDataset(windows, labels), 32, shuffle=True), bench.trainer()
    with pytest.raises(InputError, match="WindowData"):
        trainer.fit(bench.model(name), loader)
    if name == "cnn":  # without its forest, which is grown from whole recordings
        (trainer := bench.trainer()).fit(model := speechdet.AccelCNN(), loader, loader)
        assert trainer.callback_metrics["val/auc"] > 0.95
        assert bench.scores(name, model).notna().all()


@pytest.mark.parametrize("name", STEPPED[:-1])
def test_fine_tuning_starts_from_the_weights_and_remembers_both_sets(bench, name):
    model, _, path = bench.fitted(name)
    tuned = type(model).load_from_checkpoint(path)
    tuned.predictor.seen[:0] = [framescore.recordings.recording.Seen("old", "old", "train", "")]
    bench.trainer(max_epochs=1, limit_train_batches=2).fit(tuned, bench.data(name))
    before, after = (nn.utils.parameters_to_vector(m.parameters()) for m in (model, tuned))
    assert 0 < (after - before).norm() < 0.3 * before.norm()
    assert "old" in {entry.subject for entry in tuned.predictor.seen}


class Descriptors(nn.Module):
    """The video network as a function of its descriptors alone."""

    def __init__(self, predictor):
        super().__init__()
        bags = framescore.Bags(np.zeros((6, 428)), np.array([0, 2, 2, 6]), np.ones(3, bool), 1)
        self.classifier = predictor.classifier
        self.rest = Timeline(bags, self.classifier.cells).cut(np.arange(3.0))[1:]

    def forward(self, descriptors):
        return self.classifier(WindowBatch(descriptors, *self.rest))


# For each: its model, the network in that model's predictor, and the shape of its input.
NETWORKS = {
    "cnn": ("cnn", lambda p: p.network, (2, 60, 3)),
    "sequence": ("sequence", lambda p: p.sequence, (1, 4, 32)),
    "classifier": ("fisher", Descriptors, (6, 428)),
    "fisher vector": ("fisher", lambda p: p.classifier.fisher, (9, 3)),
    "mouth": ("mouth", lambda p: p, (2, 20, 3)),
    "linear": ("linear", lambda p: p.linear["arousal"], (12, 2)),
    "network": ("network", lambda p: p.network, (3, 5, 2)),
    "bottleneck": ("bottleneck", lambda p: p, (4, 37)),
    "fusion": ("fusion_network", lambda p: p.heads["arousal"].networks[0], (2, 32)),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_passes_gradcheck_and_export(bench, name):
    model, part, shape = NETWORKS[name]
    network = part(load_model(bench.fitted(model)[2])).double()
    example, other = 0.1 * torch.randn(
        2, *shape, dtype=torch.float64, generator=torch.manual_seed(0)
    )
    assert torch.autograd.gradcheck(network, example.clone().requires_grad_(), fast_mode=True)
    exported = torch.export.export(network, (example,)).module()
    torch.testing.assert_close(exported(other), network(other))
