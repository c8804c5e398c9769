"""How a table was saved, as its first lines show: separator, decimal mark, titles and header."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_low

from framescore.errors import InputError

BLANKS = ("", "?", "-", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "inf", "-inf")
# A number whose one mark could separate thousands as well as decimals.
GROUPED = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"

_DECIMAL = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?", re.IGNORECASE)
_NUMBER_OR_TIME = re.compile(
    r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,:/\s+\-TZE]*([AP]M|UTC)?|true|false", re.IGNORECASE
)
_FLAG = re.compile(r"[01]([.,]0*)?(e[-+]?0+)?|true|false")
_ATTRIBUTE = re.compile(r"""@attribute\s+('[^']*'|"[^"]*"|\S+)""", re.IGNORECASE)
_ANCHOR = re.compile(r"(id|time|timestamp|frametime|seconds?|start)(_m?s| ?[(\[].*)?")
_PADDING = ' \t\r\n,;|"'
_SAMPLED_COLUMNS = 60
_SAMPLED_ROWS = 20

Rows = dict[int, list[str]]  # cells by line number, from 0


@dataclass(frozen=True)
class Dialect:
    """What is needed to read the rows.

    Attributes:
        names: One for each column, as written; empty where the header has none.
        skipped_lines: The lines above the data.
        least_cells: A row with fewer is damaged. Later columns are notes, which may be left off.
    """

    names: list[str]
    skipped_lines: int
    has_header: bool = True
    separator: str = ","
    decimal: str = "."
    quote: str = '"'
    least_cells: int = 1


def column_name(text: str) -> str:
    """A header cell as it is compared: no padding, quotes or letter case."""
    return " ".join(unicodedata.normalize("NFKC", text).strip().strip("'\"").lower().split())


def is_arff(head: list[str]) -> bool:
    return any(line.lstrip().lower().startswith(("@relation", "@attribute")) for line in head)


def arff_dialect(path: Path, lines: Iterable[str]) -> Dialect:
    names = []
    for number, line in enumerate(lines):
        if attribute := _ATTRIBUTE.match(line.strip()):
            names.append(attribute[1])
        elif names and line.strip().lower() == "@data":
            return Dialect(names, number + 1, quote="'", least_cells=len(names))
    raise InputError(f"{path}: the ARFF file ends before its @data line. Copy it again.")


def csv_dialect(path: Path, head: list[str], header: bool | None, text: bool) -> Dialect:
    """Look at a file's first lines. ``header`` and ``text`` are as for ``read_table``."""
    lines = {
        number: line.removeprefix("# ")  # NumPy writes its header as a comment
        for number, line in enumerate(head)
        if line.strip(_PADDING) and not line.startswith(("%%", "```", "sep="))
    }
    if not lines:
        raise InputError(f"{path}: the file is empty. Export it again.")
    separator = _separator(list(lines.values()), text)
    rows = {number: _split(line, separator) for number, line in lines.items()}
    if text and header is not False:
        named = next((number for number, row in rows.items() if _is_anchored(row)), None)
        if named is None:
            widest = median_low(map(_filled, rows.values()))
            named = next(number for number, row in rows.items() if _filled(row) >= widest)
        return Dialect(rows[named], named + 1, separator=separator)

    named, first = _header_and_data(rows)
    if header and named is None:
        named, first = first, first + 1
    data = [row for number, row in rows.items() if number >= first]
    width = max(map(len, data), default=0)
    above = [row for number, row in rows.items() if number < first]
    if above and header is not False:
        if separator == "," and width == 2 and _is_split_decimal(above[-1], data):
            return Dialect(above[-1], first, separator=";", decimal=",")
        if named is None and _is_anchored(above[-1]):
            raise InputError(
                f"{path}: the header names {_filled(above[-1])} columns, but line {first + 1} has "
                f"{len(data[0])}. Name each one; a decimal comma needs another separator."
            )
    while first and (named is not None or not above) and not head[first - 1].strip(_PADDING):
        first -= 1  # empty rows at the top may be lost samples too
    common = _number_columns(data[-_SAMPLED_ROWS:], slice(max(0, width - _SAMPLED_COLUMNS), None))
    dialect = Dialect(
        names=[str(position) for position in range(width)],
        skipped_lines=first,
        has_header=False,
        separator=separator,
        decimal=_decimal(data, separator),
        least_cells=max(common, default=max(0, width - _SAMPLED_COLUMNS)) + 1,
    )
    if named is None or header is False:
        return dialect
    return replace(dialect, names=rows[named], has_header=True)


