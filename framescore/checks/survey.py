"""Every file read once, and kept as a few facts and coarse curves."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from framescore.checks import readers
from framescore.checks.description import COARSE_HZ, CheckedFile, Description, coarse, runs
from framescore.checks.findings import Findings, Problem
from framescore.errors import InputError, listing
from framescore.evaluation.metrics import format_share
from framescore.evaluation.scales import on_other_scale, reach, summarise_scale
from framescore.lazy import resolve
from framescore.names import natural
from framescore.progress import track
from framescore.recordings.cache import Cache
from framescore.recordings.content import hash_signal
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.registry import is_label_role, role_of
from framescore.resample import align
from framescore.role_files import RoleFile
from framescore.segments import Segments
from framescore.stream import Grid, Stream, hull

UNREADABLE = Problem("A file is missing or cannot be read", "", is_fault=True)
APART = Problem(
    "The labels and a signal do not overlap in time",
    "Put them on one clock with an `_offset` column in the manifest, or set `time_unit`.",
    is_fault=True,
)
UNCOVERED = Problem(
    "Labelled time has no signal",
    "It is left out of training and of the metrics. If the two should end together, one was cut "
    "short or has the wrong rate.",
)
UNLABELLED = Problem(
    "Much of a signal has no labels",
    "If the two should end together, one was cut short or has the wrong rate.",
)
GAPS = Problem("A file has long gaps", "They are masked, so nothing is learned or scored there.")
ONE_VALUE = Problem(
    "A recording's labels have one value only",
    "It has no AUC or CCC of its own. Make sure that the right column, tier or speaker is read.",
)
NO_VALUES = Problem(
    "No label ever changes",
    "Nothing can be learned. Name the column, and the values that mean speaking, in `data.tables`.",
    is_fault=True,
)
MIXED_SCALES = Problem(
    "Some ratings are on another scale",
    "A model would learn who used which scale, and errors on the widest would outweigh the rest. "
    "Convert all the files to one scale.",
)
_ENOUGH_COVERED, _ENOUGH_LABELLED = 0.9, 0.75
_LONG_GAP_SECONDS = 10

IsUsed = Callable[[Recording, str], bool]  # whether the model reads this role of this recording


@dataclass
class Summary:
    """What is kept of one file. Its streams are coarse, and on the recording's clock.

    Attributes:
        is_used: Whether the model reads the file.
        present: NaN where the file has no value.
        label_hashes: Of a label file's values, if they vary.
        is_constant: Whether it is a label with one value throughout.
        segments: Its ratings, if they are of a clip or of segments. It then has no streams.
    """

    recording: Recording
    role: str
    is_used: bool
    names: tuple[str, ...]
    present: Stream
    activity: Stream | None
    label_hashes: list[str]
    facts: dict[str, str]
    is_constant: bool = False
    segments: Segments | None = None

    @property
    def name(self) -> str:
        return f"{self.role} of {self.recording.id}"


def survey(
    recordings: Sequence[Recording],
    cache: Cache,
    sources: Sequence[Source],
    is_used: IsUsed,
    findings: Findings,
) -> list[Summary]:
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
            used = any(is_used(recording, r) for r, f in recording.files.items() if _same(f, file))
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
        _compare_spans(own, findings)
        summaries += own
    _check_label_values(summaries, findings)
    _check_scales(summaries, findings)
    return summaries


def _describe(checked: CheckedFile) -> Description | Segments | None:
    """By its role's own function, or else as a table, or else as the source that reads it does."""
    role = role_of(checked.file.role)
    if role.describe:
        return resolve(role.describe)(checked)
    if role.is_slow:
        return None
    try:
        return readers.curves(checked) if role.is_label else readers.sensor(checked, False)
    except InputError:
        own = (s for s in checked.sources if s.available(checked.recording))
        if not (
            source := next((s for s in own if checked.file in s.files(checked.recording)), None)
        ):
            raise
    output = checked.load(source)
    if not isinstance(output, Stream):
        return None
    return Description(
        output, activity=output if role.is_label and len(output.names) == 1 else None
    )


def _kind(role: str) -> str:
    return "features" if role.startswith("features_") else role


def _same(one: RoleFile, other: RoleFile) -> bool:
    return replace(one, role=_kind(one.role)) == replace(other, role=_kind(other.role))


def _distinct_files(recording: Recording) -> dict[str, RoleFile]:
    """Its files, with a table that serves as several sets of features only once."""
    files: dict[str, RoleFile] = {}
    for role in sorted(recording.files, key=lambda role: role == "features"):
        if not any(_same(recording.files[role], file) for file in files.values()):
            files[role] = recording.files[role]
    return files


def _summarise(
    recording: Recording, role: str, is_used: bool, description: Description, findings: Findings
) -> Summary:
    stream, name = description.stream, f"{role} of {recording.id}"
    begin, end = map(float, stream.extent)
    facts = {"start s": f"{round(begin, 1) + 0:.1f}", "length s": f"{end - begin:.1f}"}
    if np.isnan(stream.outside):  # a list of turns has neither a rate nor gaps
        gaps = runs(~stream.valid) / float(stream.rate)
        facts |= {"rate Hz": f"{float(stream.rate):.5g}", "gaps": str(len(gaps))}
        facts["missing s"] = f"{gaps.sum():.1f}"
        if gaps.max(initial=0) >= _LONG_GAP_SECONDS:
            findings.add(GAPS, f"{name}: {gaps.sum():.0f} s, {gaps.max():.0f} s at the longest")
    if len(stream.names) > 1 and role != "boxes":
        facts["channels"] = str(len(stream.names))
    for problem, details in description.problems:
        findings.add(problem, f"{name}: {details}", is_used)
    marks = np.where(stream.valid, 0.0, np.nan)[:, None]
    return Summary(
        recording,
        role,
        is_used,
        stream.names,
        coarse(replace(stream, values=marks, names=())),
        coarse(description.activity) if description.activity is not None else None,
        hash_signal(stream.values) if is_label_role(role) else [],
        facts | description.facts,
    )


