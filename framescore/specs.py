"""Models and sources as plain values, for checkpoints and cache keys."""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from framescore import registry
from framescore.errors import InputError
from framescore.lazy import resolve
from framescore.recordings.source import Source


def class_path(kind: type) -> str:
    """A class's registered public name, which stays put when its file moves, or else its own."""
    for public, target in registry.exports().items():
        module, _, name = target.partition(":")
        if name == kind.__name__ and getattr(sys.modules.get(module), name, None) is kind:
            return public
    return f"{kind.__module__}.{kind.__qualname__}"


def public_name(name: str) -> str:
    """A stored class path as ``class_path`` gives it now: the class may since be registered."""
    exports = registry.exports().items()
    return next((public for public, target in exports if target.replace(":", ".") == name), name)


def find_class(name: str, base: type) -> type:
    """The subclass of ``base`` that ``class_path`` gives this name.

    Only a class that an installed plugin exports is imported, so a file never causes an import of
    its choosing. Any other must already be defined in the running program.
    """
    if target := registry.exports().get(public_name(name)):
        try:
            found = [resolve(target)]
        except (ImportError, AttributeError) as fault:
            raise InputError(
                f"it names the class {name}, which failed to load: {fault}. Reinstall its package."
            ) from fault
    else:
        found = [k for k in _subclasses(base) if f"{k.__module__}.{k.__qualname__}" == name]
    if not (found and isinstance(found[-1], type) and issubclass(found[-1], base)):
        raise InputError(
            f"it names the class {name}, which is no {base.__name__} that an installed package "
            "registers. Install the package that has it. If the class is your own, list it in the "
            "`exports` of a framescore.Plugin (see docs/extending.md), or import it in Python "
            "before the model is loaded."
        )
    return found[-1]  # the newest, where a notebook has defined it again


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
    """Construct a subclass of ``base`` from ``describe``'s output, with the sources inside it."""
    return find_class(str(spec["class_path"]), base)(**_with_sources(spec["init_args"]))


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
