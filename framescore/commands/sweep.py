"""`sweep`: one setting at several values, cross-validated on training groups only."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from framescore.commands.crossval import Rounds, evaluate, fold_rounds, folds_parser
from framescore.distributed import is_rank_zero, say
from framescore.evaluation.metrics import format_metrics
from framescore.recordings.recording import Recording
from framescore.training.cli import scoring_experiment
from framescore.training.results import write_json

SWEEP_FILE = "sweep.json"


def run(command: str, args: list[str]) -> None:
    parser = folds_parser(command, "Compare values of one setting on the training groups.")
    parser.add_argument("--vary", required=True, help="a setting, such as model.context_seconds")
    parser.add_argument("--values", required=True, nargs="+", help="each as it is written in YAML")
    options, rest = parser.parse_known_args(args)
    sweep(rest, options.vary, options.values, options, options.out)


def training_rounds(recordings: Sequence[Recording], options: Namespace) -> Rounds:
    """Folds without the `val` and `test` rows or, if there are none, without crossval's first."""
    train = [recording for recording in recordings if recording.is_training]
    if len(train) < len(recordings):
        return fold_rounds(train, options)
    rest, _ = next(iter(fold_rounds(recordings, options).values()))
    return fold_rounds(rest, Namespace(folds=None))


def sweep(
    args: Sequence[str],
    setting: str,
    values: Sequence[str],
    options: Namespace,
    out: Path,
    verbose: bool = True,
) -> None:
    # All are parsed first, so that a bad value stops the sweep before any training.
    experiments = [scoring_experiment([*args, f"--{setting}={value}"]) for value in values]
    rounds = training_rounds(experiments[0].data.recordings, options)
    points = []
    for number, (value, experiment) in enumerate(zip(values, experiments, strict=True)):
        metrics = evaluate(experiment, rounds, out / str(number))
        if verbose:
            say(f"{setting} = {value}\n{format_metrics(metrics)}")
        points.append({"value": value, "folder": str(number), "metrics": metrics})
    if is_rank_zero():
        write_json(out / SWEEP_FILE, {"setting": setting, "points": points})
