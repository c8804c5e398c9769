"""Labels that are seconds out of step with a signal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from framescore.checks.correlation import LAGS, Correlation, band_pass, beyond_chance, correlate
from framescore.checks.description import FileSummary
from framescore.checks.findings import Findings, Problem
from framescore.errors import listing
from framescore.registry import is_label_role

LAG = Problem(
    "Likely label lag",
    "Look at a moment that is plain in both files. If they are out of step, put the seconds to "
    "add in the `_offset` column of the one that is wrong: negative for late labels.",
    is_fault=True,
)
# How many comparisons each lag counts as. Long lags are many and rare, so they need more evidence.
_COMPARISONS = 3 * np.maximum(np.abs(LAGS) / 6, 1) ** 3
_LEAST_CORRELATION = 0.2
_LEAST_GAIN = 1.0  # in standard errors, over the best of the expected lags
_LONE_SIGNAL_FACTOR = 5  # on the comparisons, where one signal is the only evidence
_LEAST_FITTING_SCORE = 2.0  # in standard errors, for a recording to fit the expected lags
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
        lag_index: Where in ``LAGS`` the corpus as a whole fits best.
        corpus_lag: That index, if it is an unusual lag that the whole corpus clearly has.
        is_settled: Whether the best lag is beyond doubt, so that recordings are judged against it.
        expected: The lags at which a faultless recording fits best, as a mask of ``LAGS``.
        suspects: How many recordings do not fit there. Only they can fit elsewhere by chance.
    """

    def __init__(self, label: str, signal: str, curves: dict[str, Correlation], pairs: int) -> None:
        self.label, self.signal, self.kind = label, signal, _kind(label)
        pooled = Correlation.pooled(list(curves.values()))
        channels = pooled.values.shape[1]
        strength = np.abs(pooled.scores) if channels > 1 else pooled.scores
        self.lag_index, channel = map(int, np.unravel_index(strength.argmax(), strength.shape))
        sign = np.sign(pooled.values[self.lag_index, channel]) if channels > 1 else 1

        def chosen(curve: Correlation) -> Correlation:
            return Correlation(sign * curve.values[:, channel], curve.samples[:, channel])

        self.curves = {name: chosen(curve) for name, curve in curves.items()}
        self.pooled = chosen(pooled)
        self.comparisons = pairs * (2 * channels if channels > 1 else 1)
        self.corpus_lag = None
        if len(curves) > 1:
            self.corpus_lag = self.unusual_peak(
                self.pooled, self.kind.is_usual, self.comparisons * _LONE_SIGNAL_FACTOR
            )
        is_clear = strength.max() > beyond_chance(self.comparisons * _COMPARISONS[self.lag_index])
        is_plausible = self.corpus_lag is not None or self.kind.is_usual[self.lag_index]
        self.is_settled = bool(is_clear and is_plausible and len(curves) > 2)
        is_near = np.abs(LAGS - LAGS[self.lag_index]) <= _TOLERANCE_SECONDS
        self.expected = is_near if self.is_settled else self.kind.is_usual
        fits = [curve.scores[self.expected].max() for curve in self.curves.values()]
        self.suspects = max(1, sum(fit < _LEAST_FITTING_SCORE for fit in fits))

    def unusual_peak(
        self, curve: Correlation, expected: np.ndarray, comparisons: float
    ) -> int | None:
        """The index of an unusual lag that fits clearly, and clearly better than the expected."""
        scores = curve.scores
        best = int(scores.argmax())
        is_clear = scores[best] > beyond_chance(comparisons * _COMPARISONS[best])
        is_other = scores[best] > scores[expected].max() + _LEAST_GAIN
        is_strong = curve.values[best] > _LEAST_CORRELATION
        is_unusual = is_other and not self.kind.is_usual[best]
        return best if is_clear and is_strong and is_unusual else None


