"""Fisher vectors (Perronnin et al., 2010) as a differentiable layer."""

import math
from typing import Literal, get_args

import torch
from torch import Tensor, nn

from framescore.errors import InputError, listing
from speechdet.fisher.mixture import DiagonalMixture, Terms
from speechdet.fisher.statistics import Blocks, batch_slices, chunk_rows

Normalisation = Literal["power_l2", "l2_power", "none"]
ROOT_HALF = math.sqrt(0.5)


class FisherVector(nn.Module):
    """Encode each bag of descriptors as the gradient of its log-likelihood under a mixture.

    Gradients reach the descriptors and the mixture's parameters. An empty bag gives zeros.

    Args:
        mixture: the generative model; its parameters become this layer's.
        normalisation: ``power_l2`` is the improved Fisher vector, a signed square root and then
            unit length. ``l2_power`` is the reverse order.
        softening: the square root is ``z / sqrt(|z| + softening)``, whose slope is finite at 0.
    """

    def __init__(
        self,
        mixture: DiagonalMixture,
        normalisation: Normalisation = "power_l2",
        softening: float = 1e-8,
    ) -> None:
        super().__init__()
        self.mixture = mixture
        self.softening = softening
        if normalisation not in (known := get_args(Normalisation)):
            raise InputError(f"`normalisation` is {normalisation!r}, expected {listing(known)}.")
        self.steps = {
            "power_l2": (self._root, self._unit_length),
            "l2_power": (self._unit_length, self._root),
            "none": (),
        }[normalisation]

    def forward(self, descriptors: Tensor, offsets: Tensor | None = None) -> Tensor:
        """Encode a batch of bags.

        Args:
            descriptors: ``(rows, dimensions)``, the bags one after another.
            offsets: ``(bags + 1,)``; bag i is ``descriptors[offsets[i]:offsets[i + 1]]``.
                By default all the rows are one bag.

        Returns:
            ``(bags, components * 2 * dimensions)``: for each component, the gradients for its
            mean and then for its standard deviation.
        """
        if offsets is None:
            offsets = torch.tensor([0, len(descriptors)], device=descriptors.device)
        terms, (components, dimensions) = self.mixture.terms(), self.mixture.means.shape
        if torch.compiler.is_exporting():  # which can neither check nor divide the bags
            statistics = self.mixture.statistics(descriptors, offsets, terms)
            return self.encode(statistics, terms).values.view(len(offsets) - 1, -1)
        ordered = (
            offsets[0] >= 0 and offsets[-1] <= len(descriptors) and (offsets.diff() >= 0).all()
        )
        if descriptors.shape[1:] != (dimensions,) or not ordered:
            raise InputError(
                f"Found descriptors of shape {tuple(descriptors.shape)}, expected (rows, "
                f"{dimensions}) and offsets that ascend within the rows."
            )
        vectors = descriptors.new_zeros(len(offsets) - 1, components, 2 * dimensions)
        # Without bags there is still one pass, which ties the result to the parameters.
        for bags in batch_slices(offsets.diff(), chunk_rows(descriptors.device)) or [slice(0, 0)]:
            edges = offsets[bags.start : bags.stop + 1]
            self.encode(self.mixture.statistics(descriptors, edges, terms), terms).copy_into(
                vectors[bags]
            )
        return vectors.flatten(1)

    def encode(self, statistics: Blocks, terms: Terms) -> Blocks:
        """Turn the mixture's statistics, or sums of them, into blocks of Fisher vectors."""
        vectors = statistics._replace(values=self._gradients(statistics, terms))
        for step in self.steps:
            vectors = vectors._replace(values=step(vectors))
        return vectors

    def _gradients(self, statistics: Blocks, terms: Terms) -> Tensor:
        mixture, components = self.mixture, statistics.components
        dimensions = mixture.means.shape[1]
        counts, sums, squares = statistics.values.split([1, dimensions, dimensions], dim=1)
        means = terms.means.index_select(0, components)
        scales = terms.scales.index_select(0, components)

        deviations = torch.addcmul(sums, counts, means, value=-1)
        squared_deviations = torch.addcmul(squares, means, sums + deviations, value=-1)
        sizes = statistics.total(counts[:, 0]).clamp_min(0.5)[statistics.bags]  # if a bag is empty
        factors = (mixture.weights.rsqrt()[components] / sizes)[:, None]
        gains = scales * factors
        for_spreads = torch.addcmul(
            -ROOT_HALF * counts * factors, squared_deviations * scales, gains, value=ROOT_HALF
        )
        return torch.cat([deviations * gains, for_spreads], dim=1)

    def _root(self, vectors: Blocks) -> Tensor:
        return vectors.values * vectors.values.abs().add_(self.softening).rsqrt_()

    def _unit_length(self, vectors: Blocks) -> Tensor:
        energies = vectors.total(torch.linalg.vector_norm(vectors.values, dim=1).square())
        return vectors.values * energies.clamp(min=1e-20).rsqrt()[vectors.bags, None]
