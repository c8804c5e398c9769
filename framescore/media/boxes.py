"""Read people's boxes, and turn them into a steady crop window for every frame."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

from framescore.errors import InputError, listing
from framescore.media.video import Video
from framescore.role_files import RoleFile
from framescore.stream import stretches
from framescore.tables.reading import read_table
from framescore.tables.table import Table

SMOOTHING_SECONDS = 0.4
SLACK = 0.05
"""The window stays put until the smoothed box strays by this share of its mean side."""
MIN_VISIBLE_SHARE = 0.25
MIN_SIDE_PIXELS = 2
MAX_DROPOUT_SECONDS = 0.25
"""Boxes this near in time are joined. No track crosses a gap, so dropouts would look still."""

_JUMP = 0.5  # of a box's longer side
_MOT_COLUMNS = ["frame", "id", "left", "top", "width", "height"]
_SYNONYMS = {
    "frame": ("frame", "frame_id"),
    "time": ("time", "frame_timestamp"),
    "id": ("id", "track_id", "person", "person_id", "entity_id"),
    "left": ("left", "bb_left", "x", "x1", "xmin", "entity_box_x1"),
    "top": ("top", "bb_top", "y", "y1", "ymin", "entity_box_y1"),
    "width": ("width", "bb_width", "w"),
    "height": ("height", "bb_height", "h"),
    "right": ("right", "x2", "xmax", "entity_box_x2"),
    "bottom": ("bottom", "y2", "ymax", "entity_box_y2"),
}


@dataclass(frozen=True, eq=False)
class Boxes:
    """Every box in one file. Build it with :meth:`read`.

    Attributes:
        ids: ``(boxes,)`` whose box each is, as text.
        when: ``(boxes,)`` stored-frame indices from 0 if ``counts_frames``, else seconds.
        values: ``(boxes, 4)`` left, top, width and height in pixels of the upright frame, or
            in fractions of it if none is above 1.
    """

    path: Path
    ids: np.ndarray
    when: np.ndarray
    counts_frames: bool
    values: np.ndarray

    @classmethod
    def read(cls, path: Path) -> "Boxes":
        """Read MOT text, or a table with a header that names its time, id and box columns."""
        table = read_table(path)
        names = _column_names(table)
        clock = "frame" if "frame" in names else "time"
        needed = [clock, "left", "top"]
        needed += ["right", "bottom"] if "right" in names else ["width", "height"]
        if missing := [name for name in needed if name not in names]:
            raise InputError(
                f"{path}: no column for {listing(missing)}. "
                "Give MOT text, or columns named time (or frame), id, left, top, width, height."
            )
        numbers = np.stack([table.numbers(names[name]) for name in needed], axis=1)
        when, values = numbers[:, 0], numbers[:, 1:]
        if not len(when) or np.isnan(when).any():
            raise InputError(f"{path}: no boxes, or one with no {clock}. Give one on every row.")
        if "right" in names:
            values[:, 2:] -= values[:, :2]
        if clock == "frame" and when.min() >= 1:
            when -= 1
        ids = np.full(len(when), "1")
        if "id" in names:
            text = table.column(names["id"]).astype(str).str.strip()
            ids = text.str.replace(r"\.0*$", "", regex=True).to_numpy(dtype=str)
        return cls(path, ids, when, clock == "frame", values)

    @cached_property
    def people(self) -> list[str]:
        """The ids in the file, numbers in numeric order."""
        return sorted(map(str, np.unique(self.ids)), key=lambda key: (len(key), key))

    def on_video_clock(self, file: RoleFile, video: RoleFile) -> "Boxes":
        """Boxes share their video's clock, unless the manifest gives them one of their own."""
        if (file.offset, file.drift) in ((0, 0), (video.offset, video.drift)):
            return self
        if self.counts_frames:
            raise InputError(
                f"{self.path}: counts the video's frames, so it has no clock of its own. "
                "Remove `boxes_offset` and `boxes_drift`, or give the boxes a `time` column."
            )
        zero = file.time_zero(float(self.when.min())) - video.offset
        shifted = float(zero) + float(1 + file.drift) * self.when
        return replace(self, when=shifted / float(1 + video.drift))

    def windows(self, key: str | None, video: Video, rate: Fraction | None = None) -> np.ndarray:
        """Where to crop one person in each of ``video.frames(rate)``.

        Args:
            key: The person's id. May be None if the file holds one person.

        Returns:
            ``(frames, 4)`` left, top, width and height, smoothed and moved inside the frame.
            NaN where the person is absent, and for one frame where their box jumps.
        """
        rate = rate or video.rate
        when, values = self._of(key)
        numbers = video.frame_numbers(rate)
        if not (self.values > 1.01).any():
            values *= [video.width, video.height] * 2
        self._check_against(video, values)
        wanted = numbers if self.counts_frames else video.timestamps[numbers]
        period = 1 if self.counts_frames else 1 / float(video.rate)
        dropout = MAX_DROPOUT_SECONDS * float(video.rate) * period
        boxes = _interpolate(when, values, wanted, period, dropout)
        boxes[(numbers < 0) | ~_is_visible(boxes, video)] = np.nan
        step = np.abs(np.diff(boxes, axis=0)).max(axis=1)
        boxes[1:][step > _JUMP * boxes[:-1, 2:].max(axis=1)] = np.nan
        return steady_windows(boxes, video, rate)

    def _of(self, key: str | None) -> tuple[np.ndarray, np.ndarray]:
        """One person's times and boxes, in order. A box with no size means no box."""
        people = self.people
        if key is None and len(people) == 1:
            key = people[0]
        if key not in people:
            problem = "several people" if key is None else f"no id {key}"
            raise InputError(
                f"{self.path}: {problem} (the ids are {listing(people)}). "
                f"Name one of them {RoleFile(self.path, 'boxes').key_remedy}."
            )
        rows = np.flatnonzero(self.ids == key)
        rows = rows[np.argsort(self.when[rows], kind="stable")]
        when, values = self.when[rows], self.values[rows]
        values[np.isnan(values).any(axis=1) | (values[:, 2:] <= 0).any(axis=1)] = np.nan
        if (np.diff(when) == 0).any():
            raise InputError(
                f"{self.path}: id {key} has several boxes at one moment, expected one. "
                "Run a tracker over the detections, so that each person has an id."
            )
        return when, values

    def _check_against(self, video: Video, own: np.ndarray) -> None:
        if not any(_is_visible(boxes, video).any() for boxes in (own, self.values)):
            raise InputError(
                f"{self.path}: no box lies in the {video.width}x{video.height} frame of "
                f"{video.path}. Give boxes in that video's pixels."
            )
        last = len(video.timestamps) - 1 if self.counts_frames else video.timestamps[-1]
        if self.when.min() > last:
            unit = "frame" if self.counts_frames else "second"
            raise InputError(
                f"{self.path}: starts at {unit} {self.when.min():g}, but {video.path} ends at "
                f"{unit} {last:g}. Count from the start of the video."
            )


