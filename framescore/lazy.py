"""Package attributes that import their module on first use, since torch takes seconds to load."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def resolve(target: str) -> Any:
    """Import ``"package.module:name"``."""
    module, _, name = target.partition(":")
    return getattr(import_module(module), name)


def lazy_attributes(package: str, exports: Mapping[str, str]) -> Callable[[str], Any]:
    """Make a module ``__getattr__`` from a table of names and the submodules that define them."""

    def load(name: str) -> Any:
        if name not in exports:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return resolve(f"{package}.{exports[name]}:{name}")

    return load
