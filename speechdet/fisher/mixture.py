"""A Gaussian mixture with diagonal covariances, fitted by expectation-maximisation."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from framescore.distributed import shard, sum_over_ranks
from framescore.errors import InputError
from framescore.progress import track
from speechdet.fisher.statistics import Blocks, chunk_rows, collect, sum_densely

SEEDING_ROWS_PER_COMPONENT = 16
MIN_COUNT = 2  # a component with fewer descriptors has no variance to estimate
SPLIT_DEVIATIONS = 0.2


class Terms(NamedTuple):
    """What follows from a mixture's parameters alone.

    Attributes:
        centre: ``(dimensions,)``, the origin of the statistics, which keeps rounding small.
        means: ``(components, dimensions)``, from the centre.
        scales: Likewise: one over each standard deviation.
        coefficients: Each component's weighted log-density as a linear function of the powers.
    """

    centre: Tensor
    means: Tensor
    scales: Tensor
    coefficients: Tensor


class DiagonalMixture(nn.Module):
    """A mixture of Gaussians with diagonal covariances.

    Its parameters are ``logits`` ``(components,)``, ``means`` and ``log_variances``
    ``(components, dimensions)``, so that any gradient step leaves a valid mixture.
    """

    def __init__(self, components: int, dimensions: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(components))
        self.means = nn.Parameter(torch.zeros(components, dimensions))
        self.log_variances = nn.Parameter(torch.zeros(components, dimensions))
        self._known: tuple[Tensor, Terms] | None = None

    @property
    def weights(self) -> Tensor:
        """``(components,)``, summing to 1."""
        return self.logits.softmax(0)

    @property
    def variances(self) -> Tensor:
        """``(components, dimensions)``."""
        return self.log_variances.exp()

    @property
    def fewest_rows(self) -> int:
        """The number of descriptors below which it cannot be fitted."""
        return MIN_COUNT * len(self.logits)

    @torch.no_grad()
    def assign(self, weights: Tensor, means: Tensor, variances: Tensor) -> None:
        """Set the mixture, for instance to one fitted elsewhere."""
        self.logits.copy_(weights.log())
        self.means.copy_(means)
        self.log_variances.copy_(variances.log())

    def forward(self, descriptors: Tensor) -> Tensor:
        """Return the log-likelihood of each of ``(rows, dimensions)`` descriptors."""
        terms = self.terms()
        return (_powers(descriptors, terms.centre) @ terms.coefficients.T).logsumexp(1)

    def statistics(
        self, descriptors: Tensor, offsets: Tensor, terms: Terms | None = None
    ) -> Blocks:
        """Sum 1, x and x squared in each bag, weighted by each component's posterior.

        Args:
            descriptors: ``(rows, dimensions)``.
            offsets: ``(bags + 1,)``; bag i is ``descriptors[offsets[i]:offsets[i + 1]]``.
            terms: :meth:`terms`, if the caller has them.

        Returns:
            Blocks of width ``1 + 2 * dimensions``, with x measured from their centre.
        """
        terms, shape = terms or self.terms(), (len(offsets) - 1, len(self.logits))
        if torch.compiler.is_exporting():
            powers = _powers(descriptors, terms.centre)
            weighted = (powers @ terms.coefficients.T).softmax(1)[..., None] * powers[:, None]
            return sum_densely(weighted, offsets[:-1], offsets[1:])
        powers = _powers(descriptors[int(offsets[0]) : int(offsets[-1])], terms.centre)
        rows, components, posteriors, _ = _posteriors(powers @ terms.coefficients.T)
        bags = torch.repeat_interleave(offsets.diff()).index_select(0, rows)
        return collect(powers, rows, bags, components, shape, posteriors)

    @torch.no_grad()
    def initialise(self, descriptors: Tensor, seed: int = 0) -> None:
        """Spread the components over ``(rows, dimensions)`` descriptors by k-means++."""
        from sklearn.cluster import kmeans_plusplus  # slow to import, and scoring needs none

        components = len(self.logits)
        if len(descriptors) < self.fewest_rows:
            raise InputError(
                f"Found {len(descriptors)} descriptors, and a mixture of {components} components "
                f"needs at least {self.fewest_rows}. Lower `components` or add data."
            )
        order = torch.randperm(len(descriptors), generator=torch.Generator().manual_seed(seed))
        sample = descriptors[order[: SEEDING_ROWS_PER_COMPONENT * components]].double().cpu()
        means, _ = kmeans_plusplus(sample.numpy(), components, random_state=seed)
        # Equal variances make the first step a k-means step, in the metric of the seeding.
        variance = _spread(sample).mean()
        self.assign(torch.ones(components), torch.from_numpy(means), variance)

    @torch.no_grad()
    def fit(
        self,
        descriptors: Tensor,
        iterations: int = 50,
        tolerance: float = 1e-3,
        variance_floor: float = 1e-3,
    ) -> list[float]:
        """Run EM from the current parameters; call :meth:`initialise` or :meth:`assign` first.

        Args:
            descriptors: ``(rows, dimensions)``, the same on every rank; the ranks share the work.
            iterations: the most steps to take.
            tolerance: stop when a step changes the mean log-likelihood by less, per dimension.
            variance_floor: the least variance, as a share of the data's in that dimension.

        Returns:
            The mean log-likelihood before each step.
        """
        floor = variance_floor * _spread(descriptors)
        history: list[float] = []
        for _ in track(range(iterations), "Fitting the mixture", iterations):
            terms = self._derive_terms()
            sums, likelihood = self._expect(descriptors, terms)
            history.append(likelihood)
            self._maximise(sums, terms.centre, floor)
            if len(history) > 1 and abs(likelihood - history[-2]) < tolerance * len(floor):
                break
        return history

    def terms(self) -> Terms:
        """The terms of the log-density, cached while the parameters are unchanged."""
        learns = torch.is_grad_enabled() and any(each.requires_grad for each in self.parameters())
        if learns or torch.compiler.is_exporting():
            return self._derive_terms()
        state = torch.cat([each.detach().flatten() for each in self.parameters()])
        if not (self._known and _same(self._known[0], state)):
            self._known = state, self._derive_terms()
        return self._known[1]

    def _derive_terms(self) -> Terms:
        centre = (self.weights @ self.means).detach()
        means, scales = self.means - centre, torch.exp(self.log_variances / -2)
        precisions = scales.square()
        slopes = means * precisions
        spread = (means * slopes + self.log_variances).sum(1) + means.shape[1] * math.log(math.tau)
        constants = self.logits.log_softmax(0) - spread / 2
        coefficients = torch.cat([constants[:, None], slopes, precisions / -2], dim=1)
        return Terms(centre, means, scales, coefficients)

    def _expect(self, descriptors: Tensor, terms: Terms) -> tuple[Tensor, float]:
        centre, coefficients = terms.centre, terms.coefficients
        sums = torch.zeros_like(coefficients, dtype=torch.float64)
        likelihood = sums.new_zeros(())
        # Chunks do not depend on the number of ranks, so neither does their rounding.
        for chunk in shard(descriptors.split(chunk_rows(descriptors.device))):
            powers = _powers(chunk, centre)
            rows, components, posteriors, likelihoods = _posteriors(powers @ coefficients.T)
            one_bag = torch.zeros_like(rows)
            blocks = collect(powers, rows, one_bag, components, (1, len(sums)), posteriors)
            sums.index_add_(0, blocks.components, blocks.values.double())
            likelihood += likelihoods.double().sum()
        return sum_over_ranks(sums), float(sum_over_ranks(likelihood)) / len(descriptors)

    def _maximise(self, sums: Tensor, centre: Tensor, floor: Tensor) -> None:
        counts = sums[:, 0].clone()
        means, squares = (sums[:, 1:] / counts.clamp(min=MIN_COUNT)[:, None]).chunk(2, dim=1)
        variances = torch.maximum(squares - means.square(), floor)
        # A starved component starts again as one half of the heaviest.
        for starved in (counts < MIN_COUNT).nonzero()[:, 0].tolist():
            heaviest = int(counts.argmax())
            step = SPLIT_DEVIATIONS * variances[heaviest].sqrt()
            counts[starved] = counts[heaviest] = counts[heaviest] / 2
            variances[starved] = variances[heaviest]
            means[starved] = means[heaviest] + step
            means[heaviest] -= step
        self.assign(counts / counts.sum(), means + centre, variances)


def _same(one: Tensor, other: Tensor) -> bool:
    kinds = {(each.device, each.dtype, each.is_inference()) for each in (one, other)}
    return len(kinds) == 1 and not (one - other).abs_().amax()


def _powers(descriptors: Tensor, centre: Tensor) -> Tensor:
    """Return 1, x and x squared side by side, ``(rows, 1 + 2 * dimensions)``."""
    centred = descriptors - centre
    return torch.cat([centred.new_ones(len(centred), 1), centred, centred * centred], dim=1)


def _posteriors(scores: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Take a sparse softmax of ``(rows, components)`` weighted log-densities.

    Posteriors below the rounding error of a row's largest are left out. They change nothing, and
    they would be slow denormals.

    Returns:
        The rows, components and values of the posteriors, and each row's log-likelihood.
    """
    best = scores.detach().amax(1)
    relative = scores - best[:, None]
    headroom = relative.detach() - math.log(torch.finfo(scores.dtype).eps)
    rows, components = headroom.relu_().bool().nonzero(as_tuple=True)  # NaN is kept, to show
    # index_select, here and in `collect`, is several times faster than indexing, in both passes.
    odds = relative.flatten().index_select(0, rows * scores.shape[1] + components).exp()
    totals = torch.zeros_like(best).index_add(0, rows, odds)
    return rows, components, odds / totals.index_select(0, rows), best + totals.log()


def _spread(descriptors: Tensor) -> Tensor:
    """Return each dimension's variance, kept positive where the data is constant."""
    mean = descriptors.mean(0)
    chunks = descriptors.split(chunk_rows(descriptors.device))
    squares = [(chunk - mean).square().sum(0) for chunk in chunks]
    variances = torch.stack(squares).double().sum(0) / len(descriptors)
    return variances.clamp(min=1e-6 * (float(variances.max()) or 1.0))
