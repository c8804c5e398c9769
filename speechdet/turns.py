"""Speaking turns from scores, in the formats that annotation tools open."""

import mimetypes
import os
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
from praatio.textgrid import IntervalTier, Textgrid
from pympi import Eaf

from framescore.errors import InputError
from framescore.files import atomic
from framescore.role_files import RoleFile
from framescore.stream import Stream, hull, stretches
from speechdet.label_values import NAME


def find_turns(scores: Stream, threshold: float) -> np.ndarray:
    """Each run of scores above the threshold as start and end, ``(turns, 2)``. A gap ends one."""
    edges = stretches(scores.values[:, 0] > threshold)
    return (float(scores.extent[0]) + edges / float(scores.rate)).round(6)


def write_turns(
    path: Path,
    scores: Mapping[str, Stream | None],
    threshold: float,
    media: Sequence[RoleFile] = (),
) -> None:
    """Write each person's turns as the tier of that name."""
    tiers = {
        name: find_turns(own, threshold) if own else np.empty((0, 2))
        for name, own in scores.items()
    }
    scored = [own for own in scores.values() if own]
    write_tiers(path, tiers, hull(scored) if scored else (0, 1), media)


def write_tiers(
    path: Path,
    tiers: Mapping[str, np.ndarray],
    extent: tuple[Fraction | float, Fraction | float],
    media: Sequence[RoleFile] = (),
) -> None:
    """Write ``.csv``, ``.rttm``, ``.TextGrid`` or ``.eaf``, as the path's suffix says.

    Args:
        tiers: Each person's turns by name, as start and end in seconds, ``(turns, 2)``.
        extent: Where the recording begins and ends.
        media: The sound and video that ELAN is to open with it.
    """
    rows = sorted((a, b, name) for name, turns in tiers.items() for a, b in turns.tolist())
    with atomic(path) as temporary:
        if path.suffix == ".csv":
            table = pd.DataFrame(rows, columns=["start", "end", "speaker"])
            (table if len(tiers) > 1 else table[["start", "end"]]).to_csv(temporary, index=False)
        elif path.suffix == ".rttm":
            temporary.write_text("".join(_rttm_line(path.stem, *row) for row in rows), "utf-8")
        elif path.suffix == ".TextGrid":
            _textgrid(tiers, extent).save(str(temporary), "long_textgrid", includeBlankSpaces=True)
        else:
            _elan(path, tiers, rows, media).to_file(str(temporary))


def _rttm_line(recording: str, start: float, end: float, tier: str) -> str:
    speaker = _field(recording if tier == NAME else tier)
    times = f"{start:.3f} {end - start:.3f}"
    return f"SPEAKER {_field(recording)} 1 {times} <NA> <NA> {speaker} <NA> <NA>\n"


def _textgrid(tiers: Mapping[str, np.ndarray], extent: Iterable[Fraction | float]) -> Textgrid:
    begin, end = (round(float(edge), 6) for edge in extent)
    grid = Textgrid()
    for name, turns in tiers.items():
        entries = [(a, b, NAME) for a, b in turns.tolist()]
        grid.addTier(IntervalTier(name, entries, min(0.0, begin), end))
    return grid


def _elan(path: Path, tiers: Iterable[str], rows: list[tuple], media: Sequence[RoleFile]) -> Eaf:
    if rows and rows[0][0] < 0:
        raise InputError(f"{path}: ELAN has no times below 0. Choose another format.")
    document = Eaf(author="framescore")
    document.remove_tier("default")
    for name in tiers:
        document.add_tier(name, part=None if name == NAME else name)
    for start, stop, name in rows:
        document.add_annotation(name, round(1000 * start), round(1000 * stop), NAME)
    for file in media:
        _link(document, file, path.parent)
    return document


def _field(name: str) -> str:
    return "_".join(name.split())  # a space would end an RTTM field


def _link(document: Eaf, file: RoleFile, folder: Path) -> None:
    """ELAN can skip the start of a file but not delay it, so one that starts late is left out."""
    if file.offset <= 0:
        path = file.path.resolve()
        document.add_linked_file(
            path.as_uri(),
            "./" + Path(os.path.relpath(path, folder.resolve())).as_posix(),
            mimetypes.guess_type(path)[0] or f"{file.role}/*",
            round(-1000 * file.offset) or None,
        )