def seen_span(places: np.ndarray) -> slice:
    """From the first of ``(frames, values)`` that is not NaN to the last."""
    seen = np.flatnonzero(~np.isnan(places[:, 0]))
    return slice(int(seen[0]), int(seen[-1]) + 1) if len(seen) else slice(0, 0)


def steady_windows(boxes: np.ndarray, video: Video, rate: Fraction) -> np.ndarray:
    """Make ``(frames, 4)`` boxes, NaN where absent, steady and move them inside the frame."""
    for start, stop in stretches(~np.isnan(boxes[:, 0])):
        boxes[start:stop] = steady(boxes[start:stop], SMOOTHING_SECONDS * float(rate))
    frame_size = np.array([video.width, video.height])
    boxes[:, 2:] = np.clip(boxes[:, 2:], MIN_SIDE_PIXELS, frame_size)
    boxes[:, :2] = np.clip(boxes[:, :2], 0, frame_size - boxes[:, 2:])
    return boxes


def steady(boxes: np.ndarray, sigma_frames: float) -> np.ndarray:
    """Remove jitter from an unbroken run of ``(frames, 4)`` boxes.

    Smoothing alone leaves a slow wander that the tracker would report as motion, so the window
    also has slack: it is perfectly still for a person who stays in place.
    """
    # Centres, so that a change of size does not move the picture sideways.
    centred = np.hstack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]])
    smooth = _smooth(centred, sigma_frames)
    slack = SLACK * np.sqrt(np.abs(smooth[:, 2:].prod(axis=1, keepdims=True)))
    window = np.median(centred[: int(8 * sigma_frames) + 1], axis=0)
    for frame, (low, high) in enumerate(zip(smooth - slack, smooth + slack, strict=True)):
        window = centred[frame] = np.minimum(np.maximum(window, low), high)
    return np.hstack([centred[:, :2] - centred[:, 2:] / 2, centred[:, 2:]])


