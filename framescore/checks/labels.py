"""Checks of the labels: whether signals cover them, whether they vary, and on which scale."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np

from framescore.checks.description import COARSE_HZ, FileSummary
from framescore.checks.findings import Findings, Problem
from framescore.errors import listing
from framescore.evaluation.metrics import format_share
from framescore.evaluation.scales import on_other_scale, reach, summarise_scale
from framescore.names import natural
from framescore.registry import is_label_role
from framescore.resample import align
from framescore.segments import Segments
from framescore.stream import Grid, hull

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


def check_coverage(own: Sequence[FileSummary], findings: Findings) -> None:
    """Compare the times of one recording's inputs and labels, and add the labels' facts."""
    labels = [summary for summary in own if is_label_role(summary.role)]
    inputs = [summary for summary in own if not is_label_role(summary.role)]
    covered = defaultdict(list)  # by input: its frames with a label, all labels', and all its own
    overlapping = defaultdict(list)  # by label: the inputs that share some of its time
    for label, signal in product(labels, inputs):
        ours, theirs = label.segments or label.present, signal.present
        if len(ours) and not ours.overlaps(theirs):
            case = f"{label.name}: {ours.extent_text}, and {signal.role}: {theirs.extent_text}"
            findings.add(APART, case, label.is_used and signal.is_used)
            continue
        if isinstance(ours, Segments):
            if late := int((ours.edges[:, 0] > float(theirs.extent[1])).sum()):
                findings.add(UNCOVERED, f"{signal.name} ends before {late} of the segments")
            continue
        overlapping[label.role].append(theirs)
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
            # An empty list of turns overlaps every signal, even those that are years apart.
            signals = overlapping[label.role][: None if len(label.activity) else 1]
            grid = Grid.within(hull([label.activity, *signals]), COARSE_HZ)
            label.activity = align(label.activity, grid)
            _describe_values(label, label.activity.values[label.activity.valid, 0], findings)


def _describe_values(label: FileSummary, values: np.ndarray, findings: Findings) -> None:
    if len(values) and label.role == "labels":
        label.facts["speaking"] = f"{values.mean():.0%}"
    elif len(values):
        label.facts |= {"mean": f"{values.mean():.2f}", "deviation": f"{values.std():.2f}"}
    if not len(values) or np.ptp(values) < 1e-6:
        label.label_hashes, label.activity, label.is_constant = [], None, True
        findings.add(ONE_VALUE, f"{label.name}: " + (f"{values[0]:.3g}" if len(values) else "none"))


def check_label_values(summaries: Sequence[FileSummary], findings: Findings) -> None:
    """Labels that are the same at every moment of every recording."""
    for role in filter(is_label_role, dict.fromkeys(summary.role for summary in summaries)):
        labels = [summary for summary in summaries if summary.role == role]
        levels = {(label.facts.get("speaking"), label.facts.get("mean")) for label in labels}
        if len(levels) == 1 and all(label.is_constant for label in labels):
            findings.add(NO_VALUES, f"{role} of every recording", any(s.is_used for s in labels))


def check_scales(summaries: Sequence[FileSummary], findings: Findings) -> None:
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
