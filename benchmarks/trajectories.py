"""Dense trajectories: agreement with Wang's rows, speed against OpenCV's flow, and memory.

python -m benchmarks.trajectories [agreement] [speed] [crowd] [memory]
"""

import os
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch

from benchmarks.timing import best_seconds, peak_memory_mb, print_ratio
from framescore.data.cache import Cache
from framescore.data.recording import Recording
from framescore.media.boxes import Boxes
from framescore.media.crops import crop
from framescore.media.video import Video
from speechdet import Trajectories, dense_trajectories
from speechdet.demo import video as simulated
from speechdet.trajectories import layout

DATA = Path(__file__).parents[2] / "shared" / "data"
KTH, PETS = DATA / "kth_trajectories", DATA / "pets_crowd"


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


def _frames(path: Path, count: int | None = None) -> np.ndarray:
    return np.stack(list(islice(Video.open(path).frames(), count)))


def agreement() -> None:
    reference = np.loadtxt(KTH / "boxing_reference.tsv.gz")
    rows = dense_trajectories(_frames(KTH / "boxing.avi"))
    matched, correlation = agreement_with(reference, rows)
    print(f"{len(rows)} tracks for {len(reference)}; {matched:.1%} matched; r = {correlation:.4f}")


@contextmanager
def _one_core() -> Iterator[None]:
    """Pin this thread, and the threads that it starts meanwhile."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


@_one_core()
def _farneback(frames: np.ndarray) -> None:
    for a, b in pairwise(frames):
        cv2.calcOpticalFlowFarneback(a, b, None, 0.5, 3, 15, 3, 5, 1.2, 0)


def _busiest_square(frames: np.ndarray, side: int) -> np.ndarray:
    change = np.abs(np.diff(frames[::8].astype(np.int16), axis=0)).mean(axis=0)
    change = cv2.blur(change, (side, side), anchor=(0, 0))[:-side, :-side]
    top, left = np.unravel_index(change.argmax(), change.shape)
    return frames[:, top : top + side, left : left + side].copy()


def _walker(frames: np.ndarray) -> np.ndarray:
    """The worst case: the crop follows its person, so every pixel moves."""
    windows = Boxes.read(PETS / "boxes.txt").windows("9", Video.open(PETS / "crowd.mp4"))
    seen = np.flatnonzero(~np.isnan(windows[:, 0]))
    return np.stack([crop(frames[number], windows[number], 100) for number in seen])


def speed() -> None:
    crowd = _frames(PETS / "crowd.mp4")
    clips = {
        "busiest 100x100 of pets_crowd": _busiest_square(crowd, 100),
        "a walker in pets_crowd, cropped to 100x100": _walker(crowd),
        "KTH, 160x120": _frames(KTH / "boxing.avi"),
        "pets_crowd at 360x288": np.stack(
            [cv2.resize(frame, (360, 288), interpolation=cv2.INTER_AREA) for frame in crowd[:200]]
        ),
    }
    for name, frames in clips.items():
        seconds = best_seconds(
            {
                "one": _one_core()(partial(dense_trajectories, frames, workers=1)),
                "two": partial(dense_trajectories, frames, workers=2),
                "flow": partial(_farneback, frames),
            }
        )
        print_ratio(f"{name}, {len(frames)} frames", seconds["one"], "Farneback", seconds["flow"])
        print_ratio("  two workers", seconds["two"], "one", seconds["one"])


def crowd() -> None:
    source = Trajectories()
    scene = Recording.of_files("crowd", video=PETS / "crowd.mp4", boxes=PETS / "boxes.txt")
    people = source.parts(scene)
    seconds = best_seconds({"all": lambda: deque(source.read_shared(people), 0)}, 2)["all"]
    print(f"pets_crowd, {len(people)} people, from the files to bags: {seconds:.2f} s")


def memory() -> None:
    """Run first or alone: the peak is the whole process's."""
    source, rate_hz = Trajectories(static_pixels=0.5), 20
    with TemporaryDirectory() as folder:
        cache, paths = Cache(folder), {length: Path(folder, f"{length}.mp4") for length in (1, 10)}
        for minutes, path in paths.items():
            speaking = np.arange(minutes * 60 * rate_hz) // 100 % 2 == 0
            simulated.write(path, speaking, rate_hz, np.random.default_rng(0))
        for minutes, path in paths.items():
            cache.fill(source, [[Recording.of_files("person", video=path)]])
            print(f"peak after {minutes} min of simulated video: {peak_memory_mb():.0f} MB")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    for part in (memory, agreement, speed, crowd):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
