"""One stage of the network: 1500 sigmoid, 1500 sigmoid, 80 linear, 1500 sigmoid, and the phones."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from emotion.context import pad_context
from emotion.frontend.stacking import CONTEXT_FRAMES
from framescore.predictors.projection import Projection

# The second stage reads the first one's bottleneck this many frames from its own.
OFFSETS = (-10, -5, 0, 5, 10)
STEP = 5  # so features at every fifth frame need the first stage only there
FIRST_REACH, SECOND_REACH = CONTEXT_FRAMES // 2, OFFSETS[-1]
REACH = FIRST_REACH + SECOND_REACH
CONTEXT_STEPS = 30  # on either side, that a `ContextHead` takes the mean of

# A unit is trained as GAIN * (sigmoid(SLOPE * z + SHIFT) - CENTRE). That is a plain sigmoid
# between other weights, but one whose outputs begin sparse and centred, so it learns as quickly as
# a rectifier.
_SLOPE, _SHIFT, _CENTRE, _GAIN = 2.0, -2.0, 0.18, 3.0


class Encoder(nn.Module):
    """A stage as far as its bottleneck: ``(..., inputs)`` to ``(..., bottleneck_units)``.

    The caller applies ``standardise`` first, since training adds noise in between.
    """

    def __init__(self, inputs: int, hidden_units: int, bottleneck_units: int) -> None:
        super().__init__()
        self.standardise = Projection(inputs)
        self.lower = nn.Linear(inputs, hidden_units)
        self.upper = nn.Linear(hidden_units, hidden_units)
        self.bottleneck = nn.Linear(hidden_units, bottleneck_units)

    def forward(self, standardised: Tensor) -> Tensor:
        return self.bottleneck(_sigmoid(self.upper(_sigmoid(self.lower(standardised)))))

    @torch.no_grad()
    def plain_weights(self) -> dict[str, Tensor]:
        """``standardise`` and ``forward`` as three affine layers with plain sigmoids between."""
        scale = self.standardise.scale
        before = {
            "lower": (scale, -self.standardise.mean * scale),
            "upper": (_GAIN, -_GAIN * _CENTRE),
            "bottleneck": (_GAIN, -_GAIN * _CENTRE),
        }
        weights = {}
        for name, (gain, offset) in before.items():
            layer = getattr(self, name)
            slope, shift = (1.0, 0.0) if layer is self.bottleneck else (_SLOPE, _SHIFT)
            bias = layer.bias + (layer.weight * offset).sum(dim=1)
            weights[f"{name}.weight"] = slope * layer.weight * gain
            weights[f"{name}.bias"] = slope * bias + shift
        return weights


class Head(nn.Module):
    """One hidden layer, from ``(frames, inputs)`` to ``(frames, outputs)``."""

    def __init__(self, inputs: int, hidden_units: int, outputs: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, hidden_units)
        self.output = nn.Linear(hidden_units, outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.output(_sigmoid(self.hidden(inputs)))


class ContextHead(Head):
    """A head that judges each step against the mean of the 3 s around it.

    That mean says what the voice and the microphone are like, which a step alone does not.
    """

    def __init__(self, inputs: int, hidden_units: int, outputs: int) -> None:
        super().__init__(inputs, hidden_units, outputs)
        self.summary = nn.Linear(hidden_units, inputs)
        self.joint = nn.Linear(2 * inputs, hidden_units)

    def forward(self, steps: Tensor, pieces: Tensor) -> Tensor:  # type: ignore[override]
        """From every `STEP`-th frame of pieces that lie end to end, as `stack_steps` takes them."""
        hidden, rows = _sigmoid(self.hidden(steps)), torch.arange(len(steps), device=steps.device)
        first, stop = _piece_edges(pieces)
        first, stop = first.maximum(rows - CONTEXT_STEPS), stop.minimum(rows + CONTEXT_STEPS + 1)
        sums = functional.pad(self.summary(hidden).double().cumsum(0), (0, 0, 1, 0))
        means = functional.embedding(stop, sums) - functional.embedding(first, sums)
        context = _sigmoid((means / (stop - first)[:, None]).to(steps.dtype))
        return self.output(hidden + _sigmoid(self.joint(torch.cat([steps, context], dim=1))))


class PhoneHead(Head):
    """From a bottleneck to the logits of one softmax block for each language.

    Args:
        bottleneck_units: The size of its input.
        hidden_units: The size of its one hidden layer.
        block_sizes: Each language's number of classes. Classes are numbered through all blocks.
    """

    languages: Tensor

    def __init__(self, bottleneck_units: int, hidden_units: int, block_sizes: Sequence[int]):
        super().__init__(bottleneck_units, hidden_units, sum(block_sizes))
        languages = torch.repeat_interleave(torch.tensor(block_sizes))
        # Floats, since weight averaging would round an integer down.
        self.register_buffer("languages", languages.float(), persistent=False)

    def within(self, logits: Tensor, language: Tensor | int) -> Tensor:
        """Logits at minus infinity outside one language's block, or those of ``(frames, 1)``."""
        return logits.masked_fill((self.languages - language).abs() > 0.5, -torch.inf)

    def loss(self, bottleneck: Tensor, classes: Tensor, shares: Tensor) -> Tensor:
        """The cross-entropy of frames that mix ``classes`` in ``shares``, both ``(parts, frames)``.

        Each class competes within its own language only.
        """
        logits = self(bottleneck)
        losses = [
            functional.cross_entropy(
                self.within(logits, self.languages[part, None]), part, reduction="none"
            )
            for part in classes
        ]
        return (torch.stack(losses) * shares).sum(dim=0).mean()


def stack_offsets(padded: Tensor) -> Tensor:
    """The second stage's inputs ``(frames, 5 * units)``, from ``(10 + frames + 10, units)``."""
    frames = len(padded) - 2 * SECOND_REACH
    return torch.cat([padded[SECOND_REACH + offset :][:frames] for offset in OFFSETS], dim=1)


def stack_steps(steps: Tensor, pieces: Tensor) -> Tensor:
    """`stack_frames` for every `STEP`-th frame, of pieces that lie end to end.

    Args:
        steps: ``(rows, units)``.
        pieces: ``(rows,)``, ascending: each row's piece, whose edge rows are repeated.
    """
    first, stop = _piece_edges(pieces)
    rows = torch.arange(len(steps))[:, None] + torch.tensor(OFFSETS) // STEP
    rows = rows.to(pieces).clamp(first[:, None], stop[:, None] - 1)
    return functional.embedding(rows, steps).flatten(1)


def _piece_edges(pieces: Tensor) -> tuple[Tensor, Tensor]:
    """For each row, the first and the stop of its piece's rows."""
    return torch.searchsorted(pieces, pieces), torch.searchsorted(pieces, pieces, right=True)


def stack_frames(frames: Tensor) -> Tensor:
    """`stack_offsets` for ``(frames, units)``, repeating the edge frames."""
    return stack_offsets(pad_context(frames, 2 * SECOND_REACH + 1))


def _sigmoid(summed: Tensor) -> Tensor:
    """It overwrites an input that needs no gradient, to spare the copies."""
    if not summed.requires_grad:
        return summed.mul_(_SLOPE).add_(_SHIFT).sigmoid_().sub_(_CENTRE).mul_(_GAIN)
    return torch.sigmoid(summed.mul(_SLOPE).add_(_SHIFT)).sub(_CENTRE).mul_(_GAIN)
