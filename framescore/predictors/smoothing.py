"""Smoothing scores in time."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from framescore.stream import Stream, frames_in


def median_filter(scores: Stream, seconds: Mapping[str, float]) -> Stream:
    """A centred running median of each named channel, over the scores that are present.

    The window is the odd number of frames nearest to its length. Gaps stay gaps.
    """
    values = scores.values.copy()
    for channel, name in enumerate(scores.names):
        width = frames_in(seconds.get(name, 0), scores.rate) | 1
        if width > 1:
            import pandas as pd  # slow to import, and many models do not smooth

            column = pd.Series(values[:, channel])
            smooth = column.rolling(width, center=True, min_periods=1).median()
            values[:, channel] = np.where(column.isna(), np.nan, smooth)
    return replace(scores, values=values)
