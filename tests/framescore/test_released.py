"""Checkpoints written by earlier releases give the scores that they gave then.

Each folder of `tests/released` holds a release's tiny models, trained on simulated data, and their
scores for the files of ``write_inputs``. A `.last.ckpt` is the training state after the last epoch.
"""

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from support import ROOT, lightning, write_config, write_table
from torch.nn.utils import parameters_to_vector

from framescore.commands.main import run
from framescore.errors import InputError
from framescore.predictors.checkpoint import load_model, read_checkpoint, write_checkpoint

RELEASED = ROOT / "tests" / "released"
ROLES = {
    **dict.fromkeys(("accel", "accel_cnn", "accel_live", "accel_sequence"), ("accel",)),
    **dict.fromkeys(("audio", "audio_live"), ("audio",)),
    "video": ("trajectories",),
    "eda_network": ("eda",),
    "speechdet": ("accel", "trajectories"),
    "emotion": ("eda", "audio"),
}
SCORED = [
    f"{path.parent.name}/{path.stem}"
    for path in sorted(RELEASED.glob("*/*.csv"))
    if path.stem != "bottleneck"
]


def write_inputs(folder):
    """12 s of each input. Returns the files by role."""
    random = np.random.RandomState(0)  # whose draws never change
    axes = random.normal(size=(3, 600)) * np.linspace(0.1, 2, 600)
    write_table(folder / "accel.csv", 50, x=axes[0], y=axes[1], z=axes[2])
    write_table(folder / "eda.csv", 20, eda=5 + 0.05 * random.normal(size=240).cumsum())
    tracks = 0.2 * random.random_sample((200, 436)).astype(np.float32)
    tracks[:, 0], tracks[:, 6] = np.sort(random.randint(15, 240, 200)), 1
    tracks[:, 9] = (tracks[:, 0] - 7.5) / 240
    np.save(folder / "tracks.npy", tracks)
    times = np.arange(96_000) / 8000
    voice = np.tanh(3 * np.sin(2 * np.pi * (110 + 4 * times) * times)) * (times % 2 < 1.4)
    soundfile.write(folder / "audio.wav", 0.3 * voice + random.normal(0, 0.002, 96_000), 8000)
    names = {"accel": "accel.csv", "trajectories": "tracks.npy", "eda": "eda.csv"}
    return {role: folder / name for role, name in (names | {"audio": "audio.wav"}).items()}


@pytest.mark.parametrize("name", SCORED)
def test_a_released_checkpoint_scores_as_it_did(name, tmp_path):
    files = write_inputs(tmp_path)
    inputs = [f"{role}={files[role]}" for role in ROLES[name.partition("/")[2]]]
    run(["score", str(RELEASED / f"{name}.ckpt"), *inputs, f"--out={tmp_path / 'out'}"])
    (scores,) = map(pd.read_csv, (tmp_path / "out").glob("*.csv"))
    pd.testing.assert_frame_equal(scores, pd.read_csv(RELEASED / f"{name}.csv"), atol=2e-3)


def test_a_released_extractor_gives_the_features_that_it_did(tmp_path):
    audio, extractor = write_inputs(tmp_path)["audio"], RELEASED / "0.2.0/bottleneck.ckpt"
    options = [f"--extractor={extractor}", f"--out={tmp_path}", "--rate_hz=5", "--int8=false"]
    run(["extract", "bottleneck", str(audio), *options])
    expected = pd.read_csv(extractor.with_suffix(".csv"))
    np.testing.assert_allclose(np.load(tmp_path / "audio.npy"), expected, atol=2e-3)


def test_a_setting_newer_than_the_checkpoint_cannot_be_switched_on(badges, tmp_path):
    fusion = read_checkpoint(RELEASED / "0.1.0/speechdet.ckpt")["framescore"]
    write_checkpoint(member := fusion["structure"]["members"]["video"], tmp_path / "video.ckpt")
    settings = member["framescore"]["module"]["init_args"] | {"mirror": True}
    config = write_config(tmp_path / "c.yaml", "speechdet.FisherVectorSVM", **settings)
    with pytest.raises(InputError, match="differ in mirror"):
        lightning(
            "test", badges, tmp_path, f"--config={config}", f"--ckpt_path={tmp_path}/video.ckpt"
        )


@pytest.mark.parametrize(("name", "corpus"), [("accel_cnn", "speechdet"), ("bottleneck", "phones")])
def test_a_released_training_state_resumes(name, corpus, corpora, tmp_path):
    stored = torch.load(path := RELEASED / f"0.2.0/{name}.last.ckpt")
    spec, epochs = stored["framescore"]["model"], stored["epoch"] + 2
    config = write_config(tmp_path / "c.yaml", spec["class_path"], **spec["init_args"])
    args = [f"--config={config}", f"--ckpt_path={path}", f"--trainer.max_epochs={epochs}"]
    phones = ["--data=emotion.PhoneData", "--data.validation_share=0.05"]
    args += phones if corpus == "phones" else ["--data.batch_size=8"]
    resumed = torch.load(
        lightning("fit", corpora[corpus], tmp_path, *args) / "checkpoints/last.ckpt"
    )
    assert resumed["epoch"] + 1 == epochs and resumed["global_step"] > stored["global_step"]
    # Adam's moments decay slowly, so each layer must still have its own.
    moments = [
        sorted(
            float(state["exp_avg_sq"].sum())
            for state in each["optimizer_states"][0]["state"].values()
        )
        for each in (stored, resumed)
    ]
    assert all(after > 0.7 * before for before, after in zip(*moments, strict=True))
    old, new = (parameters_to_vector(load_model(each).parameters()) for each in (path, resumed))
    assert 0 < (new - old).norm() < 0.3 * old.norm()  # new weights would differ by more than 1
