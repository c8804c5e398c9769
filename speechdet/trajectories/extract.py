"""Dense trajectories of a run of frames, streaming and on all cores."""

import math
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np

from framescore.errors import InputError
from framescore.threads import cores
from speechdet.trajectories import layout
from speechdet.trajectories.histograms import PATCH_PIXELS
from speechdet.trajectories.planes import fill_plane
from speechdet.trajectories.pyramid import Level, scales

WANG_TRACK_LENGTH = 15
WANG_STATIC_PIXELS = math.sqrt(3)
MAX_TRACK_LENGTH = 100
MAX_FRAME_PIXELS = 2560 * 1440
MAX_SIDE_PIXELS = 8192
"""The kernels hold coordinates in float32, to a thousandth of a pixel."""

_FRAMES_A_JOB = 16
_BLOCK_PIXELS = 2_000_000


def dense_trajectories(
    frames: np.ndarray,
    *,
    track_length: int = WANG_TRACK_LENGTH,
    static_pixels: float = WANG_STATIC_PIXELS,
    workers: int | None = None,
) -> np.ndarray:
    """Dense trajectories with shape, HOG, HOF and MBH descriptors (Wang et al., 2011).

    Args:
        frames: uint8 ``(frames, height, width)``, at least 32 pixels a side.
        track_length: Steps in a track.
        static_pixels: A track is dropped if the standard deviations of its x and y are both less.
        workers: Threads; one for each core by default. The result does not depend on it.

    Returns:
        float32 ``(tracks, 406 + 2 * track_length)`` in Wang's layout (see ``layout``), in order of
        end frame and then scale: 436 values by default.
    """
    frames = np.asarray(frames)
    if frames.ndim != 3 or frames.dtype != np.uint8:
        raise InputError(
            f"frames: found {frames.dtype} {frames.shape}, expected uint8 (frames, height, width). "
            "Convert them to grey levels from 0 to 255."
        )
    extractor = Extractor(frames.shape[1:], track_length, static_pixels, workers)
    rows, count = np.empty((0, layout.row_size(track_length)), np.float32), 0
    # Growing one array while the workers run beats joining the batches once they are idle.
    for batch in filter(len, _batches(extractor, frames)):
        if count + len(batch) > len(rows):
            full, rows = rows, np.empty((3 * (count + len(batch)), rows.shape[1]), np.float32)
            rows[:count] = full[:count]
        rows[count : count + len(batch)] = batch
        count += len(batch)
    rows = rows[:count]
    set_time_fractions(rows, track_length, len(frames))
    return rows


def _batches(extractor: "Extractor", frames: np.ndarray) -> Iterator[np.ndarray]:
    yield from map(extractor.push, frames)
    yield extractor.finish()


def set_time_fractions(rows: np.ndarray, track_length: int, frame_count: int) -> None:
    """Fill in each track's middle time as a fraction of the video; an extractor leaves it 0."""
    rows[:, layout.FRACTION_TIME] = (rows[:, layout.END_FRAME] - track_length / 2) / frame_count


def check_settings(
    size: tuple[int, ...], track_length: int, static_pixels: float, origin: str = "frames"
) -> None:
    """Raise InputError unless frames of this (height, width) can be tracked with these settings."""
    if (
        min(size) < PATCH_PIXELS
        or max(size) > MAX_SIDE_PIXELS
        or math.prod(size) > MAX_FRAME_PIXELS
    ):
        raise InputError(
            f"{origin}: {size[1]}x{size[0]} pixels cannot be tracked, expected from "
            f"{PATCH_PIXELS}x{PATCH_PIXELS} to 2560x1440. Resize, or set `crop_pixels` to 100."
        )
    if not layout.TIME_SPANS <= track_length <= MAX_TRACK_LENGTH:
        raise InputError(
            f"track_length is {track_length}, expected {layout.TIME_SPANS} to {MAX_TRACK_LENGTH} "
            f"frames. Wang's is {WANG_TRACK_LENGTH}."
        )
    if not 0 <= static_pixels < math.inf:
        raise InputError(f"static_pixels is {static_pixels}, expected 0 or more. Wang's is 1.73.")


@cache
def _thread_pool(workers: int, process_id: int) -> ThreadPoolExecutor:
    """One pool for all the people in a crowd. A forked process inherits no threads."""
    return ThreadPoolExecutor(workers, "trajectories")


