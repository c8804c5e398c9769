"""Tables and tiers with a row for each segment: its rating, its features or its speaker."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from framescore.errors import InputError, listing
from framescore.names import stem_and_suffix
from framescore.registry import is_label_role
from framescore.role_files import Layout, RoleFile
from framescore.tables import intervals
from framescore.tables.clock import time_columns
from framescore.tables.columns import PERSON_NAMES, bare_name, choose_columns
from framescore.tables.dialect import sniff
from framescore.tables.intervals import Tier
from framescore.tables.reading import join_blocks
from framescore.tables.signals import EDF_READERS, one_person, open_blocks
from framescore.tables.table import Table

TIER_SUFFIXES = (".textgrid", ".eaf")
_SILENCES = ("", "silent", "silence", "sil", "sp", "pause")
_VALUE_NAMES = ("value", "rating", "category", "label", "score", "annotation", "text")


def read_tier(file: RoleFile, usual_names: Sequence[str]) -> Tier:
    """The intervals of one tier that have a text."""
    if stem_and_suffix(file.path)[1] == ".eaf":
        return _without_silences(intervals.read_elan_tier(file, usual_names))
    from framescore.tables import textgrid  # its library is slow to import

    return _without_silences(_as_tier(textgrid.read_tier(file, usual_names)))


def _as_tier(rows: Sequence[tuple[float, float, str]]) -> Tier:
    return np.reshape([row[:2] for row in rows], (-1, 2)), [row[2].strip() for row in rows]


def _without_silences(tier: Tier) -> Tier:
    kept = [text.lower() not in _SILENCES for text in tier[1]]
    return tier[0][np.array(kept, bool)], [t for t, keep in zip(tier[1], kept, strict=True) if keep]


def read_segment_rows(file: RoleFile) -> tuple[Table, np.ndarray, RoleFile] | None:
    """One person's rows, their edges, and the file to choose columns by. None for a signal."""
    is_timed = file.layout.time_column is not None or file.layout.rate_hz
    if file.samples is not None or file.path.suffix.lower() in EDF_READERS:
        return None
    if is_timed and not file.layout_is_hint:
        return None
    head = sniff(file.path, file.layout.header)
    if not (intervals.edge_columns(head) if head.has_header else len(head.order) == 3):
        return None
    blocks, file = one_person(*open_blocks(file))
    table = _with_names(join_blocks(blocks), file)
    if not (columns := intervals.edge_columns(table)):
        return None
    clocks = time_columns(table)
    if any(not intervals.is_edge(name) or name == "time" for name in clocks):
        return None
    edges = intervals.table_edges(table, file, *columns)
    # Windows that slide along a clock are frames.
    return None if clocks and 0 < even_step(edges) <= 1 else (table, edges, file)


def _with_names(table: Table, file: RoleFile) -> Table:
    """Name three columns with no header ``start end value``, if they are like Audacity's labels."""
    is_number = [table.is_numeric(name) for name in table.order]
    if table.has_header or file.layout.columns or is_number[:2] != [True, True]:
        return table
    starts, ends = (table.numbers(name) for name in table.order[:2])
    if is_number[2] and not ((starts < ends).all() and (ends[:-1] <= starts[1:]).all()):
        return table
    names = dict(zip(table.order, ("start", "end", "value"), strict=True))
    cells = table.cells.rename(columns=names)
    return replace(table, cells=cells, order=(*names.values(),), has_header=True)


def even_step(edges: np.ndarray) -> float:
    """The seconds between the starts of three or more rows, if they are even; else 0."""
    steps = np.diff(edges[:, 0])
    return float(steps.mean()) if len(steps) > 1 and np.ptp(steps) < 0.05 * steps.mean() else 0


def value_columns(table: Table, file: RoleFile) -> list[str]:
    """The numeric columns of a table of segments, but for their edges."""
    names = choose_columns(table, file, one_channel=False)
    if not (names := [name for name in names if not intervals.is_edge(name)]):
        raise InputError(f"{file.path}: it has segments, but no numbers for them. Add a column.")
    return names


def label_column(table: Table, file: RoleFile) -> str:
    """The one column of a table of segments that holds this role's numbers or words."""
    if file.named_columns:
        return table.require(file.named_columns[0])
    others = [
        n for n in table.cells if not intervals.is_edge(n) and bare_name(n) not in PERSON_NAMES
    ]
    own = intervals.column_like(table.order, (file.role.replace("_", ""), *_VALUE_NAMES))
    if not own and (len(others) != 1 or is_label_role(others[0])):
        raise InputError(
            f"{file.path}: expected one column of {file.role}, and found "
            f"{listing(others) or 'none'}. Name one {file.key_remedy}."
        )
    return own or others[0]


def read_turns(file: RoleFile) -> dict[str, dict[str, np.ndarray]]:
    """Segments ``(segments, 2)`` by recording and then by speaker; "" where a file names none."""
    rows: dict[str, dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for recording, speaker, *edges in _turn_rows(file):
        rows[recording][speaker].append(edges)
    return {name: {who: np.array(e) for who, e in some.items()} for name, some in rows.items()}


def _turn_rows(file: RoleFile) -> list[tuple]:
    """The recording, speaker, start and end of each turn."""
    suffix = stem_and_suffix(file.path)[1]
    if suffix == ".rttm":
        return list(intervals.read_rttm(file))
    if suffix == ".eaf":  # an annotation with no text yet is a turn
        tiers = {n: (e, [t or n for t in ts]) for n, (e, ts) in intervals.read_elan(file).items()}
    elif suffix == ".textgrid":
        from framescore.tables import textgrid  # as above

        tiers = {name: _as_tier(rows) for name, rows in textgrid.read_tiers(file)}
    else:
        return _table_turns(file)
    rows = []
    for name, tier in tiers.items():
        if file.key in (None, name.strip()):
            names_people = re.fullmatch(r"speakers?|diari[sz]ation|who", name.strip().lower())
            for edges, text in zip(*_without_silences(tier), strict=True):
                if edges[0] < edges[1]:
                    rows.append(("", text if names_people else name.strip(), *edges))
    if file.key and not rows:
        raise InputError(f"{file.path}: no tier {file.key!r} with turns. It has {listing(tiers)}.")
    return rows


def _table_turns(file: RoleFile) -> list[tuple]:
    table = join_blocks(open_blocks(replace(file, layout=Layout()))[0])
    table = _with_names(table, file) if len(table.order) == 3 else table
    if not (columns := intervals.edge_columns(table)):
        raise InputError(
            f"{file.path}: expected `start` and `end` columns, RTTM, TextGrid or ELAN, and found "
            f"{listing(table.order)}."
        )
    edges = intervals.table_edges(table, file, *columns, has_options=False)
    people = ("speaker", "speakerid", "subject", "person", "participant", "tier")
    recordings, speakers = (
        table.column(name).fillna("").astype(str) if name else [""] * len(edges)
        for name in (
            intervals.column_like(table.order, s) for s in (intervals.RECORDING_NAMES, people)
        )
    )
    return list(zip(recordings, speakers, *edges.T, strict=True))