def find_lags(summaries: Sequence[FileSummary], findings: Findings) -> None:
    by_recording = defaultdict(list)
    for summary in summaries:
        by_recording[summary.recording.id].append(summary)
    curves: dict[tuple, dict[str, Correlation]] = defaultdict(dict)
    read = set()
    for name, own in by_recording.items():
        for key, curve in _correlations(own):
            curves[key][name] = curve
        read |= {summary.role for summary in own if summary.is_used}
    pairs = [_RolePair(key[0], key[1], some, len(curves)) for key, some in curves.items()]

    def report(who: str, some: Sequence[_RolePair], lag_index: int) -> None:
        labels = listing(dict.fromkeys(pair.label for pair in some))
        signals = listing(dict.fromkeys(pair.signal for pair in some))
        way = "behind" if LAGS[lag_index] > 0 else "ahead of"
        case = f"{who}: {labels} {abs(LAGS[lag_index]):.1f} s {way} {signals}{some[0].kind.remark}"
        findings.add(LAG, case, any({pair.label, pair.signal} <= read for pair in some))

    for pair in pairs:
        if pair.corpus_lag is not None:
            report(f"the {len(pair.curves)} recordings together", [pair], pair.corpus_lag)
    for name in by_recording:
        for some, lag_index in _out_of_step(name, [pair for pair in pairs if name in pair.curves]):
            report(name, some, lag_index)


def _kind(role: str) -> _LabelKind:
    return _SPEAKING if role == "labels" else _RATINGS


def _correlations(own: Sequence[FileSummary]) -> Iterator[tuple[tuple, Correlation]]:
    """Each of one recording's labels with each input that could follow it."""
    moving = {s.role: s.activity for s in own if s.activity is not None and len(s.activity)}
    for label in filter(is_label_role, moving):
        if label.endswith("_raters") and label.removesuffix("_raters") in moving:
            continue  # the gold standard is compared instead
        scales = _kind(label).scales
        for role, activity in moving.items():
            # Movement is compared with speaking, and all else with ratings.
            is_movement = role in ("accel", "video", "tracks")
            if is_label_role(role) or is_movement != (label == "labels"):
                continue
            if len(activity.names) == 1 and label.startswith("valence"):
                continue  # one channel rises with arousal, which says nothing of valence
            if curve := correlate(band_pass(activity, *scales), band_pass(moving[label], *scales)):
                yield (label, role, activity.names), curve


def _out_of_step(name: str, pairs: Sequence[_RolePair]) -> Iterator[tuple[list[_RolePair], int]]:
    """One recording's unusual lags: against all its signals at once, or else against each."""
    settled = [pair for pair in pairs if pair.is_settled and pair.kind is pairs[0].kind]
    if settled:
        lead = max(settled, key=lambda pair: pair.pooled.scores.max())
        joint = _combined(name, settled, lead)
        comparisons = lead.suspects * (1 if len(settled) > 1 else _LONE_SIGNAL_FACTOR)
        if (lag_index := lead.unusual_peak(joint, lead.expected, comparisons)) is not None:
            yield settled, lag_index
            return
    for pair in pairs:
        comparisons = len(pair.curves) * pair.comparisons * _LONE_SIGNAL_FACTOR
        lag_index = pair.unusual_peak(pair.curves[name], pair.expected, comparisons)
        if lag_index is not None:
            yield [pair], lag_index


def _combined(name: str, pairs: Sequence[_RolePair], lead: _RolePair) -> Correlation:
    """The evidence of several signals as one curve, at the lags of ``lead``."""
    scores = np.stack(
        [np.roll(pair.curves[name].scores, lead.lag_index - pair.lag_index) for pair in pairs]
    )
    weights = np.array([pair.pooled.scores.max() for pair in pairs]) ** 2
    # Signals that rise and fall together are not independent evidence.
    units = scores / np.linalg.norm(scores, axis=1, keepdims=True).clip(1e-9)
    spread = np.sqrt(weights @ (units @ units.T).clip(0) @ weights).clip(1e-9)
    samples = np.maximum(lead.curves[name].samples, 4)
    return Correlation(np.tanh(weights @ scores / spread / np.sqrt(samples - 3)), samples)
