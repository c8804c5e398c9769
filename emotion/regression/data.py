"""Training recordings on a regressor's frames, with the curves that it is to learn."""

import ctypes
import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from emotion.context import pad_context
from emotion.ratings import CATEGORY_ROLE
from emotion.regression.equations import NormalEquations, Solution
from emotion.regression.inputs import FeatureMatrix, Features
from emotion.regression.output import Compared, OutputStage
from emotion.regression.predictor import ContextPredictor, LinearPredictor
from emotion.regression.readout import linear_response
from framescore.distributed import gather, say
from framescore.errors import InputError, listing
from framescore.evaluation.scales import on_other_scale, summarise_scale
from framescore.predictors.base import nearest_values
from framescore.predictors.windows import Windows
from framescore.progress import track
from framescore.recordings.examples import Example
from framescore.recordings.source import NO_SPEECH_SECONDS
from framescore.resample import align
from framescore.segments import Segments
from framescore.stream import Grid, Stream
from framescore.tables.table import column_name

# Of the usual variance, added to each recording's, so that a flat curve's jitter is not blown up.
_VARIANCE_FLOOR = 0.1
_KEPT_BYTES = 2**28  # of training features; the rest are read from the cache for each pass
_TRIM_EVERY_BYTES = 2**26  # of features read
SEGMENT_SECONDS = 3  # a rated clip or segment, however long, counts for this much of a curve


@dataclass(frozen=True)
class Rated:
    """One training recording on the model's frames. It holds no file open.

    Attributes:
        id: Its name.
        group: Its people's.
        grid: Its frames' times.
        read: Gives its features, from the cache.
        usable: ``(frames,)``: whether to train on a frame.
        targets: For each dimension, ``(frames, outputs)`` with NaN where there is no rating.
        valid: ``(frames,)``: whether a frame has features.
        gold: The gold standard of each dimension that has one.
        weight: Its corpus's.
        kept: Its features, if they stay in memory.
    """

    id: str
    group: str
    grid: Grid
    read: Callable[[], Features]
    usable: Tensor
    targets: dict[str, Tensor]
    valid: np.ndarray
    gold: dict[str, Stream | Segments]
    weight: float = 1.0
    kept: Features | None = None

    @property
    def features(self) -> Features:
        return self.kept or self.read()

    def later_targets(self, name: str, delay_frames: int) -> Tensor:
        """For each frame, the ratings given ``delay_frames`` later; NaN where it is not usable."""
        delay_frames *= not isinstance(self.gold.get(name), Segments)
        padded = functional.pad(self.targets[name], (0, 0, 0, delay_frames), value=torch.nan)
        return padded[delay_frames:].where(self.usable[:, None], torch.nan)

    def add_to(self, equations: NormalEquations, targets: Tensor) -> None:
        equations.add(self.features.components, targets, self.weight)

    def regress(self, stage: OutputStage, basis: Tensor, solution: Solution) -> Tensor:
        """One linear solution's ``(frames, outputs)``."""
        regress = partial(linear_response, basis=basis, weights=solution[0], intercepts=solution[1])
        return stage.delayed(regress, self.features.components)

    def votes(self, predictor: LinearPredictor, name: str, part: slice = slice(None)) -> Tensor:
        return predictor.votes(name, self.features.standardised, part)

    def respond(self, predictor: ContextPredictor) -> dict[str, Tensor]:
        return predictor.respond(self.features)

    def compared(self, name: str, scores: np.ndarray) -> Compared | None:
        """One dimension's ``(frames,)`` scores beside its gold standard, if it has one."""
        if (gold := self.gold.get(name)) is None:
            return None
        raw = Stream(np.where(self.valid, scores, np.nan)[:, None], self.grid.rate, self.grid.start)
        seconds = SEGMENT_SECONDS if isinstance(gold, Segments) else 1 / gold.rate
        return Compared(raw, gold, self.weight * float(seconds * self.grid.rate))

    def frame_weights(self, name: str) -> Tensor:
        """``(frames, outputs)``, with which a segment counts once, however long."""
        weights = torch.full_like(self.targets[name], self.weight)
        if isinstance(gold := self.gold.get(name), Segments):
            shares = (
                SEGMENT_SECONDS * float(self.grid.rate) / np.diff(gold.frames_of(self.grid)).clip(1)
            )
            weights *= weights.new_tensor(replace(gold, values=shares).on(self.grid).values)
        return weights.nan_to_num()


def check_labels(predictor: ContextPredictor, examples: Sequence[Example]) -> None:
    """Refuse recordings that lack what the settings ask for. Every rank checks them all."""
    from_words: dict[str, list[np.ndarray]] = {}
    for example in examples:
        labels = example.labels
        if "speech" in example.label_sources and "speech" not in labels:
            raise InputError(f"`speech_only` needs audio, and {example.recording.id} has none.")
        for name in labels.keys() & predictor.raters.keys():
            _wanted(predictor, example, labels, name)
            if example.label_sources[name].files(example.recording)[0].role == CATEGORY_ROLE:
                from_words.setdefault(name, []).append(labels[name].values)
    for name, ratings in from_words.items():
        words = summarise_scale(np.vstack(ratings))
        if on_other_scale(words, predictor.ranges.get(name, ())):
            raise InputError(
                "Categories give {} ratings of {:.3g} to {:.3g}, and other rows have up to {:.3g}. "
                "Bring those to one scale, or place the categories on theirs with "
                "`--model.categories`.".format(name, *words, predictor.ranges[name][1])
            )
    for name in filter(predictor.raters.get, predictor.raters):
        if any(set(e.recording.files) & {name, f"{name}_raters"} == {name} for e in examples):
            say(f"Where no single raters' {name} is given, its gold standard is learned.")


