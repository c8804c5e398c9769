"""Text to cells, a block of rows at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow

from framescore.errors import InputError
from framescore.tables.dialect import NO_DATA, sniff
from framescore.tables.table import BLANKS, Table
from framescore.tables.text import MAX_CELLS, text_blocks

_BLOCK_SIZE, _BLOCK_SIZE_A_COLUMN = 2**20, 2**12  # characters
_POOL = pa.system_memory_pool()  # the default one keeps what is freed
_NULLS = [*BLANKS, *map(str.upper, BLANKS), "NaN"]
_TOO_LONG = "has more cells than the header or the first rows. Quote any that holds the separator."


def read_table(path: Path, header: bool | None = None, text: bool = False) -> Table:
    """Read delimited text or ARFF. ``header`` says whether a row names the columns, if known."""
    return join_blocks(read_blocks(sniff(path, header, text)))


def join_blocks(blocks: Iterable[Table]) -> Table:
    tables = list(blocks)
    cells = pd.concat([table.cells for table in tables]).filter(items=tables[0].order)
    return replace(tables[-1], cells=cells, lines=pd.concat([table.lines for table in tables]))


def read_blocks(table: Table) -> Iterator[Table]:
    """The rows below the header that ``sniff`` found, in at least one block."""
    skip = line = table.skipped_lines
    width, rows, mark = len(table.order), 0, re.escape(table.separator)
    empty, short = list[int](), list[int]()  # line numbers
    # % begins a comment, but in a manifest not on a whole row, whose id may begin with it.
    percent = f"(?!(.*?{mark}){{{width - 1}}})" if table.texts == range(width) else ""
    comment = re.compile(rf"(?m)^(# |#$|%{percent}|{NO_DATA}).*")
    for block in text_blocks(table.path, max(_BLOCK_SIZE, _BLOCK_SIZE_A_COLUMN * width)):
        *above, block = block.split("\n", skip)
        if skip := skip - len(above):
            continue
        plain = comment.sub("", block) if any(sign in block for sign in "#%`<\\") else block
        count = block.count("\n")
        lines = line + 1 + np.arange(count)
        if (cells := _parse_with_arrow(table, plain, count)) is None:
            cells, lines = _parse_with_pandas(table, plain, line)
        for name in cells.select_dtypes(exclude="float"):
            cells[name] = (words := cells[name].astype("str").str.strip()).where(words != "")
        lacks = cells.isna().to_numpy()
        # A row of empty cells is left out, but it takes an index, since it may be a lost sample.
        is_kept, takes_index = np.ones((2, len(cells)), bool)
        # pandas pads blank and short rows, so those that lack the last needed cell are looked up.
        suspects = np.flatnonzero(lacks[:, min(table.least_cells, width) - 1])
        written = block.split("\n") if len(suspects) else []
        for row in suspects:
            text = written[lines[row] - line - 1]
            size = len(text.split(table.separator.strip() or None))
            if comment.match(text):
                is_kept[row] = takes_index[row] = False
            elif not text.strip(f' \t"{table.separator}'):
                is_kept[row], takes_index[row] = False, size > 1
                if size > 1 or width == 1:  # with one column, a missing value is a blank line
                    empty.append(lines[row])
            elif size < table.least_cells:
                is_kept[row] = takes_index[row] = False
                short.append(lines[row])
        last = lines[is_kept].max(initial=0)
        if short and short[0] < max(last, short[-1]):  # only the last row may be cut short
            raise InputError(f"{table.path}: line {short[0]} has fewer cells than the others.")
        cells = cells.iloc[is_kept, ~lacks[is_kept].all(axis=0)] if lacks.any() else cells
        cells.index = index = pd.Index((rows + takes_index.cumsum() - 1)[is_kept])
        hole = table.hole_line or (empty[0] if empty and empty[0] < last else None)
        table = replace(table, cells=cells, lines=pd.Series(lines[is_kept], index), hole_line=hole)
        line, rows = line + count, rows + takes_index.sum()
        if rows * width > MAX_CELLS:
            raise InputError(f"{table.path}: over the limit of {MAX_CELLS:,} cells. Split it.")
        yield replace(table, cut_line=max(short, default=None))


def _parse_with_arrow(table: Table, block: str, count: int) -> pd.DataFrame | None:
    """The cells of ``count`` lines, quickly. None unless each line is one whole, plain row."""
    types = {n: "string" if i in table.texts else "float64" for i, n in enumerate(table.order)}
    read = arrow.ReadOptions(block_size=max(2**18, 2**10 * len(types)), column_names=[*types])
    parse = arrow.ParseOptions(delimiter=table.separator, quote_char=table.quote)
    form = arrow.ConvertOptions(column_types=types, null_values=_NULLS, decimal_point=table.decimal)
    with suppress(pa.ArrowInvalid):
        cells = arrow.read_csv(pa.py_buffer(block.encode()), read, parse, form, _POOL).to_pandas()
        return cells if len(cells) == count and ('"' not in block or ' "' not in block) else None
    return None


def _parse_with_pandas(table: Table, block: str, above: int) -> tuple[pd.DataFrame, np.ndarray]:
    """A row for each line, blank or short, and the line on which each begins."""
    marks: dict = {"delimiter": table.separator, "quotechar": table.quote, "skipinitialspace": True}
    kinds: dict = {"converters": dict.fromkeys(table.texts, str), "decimal": table.decimal}
    kinds |= {"na_values": _NULLS, "keep_default_na": False, "low_memory": False}
    try:  # a long first row would be taken for an index
        text, names = io.StringIO("\n" + block), [*table.order, ""]
        cells = pd.read_csv(text, names=names, skip_blank_lines=False, **marks, **kinds)[1:]
    except pd.errors.ParserError as error:
        kind, number = re.findall(r"(line|row) (\d+)|$", str(error))[0]
        cause = _TOO_LONG if kind == "line" else "opens a quote that is not closed. Delete it."
        line = above + int(number or 1) - (kind == "line")
        raise InputError(f"{table.path}: line {line} {cause}") from None
    lines = above + 1 + np.arange(len(cells))
    if len(cells) != block.count("\n"):  # quoted cells run over several lines
        reader = csv.reader(io.StringIO(block), **marks)
        lines = above + 1 + np.array([0, *(reader.line_num for _ in reader)][: len(cells)])
    if (extra := cells.pop("").notna().to_numpy()).any():
        raise InputError(f"{table.path}: line {lines[extra][0]} {_TOO_LONG}")
    return cells.copy(), lines
