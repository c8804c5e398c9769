"""Models and sources as plain values, for checkpoints and cache keys."""

import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from fractions import Fraction
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

from framescore import registry
from framescore.errors import InputError
from framescore.recordings.source import Source


class KeepsSettings:
    """An object that knows the arguments it was made with, so that a checkpoint can remake it."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        made = super().__new__(cls)
        vars(made)["_arguments"] = args, kwargs
        return made

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments by name, with its defaults."""
        args, kwargs = vars(self)["_arguments"]
        named = list(_defaults(type(self)))
        return _defaults(type(self)) | dict(zip(named, args, strict=False)) | kwargs

    def update_setting(self, name: str, value: Any) -> None:
        """Keep another value than was given, such as a file's content in place of its path."""
        if name in self.settings():
            vars(self)["_arguments"] = (), self.settings() | {name: value}


def refuse_ignored(kind: type, reason: str, **settings: Any) -> None:
    """Raise InputError if one of these settings of a class is not its default."""
    for name, value in settings.items():
        if differences(value, default := _defaults(kind)[name]):
            raise InputError(f"`{name}` has no effect {reason}. Leave it at {default}.")


def _defaults(kind: Any) -> dict[str, Any]:
    parameters = list(inspect.signature(kind.__init__).parameters.values())[1:]
    return {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }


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


def find_class(name: str, base: type | tuple[type, ...]) -> Any:
    """The subclass of ``base`` that ``class_path`` gives this name.

    Only a class that an installed plugin exports is imported, so a file never causes an import of
    its choosing. Any other must already be defined in the running program.
    """
    if target := registry.exports().get(public_name(name)):
        try:
            found = [resolve_name(target)]
        except (ImportError, AttributeError) as fault:
            raise InputError(
                f"it names the class {name}, which failed to load: {fault}. Reinstall its package."
            ) from fault
    else:
        found = [k for k in _subclasses(base) if f"{k.__module__}.{k.__qualname__}" == name]
    if not (found and isinstance(found[-1], type) and issubclass(found[-1], base)):
        raise InputError(
            f"it names the class {name}, which is none that an installed package "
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
    if hasattr(value, "state_dict"):
        return {"class_path": class_path(type(value)), "init_args": _network_settings(value)}
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: describe(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {key: describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    return str(value) if isinstance(value, Fraction | Path) else value


def _network_settings(network: Any) -> dict[str, Any] | None:
    """Those from its config, or its attributes of the same names. None if they cannot be known."""
    if hasattr(network, "init_args"):
        return describe(network.init_args)
    names = list(inspect.signature(type(network).__init__).parameters)[1:]
    settings = {name: getattr(network, name, object) for name in names}
    plain = all(isinstance(v, int | float | str | list | tuple | None) for v in settings.values())
    return describe(settings) if plain else None


def rebuild(spec: Mapping[str, Any], base: type | tuple[type, ...], **given: Any) -> Any:
    """Construct a subclass of ``base`` from ``describe``'s output and the ``given`` arguments."""
    if spec["init_args"] is None:
        raise InputError(
            f"the arguments of its {spec['class_path']} are unknown, since it was made in Python. "
            "Make one like it, and pass it to `load_model` or `load_from_checkpoint` as `network`."
        )
    stored = {name: value for name, value in spec["init_args"].items() if name not in given}
    return find_class(str(spec["class_path"]), base)(**with_objects(stored), **given)


def with_objects(value: Any) -> Any:
    """Described settings, with the sources and networks in them constructed."""
    if isinstance(value, list):
        return [with_objects(item) for item in value]
    if not isinstance(value, dict) or "state_dict" in value:  # an embedded checkpoint stays whole
        return value
    if "class_path" in value:
        from torch import nn  # slow to import, and reading a manifest needs none

        if not hasattr(made := rebuild(value, (Source, nn.Module)), "settings"):
            made.init_args = value["init_args"]
        return made
    return {key: with_objects(item) for key, item in value.items()}


def differences(ours: Any, theirs: Any, name: str = "") -> list[str]:
    """The dotted names of the described settings that differ."""
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        names = {key: name if key == "init_args" else f"{name}.{key}".lstrip(".") for key in ours}
        return [found for k in ours for found in differences(ours[k], theirs[k], names[k])]
    return [] if digest(ours) == digest(theirs) else [name or "the kind of model"]


def _subclasses(base: Any) -> Iterator[type]:
    for kind in base if isinstance(base, tuple) else base.__subclasses__():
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
