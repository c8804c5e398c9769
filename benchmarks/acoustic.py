"""The acoustic statistics' speed, and how an audio model bears unusual input.

    python -m benchmarks.acoustic DIR

prints the latter. DIR holds a `crossval` on emodb_sessions.
"""

import sys
import tempfile
from collections import defaultdict, deque
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from scipy import signal

from benchmarks.front_end import write_speech
from benchmarks.timing import DATA, Seconds, Work, seconds_of
from emotion.acoustic.source import AcousticStatistics
from framescore.commands.main import run
from framescore.evaluation.statistics import measure

RATE = 16000
EMOTIONS = ("anger", "sadness", "happiness")
# About: resampling, RAPT, the filter bank's FFT and three for the harmonics.
OPERATIONS_A_FRAME = 20_000 + 23_000 + 5_000 + 35_000


def speed(scale: int, folder: Path) -> Work:
    recording = write_speech(path := folder / "speech.wav", RATE, seconds := 300 * scale)

    def peer() -> Seconds:
        import opensmile

        level = opensmile.FeatureLevel.LowLevelDescriptors
        smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, level)
        samples = soundfile.read(path, dtype="float32")[0]
        return Seconds(seconds_of(lambda: smile(samples, RATE)))

    return Work(
        f"{seconds // 60} min at 16 kHz",
        lambda: deque(AcousticStatistics().read(recording), 0),
        "openSMILE's eGeMAPS descriptors",
        peer if find_spec("opensmile") else None,
        100 * seconds * OPERATIONS_A_FRAME,
    )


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


def robustness(crossval: Path, folder: Path) -> None:
    """Each actor is scored by the model of the fold that held them out."""
    corpus, figures = DATA / "emodb_sessions", defaultdict(list)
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        robustness(Path(sys.argv[1]), Path(scratch))
