"""`paper`: every system and figure of one paper on the user's data, and the report."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name
from textwrap import indent
from typing import Any

import yaml

from framescore.commands import training
from framescore.commands.crossval import Rounds, evaluate, fold_rounds, folds_parser
from framescore.commands.sweep import sweep
from framescore.distributed import barrier, is_rank_zero, say
from framescore.errors import InputError, listing
from framescore.evaluation.metrics import format_metrics
from framescore.files import content_hash
from framescore.papers import Paper, Sweep, System
from framescore.predictors.checkpoint import MODEL_FILE
from framescore.recordings.manifest import read_manifest
from framescore.recordings.recording import Recording
from framescore.registry import entries, is_label_role
from framescore.specs import digest
from framescore.training.cli import scoring_experiment
from framescore.training.experiment import Experiment, as_arguments, code_hashes
from framescore.training.presets import find_config
from framescore.training.results import write_json
from framescore.training.runs import RESUME_FILE

PAPER_FILE = "paper.json"
_HARDWARE = ("accelerator", "strategy", "devices", "num_nodes", "enable_progress_bar")


def run(command: str, args: list[str], report: bool = True) -> None:
    parser = folds_parser(command, "Run every system of a paper, and write the report.")
    parser.add_argument("task", choices=entries("papers"))
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--extractor", help="a trained bottleneck extractor's model.ckpt")
    either.add_argument("--phones", help="a manifest of phone times, to train an extractor on")
    parser.add_argument(
        "--options",
        type=yaml.safe_load,
        default={},
        help="settings for single systems, such as '{accel: {trainer.max_epochs: 4}}'",
    )
    parser.add_argument("--no_sweeps", action="store_true", help="leave out the figures")
    parser.add_argument("--simulated", action="store_true", help="say so in the report")
    options, shared = parser.parse_known_args(args)
    paper: Paper = resolve_name(entries("papers")[options.task])
    names = {"extractor", *(system.name for system in paper.systems)}
    if not isinstance(options.options, dict) or set(options.options) - names:
        parser.error(f"--options takes settings for {', '.join(sorted(names))}")
    _PaperRun(paper, options, shared).run()
    if report and is_rank_zero():
        resolve_name("framescore.commands.report:run")("report", [str(options.out)])


class _PaperRun:
    def __init__(self, paper: Paper, options: Namespace, shared: Sequence[str]) -> None:
        self.paper, self.options, self.out = paper, options, options.out
        self.shared = ["--trainer.enable_progress_bar=false", *shared]
        self.extractor: str | None = options.extractor
        self.roles: set[str] = set()
        self.skipped: dict[str, str] = {}

    def run(self) -> None:
        if self.options.phones and self.paper.extractor:
            self.extractor = self._train_extractor(self.paper.extractor)
        systems = {system.name: system for system in self.paper.systems}
        for system in systems.values():
            if reason := self._evaluate(system):
                self.skipped[system.name] = reason
                say(f"Skipping {system.name}: {reason}.")
        if len(self.skipped) == len(systems):
            raise InputError("The manifest has the inputs of none of this paper's systems.")
        wanted = [] if self.options.no_sweeps else self.paper.sweeps
        sweeps = [figure for figure in wanted if self._sweep(figure, systems[figure.system])]
        contents = {
            "title": self.paper.title,
            "citation": self.paper.citation,
            "simulated": self.options.simulated,
            "systems": [
                asdict(system) | {"folder": f"systems/{name}", "skipped": self.skipped.get(name)}
                for name, system in systems.items()
            ],
            "sweeps": [{"title": s.title, "folder": f"sweeps/{s.name}"} for s in sweeps],
        }
        if is_rank_zero():
            write_json(self.out / PAPER_FILE, contents)

    def _evaluate(self, system: System) -> str | None:
        """Evaluate one system, or say why it cannot be."""
        if system.needs_extractor and not self.extractor:
            return "it needs `--extractor` or `--phones`"
        if absent := [member for member in _members(system) if member in self.skipped]:
            return f"it needs {listing(absent)}"
        experiment = scoring_experiment(self._arguments(system))
        recordings = experiment.data.recordings
        self.roles = {role for recording in recordings for role in recording.files}
        if len({r.group for r in recordings if experiment.model.can_learn_from(r)}) < 2:
            return "fewer than two groups have its inputs and labels"
        metrics = evaluate(experiment, self._rounds(recordings), self.out / "systems" / system.name)
        say(f"{system.title} ({system.name})\n{indent(format_metrics(metrics), '  ')}")
        return None

    def _sweep(self, figure: Sweep, system: System) -> bool:
        """Draw one figure's points, and say whether that could be done."""
        if system.name in self.skipped or figure.needs not in (None, *self.roles):
            return False
        say(f"{figure.title}, on training groups")
        out = self.out / "sweeps" / figure.name
        try:
            sweep(
                self._arguments(system),
                figure.setting,
                figure.values,
                self.options,
                out,
                verbose=False,
            )
        except InputError as fault:  # such as a corpus with fewer raters than the paper's
            say(f"Skipping it: {fault}")
            return False
        return True

    def _rounds(self, recordings: Sequence[Recording]) -> Rounds:
        """The manifest's own test or else val rows, if they have labels; or else folds."""
        train = [recording for recording in recordings if recording.is_training]
        for split in ("test", "val"):
            rows = [r for r in recordings if r.split == split and any(map(is_label_role, r.files))]
            if rows:
                return {split: (train, rows)}
        return fold_rounds(train, self.options)

    def _own_options(self, system: System) -> dict[str, Any]:
        own: dict[str, Any] = {"model.extractor": self.extractor} if system.needs_extractor else {}
        if members := _members(system):
            among = [other for other in self.paper.systems if other.name in members]
            own["model.options"] = {other.name: self._own_options(other) for other in among}
        return own | self.options.options.get(system.name, {})

    def _arguments(self, system: System) -> list[str]:
        return [f"--config={system.config}", *self.shared, *as_arguments(self._own_options(system))]

    def _train_extractor(self, config: str) -> str:
        # A folder for each manifest and settings, so that a finished one is never a stale one.
        own = self.options.options.get("extractor", {})
        rows = read_manifest(self.options.phones)
        files = [content_hash(f.path) for r in rows for f in r.files.values() if f.path.is_file()]
        code = code_hashes([Experiment.from_config(config, own).model])
        identity = digest([own, files, code, content_hash(Path(self.options.phones))])
        root = self.out / "extractor" / identity
        if not any(root.rglob(MODEL_FILE)):
            say("Training the bottleneck extractor")
            hardware = _hardware_arguments(self.shared)
            args = [f"--config={config}", f"--data.manifest={self.options.phones}", *hardware]
            args += [f"--trainer.default_root_dir={root}", *as_arguments(own)]
            if any(root.rglob(RESUME_FILE)):
                args.append("--ckpt_path=last")
            training.run("fit", args)
            barrier()
        return str(next(root.rglob(MODEL_FILE)))


def _hardware_arguments(args: Sequence[str]) -> list[str]:
    parser = ArgumentParser(allow_abbrev=False)
    for key in (*(f"trainer.{name}" for name in _HARDWARE), "data.cache_dir"):
        parser.add_argument(f"--{key}")
    given = vars(parser.parse_known_args(args)[0])
    return as_arguments({key: value for key, value in given.items() if value is not None})


def _members(system: System) -> list[str]:
    """The systems that a fusion's preset names."""
    config = yaml.safe_load(find_config(system.config).read_bytes())
    return list(config["model"]["init_args"].get("members", ()))
