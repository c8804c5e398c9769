"""One channel at 8 kHz, and the grid of frames that every front-end feature sits on."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Self

import numpy as np

from framescore.errors import InputError
from framescore.files import write_spool

RATE_HZ = 8000
HOP = 80
WINDOW = 200
FRAME_RATE = Fraction(RATE_HZ, HOP)
FIRST_CENTRE_SECONDS = Fraction(WINDOW, 2 * RATE_HZ)

# Samples that a block holds before its first frame's window and after its last one's.
PADDING = 320
# A block is tracked with this many more frames either side, within which Viterbi paths merge.
BLOCK_FRAMES = 6000
MARGIN_FRAMES = 200
# Frames handled together: few enough for their spectra or lags to stay in the processor's cache.
TILE_FRAMES = 256
SPOOL_MEMORY_BYTES = 4 << 20

_SAMPLE_BYTES = np.dtype(np.float32).itemsize


@dataclass(frozen=True)
class Block:
    """A stretch of a waveform.

    Attributes:
        samples: float32; frame ``i``'s window starts at ``PADDING + i * HOP``.
        frames: how many frames it spans, margins included.
        kept: the frames that are this block's own, without the margins.
        first: the number of its first frame, in the margin, within the recording.
    """

    samples: np.ndarray
    frames: int
    kept: slice
    first: int = 0


def tiles(first: int, stop: int) -> Iterator[tuple[int, int]]:
    """Cut a range of frames into ``(first, count)`` pieces of at most `TILE_FRAMES`."""
    for start in range(first, stop, TILE_FRAMES):
        yield start, min(TILE_FRAMES, stop - start)


class Waveform:
    """8 kHz samples that can be read several times; a long recording waits in a temporary file.

    The pitch trackers and voice activity need the whole recording's level before their first
    frame, and this spares them decoding it twice. Use it as a context manager.

    Args:
        chunks: consecutive mono samples at 8 kHz, in [-1, 1].
        origin: the file or argument to name in errors.
    """

    def __init__(self, chunks: Iterable[np.ndarray], origin: Path | str) -> None:
        self._spool = tempfile.SpooledTemporaryFile(SPOOL_MEMORY_BYTES)  # noqa: SIM115
        self.length, self._origin = 0, origin
        try:
            for chunk in chunks:
                self.append(chunk)
        except BaseException:
            self._spool.close()
            raise

    def append(self, samples: np.ndarray) -> None:
        """Add samples, before any is read."""
        write_spool(self._spool, np.ascontiguousarray(samples, np.float32).data)
        self.length += len(samples)

    @property
    def frames(self) -> int:
        if self.length < WINDOW:
            raise InputError(
                f"{self._origin}: {1000 * self.length / RATE_HZ:g} ms of audio, but one frame "
                f"needs {1000 * WINDOW / RATE_HZ:g} ms. Give a longer recording."
            )
        return 1 + (self.length - WINDOW) // HOP

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._spool.close()

    def chunks(self) -> Iterator[np.ndarray]:
        """Yield all the samples, in order."""
        for start in range(0, self.length, step := BLOCK_FRAMES * HOP):
            yield self._read(start, min(start + step, self.length))

    def blocks(self, margin_frames: int = MARGIN_FRAMES) -> Iterator[Block]:
        """Yield blocks whose kept frames cover the recording once, in order."""
        for own_first in range(0, self.frames, BLOCK_FRAMES):
            own_end = min(own_first + BLOCK_FRAMES, self.frames)
            first = max(own_first - margin_frames, 0)
            end = min(own_end + margin_frames, self.frames)
            samples = self._read(first * HOP - PADDING, (end - 1) * HOP + WINDOW + PADDING)
            yield Block(samples, end - first, slice(own_first - first, own_end - first), first)

    def _read(self, start: int, stop: int) -> np.ndarray:
        """Samples from ``start`` to ``stop``.

        Beyond the recording's ends its first and last windows' means go on, since zeros would
        turn a DC offset into a click.
        """
        samples = np.empty(stop - start, np.float32)
        before, after = max(-start, 0), min(self.length, stop) - start
        self._spool.seek((start + before) * _SAMPLE_BYTES)
        self._spool.readinto(samples[before:after].data)
        if before or after < len(samples):
            samples[:before] = samples[before : before + WINDOW].mean(dtype=np.float64)
            samples[after:] = samples[after - WINDOW : after].mean(dtype=np.float64)
        return samples
