"""CNN training against a plain Lightning module with Conv1d and an item-by-item DataLoader.

python -m benchmarks.accel [cpu|gpu]
"""

import sys
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import nn
from torch.utils.data import DataLoader, Dataset

from framescore import WindowData
from framescore.experiments.cli import quieten_lightning
from speechdet import AccelCNN
from speechdet.demo.corpus import simulate

BATCH_SIZE, PEOPLE, SECONDS = 64, 12, 640
RECIPES = {
    "the same network": {
        "posture": False,
        "dropout": 0.5,
        "compress_above": None,
        "rotate": 0,
        "gain": 0,
    },
    "the default, with its additions": {},
}


class PlainWindows(Dataset):
    def __init__(self) -> None:
        self.signal = torch.randn(3, (PEOPLE * SECONDS + 2) * 20)
        self.labels = (torch.rand(PEOPLE * SECONDS) < 0.3).float()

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


class EpochTimes(Callback):
    def __init__(self) -> None:
        self.seconds: list[float] = []

    def on_train_epoch_start(self, *_: object) -> None:
        self.began = time.perf_counter()

    def on_train_epoch_end(self, _trainer: Trainer, model: LightningModule) -> None:
        next(model.parameters()).sum().item()  # waits for a GPU
        self.seconds.append(time.perf_counter() - self.began)


def best_epoch_seconds(model: LightningModule, data: object, accelerator: str, root: str) -> float:
    times = EpochTimes()
    off = dict.fromkeys(
        ("enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    trainer = Trainer(
        accelerator=accelerator,
        devices=1,
        max_epochs=3,
        callbacks=times,
        default_root_dir=root,
        **off,
    )
    trainer.fit(model, data)
    return min(times.seconds)


def main(accelerator: str = "cpu") -> None:
    quieten_lightning()
    with TemporaryDirectory() as root:
        manifest = str(simulate(Path(root), PEOPLE // 3, SECONDS, with_video=False))
        seconds = defaultdict(list)
        for _ in range(4):
            for name, settings in RECIPES.items():
                data = WindowData(BATCH_SIZE, manifest=manifest, validation_share=0, cache_dir=root)
                seconds[name].append(
                    best_epoch_seconds(AccelCNN(**settings), data, accelerator, root)
                )
            loader = DataLoader(PlainWindows(), BATCH_SIZE, shuffle=True)
            seconds["plain"].append(best_epoch_seconds(PlainCNN(), loader, accelerator, root))
    print(f"CNN training on simulated data, in batches of {BATCH_SIZE}")
    for name, times in seconds.items():
        ratio = min(seconds["plain"]) / min(times)
        print(f"{name}: {PEOPLE * SECONDS / min(times):,.0f} windows/s; {ratio:.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
