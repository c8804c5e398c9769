"""A table of acceleration, at the model's rate and on a scale that is the same for every device."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from framescore.data.recording import Recording
from framescore.data.source import Source
from framescore.errors import InputError
from framescore.resample import resample
from framescore.stream import Stream
from framescore.tables.signals import read_signal


@dataclass(frozen=True)
class Acceleration(Source):
    """The `accel` table, resampled and standardised over the recording.

    Args:
        rate_hz: The rate that any input is brought to.
        scale: `axis` gives each axis zero mean and unit variance. `joint` subtracts the median,
            which is the usual posture, and divides all axes by one number, which keeps directions.
    """

    rate_hz: float = 20.0
    scale: Literal["axis", "joint"] = "joint"

    roles = ("accel",)
    channels_by_position = True

    def read(self, recording: Recording) -> Iterator[Stream]:
        file = recording.files["accel"]
        signal = resample(read_signal(file), self.rate_hz)
        present = signal.values[signal.valid].astype(np.float64)
        if not len(present):
            raise InputError(f"{file.path}: no row has a value in every channel.")
        variance = present.var(axis=0)
        spread = np.sqrt(variance if self.scale == "axis" else variance.mean())
        centre = present.mean(axis=0) if self.scale == "axis" else np.median(present, axis=0)
        values = (signal.values - centre) / np.where(spread > 0, spread, 1)
        if not variance.any():  # a dead sensor
            values[:] = np.nan
        yield replace(signal, values=values.astype(np.float32))
