"""Score files, read back at the times that a corpus's labels have."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd

from framescore.errors import InputError, listing
from framescore.recordings.recording import Recording
from framescore.registry import is_label_role, role_names
from framescore.resample import hold_missing
from framescore.tables.clock import read_seconds, time_columns
from framescore.tables.reading import join_blocks, read_table
from framescore.tables.signals import open_blocks


@dataclass(frozen=True)
class ScoreFile:
    """One recording's score file.

    Attributes:
        times: ``(frames,)`` in seconds.
        columns: ``(frames,)`` for each thing scored, NaN where there is no score.
        fill: Whether a moment with no score takes the nearest one.
    """

    recording: Recording
    path: Path
    times: np.ndarray
    columns: dict[str, np.ndarray]
    fill: bool

    @classmethod
    def read(cls, recording: Recording, path: Path, fill: bool) -> "ScoreFile":
        table = read_table(path, header=True)
        times = table.numbers(table.require("time"))
        columns = {name: table.numbers(name) for name in table.order if name != "time"}
        return cls(recording, path, times, columns, fill)

    def among(self, *names: str) -> list[str]:
        """Those of these columns that were scored, of which there must be one."""
        if found := [name for name in names if name in self.columns]:
            return found
        raise InputError(
            f"{self.path}: it scores {listing(self.columns)}, but this corpus's labels are "
            f"{listing(names)}. Give the scores of a model for that task."
        )

    def at(self, name: str, times: np.ndarray) -> np.ndarray:
        """The nearest score to each time, or NaN if there is none within one step of the scores."""
        values = self.columns[self.among(name)[0]]
        if not len(values):
            return np.full(len(times), np.nan)
        nearest = np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times)
        if self.fill:
            return hold_missing(values[:, None])[nearest, 0]
        is_near = np.abs(self.times[nearest] - times) <= self._step + 1e-6
        return np.where(is_near, values[nearest], np.nan)

    def frames(self, rate: int | Fraction) -> int:
        """How many frames from time 0 the labels have or, with no labels, the scores cover."""
        files = self.recording.files
        for file in (files[role] for role in role_names() if role in files and is_label_role(role)):
            table = join_blocks(open_blocks(file)[0])
            for name in time_columns(table):
                return int(np.nanmax(read_seconds(table, name)) * rate + 0.25) + 1
        end = self.times[-1] + self._step / 2 if len(self.times) else 0
        return int(np.ceil(end * rate - 1e-3))

    @property
    def _step(self) -> float:
        return float(np.median(np.diff(self.times))) if len(self.times) > 1 else 1.0


def as_text(columns: dict, header: bool = True, separator: str = ",", missing: str = "") -> str:
    """Columns as delimited text. Shorter ones end in missing cells."""
    frame = pd.DataFrame({name: pd.Series(values) for name, values in columns.items()}).round(6)
    return frame.to_csv(
        sep=separator, header=header, index=False, na_rep=missing, lineterminator="\n"
    )
