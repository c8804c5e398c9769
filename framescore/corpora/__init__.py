"""Corpus layouts to manifests, and scores back to a corpus's own format."""

from importlib import import_module
from typing import Any

from framescore import TASK_PACKAGES


def task_entries(table: str) -> dict[str, Any]:
    """The ``LAYOUTS`` or ``READERS`` of every task's corpora package, joined."""
    modules = (import_module(task).CORPORA.partition(":")[0] for task in TASK_PACKAGES)
    return {k: v for name in modules for k, v in getattr(import_module(name), table).items()}
