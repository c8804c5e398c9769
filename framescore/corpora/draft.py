"""A manifest in the making, with the tables that are written beside it."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

_FIRST_COLUMNS = ("id", "subject", "group", "split", "language", "corpus")


class Draft:
    """Collects rows. Nothing is under its final name until the whole import has succeeded.

    Args:
        manifest: Where the manifest will be.
        scratch: The folder that is renamed to ``tables`` at the end.

    Attributes:
        rows: The cells of each recording, by id.
        notes: What the user should know: guesses, and files that were left out.
    """

    TABLES_SUFFIX = ".tables"

    def __init__(self, manifest: Path, scratch: Path) -> None:
        self.folder, self.tables, self._scratch = manifest.parent, self.beside(manifest), scratch
        self.rows: dict[str, dict[str, str]] = {}
        self.notes: list[str] = []

    @classmethod
    def beside(cls, manifest: Path) -> Path:
        """The folder for a manifest's tables."""
        return manifest.with_suffix(cls.TABLES_SUFFIX)

    def add(self, id: str, **cells: Path | str | float | None) -> None:
        """Fill cells of one recording. Its subject is its id, unless one is given."""
        row = self.rows.setdefault(id, {"id": id, "subject": id})
        for column, cell in cells.items():
            if isinstance(cell, Path):
                try:
                    row[column] = Path(os.path.relpath(cell, self.folder)).as_posix()
                except ValueError:  # on Windows, no relative path leads to another drive
                    row[column] = cell.absolute().as_posix()
            elif cell is not None:
                row[column] = str(cell)

    def table(self, id: str, role: str, columns: Mapping[str, np.ndarray]) -> Path:
        """Write a table that describes itself, and give its final path. NaN is an empty cell."""
        name = Path(role, f"{id}.csv")
        (self._scratch / role).mkdir(parents=True, exist_ok=True)
        arrays = {key: pa.array(values, from_pandas=True) for key, values in columns.items()}
        csv.write_csv(pa.table(arrays), self._scratch / name)
        return self.tables / name

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def frame(self, order: list[str]) -> pd.DataFrame:
        """The manifest, with its rows in the order of these ids."""
        frame = pd.DataFrame([self.rows[name] for name in order])
        first = [column for column in _FIRST_COLUMNS if column in frame]
        return frame[first + sorted(set(frame.columns) - set(first))]
