"""From a recording's files to a stream."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any

from framescore.recordings.recording import Recording, Seen
from framescore.registry import declare_roles, role_of
from framescore.role_files import RoleFile
from framescore.segments import Segments
from framescore.stream import Bags, Stream

# The pause where nobody has spoken. It is finite, since a stream's infinities count as missing.
NO_SPEECH_SECONDS = 1e9


class Source(ABC):
    """Reads one recording and learns nothing from any other, so its output can be cached.

    A subclass is a frozen dataclass of plain settings. It sets, without annotations:

    - ``roles``: the manifest columns that it needs (or a property, if a setting names them);
    - ``optional_roles``: those that it uses when present;
    - ``version``: raised whenever its output changes, which retires cached results;
    - ``channels_by_position``: whether differently named channels in the same order are the same;
    - ``reads_in_threads``: whether several recordings may be read at once.
    """

    roles: tuple[str, ...] = ()
    optional_roles: tuple[str, ...] = ()
    version: int = 1
    channels_by_position: bool = False
    reads_in_threads: bool = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for names in (cls.roles, cls.optional_roles):
            if isinstance(names, str):
                raise TypeError(f'{cls.__name__}: write its roles as a tuple, ("{names}",).')
            if isinstance(names, Collection):  # a property waits for `declare_source_roles`
                declare_roles(names)

    @abstractmethod
    def read(self, recording: Recording) -> Iterable[Stream | Segments] | Iterable[Bags]:
        """Yield consecutive chunks, at least one, on the clock of the first of ``files``."""

    def read_shared(self, recordings: Sequence[Recording]) -> Iterator[tuple[int, Any]]:
        """Yield ``(index, chunk)`` for recordings that share their first file, in any interleaving.

        Override it to decode that file only once.
        """
        for index, recording in enumerate(recordings):
            for chunk in self.read(recording):
                yield index, chunk

    def parts(self, recording: Recording) -> list[Recording]:
        """The people or channels to score apart, where a shared file is given with no key."""
        return [recording]

    def finds_people(self, recording: Recording) -> bool:
        """Whether ``parts`` are the faces that it finds in the recording's video."""
        return False

    def check(self, recording: Recording) -> None:
        """Raise InputError for what is wrong with a slow file, without decoding it."""
        for file in self.files(recording):
            if probe := role_of(file.role).probe:
                resolve_name(probe)(file.path)

    def reads_slowly(self, recording: Recording) -> bool:
        """Whether its main file takes long to read, as sound and video do."""
        return role_of(self.files(recording)[0].role).is_slow

    def available(self, recording: Recording) -> bool:
        return bool(self.files(recording)) and all(role in recording.files for role in self.roles)

    def files(self, recording: Recording) -> list[RoleFile]:
        """The recording's files that the output depends on."""
        roles = (*self.roles, *self.optional_roles)
        return [recording.files[role] for role in roles if role in recording.files]

    def settled(self, recordings: Sequence[Recording]) -> "Source":
        """This source with what it would take from each file fixed, for these training rows.

        A model keeps the result, so that new input is brought to what it was trained on.
        """
        return self

    def pauses(self) -> "Source | None":
        """For a source of speech, one that gives the seconds of the pause that each frame is in.

        That is 0 during speech, and `NO_SPEECH_SECONDS` where nobody has spoken. Look its frames
        up by nearest time: interpolating them would invent pauses.
        """
        return None

    def use_device(self, device: str) -> None:  # noqa: B027
        """Compute on this device from now on, if the source can leave the CPU."""

    def settings(self) -> dict[str, Any]:
        """Constructor arguments that rebuild this source anywhere: plain values and tensors."""
        own: Any = self
        return {field.name: getattr(self, field.name) for field in fields(own) if field.init}

    def seen(self) -> list[Seen]:
        """Whom a trained extractor inside this source was fitted on."""
        return []


def declare_source_roles(sources: Iterable[Source], is_label: bool = False) -> None:
    """Make manifest roles of all that a model's sources read, also where a setting names them."""
    for source in sources:
        declare_roles((*source.roles, *source.optional_roles), is_label)
