"""The table of commands: each as a whole process, on a small, a usual and a tenfold corpus.

    python -m benchmarks.commands [CORPUS...]

All corpora are simulated. Each line of a corpus's script runs after the ones before it.
"""

import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.timing import duration
from framescore.lazy import resolve

ROOT = Path(__file__).parents[1]
STARTS = "--trainer.callbacks=benchmarks.training.ExitAtStart"
_SECOND_FIT = "a second `fit`, until it trains"
_MODEL = "runs/lightning_logs/version_0/model.ckpt"


class Corpus(NamedTuple):
    """``write`` takes a folder and one of ``sizes``, and leaves ``manifest.csv`` there."""

    unit: str
    sizes: tuple[int, ...]
    write: Callable[[Path, int], object]
    script: dict[str, str]


def _fitting(preset: str, options: str = "") -> dict[str, str]:
    data = f"--config={preset} --data.manifest=manifest.csv {options}"
    return {
        "`cache --fill`": f"cache --fill {data}",
        "`fit`": f"fit {data}",
        _SECOND_FIT: f"fit {data} {STARTS}",
    }


def _without(title: str, script: dict[str, str]) -> dict[str, str]:
    return {other: line for other, line in script.items() if other != title}


def _crossval(preset: str, options: str = "") -> dict[str, str]:
    data = f"--config={preset} --data.manifest=manifest.csv {options}"
    return {"`crossval --folds 2`": f"crossval {data} --folds=2 --out=results"}


def _volume(name: str, *args: object) -> Callable[[Path, int], object]:
    return lambda folder, size: resolve(f"benchmarks.volume:{name}")(folder, size, *args)


_SCORE = {"`score`": f"score {_MODEL} --manifest=manifest.csv --out=scores"}
_CHECK = {"`check`": "check --data.manifest=manifest.csv"}
_ONE_EPOCH = "--trainer.max_epochs=1"
CORPORA = {
    "accel": Corpus(
        "people x 22 min, one epoch",
        (4, 70, 700),
        _volume("badges", 22 * 60),
        _fitting("speechdet/accel", _ONE_EPOCH)
        | {"`validate`": f"validate --ckpt_path={_MODEL} --data.manifest=manifest.csv"}
        | _crossval("speechdet/accel", _ONE_EPOCH)
        | {"`report`": "report results"}
        | _SCORE
        | _CHECK,
    ),
    "audio": Corpus(
        "people x 5 min",
        (4, 27, 270),
        _volume("rated", 300, ["audio"]),
        _fitting("emotion/audio")
        | {"`predict`": f"predict --ckpt_path={_MODEL} --data.manifest=manifest.csv"}
        | _crossval("emotion/audio")
        | {"`report`": "report results"}
        | _SCORE
        | {"`extract frontend`": "extract frontend --manifest=manifest.csv --out=features"}
        | _CHECK,
    ),
    "fusion": Corpus(
        "people x 5 min of ECG, skin and landmarks",
        (5, 50),
        _volume("rated", 300, ["ecg", "eda", "landmarks"]),
        _without(_SECOND_FIT, _fitting("emotion/fusion", "--model.folds=2")) | _SCORE,
    ),
    "video": Corpus(
        "people x 1 min",
        (6, 60),
        lambda folder, size: resolve("speechdet.demo.corpus:simulate")(folder, size // 3, seed=9),
        _fitting("speechdet/video") | _SCORE,
    ),
    "bottleneck": Corpus(
        "min, an epoch a stage",
        (3, 30),
        _volume("phones"),
        _fitting("emotion/bottleneck", "--trainer.max_epochs=2")
        | {
            "`extract bottleneck`": f"extract bottleneck --extractor={_MODEL} "
            "--manifest=manifest.csv --out=features"
        },
    ),
    "phones": Corpus(
        "min",
        (600,),
        _volume("phones"),
        _without("`fit`", _fitting("emotion/bottleneck")),
    ),
    "start": Corpus(
        "people x 5 min",
        (4,),
        _volume("rated", 300, ["audio"]),
        {
            "`--help`": "--help",
            "`fit`": _fitting("emotion/audio")["`fit`"],
            "`score` of one WAV": f"score {_MODEL} audio_0.wav --out=warm",
            "the same, compiling": f"NUMBA_CACHE_DIR=numba score {_MODEL} audio_0.wav --out=cold",
        },
    ),
}


def run(line: str, folder: Path) -> tuple[float, float]:
    """The seconds and the peak memory in MB of a command, which may begin with NAME=VALUE."""
    words = line.split()
    settings = dict([words.pop(0).split("=")]) if words[0].split("=")[0].isupper() else {}
    settings |= {"FRAMESCORE_CACHE": str(folder / "cache"), "PYTHONPATH": str(ROOT)}
    began, log = time.perf_counter(), folder / "log.txt"
    with log.open("w") as output:
        command = [sys.executable, "-m", "framescore", *words]
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | settings, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{line}\n{log.read_text()[-2000:]}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def write_aside(write: Callable[[], object]) -> None:
    """In a child, since commands would inherit this process's peak memory."""
    if not os.fork():
        write()
        os._exit(0)
    if os.wait()[1]:
        raise SystemExit("The corpus could not be written.")
    os.sync()


def main(names: list[str]) -> None:
    for name in names or CORPORA:
        corpus, measured = CORPORA[name], defaultdict(list)
        for size in corpus.sizes:
            with TemporaryDirectory() as folder:
                write_aside(partial(corpus.write, Path(folder), size))
                for title, line in corpus.script.items():
                    measured[title].append(figures := run(line, Path(folder)))
                    print(f"{name}, {size}: {title}: {duration(figures[0])}", file=sys.stderr)
        sizes = " | ".join(map(str, corpus.sizes))
        print(f"\n| `{name}`: {corpus.unit} | {sizes} | tenfold |")
        for title, runs in measured.items():
            cells = [f"{duration(seconds)}, {memory / 1024:.1f} GB" for seconds, memory in runs]
            growth = f"{runs[-1][0] / runs[-2][0]:.1f}x" if len(runs) > 1 else ""
            print("|", " | ".join([title, *cells, growth]), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
