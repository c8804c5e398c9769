"""Ratings: each rater's curve, the gold standard made from them, and how scores meet it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from emotion import QUALITIES, RATERS, RATING
from emotion.categories import Categories, Scale
from framescore.errors import InputError, listing
from framescore.evaluation.statistics import measure
from framescore.names import stem_and_suffix
from framescore.predictors.target import Target
from framescore.recordings.cache import Cache
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.registry import declare_roles, find_role
from framescore.resample import align
from framescore.role_files import ManifestCells, RoleFile
from framescore.segments import Segments
from framescore.stream import Stream, Timed

DIMENSIONS = ("arousal", "valence")
CATEGORY_ROLE = "emotion"
_RESERVED = (CATEGORY_ROLE, "id", "subject", "group", "fold", "time", "start", "end", "speech")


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


def read_ratings(file: RoleFile, scale: Scale, one_channel: bool) -> Stream | Segments:
    """Curves, or the ratings of a whole recording or of its segments, with words as numbers."""
    from framescore.tables import segments  # slow to import, and scoring reads no ratings
    from framescore.tables.signals import read_signal

    if isinstance(file, ManifestCells):
        edges, texts = np.array([cell[:2] for cell in file.cells]), [cell[2] for cell in file.cells]
    elif stem_and_suffix(file.path)[1] in segments.TIER_SUFFIXES:
        edges, texts = segments.read_tier(file, (file.role.removesuffix("_raters"),))
    elif found := segments.read_segment_rows(file):
        table, edges, file = found
        names = (
            [segments.label_column(table, file)]
            if one_channel
            else segments.value_columns(table, file)
        )
        if file.role != CATEGORY_ROLE and table.is_numeric(names[0]):
            values = np.stack([table.numbers(name) for name in names], axis=1)
            return Segments(_without_codes(values, file), edges, (*names,))
        texts = list(table.words(names[0]))
    elif file.role == CATEGORY_ROLE:
        raise InputError(f"{file.path}: expected rows of `start,end,emotion`, or a tier of words.")
    else:
        return read_signal(file, one_channel)
    try:
        ratings = [scale.rating(text, file.role != CATEGORY_ROLE) for text in texts]
    except InputError as fault:
        raise InputError(f"{file.path}: in {file.role}, {fault}") from None
    return Segments(_without_codes(np.array(ratings, float)[:, None], file), edges, (file.role,))


def _without_codes(values: np.ndarray, file: RoleFile) -> np.ndarray:
    codes = file.layout.missing_numbers
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


@dataclass(frozen=True)
class RaterCurves(Source):
    """One dimension's ratings, a channel for each rater."""

    dimension: str

    version = 2

    @property
    def roles(self) -> tuple[str, ...]:  # type: ignore[override]
        return (f"{self.dimension}_raters",)

    def read(self, recording: Recording) -> Iterator[Stream | Segments]:
        yield read_ratings(recording.files[self.roles[0]], Scale.of(self.dimension), False)


@dataclass(frozen=True)
class GoldStandard(Source):
    """One dimension's reference: the one given, or else made from raters or from categories."""

    dimension: str
    scale: Scale | None = None

    version = 2

    @property
    def optional_roles(self) -> tuple[str, ...]:  # type: ignore[override]
        words = [CATEGORY_ROLE] if self.scale and self.scale.has_words else []
        return (self.dimension, f"{self.dimension}_raters", *words)

    def files(self, recording: Recording) -> list[RoleFile]:
        return super().files(recording)[:1]

    def read(self, recording: Recording) -> Iterator[Stream | Segments]:
        (file,) = self.files(recording)
        given = not file.role.endswith("_raters")
        ratings = read_ratings(file, self.scale or Scale.of(self.dimension), given)
        values = ratings.values if given else gold_standard(ratings.values)[:, None]
        yield replace(ratings, values=values, names=(self.dimension,))


def at_ratings(scores: Stream, ratings: Stream | Segments) -> Stream | Segments:
    """Scores at a curve's frames, or their mean in each segment."""
    return ratings.means(scores) if isinstance(ratings, Segments) else align(scores, ratings)


class Ratings(Target):
    """Rated qualities, judged at a curve's own frames, or once for each clip or segment.

    Args:
        dimensions: Arousal, valence or any other. Each is a column of the manifest.
        categories: Words' places on them, besides the usual ones.
    """

    metric = "ccc"

    def __init__(self, dimensions: Sequence[str], categories: Categories | None = None) -> None:
        for name in dimensions or [""]:
            is_plain = re.fullmatch(r"[a-z][a-z0-9_]*", name)
            if not is_plain or name in _RESERVED or find_role(name) not in (None, RATING):
                raise InputError(
                    f"`dimensions` has {name!r}. Name the manifest's columns of ratings in lower "
                    f"case, such as {listing(QUALITIES)}, and rename one that has another meaning."
                )
        known = [name for name in QUALITIES if name in dimensions]
        self.names, self.categories = tuple(dict.fromkeys([*known, *dimensions])), categories or {}
        declare_roles(self.names, like=RATING)
        declare_roles((f"{name}_raters" for name in self.names), like=RATERS)
        self.sources = {name: GoldStandard(name, Scale.of(name, categories)) for name in self.names}

    def joined(self, other: "Ratings") -> "Ratings":
        return Ratings(self.names + other.names, {**self.categories, **other.categories})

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

    def on(self, labels: Stream | Segments, like: Timed) -> Stream:
        return labels.on(like) if isinstance(labels, Segments) else align(labels, like)

    def pair(self, scores: Stream | None, labels: Stream | Segments) -> Stream | Segments:
        moved = labels if scores is None else at_ratings(scores, labels)
        found = np.full((len(labels), 1), np.nan) if scores is None else moved.values
        return replace(moved, values=np.hstack([found, labels.values]), names=("score", "label"))
