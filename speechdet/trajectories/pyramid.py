"""One scale of the pyramid: its recent frames, its flow and its tracks."""

import math
from functools import cache

import numpy as np

from speechdet.trajectories import layout
from speechdet.trajectories.flow import estimate_flow
from speechdet.trajectories.histograms import PATCH_PIXELS, describe
from speechdet.trajectories.planes import Filter, new_planes, resize_filter, shrink_grey
from speechdet.trajectories.tracking import GRID_PIXELS, LiveTracks, find_corners, follow

SCALE_STEP = math.sqrt(2)
MAX_SCALES = 8


def scales(height: int, width: int) -> list[float]:
    """How many times smaller each level is, down to the last that holds a patch."""
    every = (2 ** (level / 2) for level in range(MAX_SCALES))
    return [scale for scale in every if min(height, width) / scale >= PATCH_PIXELS]


@cache
def _antialias(scale: float) -> tuple[float, ...]:
    """The blur that a full frame gets before it is shrunk for the flow."""
    if scale == 1:
        return (0.25, 0.5, 0.25)
    sigma = (scale - 1) / 2
    radius = max(round(5 * sigma) // 2, 1)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return tuple(weights / weights.sum())


class Level:
    """Frame t is in slot ``t % ring_frames`` of each ring, with the flow from it to the next."""

    def __init__(
        self, full_size: tuple[int, int], scale: float, ring_frames: int, track_length: int
    ) -> None:
        self.scale = scale
        self.height, self.width = (round(side / scale) for side in full_size)
        grid = (self.height // GRID_PIXELS, self.width // GRID_PIXELS)
        self.greys = new_planes(ring_frames, self.height, self.width)
        self.flows = new_planes(ring_frames, 2, self.height, self.width)
        self._corners = np.zeros((ring_frames, *grid), np.bool_)
        self._live = LiveTracks.none(grid, track_length)
        # Tracks that were kept, and whose histograms are still being summed.
        self._ends = np.empty(0, np.int64)
        self._paths = np.empty((0, track_length + 1, 2), np.float32)
        self._rows = np.empty((0, layout.row_size(track_length)), np.float32)

    def _filters_from(self, other: "Level", blur: tuple[float, ...]) -> tuple[Filter, Filter]:
        return (
            resize_filter(other.height, self.height, blur, across=False),
            resize_filter(other.width, self.width, blur, across=True),
        )

    def find_seeds(self, finer: "Level | None", slots: np.ndarray) -> None:
        """Fill these slots' grey levels from the next finer scale, and find their corners."""
        if finer:
            down, across = self._filters_from(finer, (1.0,))
            shrink_grey(finer.greys, down, across, slots, self.greys, self.width)
        find_corners(self.greys, slots, self.width, self._corners)

    def find_flow(self, base: "Level", coarser: "Level | None", slots: np.ndarray) -> None:
        """Fill the flow between these slots' frames, starting from the next coarser scale's."""
        shrink = self._filters_from(base, _antialias(self.scale))
        down, across = self._filters_from(coarser or self, (1.0,))
        enlarge = (Filter(down.starts, down.weights * np.float32(SCALE_STEP)), across)
        guess = coarser.flows if coarser else self.flows[:0]
        estimate_flow(base.greys, shrink, guess, enlarge, slots, self.width, self.flows)

    def follow(self, frames: tuple[int, int], static_pixels: float) -> None:
        """Move the tracks through a range of frames, whose flow must be known."""
        capacity = (frames[1] - frames[0]) * self._corners[0].size
        paths = np.empty((capacity, *self._paths.shape[1:]), np.float32)
        starts = np.empty((capacity, self._rows.shape[1] - layout.HISTOGRAMS), np.float32)
        kept = follow(
            self.flows,
            self._corners,
            self.width,
            frames,
            self._live,
            self.scale,
            static_pixels,
            paths,
            starts,
        )
        waiting = len(self._rows)
        rows = np.zeros((waiting + kept, self._rows.shape[1]), np.float32)
        rows[:waiting], rows[waiting:, : starts.shape[1]] = self._rows, starts[:kept]
        self._rows, self._paths = rows, np.concatenate([self._paths, paths[:kept]])
        self._ends = rows[:, layout.END_FRAME].astype(np.int64)

    def describe(self, name: str, frames: tuple[int, int]) -> None:
        """Sum frames into one descriptor, once every track across them has ended.

        Each descriptor has its own columns, so the four can be summed at the same time.
        """
        ring = self.greys[:, None] if name == "hog" else self.flows
        channel, is_flow = int(name == "mbh_y"), name == "hof"
        column = layout.histogram_columns(name, self._paths.shape[1] - 1).start
        tracks = (self._ends, self._paths, self._rows)
        describe(ring, channel, is_flow, self.width, frames, *tracks, column)

    def take_rows(self, last_end_frame: int) -> np.ndarray:
        """Hand over the rows of the tracks that end by this frame."""
        count = np.searchsorted(self._ends, last_end_frame, side="right")
        rows, self._rows = self._rows[:count], self._rows[count:]
        self._ends, self._paths = self._ends[count:], self._paths[count:]
        return rows
