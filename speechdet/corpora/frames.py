"""Tables with a row a frame, as these corpora hold them."""

from fractions import Fraction
from pathlib import Path

import numpy as np

from framescore.corpora.draft import Draft
from framescore.errors import InputError
from framescore.tables.reading import read_table
from framescore.tables.table import Table

RATE_HZ = 20  # of everything in MatchNMingle, and so in MediaEval


def centres(frames: int, rate: int | Fraction) -> np.ndarray:
    """The middles of label frames in seconds: frame i begins at ``i / rate``."""
    return ((np.arange(frames) + 0.5) / float(rate)).round(6)


def column(table: Table, name: str) -> np.ndarray:
    """A column with one value a frame, NaN in the empty rows too."""
    rows = table.cells.index.to_numpy()
    values = np.full(rows.max(initial=-1) + 1, np.nan)
    values[rows] = table.numbers(name)
    return values


def read_people(path: Path, people: int, width: int = 1) -> Table:
    """A table with no header, and ``width`` columns for each person."""
    table = read_table(path, header=False)
    if len(table.order) != people * width:
        raise InputError(
            f"{path}: {len(table.order)} columns, expected {people * width} for the {people} "
            "people found, so it is unclear whose they are. Restore the corpus's missing files."
        )
    return table


def add_speaking(draft: Draft, name: str, speaking: np.ndarray, rate: int | Fraction) -> None:
    """Give a recording its labels, ``(frames,)`` from time 0, unless all of them are void."""
    if np.isfinite(speaking).any():
        columns = {"time": centres(len(speaking), rate), "speaking": speaking}
        draft.add(name, labels=draft.table(name, "labels", columns))


def add_acceleration(draft: Draft, name: str, path: Path) -> None:
    """Give a recording a 20 Hz table that starts with the video, and ends in its three axes."""
    table = read_table(path)
    numeric = [column for column in table.cells if table.is_numeric(column)]
    axes = ["x", "y", "z"] if {"x", "y", "z"} <= set(numeric) else numeric[-3:]
    if len(axes) < 3 or len(table.cells) < 2:
        raise InputError(f"{path}: expected rows with three axes of acceleration. Copy it again.")
    frames = table.cells.index.to_numpy(np.float64)
    if numeric[0] not in axes:
        # The first column's unit and origin are unknown, but even steps show where rows were lost.
        steps = np.diff(table.numbers(numeric[0]))
        if (steps > 0).all():
            counted = steps / np.median(steps)
            if np.abs(counted - counted.round()).max() < 0.1 and counted.min() > 0.5:
                frames = np.concatenate([[0], counted.round().cumsum()])
    columns = {"time": frames / RATE_HZ}
    columns |= {axis: table.numbers(column) for axis, column in zip("xyz", axes, strict=True)}
    draft.add(name, accel=draft.table(name, "accel", columns))
