"""A table's cells, and what they are as numbers or words."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from framescore.errors import InputError, listing

BLANKS = ("", "?", "-", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "inf", "-inf")
GROUPED = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # its one mark could separate thousands or decimals
_THOUSANDS = re.compile(r"([-+]?[1-9]\d{0,2}([., '])\d{3}(?:\2\d{3})*)(?!\2)([.,]\d+)?")
# What was meant as a number even if it cannot be read as one, such as 12 mV.
_NUMBER_LIKE = r"[-+(\u2212]?[.,]?\d[\d.,' ]*([-)]? ?[a-z%°μ/2]{0,5}|e[-+]?\d+)|true|false"


def column_name(text: str) -> str:
    """A header cell as it is compared: no padding, quotes or letter case."""
    return " ".join(unicodedata.normalize("NFKC", text).strip().strip("'\"").lower().split())


def plain_number(cell: str) -> str:
    """A number as Python writes it, without grouping, a decimal comma or an accountant's sign."""
    cell = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", column_name(cell).replace("\u2212", "-"))
    if not re.fullmatch(GROUPED, cell) and (grouped := _THOUSANDS.fullmatch(cell)):
        cell = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
    return {"true": "1", "false": "0"}.get(cell, cell.replace(",", "."))


@dataclass(frozen=True)
class Table:
    """A file's cells, or a block of its rows, with no empty rows or columns."""

    path: Path
    order: tuple[str, ...]  # each column's `column_name`, or with no header its position
    skipped_lines: int = 0
    has_header: bool = True
    separator: str = ","
    decimal: str = "."
    least_cells: int = 1  # a row with fewer is damaged; later columns are notes
    quote: str = '"'
    texts: Collection[int] = ()  # the columns that are kept as written
    blanks: tuple[str, ...] = BLANKS  # the words for a missing number
    units: tuple[str, ...] = ()  # or sensors, by position, where they are not in the names
    rate_hz: float | None = None  # this and the next two are as stated above the rows
    start: str | None = None
    day_first: bool | None = None
    # Floats or text. The index counts the data rows that were not blank lines, from 0.
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    lines: pd.Series = field(default_factory=pd.Series)  # in the file, from 1, by that index
    hole_line: int | None = None  # the first empty row so far that could be a lost sample
    cut_line: int | None = None  # the last line, if it was cut short and so left out

    def find(self, column: int | str) -> str | None:
        """The name of a column given by name or position, if the table has it."""
        if isinstance(column, int) or (column.isdecimal() and not self.has_header):
            return self.order[int(column)] if 0 <= int(column) < len(self.order) else None
        return column_name(column) if column_name(column) in self.order else None

    def expand(self, column: int | str) -> list[str]:
        """The names that a column, a pattern such as ``mfcc*`` or a range ``a..b`` stands for."""
        if name := self.find(column):
            return [name]
        ends = str(column).split("..")
        if len(ends) == 2:
            found = [self.find(end) or (end.isdecimal() and self.find(int(end))) for end in ends]
            places = [self.order.index(name) for name in found if name]
            return list(self.order[places[0] : places[1] + 1]) if len(places) == 2 else []
        return [name for name in self.order if fnmatchcase(name, column_name(str(column)))]

    def require(self, column: int | str) -> str:
        if (name := self.find(column)) is None:
            raise InputError(f"{self.path}: no column {column!r}. It has {listing(self.order)}.")
        return name

    @cached_property
    def titles(self) -> dict[str, str]:
        """Each column's name, with its unit in brackets if that is given apart."""
        units = dict(zip(self.order, map(column_name, self.units), strict=False))
        return {n: f"{n} ({units[n]})" if units.get(n) else n for n in self.order}

    def rows(self, mask: np.ndarray) -> "Table":
        return replace(self, cells=self.cells[mask])

    def column(self, name: str) -> pd.Series:
        """A column's text or numbers, as integers if all of them are."""
        cells = self.cells[name] if name in self.cells else pd.Series(np.nan, self.cells.index)
        is_whole = cells.dtype.kind == "f" and ((cells % 1 == 0) & (cells.abs() < 2**53)).all()
        return cells.astype(np.int64) if is_whole else cells

    def fault(self, name: str, rows: np.ndarray, cause: str) -> InputError:
        """The error for the first of a column's cells that the mask ``rows`` picks."""
        line, cell = self.lines.get(self.cells.index[rows][0]), self.cells[name][rows].iloc[0]
        return InputError(f"{self.path}: line {line} of column {name!r} holds {cell!r}, {cause}")

    def words(self, name: str) -> np.ndarray:
        """A column as text in the form of ``column_name``, empty where blank. 7.0 is ``7``."""
        codes, cells = pd.factorize(self.column(name))
        words = [column_name(c) if isinstance(c, str) else f"{c:.15g}" for c in cells]
        return np.array([*words, ""], object)[codes]

    def is_numeric(self, name: str) -> bool:
        """Whether a column is meant as numbers: bad cells must not make it vanish."""
        if name not in self.cells or self.cells[name].dtype.kind == "f":
            return name in self.cells
        cells = self.cells[name].dropna()
        words = [column_name(str(cell)) for cell in cells.iloc[:: len(cells) // 200 + 1]]
        numbers = [word for word in words if re.fullmatch(_NUMBER_LIKE, word)]
        is_most = 2 * len(numbers) > sum(word not in self.blanks for word in words)
        return is_most or len(set(numbers)) > max(10, len(set(words)) / 2)

    def numbers(self, name: str) -> np.ndarray:
        """A column as float64, NaN where it is blank or infinite."""
        cells = self.cells[name] if name in self.cells else np.full(len(self.cells), np.nan)
        values = np.asarray(cells) if cells.dtype.kind == "f" else self._from_text(name)
        return np.where(np.isfinite(values), values, np.nan)

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """Columns as float32, ``(rows, names)``."""
        if len(names) > 10 and (cells := self.cells.reindex(columns=names)).dtypes.eq(float).all():
            return cells.to_numpy(np.float32).copy()  # column by column is slow for many
        return np.stack([self.numbers(name) for name in names], axis=1, dtype=np.float32)

    def _from_text(self, name: str) -> np.ndarray:
        """Parse each distinct cell once. 1,234 is refused unless other cells explain its mark."""
        codes, cells = pd.factorize(self.cells[name])
        words = pd.Series([column_name(c) if isinstance(c, str) else f"{c:.17e}" for c in cells])
        other = words.str.contains("." if self.decimal == "," else ",", regex=False)
        doubtful = other & words.str.fullmatch(GROUPED)
        mixed = words.str.contains(self.decimal, regex=False).any()
        numbers = pd.to_numeric(words.map(plain_number), errors="coerce")
        if doubtful.any() and (mixed or doubtful.equals(other)):
            cause = "whose mark may separate decimals or thousands. Save it with no grouping."
            raise self.fault(name, codes == doubtful.argmax(), cause)
        if (bad := numbers.isna() & ~words.isin(self.blanks)).any():
            cause = "which is not a plain number. Correct it, or leave it empty."
            raise self.fault(name, codes == bad.argmax(), cause)
        return np.append(numbers.to_numpy(np.float64), np.nan)[codes]
