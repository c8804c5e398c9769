"""One table with a row for each clip or segment."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from filelock import FileLock

from framescore.evaluation.metrics import Outcome
from framescore.files import PARTIAL_PREFIX, atomic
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
    if table:
        _write(path, pd.DataFrame(table))


def add_scored(path: Path, rows: Sequence[dict], ids: Sequence[str]) -> None:
    """Add rows to a folder's table, in place of any earlier ones of these recordings."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f"{PARTIAL_PREFIX}lock")):  # several runs may share a folder
        tables = [pd.DataFrame(rows)]
        if path.exists():
            earlier = pd.read_csv(path, converters={"id": str, "speaker": str})
            tables.insert(0, earlier[~earlier["id"].isin(ids)])
        _write(path, pd.concat([table for table in tables if len(table)] or tables))


def _write(path: Path, table: pd.DataFrame) -> None:
    with atomic(path) as temporary:
        table.replace([-float("inf"), float("inf")], float("nan")).round(6).to_csv(
            temporary, index=False
        )
