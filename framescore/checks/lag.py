"""Labels that are seconds out of step with a signal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from framescore.checks.correlation import LAGS, Correlation, beyond_chance, changes, correlate
from framescore.checks.findings import Findings, Problem
from framescore.checks.survey import Summary
from framescore.errors import listing
from framescore.registry import is_label_role

LAG = Problem(
    "Likely label lag",
    "Look at a moment that is plain in both files. If they are out of step, put the seconds to "
    "add in the `_offset` column of the one that is wrong: negative for late labels.",
    is_fault=True,
)
# How many comparisons each lag counts as. Long lags are many and rare, so they need more evidence.
_TRIES = 3 * np.maximum(np.abs(LAGS) / 6, 1) ** 3
_LEAST_CORRELATION = 0.2
_LEAST_GAIN = 1.0  # in standard errors, over the best of the expected lags
_CAUTION = 5  # where one signal is the only evidence
_FIT = 2.0  # standard errors
_TOLERANCE_SECONDS = 1.0  # between the recordings of one corpus


@dataclass(frozen=True)
class _LabelKind:
    """One kind of label: its usual lags and the time scales at which it changes, in seconds."""

    usual: tuple[float, float]
    scales: tuple[float, float]
    remark: str = ""

    @property
    def is_usual(self) -> np.ndarray:
        return (self.usual[0] <= LAGS) & (self.usual[1] >= LAGS)


_SPEAKING = _LabelKind(usual=(-1.5, 1.5), scales=(0.2, 2.0))
# Raters are late, but skin and features over long windows can be later still.
_RATINGS = _LabelKind(usual=(-3.0, 4.4), scales=(0.6, 6.0), remark=" (1 to 4 s behind is usual)")


class _RolePair:
    """One label role against one input role, over the whole corpus.

    Attributes:
        curves: By recording, for the channel and the direction that follow the labels best.
        place: Where in ``LAGS`` the corpus as a whole fits best.
        is_settled: Whether that is beyond doubt, so that single recordings are judged against it.
        expected: The lags at which a sound recording fits best, as a mask of ``LAGS``.
        suspects: How many recordings do not fit there. Only they can fit elsewhere by chance.
    """

    def __init__(self, label: str, signal: str, curves: dict[str, Correlation], links: int) -> None:
        self.label, self.signal, self.kind = label, signal, _kind(label)
        pooled = Correlation.pooled(list(curves.values()))
        channels = pooled.values.shape[1]
        strength = np.abs(pooled.scores) if channels > 1 else pooled.scores
        self.place, channel = map(int, np.unravel_index(strength.argmax(), strength.shape))
        sign = np.sign(pooled.values[self.place, channel]) if channels > 1 else 1

        def chosen(curve: Correlation) -> Correlation:
            return Correlation(sign * curve.values[:, channel], curve.samples[:, channel])

        self.curves = {name: chosen(curve) for name, curve in curves.items()}
        self.pooled, self.tries = chosen(pooled), links * (2 * channels if channels > 1 else 1)
        self.shared = None
        if len(curves) > 1:
            self.shared = self.unusual_peak(self.pooled, self.kind.is_usual, self.tries * _CAUTION)
        is_clear = strength.max() > beyond_chance(self.tries * _TRIES[self.place])
        is_plausible = self.shared is not None or self.kind.is_usual[self.place]
        self.is_settled = bool(is_clear and is_plausible and len(curves) > 2)
        is_near = np.abs(LAGS - LAGS[self.place]) <= _TOLERANCE_SECONDS
        self.expected = is_near if self.is_settled else self.kind.is_usual
        fits = [curve.scores[self.expected].max() for curve in self.curves.values()]
        self.suspects = max(1, sum(fit < _FIT for fit in fits))

    def unusual_peak(self, curve: Correlation, expected: np.ndarray, tries: float) -> int | None:
        """The place of an unusual lag that fits clearly, and clearly better than the expected."""
        scores = curve.scores
        best = int(scores.argmax())
        is_clear = scores[best] > beyond_chance(tries * _TRIES[best])
        is_other = scores[best] > scores[expected].max() + _LEAST_GAIN
        is_strong = curve.values[best] > _LEAST_CORRELATION
        return (
            best if is_clear and is_other and is_strong and not self.kind.is_usual[best] else None
        )


def find_lags(summaries: Sequence[Summary], findings: Findings) -> None:
    by_recording = defaultdict(list)
    for summary in summaries:
        by_recording[summary.recording.id].append(summary)
    curves: dict[tuple, dict[str, Correlation]] = defaultdict(dict)
    read = set()
    for name, own in by_recording.items():
        for key, curve in _correlations(own):
            curves[key][name] = curve
        read |= {summary.role for summary in own if summary.is_used}
    links = [_RolePair(key[0], key[1], some, len(curves)) for key, some in curves.items()]

    def report(who: str, some: Sequence[_RolePair], place: int) -> None:
        labels = listing(dict.fromkeys(link.label for link in some))
        signals = listing(dict.fromkeys(link.signal for link in some))
        way = "behind" if LAGS[place] > 0 else "ahead of"
        case = f"{who}: {labels} {abs(LAGS[place]):.1f} s {way} {signals}{some[0].kind.remark}"
        findings.add(LAG, case, any({link.label, link.signal} <= read for link in some))

    for link in links:
        if link.shared is not None:
            report(f"the {len(link.curves)} recordings together", [link], link.shared)
    for name in by_recording:
        for some, place in _out_of_step(name, [link for link in links if name in link.curves]):
            report(name, some, place)


def _kind(role: str) -> _LabelKind:
    return _SPEAKING if role == "labels" else _RATINGS


def _correlations(own: Sequence[Summary]) -> Iterator[tuple[tuple, Correlation]]:
    """Each of one recording's labels with each input that could follow it."""
    moving = {s.role: s.activity for s in own if s.activity is not None and len(s.activity)}
    for label in filter(is_label_role, moving):
        if label.endswith("_raters") and label.removesuffix("_raters") in moving:
            continue  # the gold standard is compared instead
        scales = _kind(label).scales
        for role, activity in moving.items():
            is_movement = role in ("accel", "video", "tracks")
            if is_label_role(role) or is_movement != (label == "labels"):
                continue
            if len(activity.names) == 1 and label.startswith("valence"):
                continue
            if curve := correlate(changes(activity, *scales), changes(moving[label], *scales)):
                yield (label, role, activity.names), curve


