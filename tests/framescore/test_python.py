"""Scoring from Python, and a user's own network and package, on simulated data."""

import json
import os
import subprocess
import sys

import av
import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from lightning.pytorch import Trainer
from support import ROOT, feature_corpus, fit, smooth_noise, write_config
from torch import nn

import framescore
import speechdet
from framescore import InputError
from framescore.commands.main import run
from framescore.media.arrays import write_lossless_video
from framescore.stream import fraction
from tests.framescore.test_released import RELEASED, write_inputs

WITHOUT_LIGHTNING = """
import sys, pandas as pd, soundfile, framescore
from framescore.commands.main import run
speaking, rated, live = sys.argv[1:]
accel, eda = (pd.read_csv(f"{name}.csv").iloc[:, 1:].to_numpy() for name in ("accel", "eda"))
for model, arrays in (
    (speaking, {"accel": (accel, 50)}),
    (rated, {"eda": (eda[:, 0], 20), "audio": soundfile.read("audio.wav", dtype="int16")}),
):
    paths = {role: role + (".wav" if role == "audio" else ".csv") for role in arrays}
    run(["score", model, *(f"{role}={path}" for role, path in paths.items()), "--out=out"])
    written = pd.read_csv(f"out/{next(iter(arrays))}.csv", float_precision="round_trip")
    assert written.iloc[:, 1].std() > 0
    for inputs in (paths, arrays):
        pd.testing.assert_frame_equal(framescore.score(model, **inputs), written, atol=1e-6)
assert len(framescore.LiveScorer(live, 50).push(accel))
assert not [name for name in sys.modules if "lightning" in name or "torchmetrics" in name]
"""


def test_paths_and_arrays_score_as_the_command_does_without_lightning(tmp_path):
    write_inputs(tmp_path)
    models = [RELEASED / f"0.2.0/{name}.ckpt" for name in ("speechdet", "emotion", "accel_live")]
    command = [sys.executable, "-c", WITHOUT_LIGHTNING, *models]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)


def test_two_voices_get_a_key_each_and_silence_a_reason(tmp_path):
    voice, rate = soundfile.read(write_inputs(tmp_path)["audio"])
    model, call = framescore.load_model(RELEASED / "0.2.0/audio.ckpt"), np.c_[0 * voice, voice]
    both = framescore.score(model, audio=(call, rate))
    assert both.groupby("key").arousal.count().to_dict() == {"0": 0, "1": len(both) // 2}
    assert both.attrs["reason"] == "nobody speaks"
    one = framescore.score(model, audio=(call, rate), audio_key=1)
    np.testing.assert_array_equal(one.arousal, both.arousal[both.key == "1"])


@pytest.mark.parametrize("shape", [(5, 18, 21), (5, 18, 21, 3)])
def test_frames_in_memory_become_a_video_without_loss(tmp_path, shape):
    frames = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    with av.open(
        write_lossless_video(tmp_path / "clip", frames, fraction(30000 / 1001))
    ) as container:
        decoded = list(container.decode())
    np.testing.assert_array_equal(
        [f.to_ndarray(format="rgb24" if shape[3:] else "gray") for f in decoded], frames
    )
    assert decoded[3].time == pytest.approx(3 * 1001 / 30000)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"accel": np.zeros((99, 3))}, "as a path, or as"),
        ({"accel": (np.zeros((99, 3)), 0)}, "as a path, or as"),
        ({"accel": (np.random.rand(999, 2), 50)}, "^the accel array: it gives 2 channels"),
        ({"audio": "call.wav"}, "reads accel, not audio"),
        ({}, "reads accel"),
    ],
)
def test_bad_inputs_end_in_a_message(inputs, message):
    with pytest.raises(InputError, match=message):
        framescore.score(RELEASED / "0.2.0/accel.ckpt", **inputs)


def test_any_module_made_in_python_trains_and_loads(badges, tmp_path):
    def network():
        return nn.Sequential(nn.Flatten(), nn.Linear(180, 4), nn.Dropout(), nn.Linear(4, 1))

    model, data = speechdet.AccelCNN(network=network()), framescore.WindowData(manifest=str(badges))
    with pytest.raises(InputError, match="untrained"):
        framescore.score(model, accel=(badge := badges.parent / "accel/person01.csv"))
    Trainer(max_epochs=1, accelerator="cpu", barebones=True).fit(model, data)
    model.save(path := tmp_path / "model.ckpt")
    with pytest.raises(InputError, match="pass it to `load_model`"):
        framescore.load_model(path)
    loaded = framescore.load_model(path, network=network())
    pd.testing.assert_frame_equal(*(framescore.score(m, accel=badge) for m in (loaded, model)))
    assert all(module.training for module in model.modules())  # as the Trainer left them


