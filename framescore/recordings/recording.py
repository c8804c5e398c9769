"""One person's files for one stretch of time."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from framescore.registry import is_label_role
from framescore.role_files import Layout, ManifestCells, RoleFile


@dataclass(frozen=True)
class Recording:
    """One row of a manifest. People in one ``group`` always stay in one fold.

    ``weight`` is how much it counts in training, from the weight of its ``corpus``.
    """

    id: str
    subject: str
    group: str
    files: Mapping[str, RoleFile] = field(default_factory=dict)
    split: str | None = None
    fold: str | None = None
    language: str | None = None
    corpus: str | None = None
    weight: float = 1.0

    @classmethod
    def of_files(cls, id: str, **paths: Path | str) -> "Recording":
        """A recording outside any manifest, from paths by role."""
        return cls(id, id, id, {role: RoleFile(Path(path), role) for role, path in paths.items()})

    @property
    def is_training(self) -> bool:
        """Whether it is marked `train`, or not marked."""
        return self.split in (None, "train")

    @property
    def is_cross_validated(self) -> bool:
        """Test rows are kept for a final `test`, unless the manifest puts them in a fold."""
        return self.split != "test" or bool(self.fold)

    def part(self, role: str, key: str) -> "Recording":
        """One person or channel of a shared file, as a recording of its own."""
        files = {**self.files, role: replace(self.files[role], key=key)}
        return replace(self, id=f"{self.id}_{key}", files=files)

    def with_layouts(self, layouts: Mapping[str, Layout], hints: bool = False) -> "Recording":
        """Attach table layouts by role, and mark the input files that also hold labels."""
        files = {
            role: replace(file, layout=layouts[role], layout_is_hint=hints)
            if role in layouts
            else file
            for role, file in self.files.items()
        }
        labels = [r for r in files if is_label_role(r) and not isinstance(files[r], ManifestCells)]
        places = {role: os.path.realpath(file.path) for role, file in files.items() if labels}
        for role, file in files.items():
            sharing = [files[label] for label in labels if places[label] == places[role]]
            if sharing and role not in labels:
                columns = tuple(c for each in sharing for c in each.named_columns or [each.role])
                files[role] = replace(file, label_columns=columns)
        return replace(self, files=files)


@dataclass(frozen=True)
class Seen:
    """One subject's inputs, used to ``"train"``, to validate (``"val"``) or only ``"heard"``.

    ``fingerprint`` holds those of any number of inputs, with spaces between.
    """

    subject: str
    group: str
    use: str
    fingerprint: str
