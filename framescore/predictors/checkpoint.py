"""Saving and loading finished models, without pickled objects or imports of a file's choosing."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch
from torch import nn

from framescore.errors import InputError
from framescore.files import atomic
from framescore.predictors.migration import migrate
from framescore.predictors.stored import StoredModel
from framescore.shipped import checkpoint_file, choices
from framescore.specs import find_class, rebuild

FORMAT_VERSION = 2
KEY = "framescore"
MODEL_FILE = "model.ckpt"
_PREFIX = "predictor."  # of its weights, in the state of the LightningModule that wrote them


def write_checkpoint(checkpoint: dict[str, Any], path: Path) -> None:
    # Through memory, so that a full disk is an OSError and not one of torch's own.
    torch.save(checkpoint, content := io.BytesIO())
    with atomic(path) as temporary:
        temporary.write_bytes(content.getbuffer())


def read_checkpoint(path: Path | str) -> dict[str, Any]:
    file = checkpoint_file(path)
    try:
        checkpoint = torch.load(file, map_location="cpu", weights_only=True)
    except (RuntimeError, pickle.UnpicklingError, EOFError, OSError, LookupError, ValueError):
        raise InputError(
            f"{path}: not a whole framescore checkpoint. It is cut short, another kind of file, or "
            "holds Python objects. Copy it again, or use the model.ckpt that `fit` wrote. "
            + choices()
        ) from None
    try:
        current_record(checkpoint)
    except InputError as fault:
        raise InputError(f"{path}: {fault}") from None
    return checkpoint


def current_record(checkpoint: Any) -> dict[str, Any]:
    """Our part of a checkpoint, which is migrated in place if its format is an earlier one."""
    if not isinstance(checkpoint, dict) or KEY not in checkpoint:
        raise InputError("not a framescore checkpoint.")
    if (version := checkpoint[KEY]["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"it has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade framescore."
        )
    if version < FORMAT_VERSION:
        migrate(checkpoint)
    return checkpoint[KEY]


def load_model(checkpoint: Path | str | dict[str, Any], **arguments: Any) -> Any:
    """A trained predictor or extractor on the CPU, ready to use.

    Args:
        checkpoint: A shipped model's name, a file, or what a file holds.
        arguments: Settings that the file cannot hold, such as a ``network`` made in Python.
    """
    stored = checkpoint if isinstance(checkpoint, dict) else read_checkpoint(checkpoint)
    try:
        with torch.random.fork_rng(devices=[]):  # initial weights must not disturb a seeded fit
            record = current_record(stored)
            if record["needs_module"]:
                module: Any = find_class(record["module"]["class_path"], nn.Module)
                return module.load_from_checkpoint(stored, **arguments).eval().predictor
            model = rebuild(record["predictor"], StoredModel, **arguments)
            model.restore(record)
    except InputError as fault:
        if isinstance(checkpoint, dict):
            raise
        raise InputError(f"{checkpoint}: {fault}") from None
    state = stored["state_dict"].items()
    model.load_state_dict({k.removeprefix(_PREFIX): v for k, v in state if k.startswith(_PREFIX)})
    return model.eval()
