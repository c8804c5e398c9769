"""One file of a recording, and how to read it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Literal, TypeVar

from framescore.segments import Segments
from framescore.stream import Bags, Stream

Clocked = TypeVar("Clocked", Stream, Bags, Segments)


@dataclass(frozen=True)
class Layout:
    """How to read a table that does not describe itself.

    Args:
        columns: The columns to read, by name, position from 0, pattern `a*` or range `3..40`.
        time_column: The column of times, by name or position.
        time_unit: The unit of numeric times.
        rate_hz: Rows a second, for a table with no time column.
        header: Whether the first row names the columns. Needed only if the names are numbers.
        speaking: Label values that mean speaking. Every other value means not speaking.
        missing: Values that mean no data.
        day_first: Whether a date such as 04/03/2024 begins with the day.
    """

    columns: list[int | str] | None = None
    time_column: int | str | None = None
    time_unit: Literal["s", "ms", "us", "ns", "min"] | None = None
    rate_hz: float | None = None
    header: bool | None = None
    speaking: list[float | str] | None = None
    missing: list[float | str] | None = None
    day_first: bool | None = None

    @property
    def missing_numbers(self) -> list[float]:
        """The ``missing`` values that are not words."""
        return [code for code in self.missing or () if not isinstance(code, str)]


@dataclass(frozen=True)
class RoleFile:
    """A file in one role.

    Attributes:
        path: Where it is.
        role: What it is read as.
        key: One person's part of a shared file: a box id, tier, column or audio channel.
        offset: Seconds added to the file's times, after the drift.
        drift: Time t in the file is ``offset + (1 + drift) * t`` on the recording's clock.
            If the times are dates, the drift counts from the first of them.
        layout: How to read it, if it is a table.
        layout_is_hint: The layout comes from training, and is dropped if the table does not fit.
        label_columns: None, unless labels are read from this file too: then the columns named
            for them, which may be none.
        given_options: The fields of a hinted layout that the user set, which are never dropped.
        samples: A signal held in memory. If given, it is read in place of ``path``.
    """

    path: Path
    role: str
    key: str | None = None
    offset: Fraction = Fraction(0)
    drift: Fraction = Fraction(0)
    layout: Layout = Layout()
    layout_is_hint: bool = False
    label_columns: tuple[int | str, ...] | None = None
    given_options: tuple[str, ...] = ()
    samples: Stream | None = field(default=None, compare=False, repr=False)

    @property
    def key_remedy(self) -> str:
        """Where a message tells the user to give the key."""
        name = f"{self.role}_key"
        return f"in the manifest's `{name}` column, or with no manifest as `--{name}`"

    @property
    def named_columns(self) -> list[int | str]:
        """The columns that the key, or else the layout, names."""
        return [self.key] if self.key else self.layout.columns or []

    def option(self, name: str) -> str:
        """A field of ``Layout`` as a message spells it."""
        return f"`--data.tables.{self.role}.{name}`"

    def fitted(
        self, fits: Callable[[int | str], object], has_rate: bool = True, has_unit: bool = True
    ) -> "RoleFile":
        """This file with only those hints that suit its table.

        Args:
            fits: Whether the table has a column.
            has_rate: Whether it has a clock or a rate of its own.
            has_unit: Whether that clock shows its unit.
        """
        if not self.layout_is_hint:
            return self
        layout, kept = self.layout, set(vars(self.layout))
        if not all(map(fits, layout.columns or ())):
            kept = {"time_column", "time_unit"} if isinstance(layout.time_column, str) else set()
        if layout.time_column is None:
            if has_rate:
                kept.discard("rate_hz")
            if has_unit:
                kept.discard("time_unit")
        elif not fits(layout.time_column):
            kept &= {"columns"} if all(isinstance(c, str) for c in layout.columns or ()) else set()
        options = {name: getattr(layout, name) for name in kept.union(self.given_options)}
        return replace(self, layout=Layout(**options))

    def on_clock(self, frames: Clocked) -> Clocked:
        """From the file's own clock to the recording's."""
        if not (self.offset or self.drift):
            return frames
        scale = 1 + self.drift
        if isinstance(frames, Segments):
            zero = self.time_zero(0 if frames.is_whole else frames.extent[0])
            return replace(frames, edges=float(zero) + frames.edges * float(scale))
        start = self.time_zero(frames.start) + frames.start * scale
        return replace(frames, rate=frames.rate / scale, start=start)

    def time_zero(self, first_seconds: float | Fraction) -> Fraction:
        """Where the file's time 0 lies on the recording's clock, given the file's first time.

        A clock that reads more than a day began long before the recording, as dates do, so its
        drift counts from the first time.
        """
        return self.offset - (self.drift * Fraction(first_seconds) if first_seconds > 86_400 else 0)


@dataclass(frozen=True)
class ManifestCells(RoleFile):
    """Values that the manifest at ``path`` holds itself: each one's start, end and text."""

    cells: tuple[tuple[float, float, str], ...] = ()


@dataclass(frozen=True)
class Excerpt(RoleFile):
    """Ascending ``spans`` of a file, in its own seconds, read end to end as if they were all."""

    spans: tuple[tuple[float, float], ...] = ()
