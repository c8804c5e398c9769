"""Scoring given segments, and each speaker of a shared recording from their own turns alone."""

import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from framescore.errors import InputError, listing
from framescore.names import TABLE_SUFFIXES, stem_and_suffix
from framescore.predictors.base import Predictor
from framescore.recordings.examples import Example
from framescore.recordings.recording import Recording
from framescore.registry import role_of
from framescore.role_files import Excerpt, RoleFile
from framescore.segments import WHOLE, Segments
from framescore.stream import Grid, Stream, fraction, stretches
from framescore.tables.segments import TIER_SUFFIXES, read_turns

_SUFFIXES = (".rttm", *TIER_SUFFIXES, *TABLE_SUFFIXES, ".txt")
_LEAST_SECONDS = 0.25  # of one speaker's own speech


@dataclass(frozen=True)
class Turns:
    """What is scored of one recording.

    Attributes:
        recording: With its sound cut to ``own``, if that is given.
        edges: ``(segments, 2)``: the rows of its table.
        speaker: Whose they are, if anyone's.
        own: ``(spans, 2)``, ascending: where this speaker and nobody else speaks.
    """

    recording: Recording
    edges: np.ndarray = field(default_factory=lambda: np.array([WHOLE]))
    speaker: str = ""
    own: np.ndarray | None = None

    def score(self, predictor: Predictor, example: Example) -> Stream | None:
        is_whole = np.isinf(self.edges).all() and len(self.edges)
        with nullcontext() if is_whole else predictor.without_delay():
            scores = predictor.score(example)
        if scores is None or self.own is None:
            return scores
        is_spliced = any(isinstance(file, Excerpt) for file in self.recording.files.values())
        extent = (fraction(min(0.0, self.own[0, 0])), fraction(self.own[-1, 1]))
        grid = Grid.within(extent if is_spliced else scores.extent, scores.rate, scores.start)
        span = (np.searchsorted(self.own[:, 0], times := grid.times, "right") - 1).clip(0)
        inside = (self.own[span, 0] <= times) & (times < self.own[span, 1])
        if is_spliced:
            times = times - (self.own[:, 1] - np.diff(self.own)[:, 0].cumsum())[span]
        places = np.rint((times - float(scores.start)) * float(scores.rate)).astype(int)
        inside &= places < len(scores) + 2  # the last frames need a window's worth of sound
        values = np.where(inside[:, None], scores.values[places.clip(0, len(scores) - 1)], np.nan)
        reason = "; ".join(filter(None, ["outside their own turns", scores.reason]))
        return replace(scores, values=values, start=grid.start, reason=reason)

    def rows(self, scores: Stream | None, names: Sequence[str]) -> Iterator[dict]:
        """Each segment with its mean scores."""
        segments = Segments(np.full((len(self.edges), len(names)), np.nan), self.edges, (*names,))
        segments = segments if scores is None else segments.means(scores)
        who = {"id": self.recording.id} | ({"speaker": self.speaker} if self.speaker else {})
        for (start, end), values in zip(segments.edges, segments.values, strict=True):
            yield (
                who | {"start": start, "end": end} | dict(zip(segments.names, values, strict=True))
            )


class TurnFiles:
    """A file of segments, or a folder with one for each recording.

    Args:
        path: The file or folder.
        tier: The only tier to read.
    """

    def __init__(self, path: Path, tier: str | None = None) -> None:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder of segments.")
        listed = sorted(path.iterdir()) if path.is_dir() else []
        self.files = {
            stem_and_suffix(p)[0]: p
            for s in _SUFFIXES[::-1]
            for p in listed
            if stem_and_suffix(p)[1] == s
        }
        self.path, self._read = (
            path,
            cache(lambda p: _by_stem(read_turns(RoleFile(p, "segments", tier)))),
        )

    def speakers(self, name: str, is_only: bool) -> dict[str, np.ndarray]:
        """One recording's segments by speaker. Where it ``is_only``, a file need not name it."""
        path = self.files.get(name) if self.path.is_dir() else self.path
        found = self._read(path) if path else {}
        if name in found:
            return found[name]
        if path and len(found) <= 1 and (is_only or self.path.is_dir()):
            return next(iter(found.values()), {"": np.empty((0, 2))})
        raise InputError(
            f"{path or self.path}: no segments of {name}; it names "
            f"{listing(filter(None, found if path else self.files)) or 'no recording'}. Give a "
            "folder with a file named after each recording, or one file that names them all."
        )

    def divide(
        self, predictor: Predictor, part: Recording, name: str, is_only: bool
    ) -> list[Turns]:
        """A `Turns` for each speaker in ``part``, which is the recording ``name`` or a channel."""
        speakers = self.speakers(name, is_only)
        if list(speakers) == [""]:
            return [Turns(part, speakers[""])]
        read = {
            f.role: f
            for s in predictor.sources.values()
            if s.available(part)
            for f in s.files(part)
        }
        if len({role_of(role).splices for role in read}) > 1:
            raise InputError(
                f"{name} has {listing(read)}. To score speakers' turns, give the sound alone."
            )
        found = []
        for speaker, edges in speakers.items():
            own = _alone(edges, [other for who, other in speakers.items() if who != speaker])
            if any(role_of(role).splices for role in read):
                begin = max(float(file.offset) for file in read.values())
                own = own.clip(begin)[own[:, 1] > begin]
            files = {r: _excerpt(f, own) if role_of(r).splices else f for r, f in read.items()}
            suffix = (
                "_" + re.sub(r"[^\w.-]+", "-", speaker or "unnamed") if len(speakers) > 1 else ""
            )
            is_enough = np.diff(own).sum() >= _LEAST_SECONDS
            recording = replace(part, id=part.id + suffix, files=files if is_enough else {})
            found.append(Turns(recording, edges, speaker, own))
        return found


def _by_stem(found: dict[str, dict]) -> dict[str, dict]:
    """A table may name a recording by its path."""
    stems = {
        name: Path(name).stem if re.search(r"\.[a-zA-Z]\w{1,3}$", name) else name for name in found
    }
    return (
        {stems[name]: some for name, some in found.items()}
        if len({*stems.values()}) == len(found)
        else found
    )


def _alone(own: np.ndarray, others: Sequence[np.ndarray]) -> np.ndarray:
    """The spans that some of ``own`` cover and none of the ``others``."""
    rivals = np.vstack([np.empty((0, 2)), *others])
    cuts = np.unique(np.vstack([own, rivals]))

    def covered(edges: np.ndarray) -> np.ndarray:
        begun, ended = (np.sort(side).searchsorted(cuts[:-1], "right") for side in edges.T)
        return begun > ended

    return cuts[stretches(covered(own) & ~covered(rivals))]


def _excerpt(file: RoleFile, spans: np.ndarray) -> Excerpt:
    seconds = (spans - float(file.offset)) / float(1 + file.drift)
    return Excerpt(file.path, file.role, file.key, spans=tuple(map(tuple, seconds.tolist())))
