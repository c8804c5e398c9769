"""Simulated conversations: groups of three who take turns, each with a badge and a video."""

from pathlib import Path

import numpy as np
import pandas as pd

from framescore.papers import Demo
from framescore.progress import track
from speechdet.demo import accel, video

_RATE_HZ = 20


def _turns(
    seconds: float, people: int, rng: np.random.Generator
) -> list[list[tuple[float, float]]]:
    """Each person's turns. The floor passes on after a short pause or a short overlap."""
    turns: list[list[tuple[float, float]]] = [[] for _ in range(people)]
    start, speaker = rng.uniform(0, 2), 0
    while start < seconds - 1:
        end = min(seconds, start + 1.5 + rng.gamma(2, 1.5))
        turns[speaker].append((round(start, 2), round(end, 2)))
        start = end + rng.normal(0.3, 0.4)
        speaker = (speaker + int(rng.integers(1, people))) % people
    return turns


def simulate(
    folder: Path, groups: int = 6, seconds: float = 60, with_video: bool = True, seed: int = 0
) -> Path:
    """Write the corpus into ``folder``, and return its manifest."""
    rng = np.random.default_rng(seed)
    times = (np.arange(round(seconds * _RATE_HZ)) + 0.5) / _RATE_HZ
    for role in ("accel", "labels", "video"):
        (folder / role).mkdir(parents=True, exist_ok=True)
    people = [(g, turns) for g in range(groups) for turns in _turns(seconds, 3, rng)]
    rows = []
    for number, (group, turns) in enumerate(track(people, "Simulating conversations"), 1):
        name = f"person{number:02}"
        row = {"id": name, "subject": name, "group": f"circle{group + 1}"}
        row |= {"accel": f"accel/{name}.csv", "labels": f"labels/{name}.csv"}
        pd.DataFrame(turns, columns=["start", "end"]).to_csv(folder / row["labels"], index=False)
        speaking = np.zeros(len(times), bool)
        for start, end in turns:
            speaking |= (times >= start) & (times < end)
        for_accel, for_video = rng.spawn(2)
        accel.write(folder / row["accel"], speaking, _RATE_HZ, for_accel)
        if with_video:
            row["video"] = f"video/{name}.mp4"
            video.write(folder / row["video"], speaking, _RATE_HZ, for_video)
        rows.append(row)
    pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


DEMO = Demo(
    simulate,
    options={
        "accel": {"data.batch_size": 16, "trainer.max_epochs": 8},
        "video": {
            "model.source": {"crop_pixels": 64, "static_pixels": 0.5},
            "model.components": 8,
            "model.pca_dimensions": 16,
            "model.mixture_tracks": 5000,
        },
        "fusion": {"model.folds": 2},
    },
)
