"""Speaking turns from scores, in the formats that annotation tools open."""

from pathlib import Path

import numpy as np
from praatio import textgrid
from pympi import Eaf

from framescore.errors import InputError
from framescore.files import atomic
from framescore.stream import Stream, stretches

_TIER = "speaking"


def find_turns(scores: Stream, threshold: float) -> np.ndarray:
    """Each run of scores above the threshold as start and end, ``(turns, 2)``. A gap ends one."""
    edges = stretches(scores.values[:, 0] > threshold)
    return (float(scores.extent[0]) + edges / float(scores.rate)).round(6)


def write_turns(path: Path, scores: Stream | None, threshold: float) -> None:
    """Write ``.csv``, ``.rttm``, ``.TextGrid`` or ``.eaf``, as the path's suffix says."""
    turns = [] if scores is None else find_turns(scores, threshold).tolist()
    begin, end = (0.0, 1.0) if scores is None else map(float, scores.extent)
    with atomic(path) as temporary:
        if path.suffix == ".csv":
            temporary.write_text("start,end\n" + "".join(f"{a},{b}\n" for a, b in turns))
        elif path.suffix == ".rttm":
            name = "_".join(path.stem.split())  # a space would end the field
            line = "SPEAKER {0} 1 {1:.3f} {2:.3f} <NA> <NA> {0} <NA> <NA>\n"
            temporary.write_text("".join(line.format(name, a, b - a) for a, b in turns), "utf-8")
        elif path.suffix == ".TextGrid":
            grid, entries = textgrid.Textgrid(), [(a, b, _TIER) for a, b in turns]
            grid.addTier(textgrid.IntervalTier(_TIER, entries, min(0.0, begin), end))
            grid.save(str(temporary), "long_textgrid", includeBlankSpaces=True)
        else:
            if turns and turns[0][0] < 0:
                raise InputError(f"{path}: ELAN has no times below 0. Choose another format.")
            document = Eaf(author="framescore")
            document.rename_tier("default", _TIER)
            for start, stop in turns:
                document.add_annotation(_TIER, round(1000 * start), round(1000 * stop), _TIER)
            document.to_file(str(temporary))
