"""Rows of delimited text to arrays, in one pass over blocks of the file on every core."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numba import int64, njit, uint32, uint64

from framescore.tables.dialect import BLANKS, Dialect
from framescore.threads import thread_count

SINGLE, DOUBLE, TEXT = range(3)  # how a column is kept: float32, float64 or as written
ROW, BLANK, SKIPPED, EMPTY, SHORT, LONG, UNCLOSED = range(7)  # what a line turns out to be

_BLOCK_BYTES = 2**20
_SPARE_BYTES = 2**16  # for the rest of a block's last line
_POWERS = np.outer(10.0 ** np.arange(309), [1, -1])  # a looked-up sign needs no branch
_LEAST_WITH_DIGITS = np.array([0, 0, *10 ** np.arange(1, 18), -(2**63)])
_BLANK_CODES = np.array([int.from_bytes(word.encode()) for word in BLANKS])
_LF, _CR, _SPACE, _TAB, _ZERO, _MINUS, _PLUS, _E, _HASH, _PERCENT, _TICK = b"\n\r \t0-+e#%`"
_LOWER_CASE = 0x20

# The loops allocate nothing, and counting references to their arrays would double their time.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_compiled = njit(cache=True, nogil=True, **_OPTIONS)
_inlined = njit(forceinline=True, **_OPTIONS)


class Block(NamedTuple):
    """Consecutive rows.

    Attributes:
        singles: ``(rows, SINGLE columns)``, NaN where blank.
        doubles: ``(rows, DOUBLE columns)``, likewise.
        texts: The cells of the TEXT columns, row after row.
        lines: What each line was. Only a ROW gives a row.
        blanks: For each column, how many of its cells are blank.
        wordy: For each column, whether it must be read again as TEXT.
    """

    singles: np.ndarray
    doubles: np.ndarray
    texts: pa.Array
    lines: np.ndarray
    blanks: np.ndarray
    wordy: np.ndarray


class Pile:
    """Blocks of rows in one array, which is sized from the first so that it is seldom copied."""

    def __init__(self, file_bytes: int) -> None:
        self.expected_blocks = 1 + 1.1 * file_bytes / _BLOCK_BYTES
        self.values, self.rows = np.empty(0), 0

    def add(self, block: np.ndarray) -> None:
        stop = self.rows + len(block)
        if stop > len(self.values):  # room that is never written to takes no memory
            room = 2 * stop if self.rows else int(stop * self.expected_blocks)
            values = np.empty((room, block.shape[1]), block.dtype)
            values[: self.rows] = self.values[: self.rows].reshape(self.rows, block.shape[1])
            self.values = values
        if len(block):
            self.values[self.rows : stop] = block
        self.rows = stop


def read_blocks(file: IO[bytes], dialect: Dialect, kinds: np.ndarray) -> Iterator[Block]:
    """Parse the rest of a file, holding only a few blocks of it at a time."""
    threads = thread_count()
    spare: list[Any] = []  # fresh memory for each block would take a tenth of the time

    def oldest() -> Block:
        text, parsing = pending.popleft()
        block = parsing.result()
        spare.append(text.obj)
        return block

    with ThreadPoolExecutor(threads) as pool:
        pending: deque[tuple[memoryview, Future[Block]]] = deque()
        for text in _whole_rows(file, dialect.quote.encode(), spare):
            pending.append((text, pool.submit(parse_block, text, dialect, kinds)))
            if len(pending) > threads + 1:
                yield oldest()
        while pending:
            yield oldest()


def _whole_rows(file: Any, quote: bytes, spare: list[bytearray]) -> Iterator[memoryview]:
    """Blocks that end in a line feed, each read straight into the memory that is parsed."""
    while True:
        text = spare.pop() if spare else bytearray(_BLOCK_BYTES + _SPARE_BYTES)
        size = file.readinto(memoryview(text)[:_BLOCK_BYTES])
        if not size:
            return
        rest = file.readline()
        quotes = rest.count(quote) + (text.find(quote, 0, size) >= 0 and text.count(quote, 0, size))
        for _ in range(100 * (quotes % 2)):  # a quoted cell may go on over a line break
            rest += (line := file.readline())
            if line.count(quote) % 2:
                break
        if not (rest or text[size - 1 : size]).endswith(b"\n"):
            rest += b"\n"
        if size + len(rest) > len(text):
            text = text[:size] + rest
        text[size : size + len(rest)] = rest
        yield memoryview(text)[: size + len(rest)]


def parse_block(text: memoryview, dialect: Dialect, kinds: np.ndarray) -> Block:
    """Parse whole rows. ``kinds`` holds SINGLE, DOUBLE or TEXT for each column."""
    data = np.frombuffer(text, np.uint8)
    if data.max() > 127:
        data = np.frombuffer(bytearray(str(text, "utf-8", "replace"), "utf-8"), np.uint8)
    line_count, width = _count_line_ends(data), len(kinds)
    rows = min(line_count, len(data) // dialect.least_cells) + 1
    single, double, worded = (np.flatnonzero(kinds == kind) for kind in (SINGLE, DOUBLE, TEXT))
    out = _Output(
        single_columns=single.astype(np.uint32),
        double_columns=double.astype(np.uint32),
        text_columns=np.append(worded, width),
        singles=np.empty((rows, len(single)), np.float32),
        doubles=np.empty((rows, len(double)), np.float64),
        letters=np.empty(len(data), np.uint8),
        ends=np.zeros(rows * len(worded) + 1, np.int64),
        lines=np.empty(line_count, np.uint8),
        blanks=np.zeros(width, np.int64),
        wordy=np.zeros(width, bool),
        values=np.empty(width),
        odd=np.empty((width, 2), np.int64),
    )
    marks = ord(dialect.separator), ord(dialect.decimal), ord(dialect.quote)
    rows, line_count = _parse(data, marks, dialect.least_cells, out)
    ends = out.ends[: rows * len(worded) + 1]
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(out.letters[: ends[-1]].copy())]
    texts = pa.Array.from_buffers(pa.large_string(), len(ends) - 1, buffers)
    numbers = out.singles[:rows], out.doubles[:rows]
    return Block(*numbers, texts, out.lines[:line_count], out.blanks, out.wordy)


class _Output(NamedTuple):
    """The parts of a Block while they are filled."""

    single_columns: np.ndarray
    double_columns: np.ndarray
    text_columns: np.ndarray  # and then the width
    singles: np.ndarray
    doubles: np.ndarray
    letters: np.ndarray  # every text cell's bytes,
    ends: np.ndarray  # and where each stops
    lines: np.ndarray
    blanks: np.ndarray
    wordy: np.ndarray
    values: np.ndarray  # the current line's numbers,
    odd: np.ndarray  # and its other cells as (column, is it words)


@_compiled
def _count_line_ends(data: np.ndarray) -> int:
    """At least as many as there are lines."""
    count = uint32(0)
    for at in range(len(data)):
        count = uint32(count + (data[at] <= _CR) * (data[at] >= _LF))
    return int(count)


# The data ends in a line feed, which stops every loop below, so none checks its bounds. Indices are
# cast to unsigned, which spares the test for counting from the end.


@_inlined
def _digits(data: np.ndarray, at: int, total: int) -> tuple[int, int]:
    while _ZERO <= data[uint64(at)] <= _ZERO + 9:
        total = total * 10 + (int64(data[uint64(at)]) - _ZERO)
        at += 1
    return at, total


@_inlined
def _number(data: np.ndarray, at: int, decimal: int) -> tuple[int, float]:
    """Where the number at ``at`` ends, and its value: NaN if there is none, or it is like 007."""
    negative = data[uint64(at)] == _MINUS
    begin = at + (negative | (data[uint64(at)] == _PLUS))
    point, whole = _digits(data, begin, int64(0))
    at, power = point, 0
    if data[uint64(point)] == decimal:
        at, whole = _digits(data, point + 1, whole)
        power = point + 1 - at
    count, value = point - begin - power, float(whole)
    if count == 0 or (at == point and whole < _LEAST_WITH_DIGITS[uint64(min(count, 19))]):
        return at, np.nan
    if count > 18:  # too many digits for an integer
        value = 0.0
        for place in range(begin, at):
            if place != point:
                value = value * 10 + (data[place] - _ZERO)
    if data[uint64(at)] | _LOWER_CASE == _E:
        sign = data[uint64(at + 1)]
        begin = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
        at, exponent = _digits(data, begin, int64(0))
        if not 0 < at - begin < 4:
            return at, np.nan
        power += -exponent if sign == _MINUS else exponent
    scale = _POWERS[uint64(min(abs(power), 308)), uint64(negative)]
    return at, value / scale if power <= 0 else value * scale


@_compiled
def _copy_cell(
    data: np.ndarray, at: int, separator: int, quote: int, letters: np.ndarray, size: int
) -> tuple[int, int]:
    """Append a cell without its padding and quotes. Returns where it ends and the new size.

    The size is -1 if a quote is left open.
    """
    begin = size
    while data[at] != separator and (data[at] == _SPACE or data[at] == _TAB):
        at += 1
    broken = False
    if data[at] == quote:
        at += 1
        while at < len(data) - 1 and (data[at] != quote or data[at + 1] == quote):
            broken |= data[at] == _LF
            letters[size] = data[at]
            size += 1
            at += 1 + (data[at] == quote)
        if data[at] != quote:
            return at, -1
        at += 1
    while data[at] != separator and data[at] != _LF and data[at] != _CR:
        if broken:  # two stray quotes have swallowed the rows between them
            return at, -1
        letters[size] = data[at]
        size += 1
        at += 1
    while size > begin and letters[size - 1] <= _SPACE:
        size -= 1
    return at, size


@_compiled
def _unusual_number(letters: np.ndarray, begin: int, end: int, decimal: int) -> tuple[float, bool]:
    """The value of a cell that was padded, quoted or no number, and whether it is words."""
    letters[end] = _LF
    at, value = _number(letters, begin, decimal)
    if at == end and value == value:
        return value, False
    code = 0
    for place in range(begin, min(end, begin + 7)):
        code = code << 8 | letters[place] | _LOWER_CASE
    for blank in _BLANK_CODES:
        if code == blank:
            return np.nan, False
    return np.nan, True


@_inlined
def _plain_cells(
    data: np.ndarray,
    at: int,
    separator: int,
    decimal: int,
    values: np.ndarray,
    column: int,
    stop: int,
) -> tuple[int, int, bool]:
    """Read bare numbers up to column ``stop``: nearly all of the work.

    Returns the next place and column, and whether the line goes on.
    """
    while column < stop:
        while data[uint64(at)] == _SPACE:
            at += 1
        end, value = _number(data, at, decimal)
        mark = data[uint64(end)]
        if value != value or (mark != separator and mark != _LF and mark != _CR):
            break
        values[uint64(column)] = value
        column += 1
        if mark != separator:
            return end, column, False
        at = end + 1
    return at, column, True


@_compiled
def _parse(
    data: np.ndarray, marks: tuple[int, int, int], least_cells: int, out: _Output
) -> tuple[int, int]:
    """Fill ``out``, and count its rows and lines."""
    separator, decimal, quote = marks
    bare_decimal = decimal if decimal != separator else -1
    values, letters, ends, width = out.values, out.letters, out.ends, len(out.values)
    at = row = line = texts_before = int64(0)
    while at < len(data):
        first, state = data[uint64(at)], ROW
        if first in (_PERCENT, _TICK) or (first == _HASH and data[at + 1] == _SPACE):
            state = SKIPPED
            while data[at] != _LF and data[at] != _CR:
                at += 1
        column = texts = odd = empty = absent = int64(0)
        more = state == ROW
        while more or (column < width and state == ROW):
            stop = out.text_columns[uint64(texts)]
            if more:
                at, column, more = _plain_cells(
                    data, at, separator, bare_decimal, values, column, stop
                )
                if not more:
                    continue
            size = ends[texts_before + texts]
            at, filled = _copy_cell(data, at, separator, quote, letters, size)
            if filled < 0:
                out.lines[line] = UNCLOSED
                return int(row), int(line) + 1
            is_wordy, is_blank = False, filled == size
            empty, absent = empty + is_blank, absent + (not more)
            if column >= width:
                state = state if is_blank else LONG
            elif column == stop:
                texts += 1
                ends[texts_before + texts] = filled
            else:
                values[column], is_wordy = _unusual_number(letters, size, filled, decimal)
                is_blank = np.isnan(values[column])
            if column < width and is_blank:
                out.odd[odd, 0], out.odd[odd, 1] = column, is_wordy
                odd += 1
            column += 1
            more = data[at] == separator
            at += more
        if state == ROW and empty == column:
            state = BLANK if column - absent == 1 and first != quote else EMPTY
        elif state == ROW and column - absent < least_cells:
            state = SHORT
        if state == ROW:
            _keep_row(out, row, odd)
            row, texts_before = row + 1, texts_before + texts
        out.lines[uint64(line)] = state
        line += 1
        while data[uint64(at)] == _CR and data[uint64(at + 1)] in (_CR, _LF):
            at += 1
        at += 1
    return int(row), int(line)


@_inlined
def _keep_row(out: _Output, row: int, odd: int) -> None:
    for index in range(len(out.single_columns)):
        out.singles[uint64(row), index] = out.values[out.single_columns[index]]
    for index in range(len(out.double_columns)):
        out.doubles[uint64(row), index] = out.values[out.double_columns[index]]
    for index in range(odd):
        out.blanks[out.odd[index, 0]] += 1
        out.wordy[out.odd[index, 0]] |= out.odd[index, 1] != 0
