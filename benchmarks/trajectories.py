"""Dense trajectories: speed, and agreement with Wang's rows, which running this file prints."""

from collections import deque
from itertools import cycle, islice, pairwise
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import DATA, Work
from framescore.media.boxes import Boxes
from framescore.media.crops import crop
from framescore.media.video import Video
from speechdet import dense_trajectories
from speechdet.trajectories import layout
from speechdet.trajectories.extract import Extractor

# About, in a pyramid of twice the frame's pixels: the polynomial fit, two refinements, the median.
_OPERATIONS_A_PIXEL = 2 * (200 + 560 + 200)
KTH = DATA / "kth_trajectories"


def agreement_with(reference: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
    """The share of reference tracks with one of ours nearby, and their histograms' correlation.

    Nearby is at the same scale, within 2 frames and 3 pixels times the scale. The nearest is used.
    """
    centre, histograms = [layout.MEAN_X, layout.MEAN_Y], slice(-layout.HISTOGRAMS, None)
    correlations = []
    for track in reference:
        distance = np.linalg.norm(rows[:, centre] - track[centre], axis=1)
        distance[np.abs(rows[:, layout.SCALE] - track[layout.SCALE]) > 0.01] = np.inf
        distance[np.abs(rows[:, layout.END_FRAME] - track[layout.END_FRAME]) > 2] = np.inf
        if distance.min() <= 3 * track[layout.SCALE]:
            nearest = rows[distance.argmin()]
            correlations.append(np.corrcoef(track[histograms], nearest[histograms])[0, 1])
    return len(correlations) / len(reference), float(np.median(correlations))


def agreement() -> None:
    reference = np.loadtxt(KTH / "boxing_reference.tsv.gz")
    rows = dense_trajectories(np.stack(list(Video.open(KTH / "boxing.avi").frames())))
    matched, correlation = agreement_with(reference, rows)
    print(f"{len(rows)} tracks for {len(reference)}; {matched:.1%} matched; r = {correlation:.4f}")


def _tracking(path: Path, person: str, count: int) -> Work:
    """One person's first crops, played back and forth."""
    video = Video.open(path)
    windows = Boxes.read(path.with_name("boxes.txt")).windows(person, video)
    seen = (pair for pair in zip(video.frames(), windows, strict=True) if not np.isnan(pair[1][0]))
    crops = [crop(frame, window, 100) for frame, window in islice(seen, 500)]
    frames = list(islice(cycle(crops + crops[-2:0:-1]), count))
    cv2.setNumThreads(1)

    def ours() -> None:
        extractor = Extractor(frames[0].shape)
        deque(map(extractor.push, frames), 0)
        extractor.finish()

    def flow_alone() -> None:
        for a, b in pairwise(frames):
            cv2.calcOpticalFlowFarneback(a, b, None, 0.5, 3, 15, 3, 5, 1.2, 0)

    size, operations = f"{count:,} frames of 100x100", count * 100**2 * _OPERATIONS_A_PIXEL
    return Work(size, ours, "OpenCV's flow alone, at one scale", flow_alone, operations)


def standing(scale: int, _folder: Path) -> Work:
    return _tracking(DATA / "dialogue/test.mp4", "2", 1000 * scale)


def walking(scale: int, _folder: Path) -> Work:
    return _tracking(DATA / "pets_crowd/crowd.mp4", "9", 1000 * scale)


if __name__ == "__main__":
    agreement()