def _smooth(values: np.ndarray, sigma: float) -> np.ndarray:
    """Fit a Gaussian-weighted line around each row: unlike a mean, it does not lag at the ends."""
    if len(values) < 3:
        return np.broadcast_to(values.mean(axis=0), values.shape)

    def mean(terms: np.ndarray) -> np.ndarray:
        total = gaussian_filter1d(terms, sigma, axis=0, mode="constant")
        return total / gaussian_filter1d(np.ones_like(terms), sigma, axis=0, mode="constant")

    time = np.arange(len(values), dtype=np.float64)[:, None]
    mean_time, mean_value = mean(time), mean(values)
    slope = (mean(time * values) - mean_time * mean_value) / (mean(time**2) - mean_time**2 + 1e-3)
    return mean_value + slope * (time - mean_time)


def _interpolate(
    when: np.ndarray, values: np.ndarray, wanted: np.ndarray, period: float, dropout: float
) -> np.ndarray:
    """Boxes at the wanted moments; NaN between two that are further apart than is usual.

    Two within ``dropout`` are joined all the same, unless the box has jumped.
    """
    usual = max(period, np.median(np.diff(when))) if len(when) > 1 else period
    after = np.minimum(np.searchsorted(when, wanted), len(when) - 1)
    before = np.maximum(after - 1, 0)
    nearest = np.where(wanted - when[before] < when[after] - wanted, before, after)
    boxes = np.stack([np.interp(wanted, when, column) for column in values.T], axis=1)
    between = (when[before] <= wanted) & (wanted <= when[after])
    moved = np.abs(values[after] - values[before]).max(axis=1)
    reach = np.where(moved <= _JUMP * values[before, 2:].max(axis=1), dropout, 0)
    boxes[~between | (when[after] - when[before] > np.maximum(1.5 * usual, reach))] = np.nan
    on_a_box = np.isnan(boxes[:, 0]) & (np.abs(when[nearest] - wanted) < period / 2)
    boxes[on_a_box] = values[nearest[on_a_box]]
    return boxes


def _is_visible(boxes: np.ndarray, video: Video) -> np.ndarray:
    corner, size = boxes[:, :2], boxes[:, 2:]
    with np.errstate(invalid="ignore", over="ignore"):
        inside = np.minimum(corner + size, [video.width, video.height]) - np.maximum(corner, 0)
        is_large_share = inside.prod(axis=1) >= MIN_VISIBLE_SHARE * size.prod(axis=1)
    return (inside >= MIN_SIDE_PIXELS).all(axis=1) & is_large_share


def _column_names(table: Table) -> dict[str, str]:
    """The table's name for each column that we know."""
    if table.order[0] == "0":
        return dict(zip(_MOT_COLUMNS, table.order, strict=False))
    present = {name.lstrip("# "): name for name in table.order}
    return {
        meaning: present[name]
        for meaning, names in _SYNONYMS.items()
        for name in reversed(names)
        if name in present
    }
