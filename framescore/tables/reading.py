"""Delimited text and ARFF as people save them, to a table of cells."""

import codecs
import csv
import gzip
import re
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from framescore.errors import InputError, listing
from framescore.tables import cells as parser
from framescore.tables.dialect import (
    BLANKS,
    GROUPED,
    Dialect,
    arff_dialect,
    column_name,
    csv_dialect,
    is_arff,
)

MAX_COLUMNS = 20_000
MAX_CELLS = 2**31
_MAX_LINE_BYTES = 100 * MAX_COLUMNS
_HEAD_LINES = 200  # enough to see past any title and into the data
_HEAD_BYTES = 2**16  # or, of a wide table, this much beyond six of its longest lines
_LINE = re.compile(rb"[^\r\n]*(?:\r+\n?|\n)|[^\r\n]+")
# What was meant as a number even if it cannot be read as one: 1,234.5 or (3) or 12 mV.
_NUMBER_LIKE = "[-+(\N{MINUS SIGN}]?[.,]?\\d[\\d.,' \xa0\u202f]*[-)]? ?[a-zA-Z%°µ/²]{0,5}"
_LINE_FAULTS = {
    parser.SHORT: "has fewer cells than the other rows. Correct or delete it.",
    parser.LONG: "has more cells than the header or the first rows. Correct it; a cell that holds "
    "the separator, such as a decimal comma, needs quotes.",
    parser.UNCLOSED: "opens a quote that is not closed. Close or delete the quote.",
}


@dataclass(frozen=True)
class Table:
    """A file's cells, with no empty rows or columns.

    Attributes:
        path: The file, for messages.
        cells: Columns bear their ``column_name``, or with no header their position as text, and
            hold floats or text. The index counts the data rows that were not blank lines, from 0.
        has_header: Whether the file names its columns.
        order: Every column's name by position, the empty ones too.
        decimal: The decimal mark.
        separator: What stands between cells.
        blanks: The words that stand for a missing number.
        lines: The line in the file, from 1, for each value of that index.
        hole_line: The first empty row among the data that could be a lost sample, if any.
        cut_line: The last line, if it was cut short and so left out.
    """

    path: Path
    cells: pd.DataFrame
    has_header: bool
    order: tuple[str, ...]
    decimal: str = "."
    separator: str = ","
    blanks: tuple[str, ...] = BLANKS
    lines: Sequence[int] = range(1, sys.maxsize)
    hole_line: int | None = None
    cut_line: int | None = None

    @cached_property
    def filled(self) -> list[str]:
        """The columns that hold anything, in the file's order."""
        return self.cells.columns.tolist()

    @cached_property
    def _floats(self) -> set[str]:
        pairs = zip(self.filled, self.cells.dtypes, strict=True)
        return {name for name, dtype in pairs if dtype.kind == "f"}

    def find(self, column: int | str) -> str | None:
        """The name of a column given by name or position, if the table has it."""
        if isinstance(column, str) and column.isdecimal() and not self.has_header:
            column = int(column)
        if isinstance(column, int):
            return self.order[column] if 0 <= column < len(self.order) else None
        return column_name(column) if column_name(column) in self.order else None

    def require(self, column: int | str) -> str:
        name = self.find(column)
        if name is None:
            raise InputError(f"{self.path}: no column {column!r}. It has {listing(self.order)}.")
        return name

    def column(self, name: str) -> pd.Series:
        """A column's text or numbers, as integers if all of them are."""
        cells = self.cells[name] if name in self.cells else pd.Series(np.nan, self.cells.index)
        is_whole = name in self._floats and ((cells == cells.round()) & (cells.abs() < 2**53)).all()
        return cells.astype(np.int64) if is_whole else cells

    def first_of(self, cells: pd.Series) -> str:
        """How a message about some of a column's cells begins."""
        line = self.lines[cells.index[0]]
        return f"{self.path}: line {line} of column {cells.name!r} holds {cells.iloc[0]!r}"

    def top(self, rows: int) -> "Table":
        return replace(self, cells=self.cells.iloc[:rows])

    def words(self, name: str) -> np.ndarray:
        """A column as text in the form of ``column_name``, empty where blank. 7.0 is ``7``."""
        codes, cells = pd.factorize(self.column(name))
        words = [column_name(c) if isinstance(c, str) else f"{c:.15g}" for c in cells]
        return np.array([*words, ""], object)[codes]

    def is_numeric(self, name: str) -> bool:
        """Whether a column is meant as numbers: bad cells must not make it vanish."""
        if name in self._floats or name not in self.cells:
            return name in self._floats
        counts = self.cells[name].value_counts()
        text = counts.index.to_series().astype("string").str.strip("'").str.lower()
        alike = text.str.normalize("NFKC").str.fullmatch(_NUMBER_LIKE + r"|[-+.,\d]+e[-+]?\d+")
        numbers = counts[(alike | text.isin(["true", "false"])).to_numpy(bool)]
        rows = counts[~text.isin(self.blanks).to_numpy(bool)].sum()
        return bool(
            2 * numbers.sum() > rows or (len(numbers) > 10 and 2 * len(numbers) > len(text))
        )

    def numbers(self, name: str) -> np.ndarray:
        """A column as float64, NaN where it is blank or infinite."""
        if name not in self.cells:
            return np.full(len(self.cells), np.nan)
        is_float = name in self._floats
        values = self.cells[name].to_numpy(np.float64) if is_float else self._convert(name)
        return np.where(np.isfinite(values), values, np.nan)

    def matrix(self, names: Sequence[str], dtype: type = np.float32) -> np.ndarray:
        """Columns as ``(rows, names)``, sharing the table's memory where they can."""
        if self._floats.issuperset(names):
            values = self.cells[list(names)].to_numpy(dtype)
            values.flags.writeable = True
            return values
        values = np.empty((len(self.cells), len(names)), dtype)
        for index, name in enumerate(names):
            values[:, index] = self.numbers(name)
        return values

    def _convert(self, name: str) -> np.ndarray:
        text = self.cells[name].dropna().astype("string").str.strip().str.strip("'")
        text = text[~text.str.lower().isin(self.blanks)]
        plain = text.str.lower().replace({"true": "1", "false": "0"})
        plain = plain.str.replace("\N{MINUS SIGN}", "-")
        other = plain[plain.str.contains("." if self.decimal == "," else ",", regex=False)]
        grouped = other.str.fullmatch(GROUPED)
        mixed = plain.str.contains(self.decimal, regex=False).any()
        if grouped.any() and (grouped.all() or mixed):
            raise InputError(
                f"{self.first_of(text[other.index[grouped]])}, whose mark may separate decimals or "
                "thousands. Save it with a decimal point and no grouping."
            )
        numbers = pd.to_numeric(plain.str.replace(",", "."), errors="coerce")
        if len(bad := text[numbers.isna()]):
            raise InputError(
                f"{self.first_of(bad)}, which is not a plain number. Correct it, or leave it empty."
            )
        return numbers.reindex(self.cells.index).to_numpy(np.float64, na_value=np.nan)


