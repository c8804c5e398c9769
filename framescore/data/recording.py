"""One person's files for one stretch of time."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Literal, TypeVar

from framescore.stream import Bags, Stream

Frames = TypeVar("Frames", Stream, Bags)

LABEL_ROLES = ("labels", "arousal", "valence", "arousal_raters", "valence_raters", "phones")
INPUT_ROLES = (
    *("accel", "video", "boxes", "audio", "ecg", "eda"),
    *("landmarks", "trajectories", "features"),
)


def is_role(name: str) -> bool:
    return name in LABEL_ROLES + INPUT_ROLES or name.startswith("features_")


@dataclass(frozen=True)
class Layout:
    """How to read a table that does not describe itself.

    Args:
        columns: The columns to read, by name or by position from 0.
        time_column: The column of times, by name or position.
        time_unit: The unit of numeric times.
        rate_hz: Rows a second, for a table with no time column.
        header: Whether the first row names the columns. Needed only if the names are numbers.
        speaking: Label values that mean speaking. Every other value means not speaking.
        missing: Values that mean no data.
    """

    columns: list[int | str] | None = None
    time_column: int | str | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    rate_hz: float | None = None
    header: bool | None = None
    speaking: list[float | str] | None = None
    missing: list[float | str] | None = None


@dataclass(frozen=True)
class RoleFile:
    """A file in one role.

    Attributes:
        path: Where it is.
        role: What it is read as.
        key: One person's part of a shared file: a box id, tier, column or audio channel.
        offset: Seconds added to the file's times, after the drift.
        drift: Time t in the file is ``offset + (1 + drift) * t`` on the recording's clock.
        layout: How to read it, if it is a table.
        layout_is_hint: The layout comes from training, and is dropped if the table does not fit.
        label_columns: None, unless labels are read from this file too: then the columns named
            for them, which may be none.
    """

    path: Path
    role: str
    key: str | None = None
    offset: Fraction = Fraction(0)
    drift: Fraction = Fraction(0)
    layout: Layout = Layout()
    layout_is_hint: bool = False
    label_columns: tuple[int | str, ...] | None = None

    def on_clock(self, frames: Frames) -> Frames:
        """From the file's own clock to the recording's."""
        if not (self.offset or self.drift):
            return frames
        scale = 1 + self.drift
        return replace(frames, rate=frames.rate / scale, start=self.offset + frames.start * scale)


@dataclass(frozen=True)
class Recording:
    """One row of a manifest. People in one ``group`` always stay in one fold."""

    id: str
    subject: str
    group: str
    files: Mapping[str, RoleFile] = field(default_factory=dict)
    split: str | None = None
    fold: str | None = None
    language: str | None = None

    @classmethod
    def of_files(cls, id: str, **paths: Path | str) -> "Recording":
        """A recording outside any manifest, from paths by role."""
        return cls(id, id, id, {role: RoleFile(Path(path), role) for role, path in paths.items()})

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
        places = {role: os.path.realpath(file.path) for role, file in files.items()}
        labels = [role for role in files if role in LABEL_ROLES]
        for role, file in files.items():
            sharing = [files[label] for label in labels if places[label] == places[role]]
            if sharing and role not in LABEL_ROLES:
                named = [[label.key] if label.key else label.layout.columns for label in sharing]
                columns = tuple(column for some in named for column in some or ())
                files[role] = replace(file, label_columns=columns)
        return replace(self, files=files)
