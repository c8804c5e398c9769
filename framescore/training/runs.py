"""A run's folder, and the Trainer that writes to it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Callback, Checkpoint
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.io import CheckpointIO, TorchCheckpointIO
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from framescore.distributed import is_rank_zero
from framescore.errors import InputError
from framescore.files import write_text
from framescore.predictors.checkpoint import read_checkpoint, write_checkpoint

RESUME_FILE = "checkpoints/last.ckpt"
CONFIG_FILE = "config.yaml"
_LOGS = "lightning_logs"


class RunFolder(Callback):
    """Where one run writes: ``path`` if given, or else a new ``version_N`` under ``root``."""

    def __init__(self, root: Path | str, config: str, path: Path | None = None) -> None:
        self.root, self.config, self._path = Path(root), config, path

    @property
    def path(self) -> Path:
        """Only rank 0 writes, so only it claims a folder, when it first needs one."""
        if not self._path and is_rank_zero():
            self._path = _claim_version(self.root / _LOGS)
        return self._path or self.root / _LOGS / "version_0"

    def setup(self, trainer: Trainer, *_: Any, **_kwargs: Any) -> None:
        if trainer.is_global_zero:
            write_text(self.path / CONFIG_FILE, self.config)


def _claim_version(logs: Path) -> Path:
    """Make the next ``version_N`` folder, which no other run can then take."""
    logs.mkdir(parents=True, exist_ok=True)
    numbers = (path.name.removeprefix("version_") for path in logs.glob("version_*"))
    number = max((int(n) + 1 for n in numbers if n.isdigit()), default=0)
    while True:
        with suppress(FileExistsError):  # another run has just taken it
            (path := logs / f"version_{number}").mkdir()
            return path.absolute()
        number += 1


class _Logger(TensorBoardLogger):
    """Logs in the claimed folder. Lightning would give simultaneous or SLURM runs the same one."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder.root, _LOGS)
        self.folder = folder

    @property
    def version(self) -> str:
        return self.folder.path.name


class _ResumePoint(Checkpoint):
    """Everything needed to go on, rewritten after each epoch."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    def on_train_epoch_end(self, trainer: Trainer, *_: Any) -> None:
        trainer.save_checkpoint(self.folder.path / RESUME_FILE, weights_only=False)


class _AtomicCheckpointIO(TorchCheckpointIO):
    """Checkpoints that a kill cannot leave half-written, and that hold no Python objects."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, *_args: Any, **_kwargs: Any) -> dict[str, Any]:
        return read_checkpoint(path)


def make_trainer(settings: Mapping[str, Any], folder: RunFolder, is_new: bool) -> Trainer:
    """A Trainer that logs and saves in ``folder``, which ``is_new`` if it has yet to be claimed."""
    settings = {**settings, "default_root_dir": folder.root}
    if settings["accelerator"] == "auto":  # which could pick Apple's MPS
        settings["accelerator"] = "cuda" if torch.cuda.is_available() else "cpu"
    if settings["logger"] in (None, True):
        settings["logger"] = _Logger(folder) if is_new else TensorBoardLogger(folder.path, "", "")
    settings["callbacks"] = [*as_list(settings["callbacks"]), folder]
    if settings["enable_checkpointing"] is not False:
        settings["callbacks"].append(_ResumePoint(folder))
    settings["plugins"] = as_list(settings["plugins"])
    if not any(isinstance(plugin, CheckpointIO) for plugin in settings["plugins"]):
        settings["plugins"].append(_AtomicCheckpointIO())
    try:
        return Trainer(**settings)
    except (MisconfigurationException, ValueError) as error:
        raise InputError(f"The Trainer's settings do not work here: {error}") from None


def as_list(some: Any) -> list[Any]:
    """A Trainer's setting that may be None, one item or a list."""
    if some is None:
        return []
    return list(some) if isinstance(some, list) else [some]
