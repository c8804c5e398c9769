"""The first layers of a Hugging Face speech encoder."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from emotion.acoustic.extras import import_extra
from framescore.chunks import with_margins
from framescore.errors import InputError
from framescore.specs import digest

FRAME_RATE_HZ = 25
# About the length of the utterances that such models learn from. Attention costs its square.
SPAN_SECONDS = 12
MARGIN_SECONDS = 1
SPEECH_RMS = 0.05
# `voice-emotion-large` needs these very weights, whatever their makers publish later.
_REVISIONS = {"openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d"}


class PretrainedEncoder:
    """Runs no code from the model's repository.

    Args:
        name: A model on the Hugging Face Hub, or a folder.
        layers: The transformer layers to read, from 1. Later ones never run.
        padded: Give Whisper 30 s at a time, filled up with silence.
    """

    def __init__(self, name: str, layers: tuple[int, ...], padded: bool) -> None:
        transformers = import_extra("transformers")
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()  # it lists every weight of an unused head
        options = {"revision": _REVISIONS.get(name, "main"), "trust_remote_code": False}
        try:
            self.prepare = transformers.AutoFeatureExtractor.from_pretrained(name, **options)
            model = transformers.AutoModel.from_pretrained(name, **options)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{name}: cannot load a speech encoder ({str(error).splitlines()[0]}) Give the "
                "folder or Hub name of one that needs no code of its own."
            ) from None
        finally:
            transformers.logging.set_verbosity(verbosity)
        self.network = (model.get_encoder() if model.config.is_encoder_decoder else model).float()
        named = self.network.named_modules()
        stack = next((module for key, module in named if key in ("layers", "encoder.layers")), None)
        if not isinstance(stack, nn.ModuleList):
            raise InputError(f"{name}: it has no stack of encoder layers. Choose another model.")
        if max(layers) > len(stack):
            raise InputError(f"{name}: it has {len(stack)} layers, so no layer {max(layers)}.")
        del stack[max(layers) :]
        self._outputs: list[Tensor] = []
        for layer in layers:
            stack[layer - 1].register_forward_hook(self._keep)
        self.layers, self.rate = layers, int(self.prepare.sampling_rate)
        self._is_whisper = model.config.model_type == "whisper"
        self._fixed_samples = self.prepare.n_samples if padded and self._is_whisper else 0
        self.step_seconds = (self._fixed_samples // self.rate or SPAN_SECONDS) - 2 * MARGIN_SECONDS

    def _keep(self, _layer: nn.Module, _inputs: Any, output: Any) -> None:
        self._outputs.append(output[0] if isinstance(output, tuple) else output)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the weights in use."""
        weights = self.network.state_dict()
        # The vector that masks frames in training is drawn anew where a model was saved without it.
        return digest([value for key, value in weights.items() if "masked_spec" not in key])

    def frames(self, chunks: Iterable[np.ndarray], device: str) -> Iterator[np.ndarray]:
        """From mono chunks at ``rate`` to ``(frames, layers, width)``, a frame for each 40 ms."""
        self.network.to(device)
        hop, margin = self.rate // FRAME_RATE_HZ, MARGIN_SECONDS * self.rate
        for samples, kept in with_margins(chunks, self.step_seconds * self.rate, margin):
            padded = self._fixed_samples or max(margin, len(samples) + -len(samples) % hop)
            states = self._encode(np.pad(_at_speech_level(samples), (0, padded - len(samples))))
            # Most models have a frame for each 20 ms, less one at the end.
            halves = functional.interpolate(states.mT, 2 * padded // hop, mode="nearest-exact")
            pooled = functional.avg_pool1d(halves, 2).permute(2, 0, 1)
            yield pooled[kept.start // hop : -(-kept.stop // hop)].cpu().numpy()

    @torch.inference_mode()
    def _encode(self, samples: np.ndarray) -> Tensor:
        """``(layers, the model's frames, width)``."""
        inputs = self.prepare(samples, sampling_rate=self.rate, return_tensors="pt", padding=False)
        self._outputs.clear()
        inputs = inputs.to(self.network.device)
        if not self._is_whisper:
            self.network(**inputs)
            return torch.cat(self._outputs)
        # Whisper refuses any length but that of its table of positions, so the table is cut.
        table, positions = self.network.embed_positions, inputs.input_features.shape[2] // 2
        self.network.embed_positions = nn.Embedding.from_pretrained(table.weight[:positions])
        self.network.config.max_source_positions = positions
        try:
            self.network(**inputs)
        finally:
            self.network.embed_positions = table
        return torch.cat(self._outputs)


def _at_speech_level(samples: np.ndarray) -> np.ndarray:
    """Some models do this themselves and some do not. A microphone's gain is no emotion."""
    centred = samples - np.float32(samples.mean(dtype=np.float64))
    return centred * np.float32(SPEECH_RMS / max(centred.std(dtype=np.float64), 1e-6))
