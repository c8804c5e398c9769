"""Models and sources as plain values, for checkpoints and cache keys."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from fractions import Fraction
from importlib import import_module
from pathlib import Path
from typing import Any

from framescore import TASK_PACKAGES
from framescore.errors import InputError
from framescore.recordings.source import Source

_PACKAGES = ("framescore", *TASK_PACKAGES)


def class_path(kind: type) -> str:
    """A class's public name if it has one, which stays put when its file moves."""
    package = kind.__module__.partition(".")[0]
    if package in _PACKAGES and kind.__name__ in import_module(package).EXPORTS:
        return f"{package}.{kind.__name__}"
    return f"{kind.__module__}.{kind.__qualname__}"


def describe(value: Any) -> Any:
    """Turn settings into what a config file would hold. Tensors are kept."""
    if value is None or isinstance(value, str):  # most are, and there can be millions
        return value
    if hasattr(value, "settings"):
        return {"class_path": class_path(type(value)), "init_args": describe(value.settings())}
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: describe(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {key: describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    return str(value) if isinstance(value, Fraction | Path) else value


def rebuild(spec: Mapping[str, Any], base: type) -> Any:
    """Construct a subclass of ``base`` from ``describe``'s output, with the sources inside it.

    Only this project's exports, and subclasses that the running program has already defined, can
    be named: a file never causes an import of its choosing.
    """
    name = str(spec["class_path"])
    package, _, attribute = name.partition(".")
    if package in _PACKAGES and attribute in import_module(package).EXPORTS:
        getattr(import_module(package), attribute)
    known = {class_path(kind): kind for kind in _subclasses(base)}
    if name not in known:
        raise InputError(
            f"it names the class {name}, which is no {base.__name__} of framescore. If the class "
            "is your own, import it and call framescore.load_model, or pass --ckpt_path."
        )
    return known[name](**_with_sources(spec["init_args"]))


def _with_sources(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_sources(item) for item in value]
    if not isinstance(value, dict) or "state_dict" in value:  # an embedded checkpoint stays whole
        return value
    if "class_path" in value:
        return rebuild(value, Source)
    return {key: _with_sources(item) for key, item in value.items()}


def _subclasses(base: Any) -> Iterator[type]:
    for kind in base.__subclasses__():
        yield kind
        yield from _subclasses(kind)


def digest(value: Any) -> str:
    """A hash of settings, tensors included."""
    state = hashlib.sha256()

    def feed(item: Any) -> None:
        if isinstance(item, dict):
            feed([[key, item[key]] for key in sorted(item, key=str)])
        elif isinstance(item, list):
            state.update(f"[{len(item)}".encode())
            for part in item:
                feed(part)
        elif hasattr(item, "detach"):
            state.update(item.detach().cpu().numpy().tobytes())
        else:
            whole = isinstance(item, float) and item.is_integer()  # 20 and 20.0 are one setting
            state.update(f"{int(item) if whole else item!r},".encode())

    feed(describe(value))
    return state.hexdigest()[:32]
