"""Saving and loading finished models, without pickled objects or imports of a file's choosing."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch

from framescore.errors import InputError
from framescore.files import atomic
from framescore.specs import rebuild

FORMAT_VERSION = 1
KEY = "framescore"


def write_checkpoint(checkpoint: dict[str, Any], path: Path) -> None:
    # Through memory, so that a full disk is an OSError and not one of torch's own.
    torch.save(checkpoint, content := io.BytesIO())
    with atomic(path) as temporary:
        temporary.write_bytes(content.getbuffer())


def read_checkpoint(path: Path | str) -> dict[str, Any]:
    if not Path(path).is_file():
        raise InputError(f"{path}: no such checkpoint file.")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, pickle.UnpicklingError, EOFError, OSError, LookupError, ValueError):
        raise InputError(
            f"{path}: not a whole framescore checkpoint. It is cut short, another kind of file, or "
            "holds Python objects. Copy it again, or use the model.ckpt that `fit` wrote."
        ) from None
    try:
        check_format(checkpoint)
    except InputError as fault:
        raise InputError(f"{path}: {fault}") from None
    return checkpoint


def check_format(checkpoint: Any) -> dict[str, Any]:
    """Our part of a checkpoint, if this release can read it."""
    if not isinstance(checkpoint, dict) or KEY not in checkpoint:
        raise InputError("not a framescore checkpoint.")
    if (version := checkpoint[KEY]["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"it has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade framescore."
        )
    return checkpoint[KEY]


def load_model(checkpoint: Path | str | dict[str, Any]) -> Any:
    """A trained model on the CPU, ready to use, from a file or from ``Model.checkpoint()``."""
    from framescore.training.model import Model  # which needs this module to save itself

    stored = checkpoint if isinstance(checkpoint, dict) else read_checkpoint(checkpoint)
    try:
        with torch.random.fork_rng(devices=[]):  # initial weights must not disturb a seeded fit
            model = rebuild(check_format(stored)["model"], Model)
            model.on_load_checkpoint(stored)
    except InputError as fault:
        if isinstance(checkpoint, dict):
            raise
        raise InputError(f"{checkpoint}: {fault}") from None
    model.load_state_dict(stored["state_dict"])
    return model.eval()
