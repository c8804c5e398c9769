"""The acoustic statistics of the sound so far, for scoring it as it arrives."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from emotion.acoustic.descriptors import Group, describe
from emotion.acoustic.source import RATE, START_SECONDS, AcousticStatistics
from emotion.acoustic.statistics import POOLED_FRAMES, Layout, frame_terms
from emotion.audio.source import AudioSource, Pauses, read_audio
from emotion.audio.speech import PAUSE_NAMES, REACH_STEPS, STEP_SAMPLES, holds_speech
from emotion.features.windows import window_width
from emotion.frontend.kaldi_pitch import low_band_level
from emotion.frontend.voice_activity import speech_frames
from emotion.frontend.waveform import HOP, RATE_HZ, WINDOW, Waveform
from framescore.media.sample_rate import resample_chunks
from framescore.media.sound import probe
from framescore.media.sound_checks import check_rate, check_samples
from framescore.progress import track
from framescore.recordings.feeds import Feed, LiveSource
from framescore.recordings.recording import Recording
from framescore.recordings.source import NO_SPEECH_SECONDS
from framescore.resample import hold_missing
from framescore.stream import Grid, Stream, fraction

STEP_SECONDS = Fraction(1, 5)
# Enough for the pitch track and voice activity to settle, and for most of a syllable.
LOOK_AHEAD_SECONDS = Fraction(1, 4)
# What the descriptors' filters and the pitch tracker hear before a step's first frame.
LEAD_FRAMES = 64
# Speech is told from pauses by the levels of this many frames, which nearly always hold both.
ACTIVITY_FRAMES = 1500
# Running averages fade over this many frames of their own kind, so a silence erases nothing.
MEMORY_FRAMES = 12_000
# What the speech detector needs of the sound before a step.
RECENT_SAMPLES = (2 * REACH_STEPS - 2) * STEP_SAMPLES

_ORIGIN = "The live audio"


class _LiveAudio(AudioSource, LiveSource):
    """Reads a file through the feed that takes live sound."""

    reads_in_threads = False  # its short steps keep the interpreter busy

    def read(self, recording: Recording) -> Iterator[Stream]:
        file = recording.files["audio"]
        rate = probe(file.path).rate
        chunks = track(read_audio(file, rate), f"{type(self).__name__} of {recording.id}")
        return self.open(rate, ()).read(chunk[:, None] for chunk in chunks)

    def pauses(self) -> LiveSource:
        return LivePauses()


@dataclass(frozen=True)
class LiveAcousticStatistics(_LiveAudio, AcousticStatistics):
    """Statistics of the voice, relative to running averages. They begin with the first speech.

    Args:
        window_seconds: How much sound before each frame they summarise.
    """

    version = 100 * AcousticStatistics.version + 2

    def open(self, sample_rate_hz: float | Fraction, names: tuple[str, ...] = ()) -> Feed:
        return _StatisticsFeed(sample_rate_hz, window_width(self.window_seconds, float(RATE)))


@dataclass(frozen=True)
class LivePauses(_LiveAudio):
    """The seconds since speech was last heard, on the frames of `LiveAcousticStatistics`.

    They are `NO_SPEECH_SECONDS` until the first speech. A gap in the sound counts as silence.
    """

    version = 100 * Pauses.version + 1

    def open(self, sample_rate_hz: float | Fraction, names: tuple[str, ...] = ()) -> Feed:
        return _PauseFeed(sample_rate_hz)


class _SoundFeed(Feed):
    """A feed of one channel, which it brings to 8 kHz."""

    def __init__(self, sample_rate_hz: float | Fraction, names: tuple[str, ...]) -> None:
        check_rate(float(sample_rate_hz), "`rate_hz`")
        empty = Stream(np.empty((0, len(names)), np.float32), RATE, START_SECONDS, names)
        super().__init__(fraction(sample_rate_hz), 1, empty, STEP_SECONDS, LOOK_AHEAD_SECONDS)
        self._steps: deque[np.ndarray] = deque()
        self._resampled = resample_chunks(_drain(self._steps), int(sample_rate_hz), RATE_HZ)
        self._sound = np.empty(0, np.float32)  # NaN in gaps

    def _append(self, samples: np.ndarray, last: bool, forgotten: int) -> None:
        """Add a step to the held sound, and drop its first ``forgotten`` samples."""
        check_samples(np.nan_to_num(samples), _ORIGIN)
        self._steps.append(samples[:, 0])
        # A whole step always yields one chunk. Asked for more, the resampler finds the end.
        fresh = list(self._resampled) if last else [next(self._resampled)]
        self._sound = np.concatenate([self._sound[forgotten:], *fresh])

    def _without_gaps(self) -> np.ndarray:
        if not np.isnan(self._sound.sum()):
            return self._sound
        return np.nan_to_num(hold_missing(self._sound[:, None])[:, 0])


class _PauseFeed(_SoundFeed):
    def __init__(self, sample_rate_hz: float | Fraction) -> None:
        super().__init__(sample_rate_hz, PAUSE_NAMES)
        self._heard_seconds = -math.inf

    def advance(self, samples: np.ndarray, frames: Grid, last: bool) -> np.ndarray:
        self._append(samples, last, max(0, len(self._sound) - RECENT_SAMPLES))
        # The decisions whose context reaches into this step.
        if len(self._sound) and holds_speech(self._without_gaps())[-REACH_STEPS:].any():
            self._heard_seconds = float(self.seconds)
        seconds = (frames.times - self._heard_seconds).clip(0, NO_SPEECH_SECONDS)
        return seconds.astype(np.float32)[:, None]


class _StatisticsFeed(_SoundFeed):
    def __init__(self, sample_rate_hz: float | Fraction, window_rows: int) -> None:
        with Waveform([np.zeros(RATE_HZ)], _ORIGIN) as silence:
            layout = Layout.of(_describe(silence, 1.0, np.zeros(silence.frames, bool)))
        super().__init__(sample_rate_hz, layout.names)
        self._statistics = _RunningStatistics(layout, window_rows)
        self._described = 0  # frames of the held sound
        self._power = self._speech_frames = 0.0
        self._heard_a_voice = False

    def advance(self, samples: np.ndarray, frames: Grid, last: bool) -> np.ndarray:
        forgotten = max(0, self._described - ACTIVITY_FRAMES)
        self._append(samples, last, forgotten * HOP)
        if not len(frames):
            return self.empty.values
        first = self._described - forgotten
        self._described = first + len(frames) * POOLED_FRAMES
        terms = self._frame_terms(first, self._described)
        present = np.isfinite(self._sound[first * HOP + WINDOW // 2 :: HOP][: len(terms)])
        rows = np.arange(0, len(terms), POOLED_FRAMES)
        values = self._statistics.add(np.add.reduceat(terms * present[:, None], rows))
        values[~np.logical_or.reduceat(present, rows) | (not self._heard_a_voice)] = np.nan
        if present.any() and not self._heard_a_voice:
            self.reason = "nobody had spoken yet"
        return values

    def _frame_terms(self, first: int, stop: int) -> np.ndarray:
        """`frame_terms` of the held sound's frames ``first`` to before ``stop``."""
        sound, lead = self._without_gaps(), min(first, LEAD_FRAMES)
        own = slice(lead, lead + stop - first)
        with Waveform([sound], _ORIGIN) as past:
            speech = speech_frames(past)[first - lead :]
        with Waveform([sound[(first - lead) * HOP :]], _ORIGIN) as recent:
            level = self._level(low_band_level(recent), int(speech[own].sum()))
            groups = _describe(recent, level, speech)
        self._heard_a_voice |= bool(groups["voiced"].frames[own].any())
        return frame_terms(groups)[own]

    def _level(self, recent_level: float, speech_frames: int) -> float:
        """The running level of the speech, which stands in for that of a whole recording."""
        kept = self._speech_frames * math.exp(-speech_frames / MEMORY_FRAMES)
        self._speech_frames = kept + speech_frames
        share = speech_frames / self._speech_frames if kept else 1.0
        self._power += share * (recent_level**2 - self._power)
        # A sound far louder than all before it must not overflow the trackers.
        return max(math.sqrt(self._power), recent_level / 100)


class _RunningStatistics:
    """`window_statistics` over the latest rows, with a running average for the recording's."""

    def __init__(self, layout: Layout, window_rows: int) -> None:
        self.layout = layout
        self._window = np.zeros((window_rows, len(layout.counts)))
        self._totals = np.zeros(len(layout.counts))

    def add(self, rows: np.ndarray) -> np.ndarray:
        """From the next rows' summed `frame_terms` to their ``(rows, statistics)``."""
        layout, added = self.layout, rows.sum(axis=0)
        self._totals = self._totals * np.exp(-added[layout.counts] / MEMORY_FRAMES) + added
        width, held = len(self._window), np.concatenate([self._window[1:], rows])
        self._window = held[-width:]
        sums = np.stack([held[row : row + width].sum(axis=0) for row in range(len(rows))])
        return layout.statistics(sums, layout.average(self._totals)).astype(np.float32)


def _describe(waveform: Waveform, level: float, speech: np.ndarray) -> dict[str, Group]:
    (block,) = waveform.blocks()
    return describe(block, level, speech)


def _drain(queue: deque[np.ndarray]) -> Iterator[np.ndarray]:
    while queue:
        yield queue.popleft()
