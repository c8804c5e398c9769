"""How `check` describes acceleration and speaking labels."""

import numpy as np

from framescore.checks.description import CheckedFile, Description, log_power
from framescore.checks.readers import clock_facts, sensor
from framescore.names import stem_and_suffix
from speechdet.labels import TURN_READERS, SpeakingLabels


def acceleration(checked: CheckedFile) -> Description:
    description = sensor(checked, one_channel=False)
    values = description.stream.values.astype(np.float64)
    jerk = np.square(np.diff(values, axis=0, prepend=values[:1])).sum(axis=1)
    description.activity = log_power(jerk, description.stream)
    return description


def labels(checked: CheckedFile) -> Description:
    stream = checked.load(SpeakingLabels())
    description = Description(stream, activity=stream)
    has_rows = (
        np.isnan(stream.outside) and stem_and_suffix(checked.file.path)[1] not in TURN_READERS
    )
    return clock_facts(checked.file, description) if has_rows else description
