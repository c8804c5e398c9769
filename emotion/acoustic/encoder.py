"""Features from a pretrained speech encoder."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from emotion.acoustic.pretrained import FRAME_RATE_HZ, PretrainedEncoder
from emotion.acoustic.sliding import check_window, window_sums
from emotion.audio.source import AudioSource, read_audio
from emotion.features.windows import window_width
from framescore.chunks import with_margins
from framescore.errors import InputError
from framescore.media.sound import probe
from framescore.progress import track
from framescore.recordings.recording import Recording
from framescore.stream import Stream, timed_chunks

KEPT_EVERY = 5  # a mean over seconds needs no more frames, and there are hundreds of channels

_load = lru_cache(maxsize=1)(PretrainedEncoder)  # each fold builds its model's sources anew


@dataclass(frozen=True)
class SpeechEncoder(AudioSource):
    """A Hugging Face speech encoder's hidden states, 5 times a second. Needs `transformers`.

    Args:
        name: A model on the Hub, or a folder: Whisper, wav2vec 2.0, HuBERT, WavLM and their kin.
        layers: The transformer layer to read, from 1, or several to put side by side.
        window_seconds: How much sound around each frame they are averaged over. With 0 they are
            not averaged, and come 25 times a second.
        device: Where the encoder runs, such as `cuda`. A checkpoint does not keep it.
        fingerprint: The hash that the weights must have. A checkpoint sets it.
        padded: Fill Whisper's input up to 30 s with silence, which is far slower on clips.
            By default, only for a checkpoint from before this setting, which was trained so.
    """

    name: str = "openai/whisper-small"
    layers: int | Sequence[int] = (4, 5, 6)
    window_seconds: float = 1.0
    device: str = "cpu"
    fingerprint: str | None = None
    padded: bool | None = None

    def __post_init__(self) -> None:
        if self.padded is None:
            object.__setattr__(self, "padded", self.fingerprint is not None)
        if self.window_seconds:
            check_window(self.window_seconds)
        layers = [self.layers] if isinstance(self.layers, int) else self.layers
        if min(layers, default=0) < 1:
            raise InputError(f"`layers` is {self.layers}, expected layer numbers from 1.")
        object.__setattr__(self, "layers", tuple(sorted(set(layers))))
        if Path(self.name).is_dir():  # so that a checkpoint works from any other folder
            object.__setattr__(self, "name", str(Path(self.name).resolve()))
        try:
            torch.empty(0, device=self.device)
        except (RuntimeError, AssertionError):
            raise InputError(f"`device` is {self.device}, which is not here. Use cpu.") from None

    def use_device(self, device: str) -> None:
        object.__setattr__(self, "device", device)

    def settings(self) -> dict[str, Any]:
        settings = super().settings() | {"fingerprint": self._encoder().fingerprint}
        del settings["device"]
        return settings

    def read(self, recording: Recording) -> Iterator[Stream]:
        encoder, file = self._encoder(), recording.files["audio"]
        states = track(
            encoder.frames(read_audio(file, encoder.rate), self.device),
            f"Encoding {recording.id}",
            math.ceil(probe(file.path).seconds / encoder.step_seconds),
        )
        first = next(states := iter(states))
        names = tuple(f"layer{n}_{unit}" for n in encoder.layers for unit in range(first.shape[2]))
        frames = (chunk.reshape(len(chunk), -1) for chunk in chain([first], states))
        rate = Fraction(FRAME_RATE_HZ)
        if not self.window_seconds:
            return timed_chunks(frames, rate, 1 / (2 * rate), names)
        counted = (np.pad(chunk, ((0, 0), (0, 1)), constant_values=1) for chunk in frames)
        sums = window_sums(counted, window_width(self.window_seconds, FRAME_RATE_HZ))
        kept = (rows[::KEPT_EVERY] for rows, _ in with_margins(sums, 100 * KEPT_EVERY, 0))
        means = (rows[:, :-1] / rows[:, -1:] for rows in kept)
        return timed_chunks(means, rate / KEPT_EVERY, 1 / (2 * rate), names)

    def _encoder(self) -> PretrainedEncoder:
        encoder = _load(self.name, self.layers, self.padded)
        if self.fingerprint not in (None, encoder.fingerprint):
            raise InputError(
                f"{self.name}: its weights are not those that the model was trained with. "
                "Restore them, or train again."
            )
        return encoder
