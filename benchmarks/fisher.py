"""EM and Fisher encoding against scikit-learn and scikit-image, and training at the paper's size.

    python -m benchmarks.fisher speed VIDEO
    python -m benchmarks.fisher size VIDEO [--tracks-a-second N]

Both use real descriptors, the dense trajectories of VIDEO, because the sparsity of the posteriors
decides the time. Set OMP_NUM_THREADS=1 for one core.
"""

import argparse
import time
import warnings
from fractions import Fraction
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import torch
from skimage.feature import fisher_vector
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from benchmarks.timing import best_seconds, peak_memory_mb, print_ratio
from framescore.data.recording import Recording
from framescore.stream import Bags
from speechdet import DiagonalMixture, FisherVector, FisherVectorSVM, Trajectories
from speechdet.fisher.training import LabelledWindows, fit_mixture, fit_svm
from speechdet.trajectories.layout import DESCRIPTOR

COMPONENTS = 256
EM_TRACKS, EM_STEPS = 20_000, 20
BAGS = 16
PEOPLE, WINDOWS_A_PERSON = 54, 200


def read_tracks(video: Path, count: int) -> np.ndarray:
    """The first `count` tracks of a whole frame at 200x200, as they are cached."""
    parts: list[np.ndarray] = []
    for bags in Trajectories(crop_pixels=200).read(Recording.of_files("v", video=str(video))):
        parts.append(bags.values)
        if sum(map(len, parts)) >= count:
            break
    return np.concatenate(parts)[:count]


def time_em(descriptors: torch.Tensor) -> tuple[DiagonalMixture, GaussianMixture]:
    mixture = DiagonalMixture(COMPONENTS, descriptors.shape[1]).requires_grad_(False)
    mixture.initialise(descriptors)
    start = [part.clone() for part in (mixture.weights, mixture.means, mixture.variances)]
    peer = GaussianMixture(
        COMPONENTS,
        covariance_type="diag",
        max_iter=EM_STEPS,
        tol=0,
        init_params="random_from_data",  # the cheapest; the start below replaces it
        weights_init=start[0].numpy(),
        means_init=start[1].numpy(),
        precisions_init=1 / start[2].numpy(),
    )

    def ours() -> None:
        mixture.assign(*start)
        mixture.fit(descriptors, EM_STEPS, tolerance=0)

    warnings.simplefilter("ignore", ConvergenceWarning)
    seconds = best_seconds({"ours": ours, "peer": lambda: peer.fit(descriptors.numpy())}, 2)
    job = f"{EM_STEPS} EM steps on {len(descriptors)} tracks"
    print_ratio(job, seconds["ours"], "scikit-learn in float32", seconds["peer"])
    likelihoods = float(mixture(descriptors).mean()), peer.score(descriptors.numpy())
    print("mean log-likelihood: {:.2f}; scikit-learn: {:.2f}".format(*likelihoods))
    return mixture, peer


def time_encoding(
    layer: FisherVector, peer: GaussianMixture, descriptors: torch.Tensor, size: int
) -> tuple[float, float]:
    """The speed-up for a batch of bags, and for one bag a call."""
    offsets = torch.arange(BAGS + 1) * size
    bags = descriptors[: BAGS * size].split(size)
    seconds = best_seconds(
        {
            "batch": lambda: layer(descriptors, offsets),
            "single": lambda: [layer(bag) for bag in bags],
            "peer": lambda: [fisher_vector(bag.numpy(), peer, improved=True) for bag in bags],
        }
    )
    print_ratio(f"{BAGS} bags of {size}", seconds["batch"], "scikit-image", seconds["peer"])
    return seconds["peer"] / seconds["batch"], seconds["peer"] / seconds["single"]


def speed(video: Path) -> None:
    descriptors = torch.from_numpy(read_tracks(video, EM_TRACKS)[:, DESCRIPTOR]).float()
    mixture, peer = time_em(descriptors)
    layer = FisherVector(mixture)
    ratios = [time_encoding(layer, peer, descriptors, size) for size in (50, 300, 1000)]
    batch, single = map(geometric_mean, zip(*ratios, strict=True))
    print(f"encoding, geometric mean: {batch:.2f}x in batches, {single:.2f}x one bag a call")


def size(video: Path, tracks_a_second: int) -> None:
    """Train on simulated people, whose every second is a run of the video's tracks, with noise."""
    tracks = read_tracks(video, 100_000)
    rng = np.random.default_rng(0)
    firsts = rng.integers(len(tracks) - tracks_a_second, size=(PEOPLE, WINDOWS_A_PERSON))
    noise = (0.3 * tracks.std(0, np.float32) * rng.normal(size=(9973, tracks.shape[1]))).astype(
        "f2"
    )

    def load(person: int) -> Bags:
        rows = (firsts[person, :, None] + np.arange(tracks_a_second)).ravel()
        picks = np.random.default_rng(person).integers(len(noise), size=len(rows))
        values = (torch.from_numpy(tracks[rows]) + torch.from_numpy(noise[picks])).numpy()
        offsets = np.arange(WINDOWS_A_PERSON + 1) * tracks_a_second
        return Bags(values, offsets, np.ones(WINDOWS_A_PERSON, bool), Fraction(1))

    classifier = FisherVectorSVM().classifier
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
        f"{len(windows)} windows of {classifier.weight.numel()} values, {tracks_a_second} tracks "
        f"each: mixture {mixed - began:.0f} s, encoding and SVMs {time.process_time() - mixed:.0f} "
        f"s of CPU time; peak memory {peak_memory_mb():.0f} MB; C = {chosen.cost:g}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "size"])
    parser.add_argument("video", type=Path)
    parser.add_argument("--tracks-a-second", type=int, default=300)
    options = parser.parse_args()
    if options.what == "speed":
        speed(options.video)
    else:
        size(options.video, options.tracks_a_second)