class _FeatureReader:
    """Reads recordings from the cache, and remembers the last, which a pass may ask for again."""

    def __init__(self, predictor: ContextPredictor) -> None:
        self.predictor, self._untrimmed = predictor, 0
        self.matrix, self.features = lru_cache(1)(self._matrix), lru_cache(1)(self._features)

    def _matrix(self, example: Example) -> FeatureMatrix:
        return self.predictor.matrix(self.predictor.inputs_of(example))

    def _features(self, example: Example) -> Features:
        # glibc cannot reuse a freed tensor's space once small, lasting ones lie on either side. The
        # process would grow by one recording's features for each that is read.
        if self._untrimmed > _TRIM_EVERY_BYTES and platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)
            self._untrimmed = 0
        features = self.predictor.features_of(self.matrix(example))
        self._untrimmed += features.nbytes
        return features


def read_rated(predictor: ContextPredictor, examples: Sequence[Example]) -> Iterator[Rated]:
    """The recordings that have any features."""
    device, reader = predictor.device, _FeatureReader(predictor)
    for example in track(examples, "Reading features"):
        matrix, labels = reader.matrix(example), example.labels
        grid, usable = matrix.grid, matrix.valid
        if (pauses := predictor.pauses_of(example)) is not None:  # such as a dead microphone's
            usable = usable & (nearest_values(pauses, grid) < NO_SPEECH_SECONDS / 2)
        if not usable.any():
            continue
        if "speech" in labels:
            usable = usable & (align(labels["speech"], grid).values[:, 0] > 0.5)
        targets, gold = {}, {}
        for name, size in zip(predictor.stages, predictor.sizes, strict=True):
            values = np.full((len(grid), size), np.nan)
            if name in labels:
                values[:] = predictor.target.on(
                    _wanted(predictor, example, labels, name), grid
                ).values
                gold[name] = replace(labels[name], values=labels[name].values.copy())
            targets[name] = torch.from_numpy(values).to(device)
        recording, read = example.recording, partial(reader.features, example)
        rest = torch.from_numpy(usable).to(device), targets, matrix.valid, gold, recording.weight
        yield Rated(recording.id, recording.group, grid, read, *rest)


def within_memory(rated: Iterable[Rated]) -> list[Rated]:
    """The recordings, of which the first few keep their features."""
    found, room = [], _KEPT_BYTES
    for recording in rated:
        if room > 0:
            recording = replace(recording, kept=recording.features)
            room -= recording.features.nbytes
        found.append(recording)
    return found


def context_windows(predictor: ContextPredictor, rated: Sequence[Rated]) -> Windows:
    """Every rated frame's context, and its targets followed by their weights."""
    pieces, context = [], predictor.longest_context
    for recording in rated:
        stages = predictor.stages.items()
        targets = torch.cat([recording.later_targets(n, s.delay_frames) for n, s in stages], dim=1)
        (firsts,) = targets.isfinite().any(1).nonzero(as_tuple=True)
        rows = torch.cat([targets, *map(recording.frame_weights, predictor.stages)], dim=1)[firsts]
        pieces.append((pad_context(recording.features.components, context), firsts, rows.float()))
    return Windows(pieces, context, predictor.device)


def _wanted(
    predictor: ContextPredictor, example: Example, labels: dict, name: str
) -> Stream | Segments:
    """The curves to learn: the chosen raters', or the gold standard."""
    role, chosen = f"{name}_raters", predictor.raters[name]
    if not chosen or role not in labels or isinstance(labels[name], Segments):
        return labels[name]
    curves = labels[role]
    known = dict(zip(curves.names, curves.names, strict=True))
    known |= {str(number): rater for number, rater in enumerate(curves.names, 1)}
    if absent := [rater for rater in chosen if column_name(str(rater)) not in known]:
        raise InputError(
            f"{example.recording.files[role].path}: no rater {listing(absent)}. It has "
            f"{listing(curves.names)}, numbered from 1. Change `raters`."
        )
    return curves.select(tuple(known[column_name(str(rater))] for rater in chosen))


def standardise(ratings: Sequence[Tensor]) -> None:
    """Standardise each recording's ``(frames, outputs)`` in place, as its features are.

    Such features cannot tell a recording's level or range, and whoever used the widest range
    would otherwise outweigh the rest. Every rank calls it, with its own recordings.
    """
    variances = [curves.sub_(curves.nanmean(0)).square().nanmean(0) for curves in ratings]
    usual = torch.stack(gather([variance.cpu() for variance in variances])).nanmean(0)
    for curves, variance in zip(ratings, variances, strict=True):
        curves /= (variance + _VARIANCE_FLOOR * usual.to(variance)).sqrt().clamp_min(1e-12)
