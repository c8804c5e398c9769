"""A video with each person's box and scores drawn on it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from framescore.media.boxes import seen_span
from framescore.media.video import Video, write_video
from framescore.progress import track

_MAX_PIXELS = 1280
_THUMBNAIL = (96, 96)
_PLAIN, _ACTIVE = (255, 190, 60), (40, 230, 80)


class Overlay(NamedTuple):
    """One person, in the stretch of ``video.frames()`` from their first appearance to their last.

    Attributes:
        name: What their box is called.
        first: The frame at which the stretch begins.
        boxes: ``(frames, 4)`` left, top, width and height; NaN where they are absent.
        scores: ``(frames, columns)``, shown after the name.
        threshold: A first score above it lights the box up.
    """

    name: str
    first: int
    boxes: np.ndarray
    scores: np.ndarray
    threshold: float

    @classmethod
    def of(
        cls,
        name: str,
        boxes: np.ndarray,
        scores: np.ndarray | None = None,
        threshold: float | None = None,
    ) -> "Overlay":
        """From boxes and scores for every frame of the video."""
        seen = seen_span(boxes)
        scores = boxes[:, :0] if scores is None else scores
        return cls(
            name,
            seen.start,
            boxes[seen].copy(),
            scores[seen].copy(),
            np.inf if threshold is None else threshold,
        )


def thumbnails(video: Video, people: Sequence[Overlay]) -> list[np.ndarray | None]:
    """Each person's box soon after they first appear, as a small RGB picture."""
    numbers, wanted = video.frame_numbers(), defaultdict(list)
    for index, person in enumerate(people):
        for at in np.flatnonzero(~np.isnan(person.boxes[:, 0]))[: round(video.rate)][-1:]:
            wanted[numbers[person.first + at]].append((index, person.boxes[at]))
    pictures: list[np.ndarray | None] = [None] * len(people)
    last = max(wanted, default=-1)
    for number, frame in takewhile(lambda stored: stored[0] <= last, video.decode()):
        for index, (left, top, width, height) in wanted[number]:
            size, centre = (
                (round(max(width, height)) + 1,) * 2,
                (left + width / 2, top + height / 2),
            )
            cut = cv2.getRectSubPix(video.picture(frame, "rgb24"), size, tuple(map(float, centre)))
            pictures[index] = cv2.resize(cut, _THUMBNAIL, interpolation=cv2.INTER_AREA)
    return pictures


def write_preview(path: Path, video: Video, people: Sequence[Overlay]) -> None:
    """Write a silent MP4 on the video's own clock, at most 1280 pixels a side."""
    write_video(path, _pictures(video, people), video.rate, crf=27)


def _pictures(video: Video, people: Sequence[Overlay]) -> Iterator[np.ndarray]:
    scale = min(1, _MAX_PIXELS / max(video.width, video.height))
    width, height = max(2, round(scale * video.width)), max(2, round(scale * video.height))
    frames = track(
        video.frames(pixels="rgb24"), f"Drawing {video.path.name}", len(video.frame_numbers())
    )
    for number, frame in enumerate(frames):
        if frame is None:
            yield np.zeros((height, width, 3), np.uint8)
            continue
        picture = cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA)
        for name, first, boxes, scores, threshold in people:
            if 0 <= (at := number - first) < len(boxes) and not np.isnan(boxes[at, 0]):
                shown = " ".join(f"{value:.2f}" for value in scores[at] if not np.isnan(value))
                text = f"{name}: {shown}" if shown else name
                _draw(picture, scale * boxes[at], text, any(scores[at, :1] > threshold))
        yield picture


def _draw(picture: np.ndarray, box: np.ndarray, text: str, is_active: bool) -> None:
    left, top, width, height = np.rint(box).astype(int).tolist()
    colour, size = _ACTIVE if is_active else _PLAIN, max(0.35, max(picture.shape) / 1800)
    cv2.rectangle(picture, (left, top, width, height), colour, 3 if is_active else 1)
    (text_width, text_height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, size, 1)
    x, y = max(0, min(left, picture.shape[1] - text_width - 6)), max(0, top - text_height - 8)
    cv2.rectangle(picture, (x, y, text_width + 6, text_height + 8), colour, cv2.FILLED)
    origin = x + 3, y + text_height + 3
    cv2.putText(picture, text, origin, cv2.FONT_HERSHEY_SIMPLEX, size, (0, 0, 0), 1, cv2.LINE_AA)
