"""The trained models that packages bring, whose names stand for their checkpoints."""

from difflib import get_close_matches
from pathlib import Path

from framescore.errors import InputError, listing
from framescore.registry import entries


def checkpoint_file(name: Path | str) -> Path:
    """The file at this path, or else that of the shipped model with this name."""
    if Path(name).is_file():
        return Path(name)
    if model := entries("models").get(str(name)):
        return model.file
    near = get_close_matches(str(name).lower(), entries("models"), n=1)
    advice = f"Did you mean {near[0]}? " if near else ""
    raise InputError(f"{name}: no such checkpoint file or model. {advice}{choices()}")


def choices() -> str:
    """For messages: what may be given as a model."""
    names = listing(entries("models"))
    shipped = f" or one of {names}, which `framescore models` describes" * bool(entries("models"))
    return f"A model is a model.ckpt from `fit`{shipped}."
