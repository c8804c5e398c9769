"""The folder that an evaluation leaves, which `report` reads without the data or the model.

- ``scores/<id>.csv``: each recording's scores.
- ``frames.parquet``: ``id, name, time, score, label`` for every evaluated frame; NaN where missing.
- ``run.json``: how it was evaluated, and on which recordings and files.
- ``metrics.json``: written last, so it marks a finished run.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from framescore.evaluation.metrics import Outcome
from framescore.evaluation.score_files import write_outcomes
from framescore.files import atomic, content_hash, write_text
from framescore.recordings.cache import Cache
from framescore.specs import class_path
from framescore.training.scorer import Scorer


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def write_results(
    folder: Path,
    model: Scorer,
    outcomes: Sequence[Outcome],
    metrics: dict[str, Any],
    protocol: str,
    cache: Cache,
) -> None:
    write_outcomes(folder / "scores", outcomes, model.target.names)
    frames = [
        pd.DataFrame(pair.values, columns=pair.names).assign(
            id=outcome.recording.id, name=name, time=pair.times
        )
        for outcome in outcomes
        for name, pair in outcome.pairs.items()
    ]
    with atomic(folder / "frames.parquet") as temporary:
        pd.concat(frames)[["id", "name", "time", "score", "label"]].to_parquet(
            temporary, index=False
        )
    recordings = [outcome.recording for outcome in outcomes]
    rows = [
        {
            **{key: getattr(recording, key) for key in ("id", "subject", "group", "fold")},
            "files": {
                file.role: {"name": file.path.name, "sha256": content_hash(file.path)}
                for source in model.every_source()
                for file in source.files(recording)
            },
        }
        for recording in recordings
    ]
    run = {"model": class_path(type(model)), "protocol": protocol, "recordings": rows}
    write_json(folder / "run.json", run | model.target.describe_labels(recordings, cache))
    write_json(folder / "metrics.json", metrics)
