"""Audio to bottleneck features: speed on one core, agreement with float64, and memory.

    python -m benchmarks.bottleneck MODEL.ckpt [speed] [memory] [--data ../shared/data]

Set OMP_NUM_THREADS=1 and OPENBLAS_NUM_THREADS=1. Measure memory in a run of its own.
"""

import argparse
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.front_end import MEMORY_SECONDS, write_speech
from benchmarks.timing import best_seconds, peak_memory_mb, print_ratio
from emotion.bottleneck.source import BottleneckFeatures
from emotion.export import export_features
from emotion.frontend.source import FrontEnd
from framescore.data.recording import Recording
from framescore.data.source import Source

SPEED_SECONDS = 120


def numpy_features(frames: np.ndarray, weights: Mapping[str, np.ndarray]) -> np.ndarray:
    """The second bottleneck in float64, from ``(frames, 37)`` without the side mean."""

    def around(rows: np.ndarray, offsets: range) -> np.ndarray:
        return rows[(np.arange(len(rows))[:, None] + offsets).clip(0, len(rows) - 1)]

    def stage(name: str, rows: np.ndarray) -> np.ndarray:
        for layer in ("lower", "upper", "bottleneck"):
            rows = rows @ weights[f"{name}.{layer}.weight"].T + weights[f"{name}.{layer}.bias"]
            if layer != "bottleneck":
                rows = 1 / (1 + np.exp(-rows))
        return rows

    cosines = np.cos(np.pi * np.outer(np.arange(11) + 0.5, np.arange(6)) / 11)
    basis = np.sqrt(2 / 11) * np.hamming(11)[:, None] * cosines
    channels = weights["first.lower.weight"].shape[1] // 6
    inputs = around(frames[:, :channels].astype(np.float64), range(-5, 6)).mT @ basis
    first = stage("first", inputs.reshape(len(frames), -1))
    return stage("second", around(first, range(-10, 11, 5)).reshape(len(frames), -1))


def read(source: Source, recording: Recording) -> np.ndarray:
    return np.concatenate([chunk.values for chunk in source.read(recording)])


def speed(checkpoint: str, data: Path, folder: Path) -> None:
    recording = write_speech(data, folder / "speech.wav", 8000, SPEED_SECONDS)
    embedded = BottleneckFeatures(checkpoint).settings()["extractor"]
    weights = {name: tensor.double().numpy() for name, tensor in embedded["state_dict"].items()}
    frames = read(FrontEnd(subtract_mean=True), recording)
    ours = {
        name: partial(read, BottleneckFeatures(embedded, rate_hz, int8), recording)
        for name, rate_hz, int8 in [
            ("int8", 100, True),
            ("int8 at 25 Hz", 25, True),
            ("float32", 100, False),
        ]
    }
    peer = "NumPy's float64 forward pass alone"
    seconds = best_seconds({**ours, peer: partial(numpy_features, frames, weights)})
    for name in ours:
        print_ratio(f"WAV to features, {name}", seconds[name], peer, seconds[peer])
    for name, taken in seconds.items():
        print(f"{name}: {SPEED_SECONDS / taken:.0f}x real time")
    exact = numpy_features(frames, weights)
    for name in ("int8", "float32"):
        worst = min(np.corrcoef(a, b)[0, 1] for a, b in zip(ours[name]().T, exact.T, strict=True))
        print(f"{name}: the worst feature correlates with float64 at {worst:.6f}")


def memory(checkpoint: str, data: Path, folder: Path) -> None:
    source = BottleneckFeatures(checkpoint)
    export_features(source, [write_speech(data, folder / "short.wav", 16000, 1)], folder)
    before = peak_memory_mb()
    long = write_speech(data, folder / "long.wav", 16000, MEMORY_SECONDS)
    export_features(source, [long], folder)
    print(f"Two hours at 16 kHz: {peak_memory_mb() - before:.0f} MB above start-up")


def main() -> None:
    parts = {"speed": speed, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="a StackedBottleneck's model.ckpt")
    parser.add_argument("parts", nargs="*", help="speed (the default) or memory")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    options = parser.parse_args()
    for name in options.parts or ["speed"]:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](options.checkpoint, options.data, Path(folder))


if __name__ == "__main__":
    main()