class Extractor:
    """Takes the frames of one unbroken shot, and returns tracks as they are completed.

    Frames are handled in blocks. While the caller gathers a block, the workers find the flow of
    the one before, and describe the tracks that survived the one before that. Most tracks are
    rejected, so describing them a track's length late saves most of that work.

    Attributes:
        complete_frames: Every track that ends before this frame has been returned.
    """

    def __init__(
        self,
        size: tuple[int, ...],
        track_length: int = WANG_TRACK_LENGTH,
        static_pixels: float = WANG_STATIC_PIXELS,
        workers: int | None = None,
    ) -> None:
        check_settings(size, track_length, static_pixels)
        height, width = size
        self._track_length, self._static_pixels = track_length, float(static_pixels)
        if workers is not None and not 1 <= workers <= 1024:
            raise InputError(
                f"workers is {workers}, expected 1 to 1024. Leave it out for all cores."
            )
        self._workers = workers or cores()
        self._pool = _thread_pool(self._workers, os.getpid())
        fitting = max(_BLOCK_PIXELS // (height * width), 4)
        self._block_frames = min(_FRAMES_A_JOB * self._workers, fitting)
        self._ring_frames = 3 * self._block_frames + track_length + 1
        self._levels = [
            Level((height, width), scale, self._ring_frames, track_length)
            for scale in scales(height, width)
        ]
        self._no_rows = self._levels[0].take_rows(0)
        self._jobs: list[Future[None]] = []
        # How many frames have been handed to each stage.
        self._stored = self._flowed = self._followed = self._described = 0
        self.complete_frames = 0

    def push(self, frame: np.ndarray) -> np.ndarray:
        """Add a uint8 ``(height, width)`` frame. Returns Wang's rows, most often none."""
        plane = self._levels[0].greys[self._stored % self._ring_frames]
        fill_plane(np.ascontiguousarray(frame), plane)
        self._stored += 1
        return self._no_rows if self._stored % self._block_frames else self._step()

    def finish(self) -> np.ndarray:
        """End the shot, and return the remaining rows."""
        return np.concatenate([self._step(), self._step(is_last=True), self._collect(self._jobs)])

    def _step(self, is_last: bool = False) -> np.ndarray:
        """Move every stage on by one block. New work is queued first, so no worker runs dry."""
        bounds = np.linspace(self._flowed, max(self._stored - 1, 0), self._workers + 1).astype(int)
        earlier_jobs = self._jobs
        self._jobs = [
            self._pool.submit(self._find_motion, start, stop)
            for start, stop in pairwise(bounds)
            if start < stop
        ]
        rows = self._collect(earlier_jobs)
        for level in self._levels:
            level.follow((self._followed, self._flowed), self._static_pixels)
        self._followed, self._flowed = self._flowed, int(bounds[-1])
        settled = self._followed if is_last else max(self._followed - self._track_length + 1, 0)
        self._jobs += [
            self._pool.submit(self._describe, name, (self._described, settled))
            for name in layout.HISTOGRAM_BINS
        ]
        self._described = settled
        return rows

    def _find_motion(self, start: int, stop: int) -> None:
        """Grey levels, corners and flow for a range of frames, at every scale."""
        slots = np.arange(start, stop + 1) % self._ring_frames
        levels = self._levels
        for level, finer in zip(levels, [None, *levels[:-1]], strict=True):
            level.find_seeds(finer, slots[:-1])
        for level, coarser in zip(levels[::-1], [None, *levels[:0:-1]], strict=True):
            level.find_flow(levels[0], coarser, slots)

    def _describe(self, name: str, frames: tuple[int, int]) -> None:
        for level in self._levels:
            level.describe(name, frames)

    def _collect(self, jobs: list[Future[None]]) -> np.ndarray:
        """Wait for jobs, and take the rows that they complete."""
        for job in jobs:
            job.result()
        rows = np.concatenate([level.take_rows(self._described) for level in self._levels])
        rows = rows[np.argsort(rows[:, layout.END_FRAME], kind="stable")]
        rows[:, layout.FRACTION_X] = rows[:, layout.MEAN_X] / self._levels[0].width
        rows[:, layout.FRACTION_Y] = rows[:, layout.MEAN_Y] / self._levels[0].height
        rows[:, layout.FRACTION_TIME] = 0
        self.complete_frames = self._described + 1
        return rows
