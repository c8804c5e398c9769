"""The context regressor's whole fit against stacking the context for scikit-learn."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from lightning.pytorch import Trainer
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d
from sklearn.linear_model import Ridge

from benchmarks.timing import Work
from emotion import ContextRegressor
from emotion.context import hamming_dct
from framescore import Recording, RecordingData, Source, Stream
from framescore.training.cli import quieten_lightning

RECORDINGS, FRAMES, FEATURES, CONTEXT, COEFFICIENTS, RIDGE = 9, 7501, 80, 161, 30, 1e-3
_WIDTH = FEATURES * COEFFICIENTS
# The lagged products by FFT, and the windows that wrap around.
_OPERATIONS_A_RECORDING = 12 * FRAMES * FEATURES**2 + CONTEXT * _WIDTH**2


@dataclass(frozen=True)
class Arrays(Source):
    roles = ("features",)

    def read(self, recording: Recording) -> Iterator[Stream]:
        yield Stream(np.load(recording.files["features"].path), 25)


def simulate(
    folder: Path, count: int
) -> tuple[list[Recording], list[np.ndarray], list[np.ndarray]]:
    rng, recordings, features, ratings = np.random.default_rng(0), [], [], []
    for number in range(count):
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


def fit(scale: int, folder: Path, accelerator: str = "cpu") -> Work:
    quieten_lightning()
    recordings, features, ratings = simulate(folder, scale * RECORDINGS)
    model: ContextRegressor | None = None

    def ours() -> None:
        nonlocal model
        data = RecordingData(validation_share=0, cache_dir=folder)
        data.recordings = recordings
        model = ContextRegressor(
            Arrays(), context_seconds=CONTEXT / 25, dct_coefficients=COEFFICIENTS, ridge=RIDGE
        )
        Trainer(accelerator=accelerator, devices=1, max_epochs=1, barebones=True).fit(model, data)

    def peer() -> None:
        stacked = stack(features)
        squares = np.vdot(stacked, stacked) - len(stacked) * np.square(stacked.mean(axis=0)).sum()
        first_rows = stacked[:100].copy()
        solver = Ridge(RIDGE * squares / stacked.shape[1], copy_X=False, solver="cholesky")
        solver.fit(stacked, np.vstack(ratings))
        with torch.no_grad():
            scores = model.predictor.infer({"features": Stream(features[0][:200], 25)}).values[:100]
        np.testing.assert_allclose(scores, solver.predict(first_rows), atol=1e-6)

    return Work(
        f"{len(recordings)} x {FRAMES:,} frames, {_WIDTH:,} inputs",
        ours,
        "stacking for scikit-learn's `Ridge`",
        peer,
        len(recordings) * _OPERATIONS_A_RECORDING + _WIDTH**3 / 3 + 2 * CONTEXT * _WIDTH**2,
        double=True,
    )
