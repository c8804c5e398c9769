"""What `score` writes for people recorded together: boxes, turns, a timeline, a preview."""

import re
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from framescore.names import stem_and_suffix
from framescore.predictors.base import Predictor, nearest_values
from framescore.recordings.recording import Recording
from framescore.registry import role_of
from framescore.stream import Stream

Scores = Mapping[str, Stream | None]


class SharedOutputs:
    """The files that are about several of the people who are scored.

    Args:
        rows: The recordings as they were given.
        people: The same, with one for each person of a shared file.
        options: Those of `score`, with ``turns`` as a suffix and ``threshold`` filled in.

    Attributes:
        writers: By path, what writes it, given that path and each person's ``scores`` by id.
    """

    def __init__(
        self,
        model: Predictor,
        rows: Sequence[Recording],
        people: Sequence[Recording],
        options: Namespace,
    ) -> None:
        self._model, self._options = model, options
        self.writers: dict[Path, Callable[..., None]] = {}
        self._taken = {person.id.casefold() for person in people}
        filmed = _grouped(people, _video_path)
        own_rows = _grouped(rows, _video_path)
        for path, sharing in filmed.items():
            name = own_rows[path][0].id if len(own_rows[path]) == 1 else stem_and_suffix(path)[0]
            if any(map(self._is_found, sharing)):
                self._add(name, "_boxes.txt", partial(_write_boxes, sharing[0]))
            if options.preview:
                self._add(name, "_preview.mp4", partial(self._write_preview, sharing))
        given = {row.id for row in rows}
        for name, together in _conversations(rows, people):
            if len(together) == 1 and together[0].id in given:
                continue
            if options.turns:
                unique = name + "_all" * (name.casefold() in self._taken)
                self._add(f"turns/{unique}", options.turns, partial(self._write_turns, together))
            if options.turns or options.plot or options.preview:
                self._add(name, "_timeline.png", partial(self._write_timeline, name, together))

    def _add(self, name: str, ending: str, writer: Callable[[Path, Scores], None]) -> None:
        path, copies = self._options.out / f"{name}{ending}", 1
        while path in self.writers:  # as for videos of one name in two folders
            path = self._options.out / f"{name}-{(copies := copies + 1)}{ending}"
        self.writers[path] = writer

    def _is_found(self, person: Recording) -> bool:
        return any(source.finds_people(person) for source in self._model.sources.values())

    def _write_turns(self, people: Sequence[Recording], path: Path, scores: Scores) -> None:
        tiers = {person.id: scores[person.id] for person in people}
        self._model.target.write_turns(path, tiers, self._options.threshold, media_of(people))

    def _write_preview(self, people: Sequence[Recording], path: Path, scores: Scores) -> None:
        from framescore.media.preview import write_preview  # these imports serve video alone

        write_preview(path, *self._overlays(people, scores))

    def _write_timeline(
        self, name: str, people: Sequence[Recording], path: Path, scores: Scores
    ) -> None:
        from framescore.evaluation.timeline import save_timeline
        from framescore.media.preview import thumbnails

        pictures: dict[str, np.ndarray | None] = {}
        for sharing in _grouped(people, _video_path).values():
            pictures.update(
                zip(
                    (p.id for p in sharing),
                    thumbnails(*self._overlays(sharing, scores)),
                    strict=True,
                )
            )
        save_timeline(
            path, name, {p.id: scores[p.id] for p in people}, pictures, self._options.threshold
        )

    def _overlays(self, people: Sequence[Recording], scores: Scores) -> tuple[Any, list]:
        from framescore.media.preview import Overlay
        from framescore.media.video import Video
        from framescore.recordings.people import shown_boxes

        video, overlays = Video.open(people[0].files["video"].path), []
        frames = Stream(np.empty((len(video.frame_numbers()), 0)), video.rate)
        finds_faces = any(getattr(s, "find_faces", False) for s in self._model.sources.values())
        for person, boxes in zip(people, shown_boxes(people, video, finds_faces), strict=True):
            file, own = person.files["video"], scores[person.id]
            values = np.full((len(frames), 1), np.nan)
            if own:
                values = np.stack(
                    [nearest_values(own.select((n,)), file.on_clock(frames)) for n in own.names], 1
                )
            key = person.files.get("boxes", file).key or person.id
            overlays.append(Overlay.of(key, boxes, values, self._options.threshold))
        return video, overlays


def scored_together(rows: Sequence[Recording], by_conversation: bool) -> list[list[Recording]]:
    """Divide rows so that those which share a slow file or a `SharedOutputs` name stay together.

    Args:
        by_conversation: Whether the files about a whole conversation are wanted.
    """
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and only for manifests

    keys: dict[str, set] = {row.id: {row.id.casefold()} for row in rows}
    for row in rows:
        keys[row.id] |= {file.path for file in row.files.values() if role_of(file.role).is_slow}
    for path, sharing in _grouped(rows, _video_path).items():
        if len(sharing) > 1:
            keys[sharing[0].id].add(stem_and_suffix(path)[0].casefold())
    for name, together in _conversations(rows, rows) if by_conversation else ():
        for row in together:
            keys[row.id].add(name.casefold())
    linked = DisjointSet(key for own in keys.values() for key in own)
    for row in rows:
        for key in keys[row.id]:
            linked.merge(row.id.casefold(), key)
    return list(_grouped(rows, lambda row: linked[row.id.casefold()]).values())


def _video_path(recording: Recording) -> Path | None:
    return recording.files["video"].path if "video" in recording.files else None


def media_of(people: Iterable[Recording]) -> list:
    """Their video and sound files, each once, with the videos first."""
    files = {f.path: f for person in people for f in person.files.values() if role_of(f.role).probe}
    return sorted(files.values(), key=lambda file: file.role != "video")


def _grouped(
    recordings: Iterable[Recording], key: Callable[[Recording], Any]
) -> dict[Any, list[Recording]]:
    groups = defaultdict(list)
    for recording in recordings:
        if name := key(recording):
            groups[name].append(recording)
    return groups


def _conversations(
    rows: Sequence[Recording], people: Sequence[Recording]
) -> Iterator[tuple[str, list[Recording]]]:
    """Each group. One in which a subject comes twice spans sessions, so its rows stay apart."""
    members = _grouped(people, lambda person: person.group)
    for group, own in _grouped(rows, lambda row: row.group).items():
        if len({row.subject for row in own}) == len(own) > 1:
            yield re.sub(r"[^\w .-]|^\.", "_", group), members[group]
            continue
        ids = {row.id for row in own}
        by_row = _grouped(members[group], lambda p, ids=ids: row_of(p.id, ids))  # type: ignore[misc]
        yield from by_row.items()


def row_of(part: str, rows: Container[str]) -> str:
    """The row that a part came from: `Recording.part` adds to its id."""
    while part not in rows:
        part = part.rpartition("_")[0]
    return part


def _write_boxes(person: Recording, path: Path, scores: Scores) -> None:
    from framescore.media.faces import write_boxes

    write_boxes(path, person.files["video"].path)
