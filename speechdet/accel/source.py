"""A table of acceleration, at the model's rate and on a scale that is the same for every device."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from framescore.errors import InputError
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.resample import resample
from framescore.stream import Stream, frames_in
from framescore.tables.signals import read_signal

_MOVEMENT_SECONDS = 3


@dataclass(frozen=True)
class Acceleration(Source):
    """The `accel` table, resampled and standardised over the recording.

    Args:
        rate_hz: The rate that any input is brought to.
        scale: `axis` gives each axis zero mean and unit variance. `joint` subtracts the median,
            which is the usual posture, and divides all axes by the usual size of a movement.
    """

    rate_hz: float = 20.0
    scale: Literal["axis", "joint"] = "joint"

    roles = ("accel",)
    version = 2
    channels_by_position = True

    def read(self, recording: Recording) -> Iterator[Stream]:
        file = recording.files["accel"]
        signal = resample(read_signal(file), self.rate_hz)
        present = signal.values[signal.valid].astype(np.float64)
        if not len(present):
            raise InputError(f"{file.path}: no row has a value in every channel.")
        centre, variance = present.mean(axis=0), present.var(axis=0)
        if self.scale == "joint":
            # Movement alone sets the scale: a change of posture would swamp it.
            length = min(len(present), max(2, frames_in(_MOVEMENT_SECONDS, self.rate_hz)))
            pieces = present[: len(present) // length * length].reshape(-1, length, len(centre))
            centre, variance = np.median(present, axis=0), pieces.var(axis=1).mean()
        values = (signal.values - centre) / np.where(variance > 0, np.sqrt(variance), 1)
        if not variance.any():  # a dead sensor
            values[:] = np.nan
        yield replace(signal, values=values.astype(np.float32))
