"""One table with a row for each clip or segment."""

import csv
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from framescore.evaluation.metrics import Outcome
from framescore.files import atomic
from framescore.segments import Segments

TABLE_FILE = "segments.csv"


def write_rated(path: Path, outcomes: Sequence[Outcome]) -> None:
    """Each rated clip's or segment's scores beside its ratings. With none, nothing is written."""
    table: list[dict] = []
    for outcome in outcomes:
        who = {key: getattr(outcome.recording, key) for key in ("id", "subject", "fold")}
        rows: dict[tuple, dict] = {}
        for name, pair in outcome.pairs.items():
            repeats = Counter[tuple]()  # of the same edges, as when each rater has a row
            listed = (
                zip(pair.edges.tolist(), pair.values, strict=True)
                if isinstance(pair, Segments)
                else ()
            )
            for (start, end), (score, rating) in listed:
                repeats[start, end] += 1
                row = rows.setdefault(
                    (start, end, repeats[start, end]), who | {"start": start, "end": end}
                )
                row |= {name: score, f"{name}_rating": rating}
        table += rows.values()
    write_rows(path, lambda: table)


def write_rows(path: Path, rows: Callable[[], Iterable[dict]]) -> None:
    """Write rows, if there are any. They are asked for twice, so that they need not be held."""
    if not (columns := list({column: None for row in rows() for column in row})):
        return
    with (
        atomic(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows())


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # a spreadsheet would take these for the start of a formula
        return "'" * value.startswith(("=", "+", "-", "@")) + value
    return round(float(value), 6) if value is not None and math.isfinite(value) else None
