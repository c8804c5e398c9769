"""The CPU time for `speechdet/accel` and for MiniRocket to reach one accuracy on `uci_chest`.

    python -m benchmarks.time_to_accuracy [--auc 0.76] [--epochs N...] [--kernels N...]

Each is cross-validated on the manifest's folds with ever more effort, until its mean AUC over
people reaches the target. Both read the same cached windows. Imports and compiling are not counted.
MiniRocket is that of `aeon`, which must be installed.
"""

import math
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from benchmarks.timing import DATA
from framescore.commands.crossval import Rounds, fold_rounds
from framescore.evaluation.metrics import summarise
from framescore.recordings.examples import prepare
from framescore.training.cli import quieten_lightning
from framescore.training.experiment import Experiment
from speechdet.accel.data import labelled_windows

_OPTIONS = {
    "config": str(Path(__file__).parents[1] / "examples/uci_chest.yaml"),
    "data.manifest": str(DATA / "uci_chest/manifest.csv"),
    "trainer.accelerator": "cpu",
    "trainer.enable_progress_bar": False,
}

Labelled = dict[str, tuple[np.ndarray, np.ndarray]]  # by id: (windows, 3, frames), and the labels


def ours(rounds: Rounds, epochs: float) -> float:
    """The forest is whole even with a part of an epoch."""
    steps = {
        "trainer.max_epochs": math.ceil(epochs),
        "trainer.limit_train_batches": min(1.0, epochs),
    }
    experiment = Experiment.from_config("speechdet/accel", _OPTIONS | steps)
    outcomes = []
    with TemporaryDirectory() as root:
        for name, (train, test) in rounds.items():
            experiment.train(train, Path(root, name), Path(root))
            outcomes += experiment.test(test)
    return summarise(outcomes, "auc", intervals=False)["speaking"]["subject_mean"]["value"]


def minirocket(rounds: Rounds, labelled: Labelled, kernels: int) -> float:
    from aeon.classification.convolution_based import MiniRocketClassifier

    aucs = []
    for train, test in rounds.values():
        windows, labels = map(np.concatenate, zip(*(labelled[r.id] for r in train), strict=True))
        model = MiniRocketClassifier(kernels, n_jobs=torch.get_num_threads(), random_state=0)
        model.fit(windows, labels)
        for windows, labels in (labelled[r.id] for r in test):
            aucs.append(roc_auc_score(labels, model.pipeline_.decision_function(windows)))
    return float(np.mean(aucs))


def climb(title: str, auc_of: Callable[..., float], efforts: Iterable[float], goal: float) -> None:
    for effort in efforts:
        began, auc = time.process_time(), auc_of(effort)
        print(f"| {title.format(effort)} | {auc:.3f} | {time.process_time() - began:.0f} s |")
        if auc >= goal:
            return


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--auc", type=float, default=0.76)
    parser.add_argument("--epochs", type=float, nargs="*", default=[0.1, 1, 4, 12])
    parser.add_argument("--kernels", type=int, nargs="*", default=[168, 504, 2016, 10_000])
    options = parser.parse_args()
    quieten_lightning()
    experiment = Experiment.from_config("speechdet/accel", _OPTIONS)
    model, recordings, labelled = experiment.model, experiment.data.recordings, {}
    for example in prepare(recordings, experiment.data.cache, model.sources, model.label_sources):
        windows, _ = labelled_windows(model.predictor, [example])
        values, labels = windows[torch.arange(len(windows))]
        labelled[example.recording.id] = values.mT.contiguous().numpy(), labels.numpy()
    rounds = fold_rounds(recordings, Namespace(folds=None))
    warm_up = {"0": (recordings[:1], recordings[2:3])}
    print(f"| system | mean AUC | CPU time of {len(rounds)} folds |\n|---|---|---|")
    if options.epochs:
        ours(warm_up, 1)
        climb("`speechdet/accel`, {:g} epochs", partial(ours, rounds), options.epochs, options.auc)
    if options.kernels:
        minirocket(warm_up, labelled, 84)
        peer = partial(minirocket, rounds, labelled)
        climb("MiniRocket, {:,} kernels", peer, options.kernels, options.auc)


if __name__ == "__main__":
    main()
