"""EM, Fisher vectors and the SVM against scikit-learn and scikit-image.

The descriptors are real, because the sparsity of the posteriors decides the time. Running this
file trains at the paper's size.
"""

import time
import warnings
from collections import deque
from fractions import Fraction
from pathlib import Path

import numpy as np
import torch
from skimage.feature import fisher_vector
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.svm import LinearSVC

from benchmarks.timing import DATA, Work, peak_memory_mb
from framescore.recordings.recording import Recording
from framescore.stream import Bags
from speechdet import DiagonalMixture, FisherVector, FisherVectorSVM, Trajectories
from speechdet.fisher import svm
from speechdet.fisher.training import LabelledWindows, fit_mixture, fit_svm
from speechdet.trajectories.layout import DESCRIPTOR

VIDEO = DATA / "pets_crowd/crowd.mp4"
COMPONENTS = 256
TRACKS, EM_STEPS = 20_000, 20
BAG_SIZES = (50, 300, 1000)
PEOPLE, WINDOWS_A_PERSON, TRACKS_A_SECOND = 54, 200, 300
_OPERATIONS_A_TRACK = 2 * COMPONENTS * (1 + 2 * 426)


def read_tracks(count: int) -> np.ndarray:
    """The first `count` tracks of a whole frame at 200x200, as they are cached."""
    parts: list[np.ndarray] = []
    for bags in Trajectories(crop_pixels=200).read(Recording.of_files("v", video=VIDEO)):
        parts.append(bags.values)
        if sum(map(len, parts)) >= count:
            break
    return np.concatenate(parts)[:count]


def _descriptors(scale: int, device: str = "cpu") -> torch.Tensor:
    return torch.from_numpy(read_tracks(TRACKS)[:, DESCRIPTOR]).float().repeat(scale, 1).to(device)


def _mixtures(descriptors: torch.Tensor, components: int, steps: int) -> tuple:
    """Ours and scikit-learn's, from one start."""
    mixture = DiagonalMixture(components, descriptors.shape[1]).to(descriptors.device)
    mixture.requires_grad_(False).initialise(descriptors[:TRACKS])
    peer = GaussianMixture(
        components,
        covariance_type="diag",
        max_iter=steps,
        tol=0,
        init_params="random_from_data",  # the cheapest; the start below replaces it
        weights_init=mixture.weights.cpu().numpy().copy(),
        means_init=mixture.means.cpu().numpy().copy(),
        precisions_init=1 / mixture.variances.cpu().numpy(),
    )
    warnings.simplefilter("ignore", ConvergenceWarning)
    return mixture, peer


def em(scale: int, _folder: Path, device: str = "cpu") -> Work:
    descriptors = _descriptors(scale, device)
    mixture, peer = _mixtures(descriptors, COMPONENTS, EM_STEPS)
    start = [part.clone() for part in (mixture.weights, mixture.means, mixture.variances)]

    def ours() -> None:
        mixture.assign(*start)
        mixture.fit(descriptors, EM_STEPS, tolerance=0)

    return Work(
        f"{len(descriptors):,} tracks",
        ours,
        "scikit-learn in float32",
        lambda: peer.fit(descriptors.cpu().numpy()),
        EM_STEPS * len(descriptors) * _OPERATIONS_A_TRACK,
    )


def _encoding(scale: int, in_one_call: bool) -> Work:
    descriptors = _descriptors(scale)
    mixture, peer = _mixtures(descriptors, COMPONENTS, 5)
    peer.fit(descriptors[:TRACKS].numpy())
    mixture.assign(*map(torch.from_numpy, (peer.weights_, peer.means_, peer.covariances_)))
    layer, sizes = FisherVector(mixture), BAG_SIZES * 14 * scale
    offsets = torch.tensor([0, *sizes]).cumsum(0)
    bags = descriptors[: sum(sizes)].split(sizes)
    return Work(
        f"{len(bags)} bags of 50, 300 or 1,000",
        lambda: layer(descriptors, offsets) if in_one_call else deque(map(layer, bags), 0),
        "scikit-image",
        lambda: deque((fisher_vector(bag.numpy(), peer, improved=True) for bag in bags), 0),
        sum(sizes) * _OPERATIONS_A_TRACK,
    )


