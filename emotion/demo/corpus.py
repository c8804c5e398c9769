"""Simulated rated recordings: each modality shows a part of what the person feels."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from emotion.demo import ecg, eda, face, speech
from emotion.demo.noise import slow_noise
from emotion.paper import PAPER
from framescore.papers import Demo
from framescore.progress import track

MODALITIES = ("audio", "ecg", "eda", "face")
RATER_DELAY_SECONDS = 1.0
_RATE_HZ = 25
_RATER_ERRORS = (0.08, 0.12, 0.08, 0.2, 0.25, 0.3)


def _write_ratings(path: Path, felt: np.ndarray, rng: np.random.Generator) -> None:
    """Six raters, each late and with a bias and a drift of their own, as RECOLA saves them."""
    times = np.arange(len(felt)) / _RATE_HZ
    curves = {"time": times}
    for number, error in enumerate(_RATER_ERRORS, 1):
        seen = np.interp(times - rng.normal(RATER_DELAY_SECONDS, 0.15), times, felt)
        drift = error * slow_noise(len(times), _RATE_HZ, rng) + rng.normal(0, error / 2)
        curves[f"R{number} "] = (seen + drift).clip(-1, 1)
    pd.DataFrame(curves).to_csv(path, sep=";", index=False, float_format="%.2f")


def _write_person(
    folder: Path, seconds: float, modalities: Collection[str], rng: np.random.Generator
) -> dict[str, Path]:
    folder.mkdir(parents=True, exist_ok=True)
    own = dict(zip(("felt", *MODALITIES), rng.spawn(1 + len(MODALITIES)), strict=True))
    files, feelings = {}, []
    for role in ("arousal_raters", "valence_raters"):
        noise = slow_noise(round(seconds * _RATE_HZ), _RATE_HZ, own["felt"], 3)
        feelings.append(np.tanh(0.6 * noise))
        files[role] = folder / f"{role}.csv"
        _write_ratings(files[role], feelings[-1], own["felt"])
    arousal, valence = feelings
    for role, write in (("audio", speech.write), ("ecg", ecg.write), ("eda", eda.write)):
        if role in modalities:
            files[role] = folder / ("audio.wav" if role == "audio" else f"{role}.csv")
            write(files[role], arousal, valence, _RATE_HZ, own[role])
    if "face" in modalities:
        files |= {"landmarks": folder / "landmarks.csv", "video": folder / "video.mp4"}
        face.write(files["landmarks"], files["video"], arousal, valence, _RATE_HZ, own["face"])
    return files


def simulate(
    folder: Path,
    people: int = 9,
    seconds: float = 80,
    modalities: Collection[str] = MODALITIES,
    seed: int = 0,
) -> Path:
    """Write the corpus into ``folder``, with phone times beside its audio; return its manifest."""
    rng, rows = np.random.default_rng(seed), []
    for number in track(range(1, people + 1), "Simulating rated recordings"):
        name = f"person{number:02}"
        files = _write_person(folder / name, seconds, modalities, rng)
        relative = {role: path.relative_to(folder).as_posix() for role, path in files.items()}
        rows.append({"id": name, "subject": name, **relative})
    if "audio" in modalities:
        speech.write_phone_corpus(folder / "phones", rng)
    pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def _options() -> dict[str, dict[str, Any]]:
    """Twelve minutes of ratings cannot carry the paper's thousands of unpenalised weights."""
    options: dict[str, dict[str, Any]] = {
        "extractor": {
            "model.hidden_units": 64,
            "model.bottleneck_units": 12,
            "data.batch_size": 64,
            "trainer.max_epochs": 16,
        }
    }
    for system in PAPER.systems:
        own = options[system.name] = {}
        if not system.name.startswith("fusion"):
            own |= {"model.ridge": 0.3, "model.pca": 12, "model.median_seconds": 2}
        own["model.rescale"] = True
        if system.name.startswith("appearance"):
            small = {"rate_hz": 12.5, "face_pixels": 48, "sketch_size": 256}
            own |= {f"model.source.otherwise.{key}": value for key, value in small.items()}
    options["fusion_arousal"] |= {"model.cautious": True}
    options["geometry_valence"] |= {"model.hidden_units": 32, "model.learning_rate": 0.005}
    options["fusion_valence"] |= {"model.hidden_units": 32, "model.learning_rate": 0.005}
    return options


DEMO = Demo(simulate, _options())
