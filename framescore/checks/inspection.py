"""All the checks, in order, for a manifest and the models that are to learn from it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd

from framescore.checks.description import FileSummary, coarse, log_power
from framescore.checks.findings import Findings, Problem
from framescore.checks.lag import find_lags
from framescore.checks.pairs import find_copies, find_shared_recordings
from framescore.checks.survey import UNREADABLE, survey
from framescore.errors import InputError, listing
from framescore.recordings.cache import Cache
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.recordings.splits import folds
from framescore.registry import is_label_role, role_names
from framescore.resample import span_mean
from framescore.stream import Bags, Grid, Stream, fraction

NOTHING_TO_LEARN = Problem(
    "No training row has both the inputs and the labels",
    "Add the manifest's missing columns, or choose a config for the files that it has.",
    is_fault=True,
)
LEFT_OUT = Problem(
    "Rows lack the inputs or the labels", "Training leaves them out. Fill their cells if you can."
)
NO_FOLDS = Problem("`crossval` cannot divide these rows", "")
CHANNELS = Problem(
    "Files of one role have different channels",
    "Name the columns alike, or choose them in `data.tables.<role>.columns`.",
    is_fault=True,
)
NO_TRACKS = Problem(
    "Most of a video has no track",
    "Lower the source's `static_pixels`, or make sure that the boxes follow the person.",
)
_MAX_EMPTY_SHARE = 0.8
_MOST_ROWS = 60


class Learner(Protocol):
    """What `check` needs to know of a model."""

    @property
    def sources(self) -> Mapping[str, Source]: ...

    @property
    def label_sources(self) -> Mapping[str, Source]: ...

    required_labels: Sequence[str]

    def every_source(self) -> Sequence[Source]: ...

    def can_learn_from(self, recording: Recording) -> bool: ...


@dataclass(frozen=True)
class Inspection:
    """The result of `check`: a summary of each file, and what is wrong."""

    summaries: list[FileSummary]
    findings: Findings

    def tables(self) -> str:
        """For each role, a row for each recording, or a few rows that sum up many."""
        rows = defaultdict(list)
        for summary in self.summaries:
            rows[summary.role].append({summary.role: summary.recording.id} | summary.facts)
        order = sorted(dict.fromkeys([*role_names(), *sorted(rows)]), key=is_label_role)
        frames = (_abridged(pd.DataFrame(rows[role])).fillna("-") for role in order if role in rows)
        return "\n\n".join(frame.to_string(index=False) for frame in frames)


def _abridged(table: pd.DataFrame) -> pd.DataFrame:
    """Of a long table, each column's lowest, median and highest cell."""
    if len(table) <= _MOST_ROWS:
        return table
    rows = {
        table.columns[0]: [f"{kind} of {len(table)}" for kind in ("lowest", "median", "highest")]
    }
    for name in table.columns[1:]:
        cells = table[name].dropna()
        numbers = pd.to_numeric(cells.str.extract(r"(-?[\d.]+)%?$")[0], errors="coerce")
        ordered = cells[numbers.sort_values().index]
        rows[name] = ordered.iloc[[0, len(cells) // 2, -1]].tolist()
    return pd.DataFrame(rows)


def inspect(
    recordings: Sequence[Recording],
    cache: Cache,
    models: Sequence[Learner] = (),
    extract: bool = True,
) -> Inspection:
    """Check recordings.

    Args:
        recordings: With their table layouts.
        cache: Where labels and features are kept, for training to find.
        models: One, or a fusion's members. With none, every file is taken to be needed.
        extract: Also compute the models' features, unless a fault is already known.
    """
    findings = Findings()
    sources = [s for m in models for s in m.every_source()]

    def is_used(recording: Recording, role: str) -> bool:
        used = (f.role for s in sources if s.available(recording) for f in s.files(recording))
        return not models or role in used

    _check_rows(recordings, models, findings)
    summaries = survey(recordings, cache, sources, is_used, findings)
    _check_channels(summaries, findings)
    copies = find_copies(recordings, summaries, cache, is_used, findings)
    if extract and not findings.faults:
        for source in sources:
            summaries += _extract(source, recordings, cache, findings)
    find_lags(summaries, findings)
    find_shared_recordings(summaries, copies, findings)
    return Inspection(summaries, findings)


def _check_rows(
    recordings: Sequence[Recording], models: Sequence[Learner], findings: Findings
) -> None:
    def is_usable(recording: Recording) -> bool:
        if models:
            return any(model.can_learn_from(recording) for model in models)
        return set(map(is_label_role, recording.files)) == {True, False}

    rows = [recording for recording in recordings if recording.is_cross_validated]
    if not any(is_usable(r) for r in rows if r.is_training):
        roles = dict.fromkeys(role for recording in recordings for role in recording.files)
        # With no config, the manifest may be meant for scoring only.
        problem = NOTHING_TO_LEARN if models else replace(NOTHING_TO_LEARN, is_fault=False)
        findings.add(problem, f"the manifest has {listing(roles, 30) or 'no files'}")
        return
    for model in models if len(models) == 1 else ():
        for name in model.required_labels:
            if not any(map(model.label_sources[name].available, rows)):
                findings.add(NOTHING_TO_LEARN, f"the config asks for {name}, which no row has")
    if unusable := [recording.id for recording in rows if not is_usable(recording)]:
        findings.add(LEFT_OUT, listing(unusable))
    try:
        folds(rows, 2)
    except InputError as fault:
        findings.add(NO_FOLDS, str(fault))


def _check_channels(summaries: Sequence[FileSummary], findings: Findings) -> None:
    by_role = defaultdict(list)
    for summary in summaries:
        by_role[summary.role].append(summary)
    for role, some in by_role.items():
        usual = Counter(summary.names for summary in some).most_common(1)[0][0]
        for summary in some:
            odd = set(summary.names) ^ set(usual)
            by_name = role.startswith("features") and not all(name.isdigit() for name in odd)
            if len(summary.names) != len(usual) or by_name:
                case = f"{summary.name} has {len(summary.names)} and most have {len(usual)}"
                findings.add(
                    CHANNELS, f"{case}; not in both: {listing(sorted(odd), 6)}", summary.is_used
                )


def _extract(
    source: Source, recordings: Sequence[Recording], cache: Cache, findings: Findings
) -> list[FileSummary]:
    """Compute one source as training would, and describe its tracks if it gives any."""
    faults = cache.fill(source, cache.pending(source, recordings))
    for fault in faults:
        findings.add(UNREADABLE, fault)
    outputs = ((r, cache.load(source, r)) for r in recordings if source.available(r) and not faults)
    return [_summarise_tracks(r, bags, findings) for r, bags in outputs if isinstance(bags, Bags)]


def _summarise_tracks(recording: Recording, bags: Bags, findings: Findings) -> FileSummary:
    counts = np.where(bags.valid, np.diff(bags.offsets), np.nan)
    stream = Stream(counts[:, None], bags.rate, bags.start)
    seconds = Grid.within(stream.extent, fraction(1), phase=fraction(0.5))
    a_second = span_mean(stream, seconds, 1)[:, 0] * float(bags.rate)
    seen, empty = np.isfinite(a_second).sum(), (a_second < 0.5).sum()
    if empty > _MAX_EMPTY_SHARE * seen:
        findings.add(NO_TRACKS, f"{recording.id}: {empty} of {seen} s")
    facts = {"in view s": str(seen), "no track s": str(empty)}
    facts["tracks a second"] = f"{np.nansum(a_second) / max(seen, 1):.0f}"
    activity = log_power(counts, stream)
    return FileSummary(recording, "tracks", True, (), coarse(stream), activity, [], facts)
