"""What the tests of whole commands share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from framescore.commands.main import run
from framescore.commands.training import run as run_training

ROOT = Path(__file__).parents[1]
QUIET = ["--trainer.enable_progress_bar=false", "--trainer.accelerator=cpu"]
SMALL_EXTRACTOR = {"model.hidden_units": 16, "model.bottleneck_units": 4, "trainer.max_epochs": 2}
SMALL_MIXTURE = {"model.components": 4, "model.mixture_tracks": 2000}
SMALLER = {
    "speechdet/accel": {"trainer.max_epochs": 1},
    "speechdet/accel_sequence": {"trainer.max_epochs": 1},
    "speechdet/accel_live": {"trainer.max_epochs": 1},
    "speechdet/video": SMALL_MIXTURE,
    "speechdet/faces": {"model.source.find_faces": False, "trainer.max_epochs": 1},
    "speechdet/fusion": {
        "model.folds": 2,
        "model.options": {"accel": {"trainer.max_epochs": 1}, "video": SMALL_MIXTURE},
    },
    "emotion/bottleneck": SMALL_EXTRACTOR,
    "emotion/distilled": SMALL_EXTRACTOR | {"model.teacher": "emotion.FrontEnd"},
    "emotion/voice": {"trainer.max_epochs": 1, "model.degraded_copies": 0},
    "emotion/fusion": {"model.folds": 2},
}


def lightning(command, manifest, root, *args):
    """Run fit, validate, test or predict, and return its run folder."""
    common = [f"--data.manifest={manifest}", f"--trainer.default_root_dir={root}", *QUIET]
    return run_training(command, [*map(str, args), *common])


def fit(config, manifest, root, *args):
    return lightning("fit", manifest, root, f"--config={config}", *args) / "model.ckpt"


def crossval(config, manifest, out, *args):
    common = [f"--data.manifest={manifest}", f"--out={out}", *QUIET]
    run(["crossval", f"--config={config}", *map(str, args), *common])
    return read_metrics(out)


def read_metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def pooled(metrics, name):
    return metrics[name]["pooled"]["value"]


def edited(manifest, path, change):
    """A copy of a manifest at ``path``, with absolute file names and ``change(rows)`` applied."""
    rows = pd.read_csv(manifest, dtype=str)
    for column in set(rows) - {"id", "subject", "group", "split", "fold", "language"}:
        rows[column] = [manifest.parent / cell if pd.notna(cell) else cell for cell in rows[column]]
    change(rows).to_csv(path, index=False)
    return path


def start(*args, cwd, python=(sys.executable,), script=ROOT / "train.py", **options):
    """``train.py`` as a process of its own."""
    env = {
        **os.environ,
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests'}",
    }
    command = [*python, str(script), *map(str, args)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, cwd=cwd, env=env, **pipes, **options)


def finish(process):
    try:
        output, _ = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output


def smooth_noise(rng, frames, channels=1, sigma=10):
    noise = gaussian_filter1d(rng.normal(size=(frames, channels)), sigma, axis=0, mode="wrap")
    return noise / noise.std(axis=0)


def write_table(path, rate, **columns):
    times = np.arange(len(next(iter(columns.values())))) / rate
    pd.DataFrame({"time": times, **columns}).to_csv(path, index=False)


def feature_corpus(folder, make, people=6, seconds=60, rate=10):
    """A manifest of simulated tables. ``make(rng, frames, person)`` gives ``{role: array}``."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for person in range(people):
        row = {"id": f"p{person}", "subject": f"p{person}"}
        for role, values in make(np.random.default_rng(person), seconds * rate, person).items():
            row[role] = f"{role}_{person}.csv"
            columns = values.reshape(len(values), -1).T
            write_table(folder / row[role], rate, **{f"c{i}": c for i, c in enumerate(columns)})
        rows.append(row)
    pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def write_config(path, class_path, trainer=None, **init_args):
    config = {"model": {"class_path": class_path, "init_args": init_args}}
    path.write_text(json.dumps(config | ({"trainer": trainer} if trainer else {})))
    return path


def regressor_config(path, role="features", **settings):
    source = {"class_path": "emotion.FeatureTable", "init_args": {"role": role}}
    settings = {"source": source, "dimensions": ["arousal"], **settings}
    return write_config(path, "emotion.ContextRegressor", **settings)