def _split(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line.rstrip("\r\n")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return list(map(str.strip, cells))


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _later(items: list) -> list:
    """The last of the first lines, which are past any title."""
    return items[len(items) // 2 :][-_SAMPLED_ROWS:]


def _is_anchored(row: list[str]) -> bool:
    """Whether a row holds a name that only a header would."""
    return any(_ANCHOR.fullmatch(cell.strip("'").lower()) for cell in row[:_SAMPLED_COLUMNS])


def _separator(lines: list[str], text: bool) -> str:
    """The separator that most of the later lines hold. A title may hold any."""
    lines = [line[:1000] for line in lines]
    later = _later(lines)
    likely = [
        separator
        for separator in ("\t;|," if text else "\t;|, ")
        if 2 * sum(len(_split(line, separator)) > 1 for line in later) >= len(later)
    ]
    for separator in likely if len(likely) > 1 else ():
        rows = (_split(line, separator) for line in lines)
        if separator != " " and any(len(row) > 1 and _is_anchored(row) for row in rows):
            return separator
    return likely[0] if likely else ","


def _number_columns(rows: list[list[str]], part: slice = slice(_SAMPLED_COLUMNS)) -> set[int]:
    """The positions at which at least half of the rows hold a number or a time."""
    counts = Counter(
        position
        for row in rows
        for position, cell in enumerate(row[part], part.start or 0)
        if _NUMBER_OR_TIME.fullmatch(cell)
    )
    return {position for position, count in counts.items() if 2 * count >= len(rows)}


def _header_and_data(rows: Rows) -> tuple[int | None, int]:
    """The line that names the columns, if one does, and the first line of data."""
    later = _later(list(rows.values()))
    expected, filled = _number_columns(later), median_low(map(_filled, later))

    def fits(row: list[str]) -> bool:
        return _filled(row) + (not row[0]) >= filled  # a leading index may have no name

    def is_data(row: list[str]) -> bool:
        found = _number_columns([row]) & expected
        blank = {i for i, cell in enumerate(row[:_SAMPLED_COLUMNS]) if cell.lower() in BLANKS}
        whole = expected <= found | blank and 2 * len(row) > filled
        return whole and (bool(found) or any(row[i].strip("-") for i in expected))

    # Lines of settings above a plain header may hold numbers too.
    plain = (
        n
        for n, row in rows.items()
        if _is_anchored(row) and fits(row) and not _number_columns([row])
    )
    top = next(plain, min(rows))
    first = next((n for n, row in rows.items() if n >= top and is_data(row)), None)
    if first is None:  # words only, or no rows at all
        return top, top + 1
    below = [row for number, row in rows.items() if number > first]
    fitting = [number for number, row in rows.items() if number < first and fits(row)]
    if below and not fitting and _names_by_number(rows[first], below):
        return first, first + 1
    if anchored := [number for number in fitting if _is_anchored(rows[number])]:
        named = anchored[-1]
    elif fitting:
        # Of equals, the later ones are units, but in one column the earlier ones are titles.
        width = len(later[-1])
        order = fitting if filled > 1 else fitting[::-1]
        named = min(order, key=lambda number: abs(len(rows[number]) - width))
        numbers = _number_columns([rows[named]]) & expected
        is_ids = 0 not in numbers and all(map(str.isdecimal, rows[named][1:]))  # frame,2,10
        if 2 * len(numbers) >= len(expected) and not is_ids:
            return None, named  # a first row with a bad cell, which must be reported
    else:
        return None, first
    damaged = (n for n in rows if named < n < first and _number_columns([rows[n]]) & expected)
    return named, next(damaged, first)


def _names_by_number(row: list[str], below: list[list[str]]) -> bool:
    """Whether whole numbers are a header: participants over 0s and 1s, or pandas' 0, 1, 2."""
    names = [cell for cell in row if cell]
    if not all(map(str.isdecimal, names)) or len(set(names)) < len(names):
        return False
    cells = {cell.lower() for other in below for cell in other[not row[0] :]} - {*BLANKS}
    if all(map(_FLAG.fullmatch, cells)) and set(names) - {"0", "1"}:
        return len(row) > 1 or len(below) >= _SAMPLED_ROWS  # a few codes may look so by chance
    if names != [str(position) for position in range(len(names))]:
        return False
    return below[0][0] == "0" if not row[0] else len(row) > 2 and any("." in c for c in below[0])


def _is_split_decimal(title: list[str], data: list[list[str]]) -> bool:
    """Whether two columns under a one-word title are really one column of decimal commas."""
    one_name = len(title) == 1 and re.fullmatch(r"\S+( [(\[].*)?", title[0])
    return bool(one_name) and all(re.fullmatch(r"[-+]?\d+(,\d+)?", ",".join(row)) for row in data)


def _decimal(data: list[list[str]], separator: str) -> str:
    """The decimal mark. ``Table.numbers`` judges the cells that hold the other one."""
    cells = [c for row in _later(data) for c in row[:_SAMPLED_COLUMNS] if _DECIMAL.fullmatch(c)]
    certain = [cell for cell in cells if not re.fullmatch(GROUPED, cell)]
    if not certain and separator != ";":
        return "."
    return "," if 2 * sum("," in cell for cell in certain or cells) > len(certain or cells) else "."
