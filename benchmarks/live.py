"""Live scoring of real recordings in chunks of 20 ms, by models fitted to simulated ones."""

import contextlib
import io
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from benchmarks import accel, acoustic, volume
from benchmarks.front_end import write_speech
from benchmarks.timing import DATA, Work
from framescore import LiveScorer, load_model
from framescore.commands.training import run

_CHUNK_SECONDS = 0.02


def _pushing(preset: str, manifest: Path, samples: np.ndarray, rate: int, cost: float) -> Work:
    """``cost`` is the operations for each second."""
    args = [f"--config={preset}", f"--data.manifest={manifest}", "--trainer.max_epochs=1"]
    args += [
        f"--{name}={manifest.parent}" for name in ("trainer.default_root_dir", "data.cache_dir")
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        model = load_model(run("fit", args) / "model.ckpt")
    size, seconds = round(_CHUNK_SECONDS * rate), len(samples) / rate

    def push_all() -> None:
        scorer = LiveScorer(model, rate)
        for first in range(0, len(samples), size):
            scorer.push(samples[first : first + size])

    return Work(f"{seconds:.0f} s", push_all, operations=cost * seconds)


def acceleration(scale: int, folder: Path) -> Work:
    samples = pd.read_csv(DATA / "uci_chest/1.csv.gz", usecols=[1, 2, 3], nrows=52 * 180 * scale)
    manifest, cost = volume.badges(folder, 3, 60), accel.OPERATIONS_A_WINDOW / 3
    return _pushing("speechdet/accel_live", manifest, samples.to_numpy(np.float32), 52, cost)


def audio(scale: int, folder: Path) -> Work:
    write_speech(folder / "speech.wav", 16_000, 30 * scale)
    samples, rate = soundfile.read(folder / "speech.wav", dtype="float32")
    manifest, cost = volume.rated(folder, 3, 60, ["audio"]), 100 * acoustic.OPERATIONS_A_FRAME
    return _pushing("emotion/audio_live", manifest, samples, rate, cost)
