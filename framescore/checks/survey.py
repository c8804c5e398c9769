"""Every file read once, and kept as a few facts and coarse curves."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from framescore.checks import readers
from framescore.checks.description import (
    COARSE_HZ,
    CheckedFile,
    Description,
    FileSummary,
    coarse,
    run_lengths,
)
from framescore.checks.findings import Findings, Problem
from framescore.checks.labels import check_coverage, check_label_values, check_scales
from framescore.errors import InputError
from framescore.progress import track
from framescore.recordings.cache import Cache
from framescore.recordings.content import hash_signal
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.registry import is_label_role, role_of
from framescore.role_files import RoleFile
from framescore.segments import Segments
from framescore.stream import Stream

UNREADABLE = Problem("A file is missing or cannot be read", "", is_fault=True)
GAPS = Problem("A file has long gaps", "They are masked, so nothing is learned or scored there.")
_LONG_GAP_SECONDS = 10

IsUsed = Callable[[Recording, str], bool]  # whether the model reads this role of this recording


def survey(
    recordings: Sequence[Recording],
    cache: Cache,
    sources: Sequence[Source],
    is_used: IsUsed,
    findings: Findings,
) -> list[FileSummary]:
    """Describe every file, and add what is wrong within a file or a recording to ``findings``."""
    filled: set[Source] = set()

    def load(recording: Recording, source: Source) -> Any:
        if source not in filled:  # for everyone at once, so that a shared file is read once
            filled.add(source)
            whole = [r for r in recordings if all(f.path.is_file() for f in source.files(r))]
            cache.fill(source, cache.pending(source, whole))
        return cache.load(source, recording)

    summaries = []
    for recording in track(recordings, "Reading files"):
        own = []
        for role, file in _distinct_files(recording).items():
            used = any(
                is_used(recording, r) for r, f in recording.files.items() if _is_same_file(f, file)
            )
            try:
                if not file.path.is_file():
                    raise InputError(f"{file.path}: no such file ({role} of {recording.id}).")
                checked = CheckedFile(recording, file, partial(load, recording), sources)
                if (description := _describe(checked)) is None:
                    continue
            except InputError as fault:
                findings.add(UNREADABLE, str(fault), used)
                continue
            if isinstance(description, Segments):
                own.append(_summarise_segments(recording, role, used, description))
            else:
                own.append(_summarise(recording, role, used, description, findings))
        check_coverage(own, findings)
        summaries += own
    check_label_values(summaries, findings)
    check_scales(summaries, findings)
    return summaries


def _describe(checked: CheckedFile) -> Description | Segments | None:
    """By its role's own function, or else as a table, or else as the source that reads it does."""
    role = role_of(checked.file.role)
    if role.describe:
        return resolve_name(role.describe)(checked)
    if role.is_slow:
        return None
    try:
        return readers.curves(checked) if role.is_label else readers.sensor(checked, False)
    except InputError:
        own = (s for s in checked.sources if s.available(checked.recording))
        source = next((s for s in own if checked.file in s.files(checked.recording)), None)
        if not source:
            raise
    output = checked.load(source)
    if not isinstance(output, Stream):
        return None
    is_one_label = role.is_label and len(output.names) == 1
    return Description(output, activity=output if is_one_label else None)


def _kind(role: str) -> str:
    return "features" if role.startswith("features_") else role


def _is_same_file(one: RoleFile, other: RoleFile) -> bool:
    return replace(one, role=_kind(one.role)) == replace(other, role=_kind(other.role))


def _distinct_files(recording: Recording) -> dict[str, RoleFile]:
    """Its files, with a table that serves as several sets of features only once."""
    files: dict[str, RoleFile] = {}
    for role in sorted(recording.files, key=lambda role: role == "features"):
        if not any(_is_same_file(recording.files[role], file) for file in files.values()):
            files[role] = recording.files[role]
    return files


def _summarise(
    recording: Recording, role: str, is_used: bool, description: Description, findings: Findings
) -> FileSummary:
    stream, name = description.stream, f"{role} of {recording.id}"
    begin, end = map(float, stream.extent)
    facts = {"start s": f"{begin:z.1f}", "length s": f"{end - begin:.1f}"}
    if np.isnan(stream.outside):  # a list of turns has neither a rate nor gaps
        gaps = run_lengths(~stream.valid) / float(stream.rate)
        facts |= {"rate Hz": f"{float(stream.rate):.5g}", "gaps": str(len(gaps))}
        facts["missing s"] = f"{gaps.sum():.1f}"
        if gaps.max(initial=0) >= _LONG_GAP_SECONDS:
            findings.add(GAPS, f"{name}: {gaps.sum():.0f} s, {gaps.max():.0f} s at the longest")
    if len(stream.names) > 1 and role != "boxes":
        facts["channels"] = str(len(stream.names))
    for problem, details in description.problems:
        findings.add(problem, f"{name}: {details}", is_used)
    marks = np.where(stream.valid, 0.0, np.nan)[:, None]
    return FileSummary(
        recording,
        role,
        is_used,
        stream.names,
        coarse(replace(stream, values=marks, names=())),
        coarse(description.activity) if description.activity is not None else None,
        hash_signal(stream.values) if is_label_role(role) else [],
        facts | description.facts,
    )


def _summarise_segments(
    recording: Recording, role: str, is_used: bool, rated: Segments
) -> FileSummary:
    values = rated.values[rated.valid, 0]
    facts = {"segments": "whole" if rated.is_whole else str(len(values))}
    facts |= {"mean": f"{values.mean():.2f}"} if len(values) else {}
    nothing, is_constant = Stream(np.empty((0, 1)), COARSE_HZ), len(set(values)) < 2
    return FileSummary(
        recording, role, is_used, ("",), nothing, None, [], facts, is_constant, rated
    )
