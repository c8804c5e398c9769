"""How a video model bears other framings of the clips that it was tested on.

    python -m benchmarks.framing DIR

DIR holds a `crossval` on grid_retimed. Each clip is scored by the model that held it out.
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.timing import DATA
from framescore import Recording, load_model
from framescore.evaluation.statistics import measure
from framescore.media.video import Video, write_video
from framescore.progress import track
from framescore.recordings.cache import Cache
from framescore.recordings.examples import prepare
from framescore.recordings.manifest import read_manifest


def reframed(recording: Recording, path: Path, rng: np.random.Generator) -> Recording:
    """Simulated: turned by up to 15°, scaled by 0.6 to 1.15, shifted, relit, perhaps mirrored."""
    file = recording.files["video"]
    move = cv2.getRotationMatrix2D((50, 50), rng.uniform(-15, 15), np.exp(rng.uniform(-0.5, 0.15)))
    move[:, 2] += rng.uniform(-10, 10, 2)
    greys = (255 * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.4, 0.4))).astype(np.uint8)
    video, side = Video.open(file.path), rng.choice([1, -1])
    frames = (
        greys[cv2.warpAffine(frame[:, ::side], move, (100, 100), borderMode=cv2.BORDER_REPLICATE)]
        for frame in video.frames()
    )
    write_video(path, frames, video.rate)
    return replace(recording, files={**recording.files, "video": replace(file, path=path)})


def main(crossval: Path, folder: Path) -> None:
    rng, pairs = np.random.default_rng(1), []
    for recording in track(read_manifest(DATA / "grid_retimed/manifest.csv"), "Reframing"):
        model = load_model(crossval / f"folds/{recording.fold}/model.ckpt")
        copy = reframed(recording, folder / f"{recording.id}.mp4", rng)
        (example,) = prepare([copy], Cache(folder), model.sources, model.label_sources)
        pairs.append(model.target.pairs(model.score(example), example.labels)["speaking"].values)
    pooled, each = measure("auc", *np.vstack(pairs).T), [measure("auc", *p.T) for p in pairs]
    print(f"AUC {pooled:.3f} pooled, {np.nanmean(each):.3f} as a mean over clips")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
