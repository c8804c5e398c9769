"""How a table was saved, as its first lines show: separator, decimal mark, titles and header."""

import csv
import re
from collections import Counter
from dataclasses import replace
from itertools import chain, islice, takewhile
from pathlib import Path
from statistics import median_low

from framescore.errors import InputError
from framescore.tables.devices import with_statements
from framescore.tables.table import BLANKS, GROUPED, Table, column_name
from framescore.tables.text import MAX_COLUMNS, TOO_WIDE, text_blocks

# Beside comments: a code fence, a closing remark in brackets, and Audacity's frequency ranges.
NO_DATA = r"""%%|```|"?sep=|<\w+ [^>\n]*>[^\w\n]*$|\\\t"""
_NUMERIC = r"(?i)[-+(\u2212]?[.,]?\d[-+\d.,:/\sTZE)]*([AP]M|UTC)?|true|false|.*\d \d+:[:.\d]+"
_PLAIN = r"[-+]?(?!0\d+$)(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"  # 007 is a name
_ANCHOR = r"(?i)'?(id|time|timestamp|frametime|seconds?|start)(_m?s| ?[(\[].*)?'?"
_PADDING, _HEAD_LINES, _SAMPLED_COLUMNS, _SAMPLED_ROWS = ' \t,;|"', 200, 60, 20


def sniff(path: Path, header: bool | None = None, text: bool = False) -> Table:
    """A table with no rows yet. With ``text``, cells are kept as written: 1.10 is not 1.1."""
    lines = (line for block in text_blocks(path, 2**16) for line in block[:-1].split("\n"))
    head = list(islice(lines, _SAMPLED_ROWS))
    if any(line.count(mark) >= MAX_COLUMNS for line in head for mark in ",;\t"):
        raise InputError(f"{path}: {TOO_WIDE}")
    head += islice(lines, _HEAD_LINES * (sum(map(len, head)) < 2**16))
    if any(re.match(r"(?i)\s*@(relation|attribute)", line) for line in head):
        above = list(takewhile(lambda x: x.strip().lower() != "@data", chain(head, lines, ["\0"])))
        names = re.findall(r"""(?im)^\s*@attribute\s+('.*?'|".*?"|\S+)""", "\n".join(above))
        if not names or above[-1] == "\0":
            raise InputError(f"{path}: the ARFF file ends before its @data line. Copy it again.")
        table = Table(path, tuple(names), len(above) + 1, quote="'", least_cells=len(names))
    else:
        table = with_statements(_delimited(path, head, header, text), head)
    order: dict[str, None] = {}
    for position, written in enumerate(map(column_name, table.order)):
        name, copies = written or f"unnamed: {position}", 1
        while name in order:
            name = f"{written} ({(copies := copies + 1)})"
        order[name] = None
    return replace(table, order=tuple(order), texts=range(len(order)) if text else table.texts)


def _delimited(path: Path, head: list[str], header: bool | None, text: bool) -> Table:
    used = (n for n, x in enumerate(head) if x.strip(_PADDING) and not re.match(NO_DATA, x))
    lines = {n: re.sub("^# |^;Headers,", "", head[n]) for n in used}  # a header may be a comment
    if not lines:
        raise InputError(f"{path}: the file is empty. Export it again.")
    separator = _separator([line[:1000] for line in lines.values()], text)
    rows = {number: _split(line, separator) for number, line in lines.items()}
    if text and header is not False:
        usual = median_low(map(_filled, rows.values()))
        top = max(rows, key=lambda n: (_is_anchored(rows[n]), _filled(rows[n]) >= usual))
        return Table(path, tuple(rows[top]), top + 1, separator=separator)
    named, first = _header_and_data(rows)
    if header and named is None:
        named, first = first, first + 1
    data = [row for number, row in rows.items() if number >= first]
    above = [row for number, row in rows.items() if number < first]
    width, sample = max(map(len, data), default=0), data[-_SAMPLED_ROWS:]
    if above and header is not False:
        one_name = re.fullmatch(r"[^\s,]+( [(\[][^,]*)?", ",".join(above[-1])) and separator == ","
        if one_name and width == 2 and all(re.fullmatch(r"[-+]?\d+", "".join(r)) for r in data):
            return Table(path, tuple(above[-1]), first, separator=";", decimal=",")
        if named is None and _is_anchored(above[-1]) and not _number_columns(above[-1:]):
            raise InputError(
                f"{path}: the header names {_filled(above[-1])} columns, but line {first + 1} has "
                f"{len(data[0])}. Name each one; a decimal comma needs another separator."
            )
    while first and len(above) < 3 and not head[first - 1].strip(_PADDING):
        first -= 1  # unless a device wrote them, empty rows at the top may be lost samples
    cells = [(i, cell) for row in sample for i, cell in enumerate(row[:_SAMPLED_COLUMNS])]
    marked = [c for _, c in cells if re.fullmatch(r"(?i)[-+]?\d*[.,]\d+(e[-+]?\d+)?", c)]
    certain = [c for c in marked if not re.fullmatch(GROUPED, c)] or marked * (separator == ";")
    decimal = "," if 2 * sum("," in cell for cell in certain) > len(certain) else "."
    worded = {i for i, c in cells if c.lower() not in BLANKS and not re.fullmatch(_PLAIN, c)}
    skipped = max(0, width - _SAMPLED_COLUMNS)
    least = skipped + max(_number_columns([row[skipped:] for row in sample]), default=0) + 1
    order = tuple(map(str, range(width)))
    table = Table(path, order, first, False, separator, decimal, least, texts=worded)
    if named is None or header is False:
        return table
    units = tuple(above[-1]) if above[-1] is not rows[named] else ()
    return replace(table, order=tuple(rows[named]), has_header=True, units=units)


