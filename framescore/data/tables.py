"""Delimited text and ARFF as people save them, to a table of cells."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from framescore.errors import InputError, listing

MAX_COLUMNS = 20_000
_HEAD_LINES = 120  # enough to see past any title and into the data
_MAX_LINE_CHARACTERS = 40 * MAX_COLUMNS
_BLANKS = ("", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_COMMA_DECIMAL = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_POINT_DECIMAL = re.compile(r"[-+]?\d*\.\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_NUMBER_OR_TIME = re.compile(r"[-+]?[.,]?\d[\d.,:/ +\-TZeE]*([AP]M|UTC)?|[-+]?inf", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""@attribute\s+('[^']*'|"[^"]*"|\S+)""", re.IGNORECASE)
_ANCHORS = {"id", "time", "timestamp", "frametime", "second", "start"}


def column_name(text: str) -> str:
    """A header cell as it is compared: no padding, quotes or letter case."""
    return " ".join(text.strip().strip("'\"").lower().split())


@dataclass(frozen=True)
class Table:
    """A file's cells, with no empty rows or columns.

    Attributes:
        path: The file, for messages.
        cells: Columns bear their ``column_name``, or with no header their position as text. The
            index counts the data rows that were not blank lines, from 0.
        has_header: Whether the file names its columns.
        order: Every column's name by position, the empty ones too.
        decimal: The decimal mark.
    """

    path: Path
    cells: pd.DataFrame
    has_header: bool
    order: tuple[str, ...]
    decimal: str = "."

    def find(self, column: int | str) -> str | None:
        """The name of a column given by name or position, if the table has it."""
        if isinstance(column, int):
            return self.order[column] if 0 <= column < len(self.order) else None
        return column_name(column) if column_name(column) in self.order else None

    def require(self, column: int | str) -> str:
        name = self.find(column)
        if name is None:
            raise InputError(f"{self.path}: no column {column!r}. It has {listing(self.order)}.")
        return name

    def column(self, name: str) -> pd.Series:
        return self.cells[name] if name in self.cells else pd.Series(np.nan, self.cells.index)

    def is_numeric(self, name: str) -> bool:
        """Whether a column is meant as numbers: one bad cell must not make it vanish."""
        numbers, text = self._convert(name)
        return bool(numbers.notna().sum() > text.notna().sum())

    def numbers(self, name: str) -> np.ndarray:
        """A column as float64, NaN where it is blank or infinite."""
        numbers, text = self._convert(name)
        if len(text := text.dropna()):
            raise InputError(
                f"{self.path}: row {text.index[0] + 1} of column {name!r} holds {text.iloc[0]!r}, "
                "which is not a number. Correct it, or leave the cell empty."
            )
        values = numbers.to_numpy(np.float64, na_value=np.nan)
        return np.where(np.isfinite(values), values, np.nan)

    def _convert(self, name: str) -> tuple[pd.Series, pd.Series]:
        """A column's numbers, and the cells that are neither numbers nor blank."""
        cells = self.column(name)
        if pd.api.types.is_numeric_dtype(cells):
            return cells, cells.iloc[:0]
        text = cells.astype("string").str.strip().str.strip("'")
        plain = text.str.replace(self.decimal, ".").str.replace("\N{MINUS SIGN}", "-")
        numbers = pd.to_numeric(plain, errors="coerce")
        return numbers, text[numbers.isna() & ~text.str.lower().isin(_BLANKS)]


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open UTF-8 text, gzipped or not, and turn failures to read it into a message."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="backslashreplace") as file:
            yield file
    except (OSError, EOFError, zlib.error, csv.Error, pd.errors.ParserError) as error:
        raise InputError(f"{path}: cannot be read as a table: {str(error).strip()}") from None


def read_table(path: Path, header: bool | None = None, text: bool = False) -> Table:
    """Read CSV with any common separator and decimal mark, or ARFF.

    Args:
        path: The file, which may be gzipped.
        header: Whether a row names the columns. By default that is seen from the cells.
        text: Keep every cell as written, so that ``007`` is not ``7``.
    """
    with open_text(path) as file:
        head = list(islice(iter(lambda: file.readline(_MAX_LINE_CHARACTERS), ""), _HEAD_LINES))
        if any("\0" in line for line in head):
            raise InputError(f"{path}: not UTF-8 text. Save it as CSV in UTF-8.")
        file.seek(0)
        is_arff = any(line.lower().startswith(("@relation", "@attribute")) for line in head)
        form = _arff_form(path, file) if is_arff else _csv_form(path, head, header, text)
        if len(form.names) > MAX_COLUMNS or any(len(line) == _MAX_LINE_CHARACTERS for line in head):
            raise InputError(f"{path}: wider than the limit of {MAX_COLUMNS:,} columns.")
        for _ in range(form.skipped_lines):
            file.readline()
        order = _unique(form.names)
        cells = pd.read_csv(
            file,
            sep=r"\s+" if form.separator == " " else form.separator,
            names=[*order, ""],  # one to spare, to notice a row that is too long
            index_col=False,
            decimal=form.decimal,
            skipinitialspace=True,
            quotechar="'" if is_arff else '"',
            comment="%" if is_arff else None,
            dtype=str if text else None,
            keep_default_na=not text,
            na_values=[""] if text else ["?"],
            low_memory=False,
        )
    if (spare := cells.pop("").dropna()).size:
        raise InputError(
            f"{path}: row {spare.index[0] + 1} has more than the {len(order)} cells of the others. "
            "Correct it; a decimal comma needs another separator."
        )
    cells = cells.dropna(how="all").dropna(axis="columns", how="all")
    return Table(path, cells, form.has_header, order, form.decimal)


