"""Recordings with their streams, as models receive them."""

from collections.abc import Mapping, Sequence

from framescore.data.cache import Cache
from framescore.data.recording import Recording
from framescore.data.source import Source
from framescore.distributed import gather, shard
from framescore.errors import InputError
from framescore.stream import Bags, Stream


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
        return self._load(self.sources)

    @property
    def labels(self) -> dict[str, Stream]:
        return self._load(self.label_sources)

    def _load(self, sources: Mapping[str, Source]) -> dict:
        return {
            name: self.cache.load(source, self.recording)
            for name, source in sources.items()
            if source.available(self.recording)
        }


def require_files(recordings: Sequence[Recording], sources: Sequence[Source]) -> None:
    absent = {
        f"{file.path}: no such file ({file.role} of {recording.id}).": None
        for recording in recordings
        for source in sources
        for file in source.files(recording)
        if not file.path.is_file()
    }
    if absent:
        raise InputError("\n".join(absent))


def prepare(
    recordings: Sequence[Recording],
    cache: Cache,
    sources: Mapping[str, Source],
    label_sources: Mapping[str, Source],
) -> list[Example]:
    """Fill the cache, sharing the work among ranks, and report every bad file at once."""
    require_files(recordings, [*label_sources.values(), *sources.values()])
    for stage in (label_sources, sources):  # labels are quick, so their faults come first
        faults = []
        for source in stage.values():
            pending = gather([cache.pending(source, recordings)])[0]  # one view for all ranks
            faults += cache.fill(source, shard(pending))
        if faults := gather(faults):
            raise InputError("\n".join(dict.fromkeys(faults)))
    examples = [Example(recording, cache, sources, label_sources) for recording in recordings]
    if faults := [fault for example in examples for fault in _clock_faults(example)]:
        raise InputError("\n".join(faults))
    return examples


def _clock_faults(example: Example) -> list[str]:
    """Labels that miss the signal altogether, as when only one of them counts from 1970."""

    def span(stream: Stream | Bags) -> str:
        return "{:.12g} to {:.12g} s".format(*map(float, stream.extent))

    labels = example.labels
    return [
        f"{example.label_sources[name].files(example.recording)[0].path}: its labels "
        f"({span(label)}) do not overlap the {role} of {example.recording.id} ({span(signal)}). "
        "Put them on one clock with an `_offset` column in the manifest, or set `time_unit`."
        for role, signal in (example.inputs if labels else {}).items()
        for name, label in labels.items()
        if len(label)
        and max(label.extent[0], signal.extent[0]) >= min(label.extent[1], signal.extent[1])
    ]