def batched(scale: int, _folder: Path) -> Work:
    return _encoding(scale, in_one_call=True)


def singly(scale: int, _folder: Path) -> Work:
    return _encoding(scale, in_one_call=False)


def svms(_scale: int, _folder: Path, device: str = "cpu") -> Work:
    """Four values of C on four folds, and the final machine, with simulated labels."""
    descriptors, count, costs = _descriptors(1), 1000, [0.01, 0.1, 1, 10]
    mixture, _ = _mixtures(descriptors, 16, 5)
    mixture.fit(descriptors, 5)
    vectors = FisherVector(mixture)(descriptors, torch.arange(count + 1) * (TRACKS // count))
    random = torch.Generator().manual_seed(0)
    cue = vectors @ torch.randn(vectors.shape[1], generator=random)
    labels, folds = cue + torch.randn(count, generator=random) > cue.mean(), torch.arange(count) % 4
    search = GridSearchCV(LinearSVC(), {"C": costs}, scoring="roc_auc", cv=PredefinedSplit(folds))
    placed, *rest = (tensor.to(device) for tensor in (vectors, labels, folds))
    return Work(
        f"{count:,} windows of {vectors.shape[1]:,} values",
        lambda: svm.select(placed @ placed.T, *rest, costs),
        "scikit-learn's `LinearSVC`",
        lambda: search.fit(vectors.numpy(), labels.numpy()),
        count**2 * vectors.shape[1],
    )


def at_the_papers_size() -> None:
    """Train on simulated people, whose every second is a run of the video's tracks, with noise."""
    tracks = read_tracks(100_000)
    rng = np.random.default_rng(0)
    firsts = rng.integers(len(tracks) - TRACKS_A_SECOND, size=(PEOPLE, WINDOWS_A_PERSON))
    noise = (0.3 * tracks.std(0, np.float32) * rng.normal(size=(9973, tracks.shape[1]))).astype(
        "f2"
    )

    def load(person: int) -> Bags:
        rows = (firsts[person, :, None] + np.arange(TRACKS_A_SECOND)).ravel()
        picks = np.random.default_rng(person).integers(len(noise), size=len(rows))
        values = (torch.from_numpy(tracks[rows]) + torch.from_numpy(noise[picks])).numpy()
        offsets = np.arange(WINDOWS_A_PERSON + 1) * TRACKS_A_SECOND
        return Bags(values, offsets, np.ones(WINDOWS_A_PERSON, bool), Fraction(1))

    classifier = FisherVectorSVM().predictor.classifier
    windows = LabelledWindows(
        [Recording.of_files(str(person)) for person in range(PEOPLE)],
        load,
        classifier.cells,
        owners=np.arange(PEOPLE).repeat(WINDOWS_A_PERSON),
        centres=np.tile(np.arange(WINDOWS_A_PERSON, dtype=float), PEOPLE),
        # Labels that are hard to learn, as in the paper, are the solver's slow case.
        speaking=rng.random(firsts.size) < 0.2 + 0.3 * firsts.ravel() / len(tracks),
    )
    began = time.process_time()
    fit_mixture(classifier, windows, 256_000, rng)
    mixed = time.process_time()
    chosen = fit_svm(classifier, windows, (0.01, 0.1, 1, 10, 100))
    print(
        f"{len(windows)} windows of {classifier.weight.numel()} values, {TRACKS_A_SECOND} tracks "
        f"each: mixture {mixed - began:.0f} s, encoding and SVMs {time.process_time() - mixed:.0f} "
        f"s of CPU time; peak memory {peak_memory_mb():.0f} MB; C = {chosen.cost:g}"
    )


if __name__ == "__main__":
    at_the_papers_size()
