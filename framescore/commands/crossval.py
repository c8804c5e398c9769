"""`crossval`: every recording scored by a model that never saw its group."""

import json
from pathlib import Path
from typing import Any

from framescore.commands.experiment import Experiment
from framescore.data.examples import require_files
from framescore.data.splits import folds
from framescore.errors import InputError
from framescore.evaluation.metrics import format_metrics, summarise
from framescore.evaluation.score_files import write_outcomes
from framescore.files import PARTIAL_PREFIX, write_text
from framescore.models.scorer import each_once

_IDENTITY_FILE = "identity.txt"


class _CrossvalCLI(Experiment):
    def add_arguments_to_parser(self, parser: Any) -> None:
        parser.add_argument("--out", type=str, required=True, help="The folder for the results.")
        parser.add_argument(
            "--folds", type=int, help="How many folds, if the manifest has none. The default is 5."
        )


def run(command: str, args: list[str]) -> dict[str, Any]:
    experiment = _CrossvalCLI(args, prog=f"framescore {command}")
    out, count = Path(experiment.options.pop("out")), experiment.options.pop("folds")
    # Test rows are kept for a final `test`, unless the manifest puts them in a fold.
    recordings = [r for r in experiment.recordings if r.split != "test" or r.fold]
    if count is not None and (count < 2 or any(recording.fold for recording in recordings)):
        raise InputError("`--folds` must be at least 2, and the manifest must have no folds.")
    parts = folds(recordings, count or 5)
    model, leads = experiment.model, experiment.trainer.is_global_zero
    require_files(recordings, [*model.sources.values(), *model.label_sources.values()])
    _claim(out, f"{experiment.identity(recordings)} {len(parts)}", leads)
    if leads and len(recordings) < len(experiment.recordings):
        print(f"Leaving out {len(experiment.recordings) - len(recordings)} rows marked `test`.")

    outcomes = []
    for number, (name, held_out) in enumerate(parts.items()):
        if leads:
            print(f"Fold {name} ({number + 1} of {len(parts)})", flush=True)
        others = [r for other, part in parts.items() if other != name for r in part]
        model = experiment.train(others, out / "folds" / str(number))
        outcomes += experiment.test(model, held_out)
    metrics = summarise(each_once(outcomes), model.target.metric)
    if experiment.trainer.is_global_zero:
        write_outcomes(out / "scores", outcomes, model.target.names)
        write_text(out / "config.yaml", experiment.dump())
        write_text(out / "metrics.json", json.dumps(metrics, indent=2))
        print(f"{format_metrics(metrics)}\nThe results are in {out}")
    return metrics


def _claim(out: Path, identity: str, leads: bool) -> None:
    """Take a new folder, or go on in one that holds this very run."""
    marker = out / _IDENTITY_FILE
    used = out.is_dir() and any(not p.name.startswith(PARTIAL_PREFIX) for p in out.iterdir())
    if used and not (marker.exists() and marker.read_text() == identity):
        raise InputError(
            f"{out}: it holds other files, or a run with other settings or data. "
            "Choose another `--out`, or delete it."
        )
    if leads and not used:
        write_text(marker, identity)
