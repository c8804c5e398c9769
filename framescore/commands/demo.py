"""`demo`: both papers, end to end, on small simulated corpora."""

import json
from argparse import ArgumentParser
from pathlib import Path

from framescore.errors import InputError
from framescore.files import atomic
from framescore.lazy import resolve
from framescore.papers import Demo
from framescore.registry import load_entries


def run(command: str, args: list[str]) -> None:
    parser = ArgumentParser(
        prog=f"framescore {command}",
        description="Simulate small corpora, run both papers on them, and write the report.",
    )
    parser.add_argument("--out", type=Path, default=Path("demo"), help="default: ./demo")
    out = parser.parse_args(args).out
    if out.is_dir() and any(out.iterdir()) and not (out / "simulated").is_dir():
        raise InputError(f"{out}: it holds other files. Choose another `--out`.")
    demos: dict[str, Demo] = load_entries("demos", Demo)
    for task, demo in demos.items():
        corpus = out / "simulated" / task
        print(f"\n{task}, on simulated data in {corpus}", flush=True)
        if not corpus.exists():
            with atomic(corpus) as temporary:
                demo.simulate(temporary)
        arguments = [task, f"--data.manifest={corpus / 'manifest.csv'}", f"--out={out / task}"]
        arguments += [f"--data.cache_dir={out / 'cache'}", f"--options={json.dumps(demo.options)}"]
        if (phones := corpus / "phones" / "manifest.csv").exists():
            arguments.append(f"--phones={phones}")
        resolve("framescore.commands.paper:run")(
            "paper", [*arguments, "--folds=3", "--simulated"], report=False
        )
    folders = [str(out / task) for task in demos]
    resolve("framescore.commands.report:run")("report", [*folders, f"--out={out / 'report.html'}"])
