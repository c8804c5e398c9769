"""Scoring given segments, and each speaker of a shared recording from their own turns alone."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

import numpy as np

from framescore.errors import InputError, listing
from framescore.names import TABLE_SUFFIXES, stem_and_suffix
from framescore.predictors.base import Predictor
from framescore.recordings.recording import Recording
from framescore.registry import role_of
from framescore.role_files import Excerpt, RoleFile
from framescore.segments import WHOLE, Segments
from framescore.stream import Grid, Stream, fraction, stretches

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

    @property
    def is_whole(self) -> bool:
        return bool(len(self.edges) and np.isinf(self.edges).all())

    def placed(self, scores: Stream | None) -> Stream | None:
        """The scores of ``recording`` on the whole file's clock, within ``own`` only."""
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
        path: The file or folder. For recordings in subfolders, it may have the same subfolders.
        tier: The only tier to read.
        names: Those of all the recordings that are scored.
    """

    def __init__(self, path: Path, tier: str | None = None, names: Iterable[str] = ("",)) -> None:
        from framescore.tables.segments import TIER_SUFFIXES  # the readers are slow to import

        if not path.exists():
            raise InputError(f"{path}: no such file or folder of segments.")
        listed = [(file, *stem_and_suffix(file)) for file in sorted(path.rglob("*"))]
        self.files = {
            file.relative_to(path).with_name(stem).as_posix(): file
            for wanted in reversed((".rttm", *TIER_SUFFIXES, *TABLE_SUFFIXES, ".txt"))
            for file, stem, suffix in listed
            if suffix == wanted
        }
        self.path, self.tier = path, tier
        self._stems = Counter(PurePosixPath(name).name for name in names)

    def speakers(self, name: str) -> dict[str, np.ndarray]:
        """One recording's segments by speaker. If it is the only one, a file need not name it."""
        stem, is_folder = PurePosixPath(name).name, self.path.is_dir()
        names = [name, stem] if self._stems[stem] <= 1 else [name]
        path = next(filter(None, map(self.files.get, names)), None) if is_folder else self.path
        found = _read(path, self.tier, path.stat().st_ctime_ns) if path else {}
        if known := [each for each in names if each in found]:
            return found[known[0]]
        if path and len(found) <= 1 and (self._stems.total() == 1 or is_folder):
            return next(iter(found.values()), {"": np.empty((0, 2))})
        raise InputError(
            f"{path or self.path}: no segments of {name}; it names "
            f"{listing(filter(None, found if path else self.files)) or 'no recording'}. Give a "
            "folder with a file named after each recording, or one file that names them all."
        )

    def divide(self, predictor: Predictor, part: Recording, name: str) -> list[Turns]:
        """A `Turns` for each speaker in ``part``, which is the recording ``name`` or a channel."""
        speakers = self.speakers(name)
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


@lru_cache(maxsize=1)
def _read(path: Path, tier: str | None, _version: int) -> dict[str, dict]:
    """Segments by recording and speaker. A table may name a recording by its path."""
    from framescore.tables.segments import read_turns

    found = read_turns(RoleFile(path, "segments", tier))
    bare = {name: re.sub(r"\.[a-zA-Z]\w{1,3}$", "", name) for name in found}
    stems = {name: Path(bare[name]).name if bare[name] != name else name for name in found}
    names = next(n for n in (stems, bare, {k: k for k in found}) if len({*n.values()}) == len(n))
    return {names[name]: speakers for name, speakers in found.items()}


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
