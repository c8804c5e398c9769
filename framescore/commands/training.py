"""`fit`, `validate`, `test` and `predict`. Each leaves its results in a new run folder."""

from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from framescore.distributed import is_rank_zero, say
from framescore.errors import InputError
from framescore.evaluation.metrics import format_metrics
from framescore.evaluation.score_files import write_outcomes
from framescore.predictors.checkpoint import KEY, MODEL_FILE, read_checkpoint
from framescore.training.cli import CLI
from framescore.training.experiment import Experiment
from framescore.training.module import TrainingModule
from framescore.training.results import write_json, write_results
from framescore.training.runs import CONFIG_FILE, RESUME_FILE, RunFolder
from framescore.training.scorer import Scorer


def run(command: str, args: list[str]) -> Path:
    """Returns the run's folder."""
    peek = ArgumentParser(add_help=False, allow_abbrev=False)
    for option in (["--ckpt_path"], ["--start_from"], ["--config", "-c"], ["--model"]):
        peek.add_argument(*option)
    given, _ = peek.parse_known_args(args)
    stored = given.start_from if command == "fit" else given.ckpt_path
    needs_no_config = stored and not (given.config or given.model)
    if given.ckpt_path:  # last, or a run's config.yaml after it would set it back to null
        args = [*args, f"--ckpt_path={given.ckpt_path}"]
    experiment = CLI(args, f"framescore {command}", not needs_no_config, method=command).experiment
    if needs_no_config:
        experiment.use(_stored_model(stored))
    checkpoint = experiment.options.ckpt_path
    if checkpoint in ("last", "best"):
        checkpoint = _newest(experiment, RESUME_FILE if command == "fit" else MODEL_FILE)
    if command != "fit" and not checkpoint:
        raise InputError(f"`{command}` needs `--ckpt_path` with a trained model.")
    trainer, folder = experiment.make_trainer(experiment.options.trainer.default_root_dir or ".")
    steps = {"fit": _fit, "predict": _predict}.get(command, _evaluate)
    steps(getattr(trainer, command), experiment, checkpoint, folder)
    return folder.path


def _stored_model(path: str) -> TrainingModule:
    checkpoint = read_checkpoint(path)
    try:
        return TrainingModule.load_from_checkpoint(checkpoint)
    except InputError as fault:
        raise InputError(f"{path}: {fault}") from None


def _fit(fit: Any, experiment: Experiment, checkpoint: Any, folder: RunFolder) -> None:
    if checkpoint and "loops" not in read_checkpoint(checkpoint):
        raise InputError(
            f"{checkpoint}: a finished model has no training state. Resume from its run's "
            f"{RESUME_FILE}, or fine-tune it with `--start_from`."
        )
    fit(experiment.model, experiment.data, ckpt_path=checkpoint)
    if is_rank_zero():
        experiment.model.save(folder.path / MODEL_FILE)
        print(f"The model is {folder.path / MODEL_FILE}")


def _predict(predict: Any, experiment: Experiment, checkpoint: Any, folder: RunFolder) -> None:
    if not isinstance(model := experiment.model, Scorer):
        raise InputError(f"{type(model).__name__} gives no scores. Use `extract`.")
    predict(model, experiment.data, ckpt_path=checkpoint, return_predictions=False)
    if is_rank_zero():
        write_outcomes(folder.path / "scores", model.outcomes, model.target.names)
        print(f"The scores are in {folder.path / 'scores'}")


def _evaluate(command: Any, experiment: Experiment, checkpoint: Any, folder: RunFolder) -> None:
    model, data = experiment.model, experiment.data
    verbose = experiment.options.verbose and not isinstance(model, Scorer)  # which is printed below
    logged = command(model, data, ckpt_path=checkpoint, verbose=verbose)
    if not is_rank_zero():
        return
    if isinstance(model, Scorer):
        protocol = f"`{command.__name__}` of one checkpoint"
        choices = {"": model.predictor.choices()}
        write_results(
            folder.path, model, model.outcomes, model.metrics, protocol, data.cache, choices
        )
        print(format_metrics(model.metrics))
    else:
        write_json(folder.path / "metrics.json", logged[0])
    print(f"The results are in {folder.path}")


def _newest(experiment: Experiment, name: str) -> Path:
    """That of the latest run with this model's settings and, to resume, its data and seed."""

    def origin(config_text: str | bytes) -> tuple[Path, Any]:
        config = yaml.safe_load(config_text)
        manifest = config["data"]["init_args"]["manifest"]
        return Path(manifest or "").resolve(), config["seed_everything"]

    root, ours = Path(experiment.options.trainer.default_root_dir), origin(experiment.dump())
    runs = [run for run in root.glob("*/version_*") if (run / name).exists()]
    for run in sorted(runs, key=lambda run: -(run / name).stat().st_mtime_ns):
        with suppress(InputError, OSError):  # such as another package's model
            if name == RESUME_FILE and origin((run / CONFIG_FILE).read_bytes()) != ours:
                continue
            if not experiment.model.differences(read_checkpoint(run / name)[KEY]):
                say(f"Using {run / name}")
                return run / name
    raise InputError(
        f"{root}: no run there has a {name} of this config. Give `--ckpt_path` a file's path."
    )
