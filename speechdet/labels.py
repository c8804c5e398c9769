"""Speaking labels: intervals or one value a frame, and what they mean for a span of time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd

from framescore.errors import InputError
from framescore.names import stem_and_suffix
from framescore.predictors.target import Target
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.resample import span_mean
from framescore.role_files import RoleFile
from framescore.stream import Grid, Stream, Timed, fraction, hull
from framescore.tables.clock import Clock, find_clock
from framescore.tables.columns import choose_columns
from framescore.tables.reading import join_blocks
from framescore.tables.signals import one_person, open_blocks, place_rows
from framescore.tables.table import Table, column_name
from speechdet import intervals
from speechdet.label_values import NAME, categories, needs_choice, speaking_values

TURN_READERS = {
    ".rttm": intervals.rttm_turns,
    ".textgrid": intervals.textgrid_turns,
    ".eaf": intervals.elan_turns,
}


@dataclass(frozen=True)
class SpeakingLabels(Source):
    """The share of each frame that is speech. Outside a list of intervals, nobody speaks."""

    roles = ("labels",)
    version = 4

    def read(self, recording: Recording) -> Iterator[Stream]:
        file = recording.files["labels"]
        yield TURN_READERS.get(stem_and_suffix(file.path)[1], _read_table)(file)


def _read_table(file: RoleFile) -> Stream:
    blocks, file = open_blocks(file)
    table = join_blocks(blocks)
    if (turns := intervals.table_turns(table, file)) is not None:
        return turns
    blocks, file = one_person(iter([table]), file)
    clock = find_clock(table := next(blocks), file)
    if clock:
        table, file = _one_row_a_moment(table, file, clock)
    (name,) = choose_columns(table, file, one_channel=True, clock=clock)
    values = speaking_values(table, file, name)[:, None]
    return place_rows(table, file, values, (NAME,))


def _one_row_a_moment(table: Table, file: RoleFile, clock: Clock) -> tuple[Table, RoleFile]:
    """Where a column of any name tells apart the rows that share a time, the key's rows."""
    moments = pd.Series(clock.read(table))
    for name in table.cells if moments.duplicated().mean() > 0.25 else ():
        cells = table.words(name)
        is_unique = not pd.DataFrame({"time": moments, "who": cells}).duplicated().any()
        if is_unique and (names := categories(file, cells, may_be_words=True)):
            if (key := column_name(file.key or "")) not in names:
                raise needs_choice(file, f"column {name!r}", names)
            theirs = replace(table, cells=table.cells.drop(columns=name)).rows(cells == key)
            return theirs, replace(file, key=None)
    return table, file


class Speaking(Target):
    """A span of time is speaking when at least half of it is.

    Args:
        span_seconds: The length of time that one score speaks for.
        hop_seconds: The time from one score to the next.
    """

    names = (NAME,)
    metric = "auc"

    def __init__(self, span_seconds: float = 1.0, hop_seconds: float = 1.0) -> None:
        if min(span_seconds, hop_seconds) <= 0:
            raise InputError("`span_seconds` and `hop_seconds` must be above 0.")
        self.span, self.hop = fraction(span_seconds), fraction(hop_seconds)
        self.sources = {NAME: SpeakingLabels()}

    def joined(self, other: "Speaking") -> "Speaking":
        return min(self, other, key=lambda target: (target.hop, target.span))

    def write_turns(
        self,
        path: Path,
        scores: Mapping[str, Stream | None],
        threshold: float,
        media: Sequence[RoleFile],
    ) -> None:
        from speechdet.turns import write_turns  # its libraries are needed nowhere else

        write_turns(path, scores, threshold, media)

    def grid(self, signal: Timed, hop: Fraction | None = None) -> Grid:
        """Score times within a signal: the middles of whole hops, so 0.5 s, 1.5 s and so on."""
        hop = hop or self.hop
        return Grid.within(signal.extent, 1 / hop, phase=hop / 2)

    def on(self, labels: Stream, like: Timed) -> Stream:
        share = span_mean(labels, like, self.span)
        values = np.where(np.isnan(share), np.nan, share >= 0.5 - 1e-6)
        return Stream(values, like.rate, like.start, self.names)

    def pair(self, scores: Stream | None, labels: Stream) -> Stream:
        whole = hull([labels] if scores is None else [scores, labels])
        grid = Grid.within(whole, 1 / self.hop, self.hop / 2)
        values = np.full((len(grid), 2), np.nan)
        values[:, 1:] = self.on(labels, grid).values
        if scores is not None and len(scores):
            nearest = np.floor(grid.positions_in(scores) + 0.5).astype(np.int64)
            scored = (nearest >= 0) & (nearest < len(scores))
            values[scored, 0] = scores.values[nearest[scored], 0]
        return Stream(values, grid.rate, grid.start, ("score", "label"))
