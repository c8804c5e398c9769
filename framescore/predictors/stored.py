"""What a checkpoint holds: a plain module with its sources, its numbers and whom it has seen."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any, ClassVar

import torch
from torch import nn

from framescore.recordings.recording import Seen
from framescore.recordings.source import Source, declare_source_roles
from framescore.role_files import Layout
from framescore.specs import KeepsSettings, describe, differences, rebuild


class Calibrated(nn.Module):
    """A module whose state includes the attributes that ``chosen`` names.

    They are not buffers, since weight averaging would round an index or a delay to another one.
    """

    chosen: ClassVar[tuple[str, ...]] = ()

    def get_extra_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.chosen}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in self.chosen if name in state})


class StoredModel(KeepsSettings, Calibrated):
    """The base of predictors and extractors. Layers that depend on the data are made in ``build``.

    Attributes:
        sources: Its inputs, by name.
        structure: Plain values measured on the training data, such as channel names.
        fitted: Whether it has learned anything.
        tables: The table layouts that it was trained with, by role.
        main_roles: The role of each source's main file in training.
        seen: Whom it and its parts were fitted and validated on.
        run: What scoring calls on a batch: this module, unless a LightningModule overrides it.
    """

    chosen: ClassVar[tuple[str, ...]] = ("fitted",)

    def __init__(self, sources: Mapping[str, Source]) -> None:
        super().__init__()
        self.sources, self.fitted = dict(sources), False
        self.structure: dict[str, Any] = {}
        self.tables: dict[str, Layout] = {}
        self.main_roles: list[str] = []
        self.seen: list[Seen] = []
        self.run: Callable[..., Any] = self.__call__
        self.register_buffer("device_marker", torch.empty(0), persistent=False)
        declare_source_roles(self.sources.values())

    @property
    def device(self) -> torch.device:
        return self.get_buffer("device_marker").device

    @property
    def dtype(self) -> torch.dtype:
        return self.get_buffer("device_marker").dtype

    def build(self) -> None:
        """Create the layers from the settings and ``structure``."""

    def remember(self, seen: Iterable[Seen]) -> None:
        """Add people whom a part of this model has seen."""
        self.seen = list(dict.fromkeys([*self.seen, *seen]))

    def layouts(self) -> dict[str, Layout]:
        """Hints for reading new tables: training's layouts, and the axes that it had by name."""
        layouts = dict(self.tables)
        for name, channels in self.structure.get("channels", {}).items():
            if self.sources[name].channels_by_position and not channels[0].isdigit():
                layout = layouts.get(role := self.sources[name].roles[0], Layout())
                layouts[role] = replace(layout, columns=layout.columns or channels)
        return layouts

    def record(self) -> dict[str, Any]:
        """All but the ``state_dict``, as plain values and tensors."""
        return {
            "predictor": describe(self),
            "sources": describe(self.sources),
            "structure": self.structure,
            "tables": describe(self.tables),
            "main_roles": self.main_roles,
            "seen": [asdict(entry) for entry in self.seen],
        }

    def restore(self, record: Mapping[str, Any]) -> None:
        """Take the shape of a ``record``, ready for its ``state_dict``."""
        for name, spec in record["sources"].items():  # as training settled them
            if name in self.sources and differences(describe(self.sources[name]), spec):
                self.sources[name] = rebuild(spec, Source)
        if not self.structure:
            self.structure = record["structure"]
            self.build()
        self.tables = {role: Layout(**f) for role, f in record["tables"].items()} | self.tables
        self.main_roles = record["main_roles"]
        self.remember(Seen(**entry) for entry in record["seen"])
