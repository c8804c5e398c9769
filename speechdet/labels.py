"""Speaking labels: intervals or one value a frame, and what they mean for a span of time."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from framescore.data.clock import check_span, read_seconds, stem_and_unit
from framescore.data.recording import Recording, RoleFile
from framescore.data.signals import choose_columns, open_table, place_rows
from framescore.data.source import Source
from framescore.data.tables import Table, column_name
from framescore.errors import InputError, listing
from framescore.models.target import Target
from framescore.resample import span_mean
from framescore.stream import Grid, Stream, Timed, fraction

NAME = "speaking"
_RASTER_HZ = 100
_STARTS, _ENDS = ("start", "starttime", "begin", "begintime"), ("end", "endtime", "stop")
_SPEAKERS = ("speaker", "subject", "person", "participant", "tier")


@dataclass(frozen=True)
class SpeakingLabels(Source):
    """The share of each frame that is speech. Outside a list of intervals, nobody speaks."""

    roles = ("labels",)

    def read(self, recording: Recording) -> Iterator[Stream]:
        table, file = open_table(recording.files["labels"])
        start, end = _column_like(table, _STARTS), _column_like(table, _ENDS)
        if start and end:
            yield rasterise(file, _intervals(table, file, start, end))
        else:
            (name,) = choose_columns(table, file, one_channel=True)
            values = _speaking(table, file, name)[:, None].astype(np.float32)
            # Without times, row i speaks for all of frame i, which begins at i / rate.
            yield place_rows(table, file, values, (NAME,), first_row_centre=Fraction(1, 2))


def _column_like(table: Table, stems: tuple[str, ...]) -> str | None:
    return next((name for name in table.order if stem_and_unit(name)[0] in stems), None)


def _intervals(table: Table, file: RoleFile, start: str, end: str) -> np.ndarray:
    """This person's ``(intervals, 2)`` in seconds."""
    edges = np.stack([read_seconds(table, n, file.layout.time_unit) for n in (start, end)], axis=1)
    if len(bad := np.flatnonzero(~(edges[:, 0] <= edges[:, 1]))):
        raise InputError(
            f"{file.path}: row {table.cells.index[bad[0]] + 1} lacks a start or an end, or ends "
            "before it starts. Correct or delete it."
        )
    keep = np.ones(len(edges), bool)
    if speaker := _column_like(table, _SPEAKERS):
        people = table.column(speaker).astype("string").str.strip().str.removesuffix(".0")
        key = file.key.lstrip("0") or "0" if file.key and table.is_numeric(speaker) else file.key
        if (people == key).any() if key else people.nunique() <= 1:
            keep = (people == key).fillna(False).to_numpy(bool) if key else keep
        else:
            raise InputError(
                f"{file.path}: it lists the turns of {listing(people.dropna().unique())}. "
                "Name one of them in the manifest's `labels_key` column."
            )
    elif file.key:
        raise InputError(f"{file.path}: no `speaker` column in which to find {file.key!r}.")
    state = _column_like(table, (NAME, "label", "labels"))
    state = table.require(file.layout.columns[0]) if file.layout.columns else state
    if state and (file.layout.speaking or table.column(state).nunique() > 1 or state == NAME):
        keep = keep & (_speaking(table, file, state) == 1)
    return edges[keep]


def _speaking(table: Table, file: RoleFile, name: str) -> np.ndarray:
    """A label column as 1, 0 or NaN."""
    layout = file.layout
    if table.is_numeric(name):
        cells = table.numbers(name)
        unknown = np.isnan(cells)
    else:
        cells = table.column(name).fillna("").astype(str).map(column_name).to_numpy(object)
        unknown = cells == ""

    def among(values: list) -> np.ndarray:
        wanted = [column_name(value) if isinstance(value, str) else value for value in values]
        return np.logical_or.reduce([cells == value for value in wanted], initial=False)

    unknown |= among(layout.missing or [])
    speaks = among(layout.speaking or [1, "true", "yes", NAME])
    if not layout.speaking and (other := ~(speaks | unknown | among([0, "false", "no"]))).any():
        raise InputError(
            f"{file.path}: column {name!r} holds {listing(np.unique(cells[other]), 6)}, but labels "
            "are 0 or 1. List the values that mean speaking in `data.tables.labels.speaking`."
        )
    return np.where(unknown, np.nan, speaks)


def rasterise(file: RoleFile, intervals: np.ndarray) -> Stream:
    """The share of every 10 ms that ``(intervals, 2)`` cover. They may overlap, in any order."""
    if not len(intervals):
        return Stream(np.zeros((0, 1), np.float32), Fraction(_RASTER_HZ), names=(NAME,), outside=0)
    check_span(file.path, intervals.min(), intervals.max())
    first = int(np.floor(intervals.min() * _RASTER_HZ))
    starts, ends = np.round(intervals[intervals[:, 0].argsort()] * _RASTER_HZ - first, 4).T
    ends = np.maximum.accumulate(ends)
    starts = np.maximum(starts, np.concatenate([[0], ends[:-1]]))
    spoken = np.concatenate([[0], np.cumsum(ends - starts)])
    so_far = np.interp(
        np.arange(int(ends[-1]) + 2),
        np.stack([starts, ends], axis=1).ravel(),
        np.stack([spoken[:-1], spoken[1:]], axis=1).ravel(),
    )
    shares = np.diff(so_far)[:, None].astype(np.float32)
    start = Fraction(2 * first + 1, 2 * _RASTER_HZ)
    return Stream(shares, Fraction(_RASTER_HZ), start, (NAME,), outside=0)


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

    def write_turns(self, path: Path, scores: Stream | None, threshold: float) -> None:
        from speechdet.turns import write_turns  # its libraries are needed nowhere else

        write_turns(path, scores, threshold)

    def grid(self, signal: Timed, hop: Fraction | None = None) -> Grid:
        """Score times within a signal: the middles of whole hops, so 0.5 s, 1.5 s and so on."""
        hop = hop or self.hop
        return Grid.within(signal.extent, 1 / hop, phase=hop / 2)

    def on(self, labels: Stream, like: Timed) -> Stream:
        share = span_mean(labels, like, self.span)
        values = np.where(np.isnan(share), np.nan, share >= 0.5 - 1e-6)
        return Stream(values, like.rate, like.start, self.names)

    def pair(self, scores: Stream | None, labels: Stream) -> Stream:
        extents = [part.extent for part in (scores, labels) if part is not None and len(part)]
        whole = (min(e[0] for e in extents), max(e[1] for e in extents)) if extents else (0, 0)
        grid = Grid.within(whole, 1 / self.hop, self.hop / 2)  # type: ignore[arg-type]
        values = np.full((len(grid), 2), np.nan)
        values[:, 1:] = self.on(labels, grid).values
        if scores is not None and len(scores):
            nearest = np.floor(grid.positions_in(scores) + 0.5).astype(np.int64)
            scored = (nearest >= 0) & (nearest < len(scores))
            values[scored, 0] = scores.values[nearest[scored], 0]
        return Stream(values, grid.rate, grid.start, ("score", "label"))