def _split(line: str, separator: str) -> list[str]:
    rows = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(rows)] if separator in line else [line.strip(_PADDING)]


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _is_anchored(row: list[str]) -> bool:
    """Whether a row holds a name that only a header would."""
    return any(re.fullmatch(_ANCHOR, cell) for cell in row[:_SAMPLED_COLUMNS])


def _separator(lines: list[str], text: bool) -> str:
    """The separator that most of the later lines hold, and a header too. A title may hold any."""
    later, marks = lines[len(lines) // 2 :][-_SAMPLED_ROWS:], "\t;|," if text else "\t;|, "
    likely = [m for m in marks if 2 * sum(len(_split(x, m)) > 1 for x in later) >= len(later)]
    headed = (m for m in likely if m != " " for x in lines if m in x and _is_anchored(_split(x, m)))
    return next(chain(headed, likely), ",")


def _number_columns(rows: list[list[str]]) -> set[int]:
    """The positions at which at least half of the rows hold a number or a time."""
    cells = (each for row in rows for each in enumerate(row[:_SAMPLED_COLUMNS]))
    counts = Counter(position for position, cell in cells if re.fullmatch(_NUMERIC, cell))
    return {position for position, count in counts.items() if 2 * count >= len(rows)}


def _header_and_data(rows: dict[int, list[str]]) -> tuple[int | None, int]:
    """The line that names the columns, if one does, and the first line of data."""
    later = list(rows.values())[len(rows) // 2 :][-_SAMPLED_ROWS:]  # past any title
    expected, filled = _number_columns(later), median_low(map(_filled, later))
    wide = [n for n, row in rows.items() if _filled(row) + (not row[0]) >= filled]  # or no index's

    def is_data(row: list[str]) -> bool:
        found = _number_columns([row]) & expected
        blank = {i for i, cell in enumerate(row[:_SAMPLED_COLUMNS]) if cell.lower() in BLANKS}
        whole = expected <= found | blank and 2 * len(row) > filled
        return whole and (bool(found) or any(row[i].strip("-") for i in expected))

    # Lines of settings above a plain header may hold numbers too.
    anchored = [number for number in wide if _is_anchored(rows[number])]
    top = next((n for n in anchored if not _number_columns([rows[n]])), min(rows))
    first = next((n for n, row in rows.items() if n >= top and is_data(row)), None)
    if first is None:  # words only, or no rows at all
        return top, top + 1
    if not (wide := [n for n in wide if n < first and not rows[n][0].endswith((":", "="))]):
        below = [row for number, row in rows.items() if number > first]
        is_header = bool(below) and _names_by_number(rows[first], below)
        return first if is_header else None, first + is_header
    # Of equals, the later ones are units, but in one column the earlier ones are titles.
    named = min(wide[:: 1 if filled > 1 else -1], key=lambda n: abs(len(rows[n]) - len(later[-1])))
    named = max(set(anchored) & set(wide), default=named)
    numbers = _number_columns([rows[named]]) & expected
    is_ids = 0 not in numbers and all(map(str.isdecimal, rows[named][1:]))  # frame,2,10
    if 2 * len(numbers) >= len(expected) and not is_ids and named not in anchored:
        return None, named  # a first row with a bad cell, which must be reported
    damaged = (n for n in rows if named < n < first and _number_columns([rows[n]]) & expected)
    return named, next(damaged, first)


def _names_by_number(row: list[str], below: list[list[str]]) -> bool:
    """Whether whole numbers are a header: participants over 0s and 1s, or pandas' 0, 1, 2."""
    names = [cell for cell in row if cell]
    if not all(map(str.isdecimal, names)) or len(set(names)) < len(names):
        return False
    cells = {cell.lower() for other in below for cell in other[not row[0] :]} - {*BLANKS}
    are_flags = all(re.fullmatch(r"[01]([.,]0*)?(e.?0+)?|true|false", cell) for cell in cells)
    if are_flags and set(names) - {"0", "1"}:
        return len(row) > 1 or len(below) >= _SAMPLED_ROWS  # a few codes may look so by chance
    is_pandas = len(row) > 2 and "." in "".join(below[0]) if row[0] else below[0][0] == "0"
    return is_pandas and names == [str(position) for position in range(len(names))]
