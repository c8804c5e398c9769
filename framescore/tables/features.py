"""Tables of features, with a row for each frame or segment, or one row for a whole clip."""

import numpy as np

from framescore.errors import InputError
from framescore.role_files import RoleFile
from framescore.segments import Segments
from framescore.stream import Grid, Stream, fraction
from framescore.tables.reading import read_table
from framescore.tables.segments import even_step, read_segment_rows, value_columns
from framescore.tables.signals import mask_missing, read_signal

_SEGMENT_RATE = fraction(5)
_LONGEST_SECONDS = 7 * 86_400


def read_features(file: RoleFile) -> Stream:
    """The features of each frame, whatever the table's rows are."""
    rows = read_feature_rows(file)
    return rows if isinstance(rows, Stream) else segment_frames(rows, file)


def read_feature_rows(file: RoleFile) -> Stream | Segments:
    """The table's rows. A clip's only row is a segment of one second."""
    if not (found := read_segment_rows(file)):
        try:
            return read_signal(file)
        except InputError:
            if file.samples is not None or len((table := read_table(file.path)).cells) != 1:
                raise
        found = table, np.array([[0.0, 1.0]]), file
    table, edges, file = found
    names = tuple(value_columns(table, file))
    return Segments(mask_missing(table.matrix(names), file), edges, names)


def segment_frames(segments: Segments, file: RoleFile) -> Stream:
    """Segments as frames at 5 Hz, or at their own rate if they are even and closer than that."""
    step = round(even_step(segments.edges), 6)
    if 0 < step < 1 / _SEGMENT_RATE:
        start = fraction(segments.edges[0].mean().round(6))
        return Stream(segments.values, 1 / fraction(step), start, segments.names)
    begin, end = map(fraction, segments.extent)
    if end - begin > _LONGEST_SECONDS:
        raise InputError(
            f"{file.path}: its segments span {segments.extent_text}, over the limit of a week. "
            f"Correct their times, or set {file.option('time_unit')}."
        )
    extent = begin, max(end, begin + 1 / _SEGMENT_RATE)
    return segments.on(Grid.within(extent, _SEGMENT_RATE, 1 / (2 * _SEGMENT_RATE)))
