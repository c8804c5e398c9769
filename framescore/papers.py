"""What a task package tells the `paper` and `demo` commands."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Options = Mapping[str, Mapping[str, Any]]  # for each system, settings by their command-line names


@dataclass(frozen=True)
class System:
    """One row of a paper's table.

    Attributes:
        name: Its folder's name, and its name as a member of a fusion.
        title: As the report shows it.
        config: A preset.
        published: For each score column, the paper's figure on each of its data sets.
        needs_extractor: Whether it reads bottleneck features.
    """

    name: str
    title: str
    config: str
    published: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    needs_extractor: bool = False


@dataclass(frozen=True)
class Sweep:
    """One of a paper's figures: a system's ``setting`` at each of ``values``, written as YAML.

    It is left out if no recording has the role ``needs``.
    """

    name: str
    title: str
    system: str
    setting: str
    values: Sequence[str]
    needs: str | None = None


@dataclass(frozen=True)
class Paper:
    """A paper's experiments. ``extractor`` is the preset that trains an extractor on phones."""

    title: str
    citation: str
    systems: Sequence[System]
    sweeps: Sequence[Sweep] = ()
    extractor: str | None = None


@dataclass(frozen=True)
class Demo:
    """A simulated corpus, and how a paper is run on it in little time.

    Attributes:
        simulate: Writes ``manifest.csv`` and its files into a folder, and ``phones/manifest.csv``
            if the paper trains an extractor.
        options: Settings that suit so small a corpus.
    """

    simulate: Callable[[Path], Path]
    options: Options
