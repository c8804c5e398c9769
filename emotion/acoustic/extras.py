"""Importing the packages that only some users install."""

from importlib import import_module
from typing import Any

from framescore.errors import InputError


def import_extra(name: str) -> Any:
    """The package behind the optional extra of the same name."""
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(
            f"These features need the `{name}` extra ({error}). Run `pip install {name}`."
        ) from None