@dataclass(frozen=True)
class _Form:
    names: list[str]
    has_header: bool = True
    separator: str = ","
    decimal: str = "."
    skipped_lines: int = 0


def _unique(names: list[str]) -> tuple[str, ...]:
    seen: Counter[str] = Counter()
    unique = []
    for position, name in enumerate(map(column_name, names)):
        name = name or f"unnamed: {position}"
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(unique)


def _arff_form(path: Path, file: IO[str]) -> _Form:
    """Read up to the data, where the file is left."""
    names = []
    for line in iter(file.readline, ""):
        if attribute := _ATTRIBUTE.match(line.strip()):
            names.append(attribute[1])
        elif line.strip().lower() == "@data":
            return _Form(names)
    raise InputError(f"{path}: the ARFF file ends before its @data line.")


def _split(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line.rstrip("\r\n")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _separator(lines: list[str], text: bool) -> str:
    """The separator that most of the later lines hold. A title may hold any."""
    sample = lines[len(lines) // 2 :][-20:]
    for separator in "\t;|," if text else "\t;|, ":
        if 2 * sum(len(_split(line, separator)) > 1 for line in sample) >= len(sample):
            return separator
    return ","


def _csv_form(path: Path, head: list[str], header: bool | None, text: bool) -> _Form:
    lines = {number: line for number, line in enumerate(head) if line.strip(' \t\r\n,;|"')}
    if not lines:
        raise InputError(f"{path}: the file is empty.")
    separator = _separator(list(lines.values()), text)
    rows = {number: _split(line, separator) for number, line in lines.items()}
    later = list(rows.values())[len(rows) // 2 :]
    width = max(map(len, later))
    if text:
        named = next((n for n, row in rows.items() if _ANCHORS & set(map(column_name, row))), None)
        named = min(rows) if named is None else named
        return _Form(rows[named], True, separator, ".", named + 1)

    first = _first_data_line(rows, later, width, default=len(head))
    above = {number: row for number, row in rows.items() if number < first}
    if header and not above:
        above, first = {first: rows[first]}, first + 1
    data = [row for number, row in rows.items() if number >= first]
    names = None if header is False else _header(list(above.values()), data)
    if names is None and above and separator == "," and width == 2 and _is_split_decimal(data):
        # One named column of decimal commas looks like two columns under a title.
        return _Form(above[max(above)], True, ";", ",", first)
    decimal = _decimal(path, [cell for row in data for cell in row], separator)
    if names is None:
        return _Form([str(i) for i in range(width)], False, separator, decimal, first)
    return _Form(names + [""] * (width - len(names)), True, separator, decimal, first)


def _is_split_decimal(data: list[list[str]]) -> bool:
    return all(re.fullmatch(r"[-+]?\d+(,\d+)?", ",".join(row)) for row in data)


def _first_data_line(
    rows: dict[int, list[str]], later: list[list[str]], width: int, default: int
) -> int:
    """The first line with numbers where the later lines have them."""

    def numeric(row: list[str]) -> set[int]:
        return {i for i, cell in enumerate(row[:200]) if _NUMBER_OR_TIME.fullmatch(cell)}

    counts = Counter(column for row in later for column in numeric(row))
    expected = {column for column, count in counts.items() if 2 * count >= len(later)}
    for number, row in rows.items():
        found = numeric(row) & expected
        blank = {i for i, cell in enumerate(row[:200]) if cell.lower() in _BLANKS}
        if found and expected <= found | blank and 2 * len(row) > width and not _counts_up(row):
            return number
    if not expected and min(rows) < max(rows):  # words only, so the first line is their header
        return min(rows) + 1
    return default


def _counts_up(row: list[str]) -> bool:
    """Whether a row is ``,0,1,2``: the header that pandas gives to an array."""
    return len(row) > 2 and row == ["", *map(str, range(len(row) - 1))]


def _header(above: list[list[str]], data: list[list[str]]) -> list[str] | None:
    """Among the lines above the data, the one that names the columns, not a title or units."""
    filled = max((sum(map(bool, row)) for row in data), default=1)
    # A leading index may have no name.
    fitting = [row for row in above if sum(map(bool, row)) + (not row[0]) >= filled]
    anchored = [row for row in fitting if _ANCHORS & set(map(column_name, row))]
    if anchored:
        return anchored[-1]
    if filled == 1 and fitting:
        return fitting[-1]
    width = max(map(len, data), default=0)
    return min(fitting, key=lambda row: abs(len(row) - width), default=None)


def _decimal(path: Path, cells: list[str], separator: str) -> str:
    commas = [cell for cell in cells if _COMMA_DECIMAL.fullmatch(cell)]
    if not commas or any(_POINT_DECIMAL.fullmatch(cell) for cell in cells):
        return "."
    if separator == "," and all(_THOUSANDS.fullmatch(cell) for cell in commas):
        raise InputError(
            f"{path}: the comma in {commas[0]!r} may mark decimals or thousands. "
            "Save the numbers with a decimal point and no grouping."
        )
    return ","
