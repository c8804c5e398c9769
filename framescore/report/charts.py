"""The geometry of charts.

Marks are SVG paths in a square that the page stretches to any shape. Every word is HTML around
it, so it keeps its size on a phone and is escaped like any other text.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from framescore.stream import stretches

SIDE = 1000  # of the square, in path units

Numbers = Sequence[float] | np.ndarray


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    title: str = ""

    @classmethod
    def around(cls, values: Iterable[float | None], title: str = "") -> "Axis":
        """An axis that holds every defined value, with a margin."""
        known = [value for value in values if value is not None and math.isfinite(value)] or [0.0]
        margin = 0.06 * (max(known) - min(known)) + 1e-3
        return cls(min(known) - margin, max(known) + margin, title)

    def share(self, values: Numbers | float) -> np.ndarray:
        """Places along the axis, from 0 to 1."""
        return (np.asarray(values, dtype=np.float64) - self.low) / (self.high - self.low)

    def percent(self, value: float) -> float:
        return round(100 * float(self.share(value)), 1)

    def ticks(self) -> list[tuple[float, str]]:
        """Two to six round values, as places in percent and their labels."""
        least = (self.high - self.low) / 5
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * k for k in (1, 2, 5, 10) if power * k >= least * (1 - 1e-9))
        steps = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [(self.percent(k * step), f"{k * step:g}") for k in steps]


@dataclass
class Chart:
    """``marks`` are (CSS classes, path) from back to front; ``legend`` is (CSS classes, words)."""

    x: Axis
    y: Axis
    marks: list[tuple[str, str]] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)

    def line(self, style: str, x: Numbers, y: Numbers) -> None:
        """A line that is broken wherever a value is NaN."""
        self.marks.append((f"line {style}", "".join(map(_path, self._pieces(x, y)))))

    def area(self, style: str, x: Numbers, y: Numbers) -> None:
        """The area under such a line."""
        paths = (f"{_path(p)}V{SIDE}H{p[0, 0]}z" for p in self._pieces(x, y))
        self.marks.append((f"area {style}", "".join(paths)))

    def dots(self, style: str, x: Numbers, y: Numbers) -> None:
        points = (point for piece in self._pieces(x, y) for point in piece)
        self.marks.append((f"dots {style}", "".join(f"M{x} {y}h0" for x, y in points)))

    def bands(self, style: str, edges: np.ndarray, covered: np.ndarray) -> None:
        """Upright bands over the steps between ``(n + 1,)`` edges that are ``(n,)`` covered."""
        places = np.rint(SIDE * self.x.share(edges)).astype(int)
        paths = (f"M{places[a]} 0H{places[b]}V{SIDE}H{places[a]}z" for a, b in stretches(covered))
        self.marks.append((f"area {style}", "".join(paths)))

    def _pieces(self, x: Numbers, y: Numbers) -> list[np.ndarray]:
        points = np.rint(SIDE * np.stack([self.x.share(x), 1 - self.y.share(y)], axis=1))
        return [points[a:b].astype(int) for a, b in stretches(np.isfinite(points).all(axis=1))]


def _path(points: np.ndarray) -> str:
    """Relative steps, which are short. A lone point still shows, as the line's cap."""
    steps = " ".join(map(str, np.diff(points, axis=0).ravel().tolist())).replace(" -", "-")
    return f"M{points[0, 0]} {points[0, 1]}l{steps or '0 0'}"
