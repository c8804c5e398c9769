"""The folder that an evaluation leaves, which `report` reads without the data or the model.

- ``scores/<id>.csv``: each recording's scores.
- ``frames.parquet``: ``id, name, time, score, label`` for every evaluated frame, or segment at
  its start; NaN where missing.
- ``segments.csv``: each rated clip's or segment's scores and ratings.
- ``run.json``: how it was evaluated, what was chosen, and on which recordings and files.
- ``metrics.json``: written last, so it marks a finished run.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from framescore.evaluation.metrics import Outcome, by_column
from framescore.evaluation.score_files import write_outcomes
from framescore.evaluation.segment_table import TABLE_FILE, write_rated
from framescore.files import atomic, content_hash, write_text
from framescore.recordings.cache import Cache
from framescore.role_files import ManifestCells, RoleFile
from framescore.segments import Segments
from framescore.specs import class_path, digest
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
    choices: Mapping[str, Any] | None = None,
) -> None:
    """``choices`` has each fold's ``Predictor.choices``."""
    write_outcomes(folder / "scores", outcomes, model.target.names)
    write_rated(folder / TABLE_FILE, outcomes)
    with atomic(folder / "frames.parquet") as temporary:
        _frames(outcomes).to_parquet(temporary, index=False)
    recordings = [outcome.recording for outcome in outcomes]
    rows = [
        {
            **{key: getattr(recording, key) for key in ("id", "subject", "group", "fold")},
            "files": {
                file.role: {"name": file.path.name, "sha256": _hash(file)}
                for source in model.every_source()
                for file in source.files(recording)
            },
        }
        for recording in recordings
    ]
    run = {
        "model": class_path(type(model)),
        "protocol": protocol,
        "recordings": rows,
        "choices": dict(choices or {}),
    }
    write_json(folder / "run.json", run | model.target.describe_labels(recordings, cache))
    write_json(folder / "metrics.json", metrics)


def _frames(outcomes: Sequence[Outcome]) -> pd.DataFrame:
    rows = [(r.id, name, pair) for name, pairs in by_column(outcomes).items() for r, pair in pairs]
    ids, names, pairs = zip(*rows, strict=True)
    times = [p.edges[:, 0].clip(0) if isinstance(p, Segments) else p.times for p in pairs]
    owners = pd.DataFrame({"id": ids, "name": names})
    table = owners.loc[owners.index.repeat(list(map(len, pairs)))]
    scores, labels = np.concatenate([pair.values for pair in pairs]).T
    return table.assign(time=np.concatenate(times), score=scores, label=labels)


def _hash(file: RoleFile) -> str:
    return digest(file.cells) if isinstance(file, ManifestCells) else content_hash(file.path)
