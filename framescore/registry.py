"""What installed packages add, found by the entry-point group ``framescore`` and imported on use.

This project's own three packages are found as anyone else's are.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

_GROUP = "framescore"
_PROJECT_FILE = Path(__file__).parents[1] / "pyproject.toml"

Section = Literal["roles", "extractors", "corpora", "papers", "demos", "models"]


@dataclass(frozen=True)
class Role:
    """One kind of file in a manifest. The defaults suit a table of samples.

    Attributes:
        is_label: Whether it is learned from, and so never an input.
        is_slow: Whether it takes long to read, so that it is only probed before long work.
        probe: Opens a path without decoding it, and raises InputError for a bad file.
        describe: Gives `check` a file's `Description`.
        identify: Gives hashes of a RoleFile's content, as ``framescore.recordings.content`` does.
        part_of: The role of a file that several people may share, from which this one picks one.
        identifies_alone: Whether two recordings with the same content in this role are copies.
        write: Given a path's stem, an array and its rate, writes a file and returns its path.
        suffixes: Those of the files that fill this role from a manifest's plain `file` column.
        in_cells: Whether a manifest's cell may hold the value itself, in place of a file's path.
        splices: Whether its sources can read an `Excerpt`.
    """

    is_label: bool = False
    is_slow: bool = False
    probe: str | None = None
    describe: str | None = None
    write: str | None = None
    identify: str | None = None
    part_of: str | None = None
    identifies_alone: bool = True
    suffixes: tuple[str, ...] = ()
    in_cells: bool = False
    splices: bool = False


class Extraction(NamedTuple):
    """One kind of `extract`.

    Attributes:
        function: Takes recordings that share a file, and the folder to write to.
        role: What a plain file is.
        in_threads: Whether the function is thread-safe.
        by_group: Whether it takes a manifest's group at once, or else all the files that are given.
    """

    function: str
    role: str
    in_threads: bool = False
    by_group: bool = False


class ShippedModel(NamedTuple):
    """A checkpoint that comes with a package, and one line on it for `framescore models`."""

    file: Path
    summary: str


@dataclass(frozen=True)
class Plugin:
    """What one package adds. Code is named as ``"module:name"``, and imported when it is needed.

    Attributes:
        package: The name of the module that declares it.
        exports: Its public classes and functions. A checkpoint may name these classes.
        roles: Manifest columns, by name or by a pattern such as ``features_*``.
        extractors: The kinds of `extract`.
        corpora: A `Corpus` for each layout of `import` and `export`.
        papers: A `Paper` for each task of `paper`.
        demos: A `Demo` for each of those tasks that `demo` runs.
        models: Trained models, by the names that stand wherever a checkpoint's path does.
    """

    package: str
    exports: Sequence[str] = ()
    roles: Mapping[str, Role] = field(default_factory=dict)
    extractors: Mapping[str, Extraction] = field(default_factory=dict)
    corpora: Mapping[str, str] = field(default_factory=dict)
    papers: Mapping[str, str] = field(default_factory=dict)
    demos: Mapping[str, str] = field(default_factory=dict)
    models: Mapping[str, ShippedModel] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not all(isinstance(target, str) and ":" in target for target in self.exports):
            raise TypeError('`exports` must be a list of "module:name".')
        if not all(isinstance(role, Role) for role in dict(self.roles).values()):
            raise TypeError("`roles` must give a Role for each name.")

    @property
    def targets(self) -> dict[str, str]:
        """Each export by its own name."""
        return {target.partition(":")[2]: target for target in self.exports}

    def lazy_attributes(self) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
        """The package's ``__getattr__``, ``__dir__`` and ``__all__``, from the exports."""
        targets = self.targets

        def load(name: str) -> Any:
            if name not in targets:
                raise AttributeError(f"module {self.package!r} has no attribute {name!r}")
            return resolve_name(targets[name])

        return load, lambda: list({*vars(sys.modules[self.package]), *targets}), list(targets)


_source_roles: dict[str, Role] = {}


@cache
def plugins() -> list[Plugin]:
    """Every plugin that loads, this project's first."""
    return list(_load_each(_entry_points(), Plugin).values())


def _entry_points() -> dict[str, str]:
    """Targets by a name for messages. A checkout's own count whether or not it is installed."""
    import tomllib  # `--help` does without these two
    from importlib.metadata import entry_points

    installed = sorted(
        entry_points(group=_GROUP), key=lambda e: getattr(e.dist, "name", "") != _GROUP
    )
    targets = [f"{entry.module}:{entry.attr}" for entry in installed]
    if _PROJECT_FILE.is_file():
        project = tomllib.loads(_PROJECT_FILE.read_text(encoding="utf-8")).get("project", {})
        targets[:0] = project.get("entry-points", {}).get(_GROUP, {}).values()
    return {target: target for target in targets}


def _load_each(targets: Mapping[str, str], kind: type) -> dict[str, Any]:
    """Import each target. A broken one is reported and left out, so the others still work."""
    loaded = {}
    for name, target in targets.items():
        try:
            if not isinstance(value := resolve_name(target), kind):
                raise TypeError(f"it is no {kind.__name__}")
            loaded[name] = value
        except Exception as fault:
            print(f"Leaving out {target}, which failed to load: {fault!r}", file=sys.stderr)
    return loaded


def entries(section: Section) -> dict[str, Any]:
    """One section of every plugin, by name. Where two use one name, the first keeps it."""
    joined: dict[str, Any] = {}
    for plugin in plugins():
        for name, entry in getattr(plugin, section).items():
            joined.setdefault(name, entry)
    return joined


def load_entries(section: Section, kind: type) -> dict[str, Any]:
    """``entries``, imported. Each must be an instance of ``kind``."""
    return _load_each(entries(section), kind)


def exports() -> dict[str, str]:
    """The ``"module:name"`` of each public name, such as ``package.Class``."""
    return {
        f"{plugin.package}.{name}": target
        for plugin in reversed(plugins())
        for name, target in plugin.targets.items()
    }


def declare_roles(names: Iterable[str], is_label: bool = False, like: Role | None = None) -> None:
    """Make these manifest roles in this process. What a plugin says of one still holds."""
    for name in names:
        if like or name not in _source_roles or is_label > _source_roles[name].is_label:
            _source_roles[name] = like or Role(is_label)


def role_names() -> list[str]:
    """Every role that has a fixed name, inputs before labels."""
    names = (name for name in entries("roles") | _source_roles if "*" not in name)
    return sorted(names, key=is_label_role)


def find_role(name: str) -> Role | None:
    return _plugin_role(name) or _source_roles.get(name)


@cache
def _plugin_role(name: str) -> Role | None:
    roles = entries("roles")
    return roles.get(name) or next((roles[key] for key in roles if fnmatchcase(name, key)), None)


def role_of(name: str) -> Role:
    """The role of this name, or that of a plain table if nothing declares it."""
    return find_role(name) or Role()


def is_role(name: str) -> bool:
    return find_role(name) is not None


def is_label_role(name: str) -> bool:
    return role_of(name).is_label
