"""Recordings with their streams, as models receive them."""

from collections.abc import Mapping, Sequence

from framescore.errors import InputError, first_faults
from framescore.recordings.cache import Cache
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.role_files import ManifestCells


class Example:
    """One recording. Each access maps its streams anew, so thousands hold no file open."""

    def __init__(
        self,
        recording: Recording,
        cache: Cache,
        sources: Mapping[str, Source],
        label_sources: Mapping[str, Source],
    ) -> None:
        self.recording, self.cache = recording, cache
        self.sources, self.label_sources = sources, label_sources

    @property
    def inputs(self) -> dict:
        """A Stream or Bags for each source whose files the recording has."""
        return self.load(self.sources)

    @property
    def labels(self) -> dict:
        """A Stream or Segments for each label source whose files the recording has."""
        return self.load(self.label_sources)

    def load(self, sources: Mapping[str, Source]) -> dict:
        return {
            name: self.cache.load(source, self.recording)
            for name, source in sources.items()
            if source.available(self.recording)
        }


def _absent(recording: Recording, sources: Sequence[Source]) -> list[str]:
    return [
        f"{file.path}: no such file ({file.role} of {recording.id})."
        for source in sources
        for file in source.files(recording)
        if not file.path.is_file()
    ]


def _raise_all(faults: Sequence[str]) -> None:
    if faults := list(dict.fromkeys(faults)):
        raise InputError("\n".join(first_faults(faults)))


def require_files(recordings: Sequence[Recording], sources: Sequence[Source]) -> None:
    _raise_all([fault for recording in recordings for fault in _absent(recording, sources)])


def check_files(recordings: Sequence[Recording], cache: Cache, sources: Sequence[Source]) -> None:
    """Name every bad file at once, before any long work. Tables are read; media are only opened."""
    faults = [fault for recording in recordings for fault in _absent(recording, sources)]
    for source in sources:
        present = [recording for recording in recordings if not _absent(recording, [source])]
        tables = []
        for group in cache.pending(source, present):
            if not source.reads_slowly(group[0]):
                tables.append(group)
                continue
            try:
                source.check(group[0])
            except InputError as fault:
                faults.append(str(fault))
        faults += cache.fill(source, tables)
        for recording in filter(source.available, present):
            if isinstance(source.files(recording)[0], ManifestCells):
                try:
                    cache.load(source, recording)
                except InputError as fault:
                    faults.append(str(fault))
    _raise_all(faults)


def fill_cache(
    recordings: Sequence[Recording], cache: Cache, sources: Sequence[Source], wait: bool = True
) -> None:
    """Check the files and compute the features, with any other process that is doing the same."""
    check_files(recordings, cache, sources)
    sources = [*sources, *filter(None, (source.pauses() for source in sources))]
    _raise_all([f for s in sources for f in cache.fill(s, cache.pending(s, recordings), wait)])


def prepare(
    recordings: Sequence[Recording],
    cache: Cache,
    sources: Mapping[str, Source],
    label_sources: Mapping[str, Source],
) -> list[Example]:
    """Fill the cache, and check that each recording's labels meet its inputs in time."""
    fill_cache(recordings, cache, [*label_sources.values(), *sources.values()])
    examples = [Example(recording, cache, sources, label_sources) for recording in recordings]
    _raise_all([fault for example in examples for fault in _clock_faults(example)])
    return examples


def _clock_faults(example: Example) -> list[str]:
    """Labels that miss the signal altogether, as when only one of them counts from 1970."""
    labels = {n: v for n, v in example.labels.items() if not getattr(v, "is_whole", False)}
    return [
        f"{example.label_sources[name].files(example.recording)[0].path}: its labels "
        f"({label.extent_text}) do not overlap the {role} of {example.recording.id} "
        f"({signal.extent_text}). "
        "Put them on one clock with an `_offset` column in the manifest, or set `time_unit`."
        for role, signal in (example.inputs if labels else {}).items()
        for name, label in labels.items()
        if len(label) and not label.overlaps(signal)
    ]