def _summarise_segments(recording: Recording, role: str, is_used: bool, rated: Segments) -> Summary:
    values = rated.values[rated.valid, 0]
    facts = {"segments": "whole" if rated.is_whole else str(len(values))}
    facts |= {"mean": f"{values.mean():.2f}"} if len(values) else {}
    nothing, is_constant = Stream(np.empty((0, 1)), COARSE_HZ), len(set(values)) < 2
    return Summary(recording, role, is_used, ("",), nothing, None, [], facts, is_constant, rated)


def _compare_spans(own: Sequence[Summary], findings: Findings) -> None:
    """Set one recording's inputs against its labels, and describe the labels."""
    labels = [summary for summary in own if is_label_role(summary.role)]
    inputs = [summary for summary in own if not is_label_role(summary.role)]
    covered, met = defaultdict(list), defaultdict(list)
    for label, signal in ((label, signal) for label in labels for signal in inputs):
        ours, theirs = label.segments or label.present, signal.present
        if len(ours) and not ours.overlaps(theirs):
            case = f"{label.name}: {ours.extent_text}, and {signal.role}: {theirs.extent_text}"
            findings.add(APART, case, label.is_used and signal.is_used)
            continue
        if isinstance(ours, Segments):
            if late := int((ours.edges[:, 0] > float(theirs.extent[1])).sum()):
                findings.add(UNCOVERED, f"{signal.name} ends before {late} of the segments")
            continue
        met[label.role].append(theirs)
        grid = Grid.within(hull([ours, theirs]), COARSE_HZ)
        known, seen = (align(stream, grid).valid for stream in (ours, theirs))
        covered[signal.role].append(((known & seen).sum(), known.sum(), seen.sum()))
    for signal in (signal for signal in inputs if signal.role in covered):
        both, known, seen = min(covered[signal.role], key=lambda n: n[0] / max(n[1], 1))
        signal.facts["coverage"] = format_share(both / max(known, 1))
        if both < _ENOUGH_COVERED * known:
            findings.add(UNCOVERED, f"{signal.name} covers {both / known:.0%} of the labelled time")
        if both < _ENOUGH_LABELLED * seen and labels[0].role != "phones":
            findings.add(UNLABELLED, f"{signal.name}: {both / seen:.0%} of it is labelled")
    for label in labels:
        if label.activity is not None:
            # Signals may be years apart where no turn ties them to one clock.
            signals = met[label.role] if len(label.activity) else met[label.role][:1]
            grid = Grid.within(hull([label.activity, *signals]), COARSE_HZ)
            label.activity = align(label.activity, grid)
            _describe_values(label, label.activity.values[label.activity.valid, 0], findings)


def _describe_values(label: Summary, values: np.ndarray, findings: Findings) -> None:
    if len(values) and label.role == "labels":
        label.facts["speaking"] = f"{values.mean():.0%}"
    elif len(values):
        label.facts |= {"mean": f"{values.mean():.2f}", "deviation": f"{values.std():.2f}"}
    if not len(values) or np.ptp(values) < 1e-6:
        label.label_hashes, label.activity, label.is_constant = [], None, True
        findings.add(ONE_VALUE, f"{label.name}: " + (f"{values[0]:.3g}" if len(values) else "none"))


def _check_label_values(summaries: Sequence[Summary], findings: Findings) -> None:
    """Labels that are the same at every moment of every recording."""
    for role in filter(is_label_role, dict.fromkeys(summary.role for summary in summaries)):
        labels = [summary for summary in summaries if summary.role == role]
        levels = {(label.facts.get("speaking"), label.facts.get("mean")) for label in labels}
        if len(levels) == 1 and all(label.is_constant for label in labels):
            findings.add(NO_VALUES, f"{role} of every recording", any(s.is_used for s in labels))


def _check_scales(summaries: Sequence[Summary], findings: Findings) -> None:
    """Sort each rated quality's recordings by their ratings' size, and look for a jump."""
    qualities: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for label in sorted(summaries, key=lambda summary: summary.role):  # a gold standard first
        if is_label_role(label.role) and label.activity is not None:
            scales = qualities[label.role.removesuffix("_raters")]
            scales.setdefault(label.recording.id, summarise_scale(label.activity.values))
    # One clip shows no scale, so those of a corpus are taken together.
    pooled: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    for label in summaries:
        if label.segments:
            where = f"the segments in {label.role} of {label.recording.corpus or 'the manifest'}"
            pooled[label.segments.names[0], where].append(label.segments.values)
    for (quality, where), values in pooled.items():
        if scale := summarise_scale(np.vstack(values)):
            qualities[quality][where] = scale
    for quality, scales in qualities.items():
        names = sorted(scales, key=lambda name: reach(scales[name]))
        clusters = [names[:1]]
        for before, name in pairwise(names):
            if on_other_scale(scales[before], scales[name]):
                clusters.append([])
            clusters[-1].append(name)
        ranges = [
            "{:.3g} to {:.3g}".format(*np.quantile([scales[name] for name in some], [0, 1]))
            for some in clusters
        ]
        usual = int(np.argmax([len(some) for some in clusters]))
        for index, some in enumerate(clusters):
            if index != usual:
                case = f"{quality} of {listing(sorted(some, key=natural))}: {ranges[index]}"
                findings.add(
                    MIXED_SCALES, f"{case}, and {ranges[usual]} in {len(clusters[usual])} others"
                )
