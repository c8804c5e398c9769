"""The context regressor's whole fit against stacking the context for scikit-learn.

python -m benchmarks.regression [cpu|gpu]
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from lightning.pytorch import Trainer
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d
from sklearn.linear_model import Ridge

from benchmarks.timing import best_seconds, peak_memory_mb, print_ratio
from emotion import ContextRegressor
from emotion.context import hamming_dct
from framescore import Recording, RecordingData, Source, Stream
from framescore.experiments.cli import quieten_lightning

RECORDINGS, FRAMES, FEATURES, CONTEXT, COEFFICIENTS, RIDGE = 9, 7501, 80, 161, 30, 1e-3


@dataclass(frozen=True)
class Arrays(Source):
    roles = ("features",)

    def read(self, recording: Recording) -> Iterator[Stream]:
        yield Stream(np.load(recording.files["features"].path), 25)


def simulate(folder: Path) -> tuple[list[Recording], list[np.ndarray], list[np.ndarray]]:
    rng, recordings, features, ratings = np.random.default_rng(0), [], [], []
    for number in range(RECORDINGS):
        values = gaussian_filter1d(rng.normal(size=(FRAMES, FEATURES)), 1, axis=0)
        rated = gaussian_filter1d(values[:, :2], 20, axis=0) + rng.normal(0, 0.05, (FRAMES, 2))
        features.append(values.astype(np.float32))
        ratings.append(rated.astype(np.float32))
        array, table = folder / f"{number}.npy", folder / f"{number}.csv"
        np.save(array, features[-1])
        rows = np.c_[np.arange(FRAMES) / 25, ratings[-1]]
        np.savetxt(table, rows, "%.9g", ",", header="time,arousal,valence", comments="")
        recordings.append(
            Recording.of_files(str(number), features=array, arousal=table, valence=table)
        )
    return recordings, features, ratings


def stack(features: list[np.ndarray]) -> np.ndarray:
    everything, basis = np.vstack(features, dtype=float), hamming_dct(CONTEXT, COEFFICIENTS).numpy()
    stacked = np.empty((RECORDINGS, FRAMES, FEATURES, COEFFICIENTS))
    for values, out in zip(features, stacked, strict=True):
        standard = (values - everything.mean(axis=0)) / everything.std(axis=0)
        padded = np.pad(standard, ((CONTEXT // 2,) * 2, (0, 0)), "edge")
        windows = sliding_window_view(padded, CONTEXT, axis=0).reshape(-1, CONTEXT)
        np.matmul(windows, basis.T, out=out.reshape(-1, COEFFICIENTS))
    return stacked.reshape(RECORDINGS * FRAMES, -1)


def main(accelerator: str = "cpu") -> None:
    quieten_lightning()
    with TemporaryDirectory() as root:
        recordings, features, ratings = simulate(Path(root))
        fitted = {}

        def ours() -> None:
            data = RecordingData(validation_share=0, cache_dir=root)
            data.recordings = recordings
            fitted["ours"] = model = ContextRegressor(
                Arrays(), context_seconds=CONTEXT / 25, dct_coefficients=COEFFICIENTS, ridge=RIDGE
            )
            Trainer(accelerator=accelerator, devices=1, max_epochs=1, barebones=True).fit(
                model, data
            )

        def peer() -> None:
            stacked = stack(features)
            squares = (
                np.vdot(stacked, stacked) - len(stacked) * np.square(stacked.mean(axis=0)).sum()
            )
            fitted["first rows"] = stacked[:FRAMES].copy()
            solver = Ridge(RIDGE * squares / stacked.shape[1], copy_X=False, solver="cholesky")
            fitted["peer"] = solver.fit(stacked, np.vstack(ratings))

        start_up = peak_memory_mb()
        ours()
        memory = peak_memory_mb() - start_up
        seconds = best_seconds({"ours": ours, "peer": peer}, repeats=2)
    with torch.no_grad():
        scores = fitted["ours"].infer({"features": Stream(features[0], 25)}).values
    difference = np.abs(scores - fitted["peer"].predict(fitted["first rows"])).max()
    print_ratio("Fit, simulated 9 x 7,501 x 80", seconds["ours"], "scikit-learn", seconds["peer"])
    print(f"{memory:.0f} MB above start-up; predictions differ by {difference:.1e} at most")


if __name__ == "__main__":
    main(*sys.argv[1:])
