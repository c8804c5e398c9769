"""Kill `fit`, `crossval` and `extract` at random moments, resume each, and check what comes out.

python -m benchmarks.interruptions [KILLS]

Each trial starts afresh on simulated data, in a fork of this process so that no time goes on
imports. The result must equal that of a run left alone, and no finished work may be done again.
"""

import contextlib
import io
import json
import os
import random
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

import emotion.demo.corpus
import speechdet.demo.corpus
from framescore import load_model
from framescore.commands.main import run

EPOCHS = 12
MOMENTS = random.Random(0)  # its own, since every fit seeds the global generator again
QUIET = ["--trainer.enable_progress_bar=false", "--trainer.accelerator=cpu"]


def silently(args: list[str]) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        run(args)


def kill_after(seconds: float, args: list[str]) -> None:
    if not (child := os.fork()):
        silently(args)
        os._exit(0)
    time.sleep(seconds)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)


def trials(
    name: str, command: Callable, result: Callable, kept: str, root: Path, kills: int
) -> None:
    for folder in ("warm", "alone"):
        began = time.perf_counter()
        silently(command(root / name / folder))
    seconds, expected, reused = time.perf_counter() - began, result(root / name / "alone"), []
    for trial in range(kills):
        out = root / name / str(trial)
        kill_after(MOMENTS.uniform(0, seconds), command(out))
        finished = {path: path.stat().st_mtime_ns for path in out.glob(kept)}
        silently(command(out))
        assert finished == {path: path.stat().st_mtime_ns for path in finished}, "work was redone"
        assert result(out) == expected, f"{name}, trial {trial}: another result"
        reused.append(len(finished))
    print(f"{name}: {kills} kills, all resumed to the same result; files used again: {reused}")


def main(kills: int = 10) -> None:
    torch.set_num_threads(1)  # threads do not survive a fork
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        badges = speechdet.demo.corpus.simulate(root / "badges", 3, 40, with_video=False)
        rated = emotion.demo.corpus.simulate(root / "rated", 6, 60, ["eda", "audio"])

        def fit(out: Path) -> list[str]:
            args = ["fit", "--config=speechdet/accel", f"--data.manifest={badges}", *QUIET]
            args += [f"--trainer.max_epochs={EPOCHS}", f"--trainer.default_root_dir={out}"]
            return [*args, f"--data.cache_dir={out}"] + ["--ckpt_path=last"] * any(
                out.rglob("last.ckpt")
            )

        def fitted(out: Path) -> tuple:
            """Dropout draws differ after a resume, so the weights are only checked to be finite."""
            model = load_model(max(out.rglob("model.ckpt")))
            state = torch.load(max(out.rglob("last.ckpt")))
            return state["global_step"], all(p.isfinite().all() for p in model.parameters())

        def crossval(out: Path) -> list[str]:
            args = ["crossval", "--config=emotion/paper/eda_arousal", f"--data.manifest={rated}"]
            return [*args, *QUIET, f"--out={out / 'run'}", f"--data.cache_dir={out / 'cache'}"]

        def validated(out: Path) -> tuple:
            scores = [path.read_bytes() for path in sorted(out.glob("run/scores/person*.csv"))]
            return json.loads((out / "run/metrics.json").read_text()), scores

        def extract(out: Path) -> list[str]:
            return ["extract", "frontend", f"--manifest={rated}", f"--out={out}"]

        def extracted(out: Path) -> list[bytes]:
            return [np.load(path).tobytes() for path in sorted(out.glob("*.npy"))]

        trials("fit", fit, fitted, "*/*/checkpoints/last.ckpt", root, kills)
        trials("crossval", crossval, validated, "run/folds/*/model.ckpt", root, kills)
        trials("extract", extract, extracted, "*.npy", root, kills)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
