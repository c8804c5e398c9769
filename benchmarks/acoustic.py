"""The acoustic statistics' speed on one core, and how the audio default bears unusual input.

    python -m benchmarks.acoustic speed
    python -m benchmarks.acoustic memory robustness --run DIR

DIR holds a `crossval` on emodb_sessions. `speed` compares with openSMILE if it is installed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from scipy import signal
from threadpoolctl import threadpool_limits

from benchmarks.front_end import write_speech
from benchmarks.timing import best_seconds, print_ratio
from emotion.acoustic.source import AcousticStatistics
from framescore.commands.main import run
from framescore.evaluation.statistics import measure

SPEED_SECONDS = 120
MEMORY_SECONDS = 7200
RATE = 16000
EMOTIONS = ("anger", "sadness", "happiness")


def speed(data: Path, _run: Path, folder: Path) -> None:
    recording = write_speech(data, path := folder / "speech.wav", RATE, SPEED_SECONDS)
    jobs = {"ours": lambda: list(AcousticStatistics().read(recording))}
    if find_spec("opensmile"):
        import opensmile

        level = opensmile.FeatureLevel.LowLevelDescriptors
        smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, level)
        jobs["openSMILE"] = partial(smile, soundfile.read(path, dtype="float32")[0], RATE)
    seconds = best_seconds(jobs, repeats=4)
    for name, taken in seconds.items():
        print(f"{name}: {SPEED_SECONDS / taken:.0f}x real time")
    if "openSMILE" in seconds:
        job, peer = "Statistics at 25 Hz from a WAV", "eGeMAPS descriptors from memory"
        print_ratio(job, seconds["ours"], peer, seconds["openSMILE"])


def memory(data: Path, crossval: Path, folder: Path) -> None:
    def peak_mb(seconds: int) -> float:
        write_speech(data, path := folder / f"{seconds}.wav", RATE, seconds)
        arguments = ["score", crossval / "folds/0/model.ckpt", path, "--out", folder]
        process = subprocess.Popen([sys.executable, "-m", "framescore", *map(str, arguments)])
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit("Scoring failed.")
        return usage.ru_maxrss / 1024

    short, long = peak_mb(1), peak_mb(MEMORY_SECONDS)
    print(f"Scoring two hours: {long - short:.0f} MB above the {short:.0f} MB of one second")


def another_room(samples: np.ndarray, seed: int) -> np.ndarray:
    """Simulated: a random frequency response (4 dB SD), 0.3 s of echo, and noise 30 dB down."""
    random = np.random.default_rng(seed)
    gains = 10 ** (random.normal(0, 4, 9) / 20)
    colour = signal.firwin2(513, [0, *np.geomspace(50, RATE / 2, 8)], gains, fs=RATE)
    echo = random.normal(size=int(0.3 * RATE)) * np.geomspace(1, 1e-3, int(0.3 * RATE))
    echo = np.r_[1, 0.3 * echo / np.linalg.norm(echo)]
    heard = signal.fftconvolve(samples, np.convolve(colour, echo))[256:][: len(samples)]
    heard += random.normal(0, heard.std() * 10 ** (-30 / 20), len(heard))
    return 0.9 * heard / abs(heard).max()


def score_copies(corpus: Path, actor: str, model: Path, folder: Path) -> dict[str, pd.DataFrame]:
    """One actor's scores: as recorded, in altered copies, and for single emotions."""
    samples, _ = soundfile.read(corpus / "recordings_audio" / f"{actor}.flac")
    copies = {
        "original": (samples, RATE, "PCM_16"),
        "20 dB quieter": (samples / 10, RATE, "PCM_16"),
        "8 kHz mu-law": (signal.resample_poly(samples, 1, 2).clip(-1, 1), RATE // 2, "ULAW"),
        "another room": (another_room(samples, len(samples)), RATE, "PCM_16"),
    }
    utterances = pd.read_csv(corpus / "categories" / f"{actor}.csv")
    for emotion in EMOTIONS:
        edges = (utterances[utterances.emotion == emotion][["start", "end"]] * RATE).to_numpy(int)
        copies[emotion] = (np.concatenate([samples[a:b] for a, b in edges]), RATE, "PCM_16")
    paths = [folder / f"{name}.wav" for name in copies]
    for path, copy in zip(paths, copies.values(), strict=True):
        soundfile.write(path, *copy)
    run(["score", str(model), *map(str, paths), "--out", str(folder), "--overwrite"])
    return {name: pd.read_csv(folder / f"{name}.csv") for name in copies}


def robustness(data: Path, crossval: Path, folder: Path) -> None:
    """Each actor is scored by the model of the fold that held them out."""
    corpus, figures = data / "emodb_sessions", defaultdict(list)
    for row in pd.read_csv(corpus / "manifest.csv").itertuples():
        scores = score_copies(corpus, row.id, crossval / f"folds/{row.fold}/model.ckpt", folder)
        original = scores.pop("original")
        anger, sadness, happiness = (scores.pop(emotion).mean() for emotion in EMOTIONS)
        figures["arousal, only angry less only sad"].append(anger.arousal - sadness.arousal)
        figures["valence, only happy less only angry"].append(happiness.valence - anger.valence)
        for name, copy in scores.items():
            for column in ("arousal", "valence"):
                ccc = measure("ccc", copy[column].to_numpy(), original[column].to_numpy())
                figures[f"{column}, CCC with the original, {name}"].append(ccc)
    for name, values in figures.items():
        print(f"{name}: mean {np.mean(values):.3f}, lowest {min(values):.3f}")


def main() -> None:
    # Memory comes first, because a child process inherits its parent's peak.
    parts = {"memory": memory, "speed": speed, "robustness": robustness}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--run", type=Path, default=Path("runs/audio"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for name, part in parts.items():
            if name in arguments.parts:
                part(arguments.data, arguments.run, Path(folder))


if __name__ == "__main__":
    main()
