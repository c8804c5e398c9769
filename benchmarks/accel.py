"""CNN training against a plain Lightning module with Conv1d and an item-by-item DataLoader."""

from pathlib import Path

import torch
from lightning.pytorch import LightningModule
from torch import nn
from torch.utils.data import DataLoader, Dataset

from benchmarks import volume
from benchmarks.timing import Work
from benchmarks.training import epoch_seconds
from framescore import WindowData
from speechdet import AccelCNN

BATCH_SIZE, PEOPLE, SECONDS = 64, 12, 640
# Each layer's frames times its weights. Two operations each, forward and twice backward.
_PRODUCTS = 56 * 15 * 24 + 27 * 72 * 64 + 13 * (192 * 96 + 288 * 96 + 288 * 64) + (384 + 193) * 192
OPERATIONS_A_WINDOW = 6 * _PRODUCTS


class PlainWindows(Dataset):
    def __init__(self, seconds: int) -> None:
        self.signal = torch.randn(3, (seconds + 2) * 20)
        self.labels = (torch.rand(seconds) < 0.3).float()

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, second: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self.signal[:, 20 * second : 20 * second + 60], self.labels[second]


class PlainCNN(LightningModule):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Conv1d(3, 24, 5), nn.ReLU(), nn.MaxPool1d(3, 2)]
        for inputs, outputs in ((24, 64), (64, 96), (96, 96), (96, 64)):
            layers += [nn.Conv1d(inputs, outputs, 3, padding=1), nn.ReLU()]
            layers += [nn.MaxPool1d(3, 2)] * (outputs == 64)
        layers += [nn.Flatten(), nn.Dropout(), nn.Linear(384, 192), nn.ReLU(), nn.Dropout()]
        self.network = nn.Sequential(*layers, nn.Linear(192, 192), nn.ReLU(), nn.Linear(192, 1))

    def training_step(self, batch: tuple, _index: int) -> torch.Tensor:
        loss = nn.functional.binary_cross_entropy_with_logits(
            self.network(batch[0])[:, 0], batch[1]
        )
        self.log("train/loss", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), 2e-3)


def _training(scale: int, folder: Path, accelerator: str, **settings: object) -> Work:
    manifest, windows = volume.badges(folder, scale * PEOPLE, SECONDS), scale * PEOPLE * SECONDS

    def ours() -> float:
        data = WindowData(BATCH_SIZE, manifest=manifest, validation_share=0, cache_dir=folder)
        return min(epoch_seconds(AccelCNN(**settings), data, 2, accelerator, folder))

    def plain() -> float:
        loader = DataLoader(PlainWindows(windows), BATCH_SIZE, shuffle=True)
        return min(epoch_seconds(PlainCNN(), loader, 2, accelerator, folder))

    size = f"an epoch of {windows:,} windows"
    return Work(size, ours, "plain Lightning", plain, windows * OPERATIONS_A_WINDOW)


def same_network(scale: int, folder: Path, accelerator: str = "cpu") -> Work:
    plain = {"posture": False, "compress_above": None, "rotate": 0, "gain": 0}
    return _training(scale, folder, accelerator, dropout=0.5, **plain)


def default(scale: int, folder: Path, accelerator: str = "cpu", compile: bool = False) -> Work:
    return _training(scale, folder, accelerator, compile=compile)
