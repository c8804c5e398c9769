"""Importing by name on first use, since torch takes seconds to load."""

from pkgutil import resolve_name as resolve

__all__ = ["resolve"]
