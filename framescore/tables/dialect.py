"""How a table was saved, as its first lines show: separator, decimal mark, titles and header."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from statistics import median_low

from framescore.errors import InputError
from framescore.tables.devices import with_preamble
from framescore.tables.table import BLANKS, GROUPED, Table, column_name
from framescore.tables.text import MAX_COLUMNS, TOO_WIDE, text_blocks

# Lines that hold no row: %%, a code fence, Excel's `sep=`, a remark in angle brackets, and
# Audacity's frequency ranges.
NO_DATA = r"""%%|```|"?sep=|<\w+ [^>\n]*>[^\w\n]*$|\\\t"""
_NUMERIC = r"(?i)[-+(\u2212]?[.,]?\d[-+\d.,:/\sTZE)]*([AP]M|UTC)?|true|false|.*\d \d+:[:.\d]+"
_PLAIN = r"[-+]?(?!0\d+$)(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"  # 007 is a name
_HEADER_NAME = r"(?i)'?(id|time|timestamp|frametime|seconds?|start)(_m?s| ?[(\[].*)?'?"
_PADDING, _HEAD_LINES, _SAMPLED_COLUMNS, _SAMPLED_ROWS = ' \t,;|"', 200, 60, 20


def sniff(path: Path, header: bool | None = None, text: bool = False) -> Table:
    """A table with no rows yet. With ``text``, cells are kept as written: 1.10 is not 1.1."""
    lines = (line for block in text_blocks(path, 2**16) for line in block[:-1].split("\n"))
    head = list(islice(lines, _SAMPLED_ROWS))
    if any(line.count(mark) >= MAX_COLUMNS for line in head for mark in ",;\t"):
        raise InputError(f"{path}: {TOO_WIDE}")
    if sum(map(len, head)) < 2**16:
        head += islice(lines, _HEAD_LINES)
    if any(re.match(r"(?i)\s*@(relation|attribute)", line) for line in head):
        table = _arff(path, chain(head, lines))
    else:
        table = with_preamble(_delimited(path, head, header, text), head)
    order = _unique_names(table.order)
    return replace(table, order=order, texts=range(len(order)) if text else table.texts)


def _arff(path: Path, lines: Iterable[str]) -> Table:
    names: list[str] = []
    for number, line in enumerate(lines, 1):
        if names and line.strip().lower() == "@data":
            return Table(path, tuple(names), number, quote="'", least_cells=len(names))
        names += re.findall(r"""(?i)^\s*@attribute\s+('.*?'|".*?"|\S+)""", line)
    raise InputError(f"{path}: the ARFF file ends before its @data line. Copy it again.")


def _unique_names(header: Iterable[str]) -> tuple[str, ...]:
    """Each cell's `column_name`. Repeats of ``x`` become ``x (2)`` and so on."""
    names: dict[str, None] = {}
    for position, written in enumerate(map(column_name, header)):
        name, copies = written or f"unnamed: {position}", 1
        while name in names:
            copies += 1
            name = f"{written} ({copies})"
        names[name] = None
    return tuple(names)


def _delimited(path: Path, head: list[str], header: bool | None, text: bool) -> Table:
    used = (n for n, x in enumerate(head) if x.strip(_PADDING) and not re.match(NO_DATA, x))
    lines = {n: re.sub("^# |^;Headers,", "", head[n]) for n in used}  # a header may be a comment
    if not lines:
        raise InputError(f"{path}: the file is empty. Export it again.")
    separator = _separator([line[:1000] for line in lines.values()], text)
    rows = {number: _split(line, separator) for number, line in lines.items()}
    if text and header is not False:
        usual = median_low(map(_count_filled, rows.values()))
        top = max(rows, key=lambda n: (_has_header_name(rows[n]), _count_filled(rows[n]) >= usual))
        return Table(path, tuple(rows[top]), top + 1, separator=separator)
    named, first = _header_and_data(rows)
    if header and named is None:
        named, first = first, first + 1
    data = [row for number, row in rows.items() if number >= first]
    above = [row for number, row in rows.items() if number < first]
    width, sample = max(map(len, data), default=0), data[-_SAMPLED_ROWS:]
    if above and header is not False:
        # One name above rows such as 0,25 is one column with a decimal comma.
        one_name = re.fullmatch(r"[^\s,]+( [(\[][^,]*)?", ",".join(above[-1])) and separator == ","
        if one_name and width == 2 and all(re.fullmatch(r"[-+]?\d+", "".join(r)) for r in data):
            return Table(path, tuple(above[-1]), first, separator=";", decimal=",")
        if named is None and _has_header_name(above[-1]) and not _number_columns(above[-1:]):
            raise InputError(
                f"{path}: the header names {_count_filled(above[-1])} columns, but line "
                f"{first + 1} has {len(data[0])}. Name each one; a decimal comma needs another "
                "separator."
            )
    while first and len(above) < 3 and not head[first - 1].strip(_PADDING):
        first -= 1  # unless a device wrote them, empty rows at the top may be lost samples
    cells = [(i, cell) for row in sample for i, cell in enumerate(row[:_SAMPLED_COLUMNS])]
    # A row must reach the last column of numbers, which is looked for among the last few.
    skipped = max(0, width - _SAMPLED_COLUMNS)
    last_number = skipped + max(_number_columns([row[skipped:] for row in sample]), default=0)
    table = Table(
        path,
        tuple(map(str, range(width))),
        skipped_lines=first,
        has_header=False,
        separator=separator,
        decimal=_decimal_mark([cell for _, cell in cells], separator),
        least_cells=last_number + 1,
        texts={i for i, c in cells if c.lower() not in BLANKS and not re.fullmatch(_PLAIN, c)},
    )
    if named is None or header is False:
        return table
    units = tuple(above[-1]) if above[-1] is not rows[named] else ()
    return replace(table, order=tuple(rows[named]), has_header=True, units=units)


def _decimal_mark(cells: list[str], separator: str) -> str:
    """The commoner mark. 1,234 counts only between semicolons, and if no other number has one."""
    marked = [cell for cell in cells if re.fullmatch(r"(?i)[-+]?\d*[.,]\d+(e[-+]?\d+)?", cell)]
    certain = [cell for cell in marked if not re.fullmatch(GROUPED, cell)]
    if not certain and separator == ";":
        certain = marked
    return "," if 2 * sum("," in cell for cell in certain) > len(certain) else "."


def _split(line: str, separator: str) -> list[str]:
    rows = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(rows)] if separator in line else [line.strip(_PADDING)]


def _count_filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _has_header_name(row: list[str]) -> bool:
    """Whether a row holds a name that only a header would."""
    return any(re.fullmatch(_HEADER_NAME, cell) for cell in row[:_SAMPLED_COLUMNS])


def _separator(lines: list[str], text: bool) -> str:
    """The separator that most of the later lines hold, and a header too. A title may hold any."""
    later, marks = lines[len(lines) // 2 :][-_SAMPLED_ROWS:], "\t;|," if text else "\t;|, "
    likely = [m for m in marks if 2 * sum(len(_split(x, m)) > 1 for x in later) >= len(later)]
    headed = (
        m for m in likely if m != " " for x in lines if m in x and _has_header_name(_split(x, m))
    )
    return next(chain(headed, likely), ",")


def _number_columns(rows: list[list[str]]) -> set[int]:
    """The positions at which at least half of the rows hold a number or a time."""
    cells = (each for row in rows for each in enumerate(row[:_SAMPLED_COLUMNS]))
    counts = Counter(position for position, cell in cells if re.fullmatch(_NUMERIC, cell))
    return {position for position, count in counts.items() if 2 * count >= len(rows)}


def _header_and_data(rows: dict[int, list[str]]) -> tuple[int | None, int]:
    """The line that names the columns, if one does, and the first line of data."""
    later = list(rows.values())[len(rows) // 2 :][-_SAMPLED_ROWS:]  # past any title
    expected, filled = _number_columns(later), median_low(map(_count_filled, later))
    # Lines as full as the data. pandas leaves the index's name empty.
    wide = [n for n, row in rows.items() if _count_filled(row) + (not row[0]) >= filled]

    def is_data(row: list[str]) -> bool:
        found = _number_columns([row]) & expected
        blank = {i for i, cell in enumerate(row[:_SAMPLED_COLUMNS]) if cell.lower() in BLANKS}
        whole = expected <= found | blank and 2 * len(row) > filled
        return whole and (bool(found) or any(row[i].strip("-") for i in expected))

    # Lines of settings above a plain header may hold numbers too.
    headers = [number for number in wide if _has_header_name(rows[number])]
    top = next((n for n in headers if not _number_columns([rows[n]])), min(rows))
    first = next((n for n, row in rows.items() if n >= top and is_data(row)), None)
    if first is None:  # words only, or no rows at all
        return top, top + 1
    wide = [n for n in wide if n < first and not rows[n][0].endswith((":", "="))]
    if not wide:
        below = [row for number, row in rows.items() if number > first]
        is_header = below and _is_numeric_header(rows[first], below)
        return (first, first + 1) if is_header else (None, first)
    # Of equally wide lines the first is the header, and units follow. Above a single column it is
    # the last, and titles precede.
    candidates = wide if filled > 1 else wide[::-1]
    named = min(candidates, key=lambda n: abs(len(rows[n]) - len(later[-1])))
    named = max(set(headers) & set(wide), default=named)
    numbers = _number_columns([rows[named]]) & expected
    is_ids = 0 not in numbers and all(map(str.isdecimal, rows[named][1:]))  # frame,2,10
    if 2 * len(numbers) >= len(expected) and not is_ids and named not in headers:
        return None, named  # a first row with a bad cell, which must be reported
    damaged = (n for n in rows if named < n < first and _number_columns([rows[n]]) & expected)
    return named, next(damaged, first)


def _is_numeric_header(row: list[str], below: list[list[str]]) -> bool:
    """Whether whole numbers are a header: participants over 0s and 1s, or pandas' 0, 1, 2."""
    names = [cell for cell in row if cell]
    if not all(map(str.isdecimal, names)) or len(set(names)) < len(names):
        return False
    has_index = not row[0]
    cells = {cell.lower() for other in below for cell in other[int(has_index) :]} - {*BLANKS}
    are_flags = all(re.fullmatch(r"[01]([.,]0*)?(e.?0+)?|true|false", cell) for cell in cells)
    if are_flags and set(names) - {"0", "1"}:
        return len(row) > 1 or len(below) >= _SAMPLED_ROWS  # a few codes may look so by chance
    is_pandas = below[0][0] == "0" if has_index else len(row) > 2 and "." in "".join(below[0])
    return is_pandas and names == [str(position) for position in range(len(names))]
