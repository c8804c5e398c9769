"""Ratings: each rater's curve, the gold standard made from them, and how scores meet it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from framescore.errors import InputError, listing
from framescore.evaluation.statistics import measure
from framescore.predictors.target import Target
from framescore.recordings.cache import Cache
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.resample import align
from framescore.role_files import RoleFile
from framescore.stream import Stream, Timed
from framescore.tables.signals import read_signal

DIMENSIONS = ("arousal", "valence")


def rater_agreement(ratings: np.ndarray) -> np.ndarray:
    """Each rater's mean CCC with the others, from ``(frames, raters)``; 0 if there are none."""
    total, partners = np.zeros((2, ratings.shape[1]))
    for pair in map(list, combinations(range(ratings.shape[1]), 2)):
        if np.isfinite(agreement := measure("ccc", *ratings[:, pair].T)):
            total[pair] += agreement
            partners[pair] += 1
    return total / np.maximum(partners, 1)


def gold_standard(ratings: np.ndarray) -> np.ndarray:
    """The mean of ``(frames, raters)`` after moving each rater to a common level, ``(frames,)``.

    That level is the mean of the raters' means, weighted by their agreement with the others.
    """
    ratings = ratings[:, np.isfinite(ratings).any(axis=0)].astype(np.float64)
    if not ratings.size:
        return np.full(len(ratings), np.nan)
    means = np.nanmean(ratings, axis=0)
    # With a negative weight the sum can near 0, and the level leave the raters' range.
    weights = rater_agreement(ratings).clip(0)
    level = np.average(means, weights=weights if weights.sum() > 1e-3 else None)
    return np.ma.masked_invalid(ratings - means).mean(axis=1).filled(np.nan) + level


@dataclass(frozen=True)
class RaterCurves(Source):
    """One dimension's ratings, a channel for each rater."""

    dimension: str

    @property
    def roles(self) -> tuple[str, ...]:  # type: ignore[override]
        return (f"{self.dimension}_raters",)

    def read(self, recording: Recording) -> Iterator[Stream]:
        yield read_signal(recording.files[self.roles[0]])


@dataclass(frozen=True)
class GoldStandard(Source):
    """One dimension's reference curve: the one given, or else one made from the raters'."""

    dimension: str

    @property
    def optional_roles(self) -> tuple[str, ...]:  # type: ignore[override]
        return (self.dimension, f"{self.dimension}_raters")

    def files(self, recording: Recording) -> list[RoleFile]:
        return super().files(recording)[:1]

    def read(self, recording: Recording) -> Iterator[Stream]:
        (file,) = self.files(recording)
        given = file.role == self.dimension
        ratings = read_signal(file, one_channel=given)
        values = ratings.values if given else gold_standard(ratings.values)[:, None]
        yield replace(ratings, values=values, names=(self.dimension,))


class Ratings(Target):
    """Arousal, valence or both, judged at the ratings' own frames."""

    metric = "ccc"

    def __init__(self, dimensions: Sequence[str]) -> None:
        if not dimensions or set(dimensions) - set(DIMENSIONS):
            raise InputError(f"`dimensions` must name one or both of {listing(DIMENSIONS)}.")
        self.names = tuple(name for name in DIMENSIONS if name in dimensions)
        self.sources = {name: GoldStandard(name) for name in self.names}

    def joined(self, other: "Ratings") -> "Ratings":
        return Ratings(self.names + other.names)

    def describe_labels(self, recordings: Sequence[Recording], cache: Cache) -> dict[str, Any]:
        """Each rater's CCC with the others, as a mean over the recordings, for each dimension."""
        agreement = {}
        for source in map(RaterCurves, self.names):
            found = defaultdict(list)
            for recording in filter(source.available, recordings):
                curves = cache.load(source, recording)
                for rater, value in zip(curves.names, rater_agreement(curves.values), strict=True):
                    found[rater].append(value)
            if len(found) > 1:
                agreement[source.dimension] = {r: float(np.mean(v)) for r, v in found.items()}
        return {"rater_agreement": agreement}

    def on(self, labels: Stream, like: Timed) -> Stream:
        return align(labels, like)

    def pair(self, scores: Stream | None, labels: Stream) -> Stream:
        moved = (
            np.full((len(labels), 1), np.nan) if scores is None else align(scores, labels).values
        )
        return replace(labels, values=np.hstack([moved, labels.values]), names=("score", "label"))
