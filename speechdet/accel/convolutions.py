"""The CNN's five convolutions with their pools, as one autograd node.

Activations are ``(frames * batch, channels)``, frame by frame. A shift in time is then a contiguous
slice, so a convolution is one matrix product for each tap, with no copy and no padding. For layers
this small, that and the lack of bookkeeping make it about twice as fast on a CPU as ``Conv1d``.
"""

from typing import Any

import torch
from torch import Tensor

_POOLED = (0, 1, 4)
_POOL = ([3, 1], [2, 1], [0, 0], [1, 1], False)  # kernel, stride, padding, dilation, ceiling
_aten = torch.ops.aten


def _as_image(rows: Tensor, batch: int) -> Tensor:
    """The same memory as a channels-last image one pixel wide, which torch pools quickly."""
    width = batch * rows.shape[1]
    return rows.as_strided((1, width, rows.shape[0] // batch, 1), (rows.numel(), 1, width, width))


def _as_rows(image: Tensor, batch: int) -> Tensor:
    return image.permute(0, 2, 3, 1).reshape(-1, image.shape[1] // batch)


class Convolutions(torch.autograd.Function):
    """``apply(windows, *weights, *biases)``, with no gradient to the windows.

    Windows are ``(batch, frames, channels)`` and the result is ``(batch, frames * channels)``. The
    first weight is ``(5, inputs, outputs)``, unpadded; the others are ``(3, inputs, outputs)``.
    """

    @staticmethod
    def forward(ctx: Any, windows: Tensor, *parameters: Tensor) -> Tensor:
        batch, weights, biases = len(windows), parameters[:5], parameters[5:]
        rows = (
            windows.to(weights[0].dtype)
            .unfold(1, 5, 1)
            .permute(1, 0, 3, 2)
            .flatten(0, 1)
            .flatten(1)
        )
        inputs, pools = [], {}
        with torch.autocast(windows.device.type, enabled=False):  # too small to gain from it
            for layer, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
                inputs.append(rows)
                if layer:
                    behind, here, ahead = weight.unbind()
                    out = torch.addmm(bias, rows, here)
                    out[batch:].addmm_(rows[:-batch], behind)
                    out[:-batch].addmm_(rows[batch:], ahead)
                else:
                    out = torch.addmm(bias, rows, weight.flatten(0, 1))
                if layer in _POOLED:  # ReLU commutes with a maximum, and has less to do after it
                    image = _as_image(out, batch)
                    pooled, places = _aten.max_pool2d_with_indices.default(image, *_POOL)
                    pools[layer], out = (image, places), _as_rows(pooled, batch)
                rows = out.relu_()
        ctx.save_for_backward(*weights)
        ctx.activations, ctx.pools = [*inputs, rows], pools
        return rows.view(-1, batch, rows.shape[1]).transpose(0, 1).flatten(1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        batch, weights, activations = len(gradient), ctx.saved_tensors, ctx.activations
        width = activations[-1].shape[1]
        out = gradient.unflatten(1, (-1, width)).transpose(0, 1).reshape(-1, width).clone()
        to_weights, to_biases = [torch.empty_like(weight) for weight in weights], []
        for layer in reversed(range(5)):
            rows, to_weight = activations[layer], to_weights[layer]
            _aten.threshold_backward.grad_input(out, activations[layer + 1], 0, grad_input=out)
            to_biases.append(out.sum(0))
            if layer in _POOLED:
                image, places = ctx.pools[layer]
                unpool = _aten.max_pool2d_with_indices_backward.default
                out = _as_rows(unpool(_as_image(out, batch), image, *_POOL, places), batch)
            if not layer:
                torch.mm(rows.T, out, out=to_weight.flatten(0, 1))
                break
            later, earlier, taps, columns = out[batch:], out[:-batch], to_weight.unbind(), rows.T
            torch.mm(columns[:, :-batch], later, out=taps[0])
            torch.mm(columns, out, out=taps[1])
            torch.mm(columns[:, batch:], earlier, out=taps[2])
            behind, here, ahead = weights[layer].mT.unbind()
            out = out @ here
            out[:-batch].addmm_(later, behind)
            out[batch:].addmm_(earlier, ahead)
        return None, *to_weights, *reversed(to_biases)
