"""`fit`, `validate`, `test` and `predict`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from framescore.errors import InputError
from framescore.evaluation.metrics import format_metrics
from framescore.evaluation.results import write_json, write_results
from framescore.evaluation.score_files import write_outcomes
from framescore.predictors.checkpoint import load_model, read_checkpoint, write_checkpoint
from framescore.training.cli import CLI, MODEL_FILE, RESUME_FILE
from framescore.training.experiment import members_of
from framescore.training.model import Model
from framescore.training.scorer import Scorer


class TrainingCLI(CLI):
    """The Trainer's four commands, each leaving its results in a new run folder.

    Args:
        args: The command line.
        stored: A model to evaluate as its checkpoint describes it, with no config.
    """

    def __init__(self, args: list[str], stored: Model | None = None) -> None:
        self.stored = stored
        self.run_folder = Path()
        super().__init__(args, run=True, prog="framescore")

    def add_model_arguments(self, parser: Any) -> None:
        parser.add_subclass_arguments(Model, "model", required=self.stored is None)

    def after_instantiate_classes(self) -> None:
        if self.model is None:
            self.model = self.stored
        super().after_instantiate_classes()

    def fit(self, ckpt_path: str | None, **kwargs: Any) -> None:
        if ckpt_path == "last":
            ckpt_path = self._newest(RESUME_FILE)
        if ckpt_path and "loops" not in read_checkpoint(ckpt_path):
            raise InputError(
                f"{ckpt_path}: a finished model has no training state. "
                f"Resume from its run's checkpoints/{RESUME_FILE}."
            )
        if members := members_of(self):
            members.fit(self.model, self.datamodule, Path(self.trainer.default_root_dir, "members"))
            self._set_seed()  # the same head, whether the members were trained or found
        self.trainer.fit(ckpt_path=ckpt_path, **kwargs)
        if self._finish_on_this_rank():
            write_checkpoint(self.model.checkpoint(), self.run_folder / MODEL_FILE)
            print(f"The model is {self.run_folder / MODEL_FILE}")

    def validate(self, **kwargs: Any) -> None:
        self._evaluate(self.trainer.validate, **kwargs)

    def test(self, **kwargs: Any) -> None:
        self._evaluate(self.trainer.test, **kwargs)

    def predict(self, **kwargs: Any) -> None:
        if not isinstance(self.model, Scorer):
            raise InputError(f"{type(self.model).__name__} gives no scores. Use `extract`.")
        self.trainer.predict(**self._with_checkpoint(kwargs))
        if self._finish_on_this_rank():
            write_outcomes(self.run_folder / "scores", self.model.outcomes, self.model.target.names)
            print(f"The scores are in {self.run_folder / 'scores'}")

    def _evaluate(self, command: Any, **kwargs: Any) -> None:
        scorer = isinstance(self.model, Scorer)
        kwargs["verbose"] &= not scorer  # ours has the intervals
        logged = command(**self._with_checkpoint(kwargs))
        if self._finish_on_this_rank():
            model, cache = self.model, self.datamodule.cache
            if scorer:
                protocol = f"`{self.subcommand}` of one checkpoint"
                write_results(
                    self.run_folder, model, model.outcomes, model.metrics, protocol, cache
                )
                print(format_metrics(model.metrics))
            else:
                write_json(self.run_folder / "metrics.json", logged[0])
            print(f"The results are in {self.run_folder}")

    def _with_checkpoint(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        if not kwargs["ckpt_path"]:
            raise InputError(f"`{self.subcommand}` needs `--ckpt_path` with a trained model.")
        if kwargs["ckpt_path"] in ("last", "best"):
            return {**kwargs, "ckpt_path": self._newest(MODEL_FILE)}
        return kwargs

    def _newest(self, name: str) -> str:
        root = Path(self.trainer.default_root_dir)
        found = [*root.glob(f"*/version_*/{name}"), *root.glob(f"*/version_*/checkpoints/{name}")]
        if not found:
            raise InputError(f"{root}: no run there has a {name}. Leave out `--ckpt_path last`.")
        return str(max(found, key=lambda path: path.stat().st_mtime_ns))

    def _finish_on_this_rank(self) -> bool:
        """Settle the run folder, which all ranks must ask for, and say who writes to it."""
        self.run_folder = Path(self.trainer.log_dir or self.trainer.default_root_dir)
        return self.trainer.is_global_zero


def run(command: str, args: list[str]) -> TrainingCLI:
    peek = ArgumentParser(add_help=False, allow_abbrev=False)
    for option in (["--ckpt_path"], ["--config", "-c"], ["--model"]):
        peek.add_argument(*option)
    given, _ = peek.parse_known_args(args)
    alone = command != "fit" and given.ckpt_path and not (given.config or given.model)
    if given.ckpt_path:  # last, or a run's config.yaml after it would set it back to null
        args = [*args, f"--ckpt_path={given.ckpt_path}"]
    return TrainingCLI([command, *args], load_model(given.ckpt_path) if alone else None)
