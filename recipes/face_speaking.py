"""Rebuild `face-speaking` from the first speaker of GRID.

    python -m recipes.face_speaking GRID --out WORK

GRID holds `s1/*.mpg` and `alignments/s1/*.align`. Run it again to go on after an interruption.
"""

import os
import shutil
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd

from framescore.commands.training import run
from framescore.media.face_detector import FaceDetector
from framescore.media.faces import find_faces
from framescore.predictors.checkpoint import MODEL_FILE
from framescore.progress import track
from recipes.grid_conversations import simulate

CLIPS = 180
VALIDATE_EVERY = 6


def write_corpus(grid: Path, out: Path, clips: int) -> pd.DataFrame:
    """Simulate from this many clips, evenly spread, and list those in which one face is found."""
    paths, detector, names = sorted(grid.glob("s1/*.mpg")), FaceDetector(), []
    if not paths:
        raise SystemExit(f"{grid}: no s1/*.mpg. See docs/models.md.")
    for index in track(np.unique(np.linspace(0, len(paths) - 1, clips).astype(int)), "Simulating"):
        name, rng = paths[index].stem, np.random.default_rng(index)
        words = grid / "alignments" / "s1" / f"{name}.align"
        is_written = (out / f"{name}.csv").exists() or simulate(
            paths[index], words, out / name, detector, rng
        )
        if is_written and len(find_faces(out / f"{name}.mp4")) == 1:
            names.append(name)
    rows = pd.DataFrame({"id": names})
    return rows.assign(
        subject="grid-" + rows.id,
        split=np.where(rows.index % VALIDATE_EVERY, "train", "val"),
        video=rows.id + ".mp4",
        labels=rows.id + ".csv",
    )


def main(args: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("grid", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--clips", type=int, default=CLIPS)
    options = parser.parse_args(args)
    rows = write_corpus(options.grid, options.out / "corpus", options.clips)
    os.chdir(options.out)  # so that the model records no folder of this machine
    rows.to_csv(manifest := "corpus/manifest.csv", index=False)
    folder = run("fit", ["--config=speechdet/faces", f"--data.manifest={manifest}"])
    shutil.copy(folder / MODEL_FILE, "face-speaking.ckpt")
    print(f"Copy {options.out / 'face-speaking.ckpt'} to speechdet/models/.")


if __name__ == "__main__":
    main()
