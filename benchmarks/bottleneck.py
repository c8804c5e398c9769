"""The bottleneck network's features against NumPy, and its training against plain Lightning.

    python -m benchmarks.bottleneck MODEL.ckpt

prints how a trained extractor's features agree with float64.
"""

import sys
import tempfile
from collections import deque
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks import front_end, volume
from benchmarks.timing import Seconds, Work
from benchmarks.training import epoch_seconds
from emotion import BottleneckFeatures, FrontEnd, PhoneData, StackedBottleneck
from framescore import Recording, Source

BATCH_SIZE, CLASSES = 256, 22
_ENCODER_WEIGHTS = 1500 * (222 + 400 + 2 * (1500 + 80))  # of both stages
_HEAD_WEIGHTS = 2 * 1500 * (80 + CLASSES)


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


def _in_float64(source: BottleneckFeatures) -> dict[str, np.ndarray]:
    weights = source.settings()["extractor"]["state_dict"]
    return {name: tensor.double().numpy() for name, tensor in weights.items()}


def features(scale: int, folder: Path) -> Work:
    """The weights are random, which takes as long."""
    recording = front_end.write_speech(folder / "speech.wav", 8000, seconds := 120 * scale)
    model = StackedBottleneck().predictor
    model.structure = {"classes": {"any": list(range(CLASSES))}}
    model.build()
    source = BottleneckFeatures({"state_dict": model.extractor(), "seen": []}, rate_hz=100)
    frames, weights = read(FrontEnd(subtract_mean=True), recording), _in_float64(source)
    return Work(
        f"{seconds // 60} min at 8 kHz",
        lambda: deque(source.read(recording), 0),
        "NumPy's forward pass alone",
        lambda: numpy_features(frames, weights),
        len(frames) * (2 * _ENCODER_WEIGHTS + front_end.OPERATIONS_A_FRAME),
    )


class PlainStage(LightningModule):
    """One stage, on inputs that are already stacked, with no augmentation."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        lower = [nn.Linear(inputs, 1500), nn.Sigmoid(), nn.Linear(1500, 1500), nn.Sigmoid()]
        upper = [nn.Linear(80, 1500), nn.Sigmoid(), nn.Linear(1500, CLASSES)]
        self.network = nn.Sequential(*lower, nn.Linear(1500, 80), *upper)

    def training_step(self, batch: tuple, _index: int) -> torch.Tensor:
        self.log(
            "train/loss", loss := nn.functional.cross_entropy(self.network(batch[0]), batch[1])
        )
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), 1e-3)


def training(scale: int, folder: Path, accelerator: str = "cpu", compile: bool = False) -> Work:
    """Ours includes running the first stage, to make the second one's inputs."""
    manifest, frames = volume.phones(folder, minutes := 2 * scale), 6000 * minutes

    def ours() -> Seconds:
        data = PhoneData(BATCH_SIZE, manifest=manifest, validation_share=0, cache_dir=folder)
        return Seconds(
            sum(epoch_seconds(StackedBottleneck(compile=compile), data, 2, accelerator, folder))
        )

    def plain_stage(inputs: int) -> float:
        rows = TensorDataset(torch.randn(frames, inputs), torch.randint(CLASSES, (frames,)))
        loader = DataLoader(rows, BATCH_SIZE, shuffle=True)
        return epoch_seconds(PlainStage(inputs), loader, 1, accelerator, folder)[0]

    return Work(
        f"an epoch of each stage on {minutes} min",
        ours,
        "plain Lightning, with no augmentation",
        lambda: Seconds(plain_stage(222) + plain_stage(400)),
        6 * frames * (_ENCODER_WEIGHTS + _HEAD_WEIGHTS),
    )


def agreement(checkpoint: str, folder: Path) -> None:
    recording = front_end.write_speech(folder / "speech.wav", 8000, 120)
    frames = read(FrontEnd(subtract_mean=True), recording)
    for int8 in (True, False):
        source = BottleneckFeatures(checkpoint, 100, int8)
        pairs = zip(
            read(source, recording).T, numpy_features(frames, _in_float64(source)).T, strict=True
        )
        worst = min(np.corrcoef(*pair)[0, 1] for pair in pairs)
        print(f"int8 {int8}: the worst feature correlates with float64 at {worst:.6f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        agreement(sys.argv[1], Path(scratch))
