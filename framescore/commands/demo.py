"""`demo`: both papers and a shipped model, end to end, on small simulated corpora."""

import json
from argparse import ArgumentParser
from pathlib import Path
from pkgutil import resolve_name

from framescore.errors import InputError
from framescore.files import atomic
from framescore.papers import Demo
from framescore.recordings.manifest import read_manifest
from framescore.registry import load_entries

_MODEL, _MODEL_TASK, _MODEL_ROLE = "voice-emotion", "emotion", "audio"  # it needs no download


def run(command: str, args: list[str]) -> None:
    parser = ArgumentParser(
        prog=f"framescore {command}",
        description="Simulate small corpora, and run both papers and a shipped model on them.",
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
        resolve_name("framescore.commands.paper:run")(
            "paper", [*arguments, "--folds=3", "--simulated"], report=False
        )
    folders = [str(out / task) for task in demos]
    resolve_name("framescore.commands.report:run")(
        "report", [*folders, f"--out={out / 'report.html'}"]
    )
    plot = _score_with_shipped_model(out / "simulated" / _MODEL_TASK, out / _MODEL)
    made = {
        out / "report.html": "both papers' tables and figures: open it in a browser",
        plot: f"{_MODEL}'s scores of one voice, with their CSV beside it",
        out / "simulated": "the recordings, with a manifest for each task",
    }
    print("\nDone. All the data is simulated, so the figures say nothing of real accuracy.")
    width = max(len(str(path)) for path in made)
    for path, content in made.items():
        print(f"  {path!s:{width}}  {content}")
    print(f"On a recording of yours: framescore score {_MODEL} call.mp3 --out scores --plot")


def _score_with_shipped_model(corpus: Path, out: Path) -> Path:
    """Score the corpus's first recording, and return the path of its plot."""
    speech = read_manifest(corpus / "manifest.csv")[0].files[_MODEL_ROLE].path
    print(f"\nThe shipped model {_MODEL}, with no training, on simulated speech", flush=True)
    arguments = [_MODEL, str(speech), f"--out={out}", "--plot", "--overwrite"]
    resolve_name("framescore.commands.score:run")("score", arguments)
    return out / f"{speech.stem}.png"
