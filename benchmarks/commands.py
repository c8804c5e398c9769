"""The table of commands: each as a whole process, on a small and a large input.

    python -m benchmarks.commands [CORPUS[:ROW]...] [--size N...]

`audio:fit --size 270` runs one row, after those that it needs, at another size. The `speech` and
`faces` corpora are real recordings from ../shared/data, and the rest are simulated.
"""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.timing import duration

ROOT = Path(__file__).parents[1]
_MODEL = "runs/lightning_logs/version_0/model.ckpt"
_DATA, _ROWS = "--data.manifest=manifest.csv", "--manifest=manifest.csv"


class Row(NamedTuple):
    """A command, which may begin with NAME=VALUE, and the row whose results it needs."""

    line: str
    needs: str = ""


class Corpus(NamedTuple):
    """``writer`` is a function of `volume`, which takes a folder and one of ``sizes``."""

    unit: str
    sizes: tuple[int, ...]
    writer: str
    rows: dict[str, Row]


def _fitting(config: str) -> dict[str, Row]:
    return {
        "cache": Row(f"cache --fill {config} {_DATA}"),
        "fit": Row(f"fit {config} {_DATA}", "cache"),
    }


def _second_fit(config: str) -> dict[str, Row]:
    """Until it trains."""
    stop = "--trainer.callbacks=benchmarks.training.ExitAtStart"
    return {"refit": Row(f"fit {config} {_DATA} {stop}", "cache")}


def _extract(kind: str, options: str = "") -> dict[str, Row]:
    return {f"extract_{kind}": Row(f"extract {kind} {_ROWS} --out={kind}_features {options}")}


_ACCEL = "--config=speechdet/accel --trainer.max_epochs=1"
_PHONES = "--config=emotion/bottleneck --trainer.max_epochs=2"
_EDA = f"--config=emotion/eda {_DATA}"
_SCORE = {"score": Row(f"score {_MODEL} {_ROWS} --out=scores", "fit")}
_CHECK = {"check": Row(f"check {_DATA}")}
CORPORA = {
    "accel": Corpus(
        "people x 22 min, one epoch",
        (7, 70),
        "long_badges",
        _fitting(_ACCEL)
        | _second_fit(_ACCEL)
        | {"crossval": Row(f"crossval {_ACCEL} {_DATA} --folds=2 --out=results", "cache")}
        | {"report": Row("report results", "crossval")}
        | _SCORE
        | _CHECK,
    ),
    "audio": Corpus(
        "people x 5 min",
        (3, 27),
        "voices",
        _fitting("--config=emotion/audio")
        | _SCORE
        | _extract("frontend")
        | _extract("acoustic")
        | _extract("bottleneck", "--extractor=multilingual")
        | _CHECK,
    ),
    "avec": Corpus(
        "people x 5 min of skin conductance and 102 features",
        (6, 27),
        "avec",
        {
            "import": Row("import avec2015 corpus --out=manifest.csv"),
            "fit": Row(f"fit {_EDA}", "import"),
            "test": Row(f"test --ckpt_path={_MODEL} {_DATA}", "fit"),
            "export": Row(
                f"export avec2015 runs/lightning_logs/version_1 {_ROWS} --out=arff", "test"
            ),
            "sweep": Row(
                f"sweep {_EDA} --folds=2 --vary=model.pca --values 8 16 --out=sweep", "fit"
            ),
            "paper": Row(f"paper emotion {_DATA} --no_sweeps --out=paper", "import"),
        },
    ),
    "fusion": Corpus(
        "people x 5 min of ECG, skin and landmarks",
        (15,),
        "sensors",
        _fitting("--config=emotion/fusion --model.folds=2") | _SCORE,
    ),
    "video": Corpus(
        "people x 1 min",
        (9,),
        "videos",
        _fitting("--config=speechdet/video") | _SCORE,
    ),
    "phones": Corpus(
        "min, an epoch a stage", (3,), "phones", _fitting(_PHONES) | _second_fit(_PHONES)
    ),
    "microphones": Corpus("min of three wearers", (5, 60), "microphones", _extract("turns")),
    "speech": Corpus(
        "s",
        (30, 300),
        "speech",
        {"encoder": Row(f"extract acoustic {_ROWS} --out=encoded --source=emotion.SpeechEncoder")},
    ),
    "faces": Corpus(
        "s of two people",
        (4, 40),
        "dialogue",
        _extract("faces") | {"extract_trajectories": Row(f"extract trajectories {_ROWS} --out=t")},
    ),
    "start": Corpus(
        "s",
        (300,),
        "speech",
        {
            "help": Row("--help"),
            "score": Row("score voice-emotion speech.wav --out=warm"),
            "first_score": Row("NUMBA_CACHE_DIR=numba score voice-emotion speech.wav --out=cold"),
        },
    ),
}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{duration(self.seconds)} ({duration(self.cpu_seconds)} CPU), {self.peak_gb:.1f} GB"


def run(line: str, folder: Path) -> Cost:
    words = line.split()
    settings = dict([words.pop(0).split("=")]) if words[0].split("=")[0].isupper() else {}
    settings |= {"FRAMESCORE_CACHE": str(folder / "cache"), "PYTHONPATH": str(ROOT)}
    began, log = time.perf_counter(), folder / "log.txt"
    with log.open("w") as output:
        command = [sys.executable, "-m", "framescore", *words]
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | settings, stdout=output, stderr=output
        )
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{line}\n{log.read_text()[-2000:]}")
    return Cost(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 2**20)


def write_aside(corpus: Corpus, folder: Path, size: int) -> None:
    """In a child, since commands would inherit this process's peak memory."""
    if not os.fork():
        resolve_name(f"benchmarks.volume:{corpus.writer}")(folder, size)
        os._exit(0)
    if os.wait()[1]:
        raise SystemExit("The corpus could not be written.")
    os.sync()


def print_table(name: str, wanted: Sequence[str], sizes: Sequence[int]) -> None:
    corpus, costs, needed = CORPORA[name], defaultdict(list), set(wanted)
    for key in reversed(corpus.rows):
        needed |= {corpus.rows[key].needs} if key in needed else set()
    for size in sizes:
        with TemporaryDirectory() as folder:
            write_aside(corpus, Path(folder), size)
            for key in filter(needed.__contains__, corpus.rows):
                costs[key].append(cost := run(corpus.rows[key].line, Path(folder)))
                print(f"{name}:{key}, {size}: {cost}", file=sys.stderr)
    table = [[f"`{name}`: {corpus.unit}", *sizes], ["---"] * (1 + len(sizes))]
    for cells in table + [[f"`{key}`", *some] for key, some in costs.items()]:
        print("|", " | ".join(map(str, cells)), "|")
    print(flush=True)


def main() -> None:
    keys = {name: list(corpus.rows) for name, corpus in CORPORA.items()}
    parser = ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name}: {' '.join(rows)}" for name, rows in keys.items()),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="CORPUS[:ROW]", default=list(CORPORA))
    parser.add_argument("--size", type=int, nargs="+", help="in place of the corpus's own")
    options, wanted = parser.parse_args(), defaultdict(list)
    for name, _, row in (each.partition(":") for each in options.names):
        if name not in keys or row not in ("", *keys[name]):
            parser.error(f"no {name}:{row}. `--help` lists the corpora and their rows.")
        wanted[name] += [row] if row else keys[name]
    for name, rows in wanted.items():
        print_table(name, rows, options.size or CORPORA[name].sizes)


if __name__ == "__main__":
    main()
