"""Linear support vector machines for few examples of many dimensions, from their Gram matrix.

The objective is ``(|w|^2 + b^2) / 2 + C sum max(0, 1 - y (w x + b))^2``, as in LIBLINEAR.
"""

import warnings
from collections.abc import Sequence
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import Tensor

from framescore.progress import track

GAP = 1e-4  # the duality gap, relative to the objective, at which a machine has converged
MAX_STEPS = 5000
PRECONDITIONED_AXES = 256
LINE_SEARCH_STEPS = 6
MIN_SLOPE = 0.05  # folds that fall below chance by luck must not turn the scores upside down


class Selection(NamedTuple):
    """The machine with the best cross-validated C, trained on every example.

    Attributes:
        coefficients: ``(examples,)``; w is the examples weighted by these; b is their sum.
        cost: the chosen C.
        auc: its AUC on the held-out folds.
        slope: with ``intercept``, maps a decision value to the log-odds of the positive class.
    """

    coefficients: Tensor
    cost: float
    auc: float
    slope: float
    intercept: float


def solve(gram: Tensor, signs: Tensor, costs: Tensor) -> tuple[Tensor, Tensor]:
    """Train several machines at once by conjugate gradients, one product with `gram` a step.

    Args:
        gram: ``(examples, examples)``, the examples' inner products.
        signs: ``(examples,)``, +1 or -1.
        costs: ``(machines, examples)``, each machine's C, and 0 for an example that it leaves out.

    Returns:
        Each machine's coefficients and its decision values, both ``(machines, examples)``.
    """
    signs, costs = signs.double(), costs.double()
    # A vector of weights is held as coefficients [0] and as its products with the examples [1].
    solution = costs.new_zeros(2, *costs.shape)
    position, direction, previous = (torch.zeros_like(solution) for _ in range(3))
    running = torch.arange(len(costs), device=costs.device)
    previous_size = torch.ones_like(costs[:, 0])
    axes, energies = _principal_axes(gram)
    # The objective is far steeper along the examples' principal axes than elsewhere. Shortening
    # the gradient there preconditions it, and saves most of the steps at a large C.
    steepness = 1 + 2 * costs.mean(1, keepdim=True) * energies
    shortening = 1 - steepness[:, :1] / steepness
    for _ in track(islice(count(), MAX_STEPS), "Solving the SVM"):
        slack = (1 - signs * position[1]).relu()
        gradient = _with_products(position[0] - 2 * costs * signs * slack, gram)
        gap = _inner(gradient, gradient) / 2
        objective = _inner(position, position) / 2 + (costs * slack.square()).sum(1)
        scaled = gradient - (gradient[0] @ axes[1].T * shortening[running]) @ axes
        size = _inner(scaled, gradient)
        momentum = (size - _inner(scaled, previous)) / previous_size  # Polak-Ribière
        direction = momentum.relu()[:, None] * direction - scaled

        solution[:, running] = position
        going = gap > GAP * objective
        if not going.any():
            break
        running, costs, previous_size = running[going], costs[going], size[going]
        position, direction, previous = position[:, going], direction[:, going], gradient[:, going]
        position += _best_step(position, direction, signs, costs)[:, None] * direction
    else:
        warnings.warn(f"The SVM with C = {costs.max():g} did not converge.", stacklevel=2)
    return solution[0], solution[1]


def select(gram: Tensor, labels: Tensor, folds: Tensor, costs: Sequence[float]) -> Selection:
    """Choose C by cross-validation, and calibrate on the held-out decision values (Platt, 1999).

    Args:
        gram: ``(examples, examples)``.
        labels: ``(examples,)`` booleans.
        folds: ``(examples,)``, each example's fold, from 0.
        costs: the values of C to try.
    """
    costs = sorted(costs)
    # The last of these folds is empty, so its machines see every example.
    seen = folds != torch.arange(int(folds.max()) + 2, device=folds.device)[:, None]
    grid = gram.new_tensor(costs)[:, None, None] * seen
    coefficients, decisions = solve(gram, labels * 2 - 1, grid.flatten(0, 1))
    held_out = (decisions.view_as(grid) * ~seen).sum(1).cpu().numpy()
    truth = labels.cpu().numpy()
    aucs = [float(roc_auc_score(truth, values)) for values in held_out]
    best = aucs.index(max(aucs))
    final = coefficients.view_as(grid)[best, -1]
    return Selection(final, costs[best], aucs[best], *_calibrate(held_out[best], truth))


def _calibrate(decisions: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    # Standardising makes the penalty, which keeps separable data finite, the same for every C.
    mean, spread = float(decisions.mean()), float(decisions.std()) or 1.0
    platt = LogisticRegression().fit((decisions[:, None] - mean) / spread, labels)
    slope = max(float(platt.coef_[0, 0]), MIN_SLOPE) / spread
    return slope, float(platt.intercept_[0]) - slope * mean


def _with_products(coefficients: Tensor, gram: Tensor) -> Tensor:
    # The bias is a constant feature. It is added in float64, because it is the largest term.
    products = coefficients.to(gram.dtype) @ gram + coefficients.sum(1, keepdim=True)
    return torch.stack([coefficients, products])


def _principal_axes(gram: Tensor) -> tuple[Tensor, Tensor]:
    """Estimate the examples' leading principal axes by subspace iteration.

    Returns:
        Orthonormal vectors of weights, ``(2, axes, examples)``, and the sum of the examples'
        squared products with each, ascending.
    """
    start = torch.randn(PRECONDITIONED_AXES, len(gram), generator=torch.Generator().manual_seed(0))
    axes = _with_products(start.to(gram.device, torch.float64), gram)
    for _ in range(2):
        axes = _with_products(torch.linalg.qr(axes[1].T).Q.T, gram)
    squared_lengths, rotation = torch.linalg.eigh(axes[0] @ axes[1].T)
    real = squared_lengths > 1e-5 * squared_lengths[-1]  # the others may be rounding error
    axes = (rotation[:, real] * squared_lengths[real].rsqrt()).T @ axes
    energies, rotation = torch.linalg.eigh(axes[1] @ axes[1].T)
    return rotation.T @ axes, energies


def _inner(first: Tensor, second: Tensor) -> Tensor:
    return (first[0] * second[1]).sum(1)


def _best_step(position: Tensor, direction: Tensor, signs: Tensor, costs: Tensor) -> Tensor:
    """Minimise the piecewise quadratic objective along each direction, by Newton's method."""
    slope, curvature = _inner(position, direction), _inner(direction, direction)
    start, rate = 1 - signs * position[1], signs * direction[1]
    pull = 2 * costs * rate
    step = torch.zeros_like(slope)
    for _ in range(LINE_SEARCH_STEPS):
        active = pull * (start > step[:, None] * rate)
        step = ((active * start).sum(1) - slope) / (curvature + (active * rate).sum(1))
    return step
