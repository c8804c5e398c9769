"""Descriptions of tables, video and boxes."""

import math
from dataclasses import replace
from fractions import Fraction
from itertools import chain, islice

import cv2
import numpy as np

from framescore.checks.description import CheckedFile, Description, log_power, run_lengths
from framescore.checks.findings import Problem
from framescore.errors import InputError, listing
from framescore.media.boxes import Boxes
from framescore.media.video import Video
from framescore.role_files import RoleFile
from framescore.stream import Stream
from framescore.tables.clock import find_clock
from framescore.tables.features import read_feature_rows, segment_frames
from framescore.tables.signals import EDF_READERS, one_person, open_blocks, read_signal

DEAD = Problem(
    "A signal never changes, or has no values",
    "The sensor was off, or the wrong column is read. Empty its cell in the manifest, or name the "
    "columns in `data.tables`.",
    is_fault=True,
)
FLAT = Problem(
    "A channel is flat",
    "A stuck sensor's numbers pass for measurements. Empty those cells, or list the value in "
    "`data.tables.<role>.missing`.",
)
CLIPPED = Problem(
    "A channel is clipped",
    "The sensor's range was too small, and the peaks are lost. Expect worse scores there.",
)
DISORDER = Problem(
    "Many times repeat or step back",
    "The rows are sorted, and repeats are averaged or spread over their tick. Make sure that the "
    "file was not joined from parts that overlap.",
)
CUT = Problem(
    "A table ends in the middle of a row",
    "That row is left out. If more should follow, copy the file again.",
)
_CLIPPED_SHARE = 0.005
_FLAT_SECONDS = 30
_COMPARED_FEATURES = 64
_MOTION_SECONDS, _MOTION_HZ = 300, Fraction(10)


def clock_facts(file: RoleFile, description: Description) -> Description:
    """Add the repeated and backward times of a table, which reading it has smoothed over."""
    if file.path.suffix.lower() in EDF_READERS:
        return description
    blocks, file = one_person(*open_blocks(file))
    clock, parts = find_clock(first := next(blocks), file), []
    for block in chain([first], blocks):
        parts += [clock.read(block)] if clock else []
    if block.cut_line:
        description.problems.append((CUT, f"line {block.cut_line}"))
    if clock:
        times = clock.unwrap(np.concatenate(parts))
        steps = np.diff(times[np.isfinite(times)])
        repeated, backward = (steps == 0).sum(), min((steps < 0).sum(), (steps > 0).sum())
        description.facts |= {"repeated": str(repeated), "backward": str(backward)}
        if repeated + backward > 0.01 * len(steps):
            description.problems.append((DISORDER, f"{repeated} repeated, {backward} backward"))
    return description


def constant_channels(stream: Stream) -> list[str]:
    spread = np.fmax.reduce(stream.values) - np.fmin.reduce(stream.values)
    return [name for name, size in zip(stream.names, spread, strict=True) if not size > 0]


def sensor(checked: CheckedFile, one_channel: bool = True) -> Description:
    """A table of samples, with its flat and clipped channels."""
    stream = checked.file.on_clock(read_signal(checked.file, one_channel))
    description, constant = Description(stream), constant_channels(stream)
    flat, clipped = [], []
    for name, channel in zip(stream.names, stream.values.T, strict=True):
        held = run_lengths(np.diff(channel) == 0) / float(stream.rate)
        if name in constant or held.max(initial=0) >= _FLAT_SECONDS:
            seconds = held[held >= _FLAT_SECONDS].sum()
            flat.append(name if name in constant else f"{name} for {seconds:.0f} s")
        elif (share := _clipped_share(channel)) > _CLIPPED_SHARE:
            clipped.append(f"{name} {share:.1%}")
    description.facts = {"flat": listing(flat, 3) or "-", "clipped": listing(clipped, 3) or "-"}
    flatness = DEAD if len(constant) == len(stream.names) else FLAT
    description.problems = [(p, listing(c)) for p, c in ((flatness, flat), (CLIPPED, clipped)) if c]
    return clock_facts(checked.file, description)


def _clipped_share(channel: np.ndarray) -> float:
    """The share of samples that pile up at the lowest or highest value."""
    counts = np.unique(channel[np.isfinite(channel)], return_counts=True)[1]
    if len(counts) < 20:  # so coarse a scale has piles everywhere
        return 0.0
    ends = (side[0] for side in (counts, counts[::-1]) if side[0] > 5 * side[1:4].max())
    return float(sum(ends) / counts.sum())


def curves(checked: CheckedFile) -> Description:
    """A table of labels. Where it has several columns, other files are compared with the first."""
    stream = checked.file.on_clock(read_signal(checked.file))
    first = replace(stream, values=stream.values[:, :1], names=stream.names[:1])
    return clock_facts(checked.file, Description(stream, activity=first))


def features(checked: CheckedFile) -> Description:
    file, rows = checked.file, read_feature_rows(checked.file)
    stream = file.on_clock(rows if isinstance(rows, Stream) else segment_frames(rows, file))
    constant = constant_channels(stream) if len(rows) > 1 else []  # a clip has one row
    description = Description(stream, facts={"flat": f"{len(constant)} of {len(stream.names)}"})
    if len(constant) == len(stream.names) or np.isnan(stream.values).all():
        description.problems.append((DEAD, "every column"))
    if not isinstance(rows, Stream):
        return description
    if len(stream.names) > 1:  # a single one would be taken to rise with the ratings
        step = math.ceil(len(stream.names) / _COMPARED_FEATURES)
        description.activity = stream.select(stream.names[::step])
    return clock_facts(file, description)


def video(checked: CheckedFile) -> Description:
    """Where the person can be seen and, if they fill the frame, how much they move at first."""
    clip, boxes = Video.open(checked.file.path), checked.recording.files.get("boxes")
    seen = clip.frame_numbers().astype(np.float32)[:, None]
    seen[seen < 0] = np.nan
    description = Description(checked.file.on_clock(Stream(seen, clip.rate)))
    description.facts["pixels"] = f"{clip.width}x{clip.height}"
    if "labels" in checked.recording.files and not boxes:
        motion = checked.file.on_clock(
            Stream(_motion(clip)[:, None], _MOTION_HZ, -1 / (2 * _MOTION_HZ))
        )
        description.activity = log_power(motion.values[:, 0], motion)
    return description


def _motion(clip: Video) -> np.ndarray:
    """The squared change from the frame before, ``(frames,)``."""
    changes, before = [], None
    for frame in islice(clip.frames(_MOTION_HZ), int(_MOTION_SECONDS * _MOTION_HZ)):
        if frame is None or before is None:
            changes.append(np.nan)
        else:
            changes.append(cv2.norm(frame, before, cv2.NORM_L2SQR))
        before = frame
    return np.array(changes)


def boxes(checked: CheckedFile) -> Description:
    if not (file := checked.recording.files.get("video")):
        raise InputError(f"{checked.file.path}: boxes with no `video`. Add the video they lie in.")
    clip = Video.open(file.path)
    windows = (
        Boxes.read(checked.file.path)
        .on_video_clock(checked.file, file)
        .windows(checked.file.key, clip)
    )
    stream = file.on_clock(Stream(windows, clip.rate))
    return Description(stream)
