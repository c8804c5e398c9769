"""`crossval`: every recording scored by a model that never saw its group."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from framescore.distributed import barrier, is_rank_zero, say
from framescore.errors import InputError
from framescore.evaluation.metrics import format_metrics, summarise
from framescore.files import PARTIAL_PREFIX, write_text
from framescore.recordings.examples import check_files
from framescore.recordings.provenance import refuse_copies
from framescore.recordings.recording import Recording
from framescore.recordings.splits import folds
from framescore.specs import digest
from framescore.training.cli import scoring_experiment
from framescore.training.experiment import Experiment
from framescore.training.results import write_results
from framescore.training.runs import CONFIG_FILE
from framescore.training.scorer import unique_outcomes

_IDENTITY_FILE = "identity.txt"

Rounds = Mapping[str, tuple[Sequence[Recording], Sequence[Recording]]]  # name: (train, test)


def folds_parser(command: str, description: str) -> ArgumentParser:
    """A parser of `--out` and `--folds`, which leaves the other options to the config's."""
    parser = ArgumentParser(
        prog=f"framescore {command}",
        description=description,
        epilog="Every option of `fit` applies too, such as --config and --data.manifest.",
        allow_abbrev=False,
    )
    parser.add_argument("--out", type=Path, required=True, help="the folder for the results")
    parser.add_argument("--folds", type=int, help="how many, if the manifest has none (default: 5)")
    return parser


def run(command: str, args: list[str]) -> dict[str, Any]:
    parser = folds_parser(command, "Train and test on group-disjoint folds.")
    options, rest = parser.parse_known_args(args)
    experiment = scoring_experiment(rest, parser.prog)
    everything = experiment.data.recordings
    recordings = [r for r in everything if r.is_cross_validated]
    if len(recordings) < len(everything):
        say(f"Leaving out {len(everything) - len(recordings)} rows marked `test`.")
    metrics = evaluate(experiment, fold_rounds(recordings, options), options.out)
    say(f"{format_metrics(metrics)}\nThe results are in {options.out}")
    return metrics


def fold_rounds(recordings: Sequence[Recording], options: Namespace) -> Rounds:
    if options.folds is not None and (options.folds < 2 or any(r.fold for r in recordings)):
        raise InputError("`--folds` must be at least 2, and the manifest must have no folds.")
    parts = folds(recordings, options.folds or 5)
    parts = {name: [replace(r, fold=name) for r in part] for name, part in parts.items()}
    return {
        name: ([r for other in parts if other != name for r in parts[other]], part)
        for name, part in parts.items()
    }


def evaluate(experiment: Experiment, rounds: Rounds, out: Path) -> dict[str, Any]:
    """Train and test once for each round, going on from an interrupted run in ``out``."""
    train, test = next(iter(rounds.values()))  # any round holds every recording
    check_files([*train, *test], experiment.data.cache, experiment.model.every_source())
    parts = [rows for _, rows in rounds.values()] if len(rounds) > 1 else [train, test]
    refuse_copies(parts, experiment.model.every_source(), experiment.data.cache)
    identities = [[experiment.identity(part) for part in both] for both in rounds.values()]
    if not any(experiment.model.can_learn_from(r) for _, test in rounds.values() for r in test):
        raise InputError("No row to evaluate has both the inputs and the labels of this model.")
    with _claimed(out, digest(identities)):
        return _run_rounds(experiment, rounds, out)


def _run_rounds(experiment: Experiment, rounds: Rounds, out: Path) -> dict[str, Any]:
    outcomes, choices = [], {}
    for number, (name, (train, test)) in enumerate(rounds.items()):
        if experiment.options.trainer.enable_progress_bar is not False:
            say(f"Fold {name} ({number + 1} of {len(rounds)})")
        experiment.train(train, out / "folds" / str(number), out)
        outcomes += experiment.test(test)
        choices[name] = experiment.model.predictor.choices()
    outcomes, model = unique_outcomes(outcomes), experiment.model
    metrics = summarise(outcomes, model.target.metric)
    if is_rank_zero():
        protocol = f"{len(rounds)}-fold cross-validation over groups"
        if len(rounds) == 1:
            protocol = f"trained on the train rows, evaluated on the {next(iter(rounds))} rows"
        write_text(out / CONFIG_FILE, experiment.dump())
        write_results(out, model, outcomes, metrics, protocol, experiment.data.cache, choices)
    barrier()
    return metrics


@contextmanager
def _claimed(out: Path, identity: str) -> Iterator[None]:
    """Take a new folder or that of an unfinished run, or go on in one that holds this very run."""
    marker, lock = out / _IDENTITY_FILE, out / f"{PARTIAL_PREFIX}lock"
    earlier = marker.read_text() if marker.exists() else None
    used = out.is_dir() and any(not p.name.startswith(PARTIAL_PREFIX) for p in out.iterdir())
    is_taken = (out / "metrics.json").exists() if earlier else used
    if earlier != identity and is_taken:
        raise InputError(
            f"{out}: it holds other files, or the results of other settings, data or code. "
            "Choose another `--out`, or delete it."
        )
    if not is_rank_zero():
        while not (marker.exists() and marker.read_text() == identity):
            time.sleep(0.1)  # until another run's folds are out of the way
        yield
        return
    out.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock).acquire(timeout=0)
    except Timeout:
        raise InputError(f"{out}: another run is writing to it. Choose another `--out`.") from None
    with held:
        if earlier not in (None, identity) and (out / "folds").exists():
            (out / "folds").rename(kept := out / f"unfinished_{earlier}")
            print(f"The folds of an unfinished run with other settings are now in {kept}")
        if (kept := out / f"unfinished_{identity}").exists():
            kept.rename(out / "folds")
        write_text(marker, identity)
        yield
