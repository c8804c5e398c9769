"""Reading the folders that `crossval`, `test`, `sweep` and `paper` leave."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from pyarrow import parquet

from framescore.errors import InputError, listing
from framescore.evaluation.statistics import METRICS

_MARKERS = ("paper.json", "sweep.json", "run.json")

TimedFrames = np.ndarray  # (frames, 3): time in seconds, score, label; NaN where missing


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval. None stands for undefined."""

    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class ColumnMetrics:
    """One score column's entry in ``metrics.json``."""

    metric: str
    pooled: Estimate
    subject_mean: Estimate
    coverage: float | None
    groups: int
    subjects: Mapping[str, float | None]
    unit: str = "frames"
    pearson: float | None = None
    rmse: float | None = None


@dataclass(frozen=True)
class Row:
    """An evaluated recording. ``files`` has the name and SHA-256 of each role's file."""

    id: str
    subject: str
    group: str
    fold: str | None
    files: Mapping[str, tuple[str, str]]


@dataclass(frozen=True)
class Run:
    """One evaluation's folder, as ``framescore.training.results`` writes it."""

    folder: Path
    title: str
    model: str
    protocol: str
    config: str | None
    rows: Mapping[str, Row]
    summaries: Mapping[str, ColumnMetrics]
    rater_agreement: Mapping[str, Mapping[str, float]]
    choices: Mapping[str, Mapping[str, Mapping[str, float]]]  # by fold, score column and setting
    published: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    @property
    def metric(self) -> str:
        return next(iter(self.summaries.values())).metric

    def tracks(self, column: str) -> dict[str, TimedFrames]:
        """Each recording's evaluated frames for one score column."""
        path = self.folder / "frames.parquet"
        with _reading(path):
            table = parquet.read_table(
                path, filters=[("name", "=", column)], read_dictionary=["id"]
            )
            if not table.num_rows:  # pandas 2 gives an empty column no type
                return {}
            ids = table["id"].combine_chunks()
            values = np.stack([table[key].to_numpy() for key in ("time", "score", "label")], 1)
            owners, names = ids.indices.to_numpy(), ids.dictionary.to_pylist()
            order = np.argsort(owners, kind="stable")
            present, starts = np.unique(owners[order], return_index=True)
            parts = np.split(values[order].astype(np.float64), starts)[1:]
            return {self.rows[names[i]].id: part for i, part in zip(present, parts, strict=True)}


@dataclass(frozen=True)
class SweepResult:
    """``points`` pairs each value of the setting with its summaries; ``run`` is the first's."""

    title: str
    setting: str
    points: list[tuple[str, dict[str, ColumnMetrics]]]
    run: Run


@dataclass(frozen=True)
class Skipped:
    name: str
    title: str
    reason: str


@dataclass
class Section:
    """Results that belong together: a paper's, or those on one set of recordings."""

    title: str
    citation: str | None = None
    simulated: bool = False
    runs: list[Run] = field(default_factory=list)
    sweeps: list[SweepResult] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def read_folder(folder: Path, title: str) -> Section:
    """A paper, sweep or run folder. ``title`` is for one that has none of its own."""
    if (folder / "paper.json").is_file():
        return _read_paper(folder)
    if (folder / "sweep.json").is_file():
        return Section(title, simulated=_in_simulation(folder), sweeps=[_read_sweep(folder, title)])
    if (folder / "run.json").is_file():
        return Section(title, simulated=_in_simulation(folder), runs=[_read_run(folder, title)])
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder.")
    inside = sorted(path.parent for marker in _MARKERS for path in folder.glob(f"*/{marker}"))
    remedy = f"Try {listing(inside)}." if inside else "If one was interrupted, run it again."
    raise InputError(
        f"{folder}: it holds no finished results of `crossval`, `validate`, `test`, `sweep` or "
        f"`paper`. {remedy}"
    )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: it is missing. Run the evaluation again.") from None
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as fault:
        raise InputError(
            f"{path}: it is damaged, or was not written by framescore ({fault!r:.120}). "
            "Run the evaluation again."
        ) from None


@contextmanager
def _contents(path: Path) -> Iterator[Any]:
    """A JSON file's contents. Faults in taking them apart are blamed on the file."""
    with _reading(path):
        yield json.loads(path.read_bytes())


def _number(value: Any) -> float | None:
    return None if value is None or not np.isfinite(value) else float(value)


def _figures(nested: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, float]]:
    return {name: {key: float(v) for key, v in part.items()} for name, part in nested.items()}


def _summaries(metrics: Mapping[str, Any]) -> dict[str, ColumnMetrics]:
    if not metrics or any(entry["metric"] not in METRICS for entry in metrics.values()):
        raise ValueError(f"expected {listing(METRICS)} for at least one score")
    return {
        column: ColumnMetrics(
            entry["metric"],
            Estimate(**{key: _number(value) for key, value in entry["pooled"].items()}),
            Estimate(**{key: _number(value) for key, value in entry["subject_mean"].items()}),
            _number(entry["coverage"]),
            int(entry["groups"]),
            {subject: _number(value) for subject, value in entry["subjects"].items()},
            "segments" if entry.get("unit") == "segments" else "frames",
            _number(entry.get("pearson")),
            _number(entry.get("rmse")),
        )
        for column, entry in metrics.items()
    }


def _read_run(folder: Path, title: str) -> Run:
    with _contents(folder / "metrics.json") as metrics:
        summaries = _summaries(metrics)
    with _reading(path := folder / "config.yaml"):
        config = path.read_text(encoding="utf-8") if path.exists() else None
    with _contents(folder / "run.json") as run:
        rows = {}
        for row in run["recordings"]:
            files = {role: (f["name"], f["sha256"]) for role, f in row["files"].items()}
            rows[row["id"]] = Row(row["id"], row["subject"], row["group"], row["fold"], files)
        agreement = _figures(run.get("rater_agreement", {}))
        choices = {fold: _figures(each) for fold, each in run.get("choices", {}).items()}
        model, protocol = run["model"], run["protocol"]
        return Run(folder, title, model, protocol, config, rows, summaries, agreement, choices)


def _read_sweep(folder: Path, title: str) -> SweepResult:
    with _contents(folder / "sweep.json") as sweep:
        points = [(str(point["value"]), _summaries(point["metrics"])) for point in sweep["points"]]
        first = sweep["points"][0]
        run = _read_run(folder / first["folder"], f"{title}, at {first['value']}")
        return SweepResult(title, sweep["setting"], points, run)


def _read_paper(folder: Path) -> Section:
    with _contents(folder / "paper.json") as paper:
        section = Section(paper["title"], paper["citation"], bool(paper["simulated"]))
        for system in paper["systems"]:
            if system["skipped"]:
                section.skipped.append(Skipped(system["name"], system["title"], system["skipped"]))
            else:
                run = _read_run(folder / system["folder"], system["title"])
                section.runs.append(replace(run, published=_figures(system["published"])))
        section.sweeps = [_read_sweep(folder / s["folder"], s["title"]) for s in paper["sweeps"]]
        if not section.runs:
            raise ValueError("expected at least one system")
        return section


def _in_simulation(folder: Path) -> bool:
    """Whether this is part of a paper's folder on simulated data."""
    for parent in folder.resolve().parents[:3]:
        if (parent / "paper.json").is_file():
            with _contents(parent / "paper.json") as paper:
                return bool(paper["simulated"])
    return False
