"""The standard eGeMAPS set (Eyben et al., 2016), computed by openSMILE."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from emotion.acoustic.extras import import_extra
from emotion.acoustic.sliding import check_window
from emotion.audio.source import AudioSource, read_audio
from framescore.chunks import with_margins
from framescore.errors import InputError
from framescore.media.sound import probe
from framescore.progress import track
from framescore.recordings.recording import Recording
from framescore.stream import Stream, frames_in, timed_chunks

RATE_HZ = 16_000
SHORTEST_SAMPLES = RATE_HZ // 10  # openSMILE gives NaN for anything under 60 ms
_LARGEST_SAMPLE = 32767 / 32768  # it converts to int16, where 1.0 wraps around


@dataclass(frozen=True)
class EGeMAPS(AudioSource):
    """The 88 eGeMAPSv02 functionals. Needs the `opensmile` extra, which is not for commercial use.

    Args:
        window_seconds: How much sound around each frame they summarise.
        rate_hz: Frames a second. openSMILE analyses each window afresh, so time grows with it.
    """

    window_seconds: float = 3.0
    rate_hz: float = 2.5

    def __post_init__(self) -> None:
        check_window(self.window_seconds)
        if not 0.01 <= self.rate_hz <= 100:
            raise InputError(f"`rate_hz` is {self.rate_hz}, expected 0.01 to 100.")

    def read(self, recording: Recording) -> Iterator[Stream]:
        opensmile, file = import_extra("opensmile"), recording.files["audio"]
        smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel.Functionals)
        hop, reach = round(RATE_HZ / self.rate_hz), frames_in(self.window_seconds / 2, RATE_HZ)
        windows = (
            samples[: kept.start + reach]
            for samples, kept in with_margins(read_audio(file, RATE_HZ), hop, reach)
        )
        count = math.ceil(probe(file.path).seconds * self.rate_hz)
        rows = (_functionals(smile, w) for w in track(windows, f"eGeMAPS of {recording.id}", count))
        return timed_chunks(rows, Fraction(RATE_HZ, hop), Fraction(0), tuple(smile.feature_names))


def _functionals(smile: Any, samples: np.ndarray) -> np.ndarray:
    """``(1, 88)``."""
    padded = np.pad(samples, (0, max(0, SHORTEST_SAMPLES - len(samples))))
    return smile(padded.clip(-1, _LARGEST_SAMPLE), RATE_HZ).reshape(1, -1)
