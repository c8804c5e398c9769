"""What the lines above the rows state, and the devices whose files need more knowledge."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import chain

from framescore.errors import InputError
from framescore.tables.table import Table

SEWA_COLUMNS = ("name", "timestamp", "arousal", "valence", "liking")
_AVA_COLUMNS = ("video", "time", "x1", "y1", "x2", "y2", "label", "id")
_RATE = (  # a word for the sampling rate, and then a number that is not in seconds
    r"(?m)(?:(?:sampl\w*|output|update|measurement|data)[ _]?(?:rate|freq\w*)|^\W*(?:rate|fs)\b"
    r"|abtastrate|ausgabegeschw\w*|date format.* at )"
    r"(?:\W|hz)*(\d++(?:[.,]\d++)?+) ?+(?!m?s\b|m?sec)(khz)?"
)
_DATE = r'(?:start[ _]?(?:date|time)|recording on|"date")\W+(\d{1,4}[-./]\d\d?[-./]\d{1,4})'
_TIME = r"(\d\d?:\d\d?:\d\d?)(?:[.,:_](\d+))?(z|[-+]\d\d:?\d\d)?"


def _opensignals(table: Table, text: str) -> Table:
    """Each device lists its columns, and the sensors of the last of them."""
    lists = (re.findall(rf'"{key}": *\[(.*?)\]', text) for key in ("column", "sensor"))
    names, sensors = ([each.replace('"', "").split(",") for each in found] for found in lists)
    units = ([""] * (len(n) - len(s)) + s for n, s in zip(names, sensors, strict=False))
    return replace(table, order=(*chain(*names),) or table.order, units=(*chain(*units),))


def _biopac(table: Table, text: str) -> Table:
    """Two lines for each channel, its name and unit, and below the header a count of samples."""
    step, rest = re.findall(r"(?s)([\d.,]+) msec/sample\s+\d+ channels?\W*\n(.*)", text)[0]
    units, has_time = re.findall(r"(.*\n.*)\n", rest), not table.order[0].startswith("CH")
    # A count with no word beside it would pass for a row of data.
    skipped = table.skipped_lines + (not has_time and "samples" not in rest)
    return replace(
        table,
        units=("", *units) if has_time else tuple(units),
        skipped_lines=skipped,
        rate_hz=1000 / float(step.replace(",", ".")),
    )


def _empatica(table: Table, text: str) -> Table:
    """An E4's first row is the start, and its second the rate."""
    start, rate = (line.split(",")[0] for line in text.split("\n")[:2])
    return replace(table, skipped_lines=2, start=start, rate_hz=float(rate))


def _actigraph_counts(table: Table, text: str) -> Table:
    if table.has_header:
        return replace(table, rate_hz=None)
    raise InputError(f"{table.path}: ActiGraph counts by epoch, not samples. Export RAW as CSV.")


def _with_names(*order: str) -> Callable[[Table, str], Table]:
    """For a format whose columns are known, and that may come with no header."""
    return lambda table, _: table if table.has_header else replace(table, order=order)


_DEVICES = {  # by a pattern in the first lines
    r"\A# opensignals": _opensignals,
    r"^(0[.,]0*)?[1-9]\d*([.,]\d+)? msec/sample\s+\d+ channels?\W*\n": _biopac,
    r"\A(\d{10}(\.\d+)?|[-\d]{10} [:\d]{8}(\.\d+)?)(, ?\1)*\n(1|4|32|64)(\.0+)?[,\n]": _empatica,
    r"^epoch period \(hh:mm:ss\) (?!00:00:00)": _actigraph_counts,
    r"\A[^,\n]+(,[\d.]+){5},(not_)?speaking\w*,[^,\n]+$": _with_names(*_AVA_COLUMNS),
    r"\A'?\w*[a-z]{2}_\d+'?([;,] ?[-\d.e]+){4}$": _with_names(*SEWA_COLUMNS),
}


def with_preamble(table: Table, lines: list[str]) -> Table:
    """Add the rate, the start and the order of dates from a file's first lines."""
    above = "\n".join(lines[: table.skipped_lines]).lower()
    if rate := re.search(_RATE, above):
        table = replace(table, rate_hz=float(rate[1].replace(",", ".")) * (1000 if rate[2] else 1))
    if order := re.search(r"date format ([dm])", above):
        table = replace(table, day_first=order[1] == "d")
    date = re.search(_DATE, above)
    if date and (time := re.search(rf'(?:start[ _]?time|"time"|{date[1]})[\W_t]+{_TIME}', above)):
        table = replace(table, start=f"{date[1]} {time[1]}.{time[2] or 0}{time[3] or ''}".upper())
    text = "\n".join(lines[: table.skipped_lines + 3]).lower()
    for pattern, adapt in _DEVICES.items():
        if re.search(pattern, text, re.MULTILINE):
            return adapt(table, text)
    return table
