"""`check`: what is wrong with the data, before training."""

from argparse import ArgumentParser

from framescore.checks.inspection import Inspection, inspect
from framescore.commands.inputs import TableOptions
from framescore.errors import InputError
from framescore.recordings.cache import Cache
from framescore.recordings.manifest import read_manifest


def run(command: str, args: list[str]) -> Inspection:
    parser = ArgumentParser(
        prog=f"framescore {command}",
        description="Say what is wrong with the data, before training.",
        epilog="Every option of `fit` applies too. With a model's --config, only the files that it "
        "reads can be at fault, and its features are computed and kept for training.",
        allow_abbrev=False,
    )
    parser.add_argument("--data.manifest", dest="manifest", help="the recordings")
    parser.add_argument("--quick", action="store_true", help="do not compute the model's features")
    options, rest = parser.parse_known_args(args)
    tables, others = TableOptions.take(rest)
    if options.manifest and not others:
        inspection = inspect(tables.apply(read_manifest(options.manifest)), Cache())
    else:
        from framescore.training.cli import CLI, reading_models  # it takes seconds to load

        rest += [f"--data.manifest={options.manifest}"] if options.manifest else []
        experiment = CLI(rest, parser.prog, needs_model=False).experiment
        data, models = experiment.data, reading_models(experiment)
        inspection = inspect(data.recordings, data.cache, models, not options.quick)
    print(f"{inspection.tables()}\n\n{inspection.findings}".lstrip("\n"), flush=True)
    if faults := inspection.findings.faults:
        plural = "s" if faults > 1 else ""
        raise InputError(f"{faults} fault{plural} would stop or spoil training. See FAULT above.")
    return inspection
