"""How often `check` finds a planted 5 s label lag in simulated corpora, and how often it errs."""

from collections import Counter
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from emotion.demo import corpus as rated
from framescore.checks.inspection import inspect
from framescore.checks.lag import LAG
from framescore.recordings.cache import Cache
from framescore.recordings.manifest import read_manifest
from framescore.recordings.recording import Recording
from framescore.registry import is_label_role
from speechdet.demo import corpus as spoken

SEEDS = range(1000, 1020)
CORPORA = {
    "speaking, acceleration": partial(spoken.simulate, groups=4, seconds=90, with_video=False),
    "ratings, skin conductance": partial(rated.simulate, modalities=["eda"]),
}


def delayed(recording: Recording) -> Recording:
    files = {
        role: replace(file, offset=Fraction(5)) if is_label_role(role) else file
        for role, file in recording.files.items()
    }
    return replace(recording, files=files)


def main() -> None:
    for name, simulate in CORPORA.items():
        counts: Counter[str] = Counter()
        for seed in SEEDS:
            with TemporaryDirectory() as folder:
                rows = read_manifest(simulate(Path(folder), seed=seed))
                clean, everyone, one = (
                    inspect(recordings, Cache(Path(folder, "cache"))).findings.cases
                    for recordings in (rows, [*map(delayed, rows)], [delayed(rows[0]), *rows[1:]])
                )
            counts["false alarms"] += LAG in clean
            counts["found in all recordings"] += LAG in everyone
            counts["found in one"] += any(c.startswith(rows[0].id) for c in one.get(LAG, ()))
        print(f"{name}, of {len(SEEDS)}:", ", ".join(f"{k} {v}" for k, v in counts.items()))


if __name__ == "__main__":
    main()
