"""How `check` reads speaking labels."""

import numpy as np

from framescore.checks.readers import clock_facts
from framescore.checks.reading import Look, Reading
from speechdet.labels import SpeakingLabels

_NO_TABLES = (".textgrid", ".eaf", ".rttm")


def labels(look: Look) -> Reading:
    stream = look.load(SpeakingLabels())
    reading = Reading(stream, activity=stream)
    has_rows = np.isnan(stream.outside) and look.file.path.suffix.lower() not in _NO_TABLES
    return clock_facts(look.file, reading) if has_rows else reading