def _out_of_step(name: str, links: Sequence[_RolePair]) -> Iterator[tuple[list[_RolePair], int]]:
    """One recording's unusual lags: against all its signals at once, or else against each."""
    settled = [link for link in links if link.is_settled and link.kind is links[0].kind]
    if settled:
        lead = max(settled, key=lambda link: link.pooled.scores.max())
        joint = _joined(name, settled, lead)
        tries = lead.suspects * (1 if len(settled) > 1 else _CAUTION)
        if (place := lead.unusual_peak(joint, lead.expected, tries)) is not None:
            yield settled, place
            return
    for link in links:
        tries = len(link.curves) * link.tries * _CAUTION
        if (place := link.unusual_peak(link.curves[name], link.expected, tries)) is not None:
            yield [link], place


def _joined(name: str, links: Sequence[_RolePair], lead: _RolePair) -> Correlation:
    """The evidence of several signals as one curve, at the lags of ``lead``."""
    scores = np.stack(
        [np.roll(link.curves[name].scores, lead.place - link.place) for link in links]
    )
    weights = np.array([link.pooled.scores.max() for link in links]) ** 2
    # Signals that rise and fall together are not independent evidence.
    units = scores / np.linalg.norm(scores, axis=1, keepdims=True).clip(1e-9)
    spread = np.sqrt(weights @ (units @ units.T).clip(0) @ weights).clip(1e-9)
    samples = np.maximum(lead.curves[name].samples, 4)
    return Correlation(np.tanh(weights @ scores / spread / np.sqrt(samples - 3)), samples)