@contextmanager
def _opened(path: Path, mode: str, **options: str) -> Iterator[IO]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, mode, **options) as file:
            yield file
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"{path}: cannot be read as a table: {str(error).strip()}") from None


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open UTF-8 text, gzipped or not, and turn failures to read it into a message."""
    with _opened(path, "rt", encoding="utf-8-sig", errors="backslashreplace") as file:
        yield file


def read_table(
    path: Path,
    header: bool | None = None,
    text: bool = False,
    is_precise: Callable[[int, str], bool] = lambda position, name: True,
) -> Table:
    """Read CSV with any common separator and decimal mark, or ARFF.

    Args:
        path: The file, which may be gzipped.
        header: Whether a row names the columns. By default that is seen from the cells.
        text: Keep every cell as written, so that ``1.10`` is not ``1.1``.
        is_precise: Whether a column needs float64. The others take half the memory.
    """
    with _opened(path, "rb") as file:
        head = _head(path, file)
        if is_arff(head):
            dialect = arff_dialect(path, (x.decode(errors="replace") for x in _lines(path, file)))
        else:
            dialect = csv_dialect(path, head, header, text)
        if len(dialect.names) > MAX_COLUMNS:
            raise _too_wide(path)
        order = _unique(dialect.names)
        kinds = np.array(
            [parser.DOUBLE if is_precise(*each) else parser.SINGLE for each in enumerate(order)]
        )
        if text:
            kinds[:] = parser.TEXT
        lines = _lines(path, file)
        for _ in range(dialect.skipped_lines):
            next(lines, None)
        begin = file.tell() if dialect.skipped_lines else _rewind(file)
        while True:  # again whenever words turn up in more columns
            file.seek(begin)
            if table := _read_rows(path, file, dialect, order, kinds):
                return table


def _too_wide(path: Path) -> InputError:
    return InputError(f"{path}: wider than the limit of {MAX_COLUMNS:,} columns. Is it transposed?")


def _rewind(file: IO[bytes]) -> int:
    """Go to the first character."""
    file.seek(0)
    return file.seek(3 if file.read(3) == codecs.BOM_UTF8 else 0)


def _lines(path: Path, file: IO[bytes]) -> Iterator[bytes]:
    """Lines from the first on, however they end. The file is left just after the last one given."""
    _rewind(file)
    while text := file.readline(_MAX_LINE_BYTES):
        if b"\r" not in text.rstrip(b"\r\n") and len(text) < _MAX_LINE_BYTES:
            yield text
            continue
        line = next(_LINE.finditer(text))[0]
        if len(line) == _MAX_LINE_BYTES:
            raise _too_wide(path)
        file.seek(len(line) - len(text), 1)
        yield line


def _head(path: Path, file: IO[bytes]) -> list[str]:
    if b"\0" in file.read(16):
        raise InputError(f"{path}: not UTF-8 text. Save it as CSV in UTF-8.")
    head, size, longest = [], 0, 0
    for line in _lines(path, file):
        if len(line) > MAX_COLUMNS and max(map(line.count, b",;\t")) > MAX_COLUMNS:
            raise _too_wide(path)
        head.append(line.decode(errors="replace"))
        size, longest = size + len(line), max(longest, len(line))
        if len(head) == _HEAD_LINES or size > _HEAD_BYTES + 6 * longest:
            break
    return head


def _unique(names: list[str]) -> tuple[str, ...]:
    seen: Counter[str] = Counter()
    unique = []
    for position, written in enumerate(map(column_name, names)):
        name = written = written or f"unnamed: {position}"
        while seen[name]:
            seen[written] += 1
            name = f"{written} ({seen[written]})"
        seen[name] = 1
        unique.append(name)
    return tuple(unique)


def _read_rows(
    path: Path, file: IO[bytes], dialect: Dialect, order: tuple[str, ...], kinds: np.ndarray
) -> Table | None:
    """The rest of the file, or None after marking more of ``kinds`` as text."""
    singles, doubles = (parser.Pile(path.stat().st_size) for _ in range(2))
    states, texts = bytearray(), []
    blanks, rows = np.zeros(len(order), np.int64), 0
    for block in parser.read_blocks(file, dialect, kinds.copy()):
        if block.wordy.any():
            kinds[block.wordy] = parser.TEXT
            return None
        singles.add(block.singles)
        doubles.add(block.doubles)
        states += block.lines.data
        texts.append(block.texts)
        blanks, rows = blanks + block.blanks, rows + len(block.singles)
        if rows * len(order) > MAX_CELLS:
            raise InputError(f"{path}: over the limit of {MAX_CELLS:,} cells. Split the file.")
        if block.lines[-1] >= parser.LONG:
            break
    index, lines, hole, cut = _row_numbers(path, np.frombuffer(states, np.uint8), dialect)

    parts = []
    names = np.array(order, object)
    for kind, pile in (parser.SINGLE, singles), (parser.DOUBLE, doubles):
        values = pile.values[:rows].reshape(rows, (kinds == kind).sum())
        parts.append(pd.DataFrame(values, index, names[kinds == kind], copy=False))
    every, worded = pa.chunked_array(texts, pa.large_string()), names[kinds == parser.TEXT]
    for position, name in enumerate(worded):
        cells = every.take(np.arange(position, len(every), len(worded))).to_pandas()
        parts.append(cells.where(cells != "").set_axis(index).to_frame(name))
    frame = pd.concat(parts, axis="columns")[names[blanks < rows].tolist()]
    marks = dialect.decimal, dialect.separator
    return Table(path, frame, dialect.has_header, order, *marks, BLANKS, lines, hole, cut)


def _row_numbers(
    path: Path, states: np.ndarray, dialect: Dialect
) -> tuple[pd.Index, Any, int | None, int | None]:
    """A table's index, ``lines``, ``hole_line`` and ``cut_line``."""
    first = dialect.skipped_lines + 1
    others = np.flatnonzero(states)
    # Lines after the last row are those that only other such lines follow.
    trailing = others == len(states) - len(others) + np.arange(len(others))
    faults = others[states[others] >= parser.SHORT]
    cut_line = None
    if len(faults) == 1 and states[faults[0]] == parser.SHORT and faults[0] in others[trailing]:
        cut_line = int(faults[0]) + first
    elif len(faults):
        raise InputError(f"{path}: line {faults[0] + first} {_LINE_FAULTS[states[faults[0]]]}")
    if trailing.all():
        return pd.RangeIndex(len(states) - len(others)), range(first, sys.maxsize), None, cut_line
    inner = others[~trailing]
    # With one column, a missing value leaves nothing on its line.
    lost = [parser.EMPTY, parser.BLANK] if len(dialect.names) == 1 else [parser.EMPTY]
    holes = inner[np.isin(states[inner], lost)]
    counted = np.flatnonzero((states == parser.ROW) | (states == parser.EMPTY))
    index = pd.Index(np.flatnonzero(states[counted] == parser.ROW))
    return index, counted + first, int(holes[0]) + first if len(holes) else None, cut_line
