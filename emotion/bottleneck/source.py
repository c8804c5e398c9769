"""A trained extractor's features, as a model's input."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, cast

import numpy as np

from emotion.audio.source import AudioSource
from emotion.bottleneck.extractor import Extractor
from emotion.bottleneck.stacked import front_end_of, load_trained
from emotion.frontend.source import FrontEnd
from emotion.frontend.waveform import FIRST_CENTRE_SECONDS, FRAME_RATE
from framescore.chunks import padded_tiles
from framescore.errors import InputError
from framescore.recordings.recording import Recording, Seen
from framescore.resample import align
from framescore.stream import Grid, Stream, fraction

_BLOCK_FRAMES = 8192
# Output frames that a block reaches beyond its own: more than the anti-aliasing filter does.
_MARGIN_PERIODS = 10


@dataclass(frozen=True, eq=False)
class BottleneckFeatures(AudioSource):
    """The second bottleneck of a trained StackedBottleneck.

    Args:
        extractor: `multilingual`, or a model.ckpt. The layers that are needed are embedded, so the
            file is not needed again.
        rate_hz: Frames a second, from 1 to 100. Below 100 they are filtered, and start at 0 s.
        int8: Use 8-bit integers for the largest layers, where the processor is quicker at them.
    """

    extractor: str | dict[str, Any] = field(repr=False)
    rate_hz: float = 25.0
    int8: bool = True

    version = 1 + FrontEnd.version
    reads_in_threads = True

    def __post_init__(self) -> None:
        if not 1 <= self.rate_hz <= FRAME_RATE:
            raise InputError(
                f"`rate_hz` is {self.rate_hz:g}, but bottleneck features come at 1 to 100 Hz."
            )
        if not isinstance(self.extractor, dict):
            model = load_trained(self.extractor)
            seen = [asdict(entry) for entry in model.seen]
            embedded = {"state_dict": model.extractor(), "seen": seen}
            object.__setattr__(
                self, "extractor", embedded | {"wideband": model.settings()["wideband"]}
            )

    @property
    def _embedded(self) -> Any:
        return {"wideband": False} | cast(dict, self.extractor)

    @cached_property
    def _network(self) -> Extractor:
        return Extractor(self._embedded["state_dict"], self.int8)

    def seen(self) -> list[Seen]:
        return [Seen(**entry) for entry in self._embedded["seen"]]

    def read(self, recording: Recording) -> Iterator[Stream]:
        front_end = front_end_of(self._embedded["wideband"]).read(recording)
        features = self._network(chunk.values for chunk in front_end)
        yield from at_rate(features, fraction(self.rate_hz))


def at_rate(chunks: Iterable[np.ndarray], rate: Fraction) -> Iterator[Stream]:
    """Consecutive bottleneck features on the front end's frames, as Streams at ``rate``."""
    reach = 0 if rate == FRAME_RATE else math.ceil(_MARGIN_PERIODS * FRAME_RATE / rate)
    first_centre, begin = FIRST_CENTRE_SECONDS, Fraction(0)
    for tile in padded_tiles(chunks, _BLOCK_FRAMES, reach):
        names = tuple(f"bottleneck_{unit}" for unit in range(tile.shape[1]))
        block = Stream(tile, FRAME_RATE, first_centre - reach / FRAME_RATE, names)
        end = block.extent[1] - reach / FRAME_RATE
        yield align(block, Grid.within((begin, end), rate)) if reach else block
        first_centre, begin = first_centre + _BLOCK_FRAMES / FRAME_RATE, end