def test_hyperparameters_in_a_checkpoint_import_and_resolve_nothing(badges, tmp_path, capsys):
    stored = torch.load(
        fit("speechdet/accel", badges, tmp_path, "--trainer.max_epochs=1", "--model.trees=0")
    )
    stored["hyper_parameters"] |= {"source": {"class_path": "this.s"}, "gain": "${oc.env:ABSENT}"}
    stored["hyper_parameters"]["_instantiator"] = "lightning.pytorch.cli.instantiate_module"
    torch.save(stored, path := tmp_path / "odd.ckpt")
    assert speechdet.AccelCNN.load_from_checkpoint(path).hparams.gain == 0.3
    run(
        [
            "validate",
            f"--ckpt_path={path}",
            f"--data.manifest={badges}",
            f"--trainer.default_root_dir={tmp_path}",
        ]
    )
    assert "Zen" not in capsys.readouterr().out  # which importing `this` would print


PACKAGE = {
    "pulse/__init__.py": """
from framescore import Plugin, Role
PLUGIN = Plugin(__name__, ["pulse.parts:Pulse", "pulse.parts:Energy"], roles={"ppg": Role()})
__getattr__, __dir__, __all__ = PLUGIN.lazy_attributes()
""",
    "pulse/parts.py": """
from dataclasses import dataclass
from torch import nn
import speechdet
from framescore.resample import resample
from framescore.tables.signals import read_signal

@dataclass(frozen=True)
class Pulse(speechdet.Acceleration):
    roles = ("ppg",)

    def read(self, recording):
        yield resample(read_signal(recording.files["ppg"]), self.rate_hz)

class Energy(nn.Module):
    def __init__(self, width: int, channels: int = 1):
        super().__init__()
        self.filters, self.output = nn.Conv1d(channels, width, 3), nn.Linear(width, 1)

    def forward(self, windows):
        return self.output(self.filters(windows.mT)[..., 19:39].abs().mean(2))
""",
    # What pip writes when it installs the package.
    "pulse-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: pulse\nVersion: 1\n",
    "pulse-1.dist-info/entry_points.txt": "[framescore]\npulse = pulse:PLUGIN\n",
}
IN_TURN = """
import json, sys
from framescore.commands.main import run
for command in json.loads(sys.argv[1]):
    run(command)
"""


def test_an_installed_package_brings_a_role_a_source_and_a_network(tmp_path):
    for name, text in PACKAGE.items():
        (path := tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def person(rng, frames, _number):
        speaking = np.repeat(rng.random(frames // 20) < 0.5, 20)[:, None]
        pulse = smooth_noise(rng, frames, sigma=0.5) * (0.3 + speaking)
        return {"ppg": pulse, "accel": rng.normal(size=(frames, 3)), "labels": 1 * speaking}

    manifest = f"--data.manifest={feature_corpus(tmp_path, person, people=5, seconds=40, rate=20)}"
    network = {"class_path": "pulse.Energy", "init_args": {"width": 5}}
    parts = {"source": {"class_path": "pulse.Pulse"}, "network": network, "learning_rate": 0.1}
    write_config(tmp_path / "pulse.yaml", "speechdet.AccelCNN", {"max_epochs": 8}, **parts)
    members = {"pulse": "pulse.yaml", "accel": "speechdet/accel"}
    options = {"accel": {"trainer.max_epochs": 1, "model.trees": 0}}
    write_config(
        tmp_path / "both.yaml", "framescore.LateFusion", members=members, options=options, folds=2
    )

    def commands(*some):
        env = os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{tmp_path / 'site'}"}
        command = [sys.executable, "-c", IN_TURN, json.dumps(some)]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    fits = [["fit", f"--config={name}.yaml", manifest] for name in ("pulse", "both")]
    said = commands(["check", "--config=pulse.yaml", manifest], *fits)
    assert "ppg" in said and "Member pulse, without inner fold 2 of 2" in said
    models = [f"runs/lightning_logs/version_{number}/model.ckpt" for number in (0, 1)]
    commands(*(["score", model, "ppg=ppg_0.csv", f"--out={n}"] for n, model in enumerate(models)))
    speaking = pd.read_csv(tmp_path / "labels_0.csv").c0[10::20].to_numpy()
    for folder in "01":
        assert (
            np.corrcoef(pd.read_csv(tmp_path / folder / "ppg_0.csv").speaking, speaking)[0, 1] > 0.8
        )
    with pytest.raises(
        InputError, match=r"names the class pulse\.Pulse"
    ):  # where it is not installed
        framescore.load_model(tmp_path / models[0])
