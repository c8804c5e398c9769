"""LGBP-TOP's speed, and what its sketch costs in accuracy, which running this file prints."""

from collections import deque
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from skimage.feature import local_binary_pattern
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from benchmarks.timing import DATA, Work
from emotion.features.face_appearance import FaceAppearance, cut_faces
from emotion.features.gabor import SIGMA_WAVELENGTHS, WAVELENGTHS_PX
from emotion.features.lgbp_top import BINS, LGBP_TOP_VALUES, lgbp_top
from framescore.media.video import Video
from framescore.recordings.recording import Recording

MANIFEST = DATA / "grid_retimed/manifest.csv"
# 17 separable passes of each wavelength's taps; 8 comparisons and shifts a plane and a filter.
_OPERATIONS_A_PIXEL = 2 * 17 * (9 + 17 + 33) + 2 * 8 * 3 * 18


def peer_lgbp_top(faces: list[np.ndarray]) -> np.ndarray:
    """The same job from libraries, with one scikit-image call for all the slices of a plane."""
    frames, side = len(faces), len(faces[0])
    greys = [face.astype(np.float32) for face in faces]
    block = np.arange(side) * 4 // side
    cells = ((np.arange(frames)[:, None, None] * 4 + block[:, None]) * 4 + block) * BINS
    counts = []
    for wavelength in WAVELENGTHS_PX:
        shape, sigma = (2 * wavelength + 1,) * 2, SIGMA_WAVELENGTHS * wavelength
        for angle in np.radians(range(0, 180, 30)):
            real, imaginary = (
                cv2.getGaborKernel(shape, sigma, angle, wavelength, 1, phase, cv2.CV_32F)
                for phase in (0, np.pi / 2)
            )
            volume = np.array(
                [
                    cv2.magnitude(cv2.filter2D(g, -1, real), cv2.filter2D(g, -1, imaginary))
                    for g in greys
                ]
            ).astype(np.int32)
            for axes in ((0, 1, 2), (1, 0, 2), (2, 0, 1)):
                slices = volume.transpose(axes)
                image = slices.reshape(-1, slices.shape[2])
                codes = local_binary_pattern(image, 8, 1, "nri_uniform").astype(np.intp)
                index = cells.transpose(axes).ravel() + codes.ravel()
                counts.append(np.bincount(index, minlength=frames * 16 * BINS).reshape(frames, -1))
    running = np.cumsum(np.pad(np.hstack(counts), ((3, 2), (0, 0))), axis=0)
    totals = (running[5:] - running[:-5]).reshape(frames, -1, BINS)
    return np.sqrt(totals / totals.sum(axis=2, keepdims=True)).reshape(frames, -1)


def speed(scale: int, _folder: Path) -> Work:
    cv2.setNumThreads(1)
    video, side = Video.open(MANIFEST.parent / pd.read_csv(MANIFEST).video[0]), 96
    cut = cut_faces(Recording.of_files("clip"), video, video.frames(), video.rate, side)
    faces = list(islice(cycle(cut), 50 * scale))
    return Work(
        f"{len(faces)} faces of {side}x{side}",
        lambda: deque(lgbp_top(faces), 0),
        "OpenCV and scikit-image",
        lambda: peer_lgbp_top(faces),
        len(faces) * side**2 * _OPERATIONS_A_PIXEL,
    )


def speech_auc(manifest: Path, source: FaceAppearance, clips: int | None = None) -> float:
    """Pooled held-out AUC of logistic regression on 84 components of each second's mean."""
    means, labels, folds = [], [], []
    for row in pd.read_csv(manifest)[:clips].itertuples():
        recording = Recording.of_files(str(row.id), video=manifest.parent / str(row.video))
        values = np.vstack([chunk.values for chunk in source.read(recording)])
        seconds, rate = int(len(values) // source.rate_hz), int(source.rate_hz)
        means.append(values[: seconds * rate].reshape(seconds, rate, -1).mean(axis=1))
        start, end = pd.read_csv(manifest.parent / str(row.labels)).to_numpy().T
        ends = np.arange(seconds)[:, None] + 1
        spoken = (np.minimum(end, ends) - np.maximum(start, ends - 1)).clip(0).sum(axis=1)
        labels.append(spoken >= 0.5)
        folds += [row.fold] * seconds
    model = make_pipeline(PCA(84, whiten=True, random_state=0), LogisticRegression(C=0.1))
    truth = np.concatenate(labels)
    scores = cross_val_predict(
        model, np.vstack(means), truth, cv=PredefinedSplit(folds), method="decision_function"
    )
    return float(roc_auc_score(truth, scores))


def accuracy(manifest: Path) -> None:
    # At full size the sketch only reorders the values and flips signs.
    for size in (LGBP_TOP_VALUES, FaceAppearance().sketch_size):
        auc = speech_auc(manifest, FaceAppearance(sketch_size=size))
        print(f"Speech against silence from {size} values: pooled AUC {auc:.3f}", flush=True)


if __name__ == "__main__":
    accuracy(MANIFEST)
