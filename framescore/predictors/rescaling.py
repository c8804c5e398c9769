"""Correlation and rescaling, from sums that add up over recordings and ranks."""

import torch
from torch import Tensor


def paired_sums(scores: Tensor, labels: Tensor, weight: Tensor | float = 1.0) -> Tensor:
    """The sums of 1, p, y, pp, yy and py over the frames that have both.

    Args:
        scores: p, ``(frames, outputs)``.
        labels: y, of that shape or ``(frames, 1)``.
        weight: Of every frame, or ``(frames, 1)``.

    Returns:
        float64 ``(6, outputs)``.
    """
    both = scores.isfinite() & labels.isfinite()
    p, y = scores.double().where(both, 0), labels.double().where(both, 0)
    return torch.stack([(weight * t).sum(0) for t in (both.double(), p, y, p * p, y * y, p * y)])


def correlation(sums: Tensor) -> Tensor:
    """Pearson's r for each output; 0 where either side is constant."""
    _, p, y, pp, yy, py = sums / sums[0]
    return ((py - p * y) / ((pp - p * p) * (yy - y * y)).sqrt()).nan_to_num(0, 0, 0)


def matching_scale(sums: Tensor) -> tuple[float, float]:
    """The gain and shift that give scores their labels' mean and spread, from ``(6,)`` sums."""
    _, p, y, pp, yy, _ = (sums / sums[0].clamp_min(1e-30)).tolist()
    spread, wanted = max(pp - p * p, 0) ** 0.5, max(yy - y * y, 0) ** 0.5
    return (wanted / spread, y - wanted / spread * p) if spread > 1e-6 * wanted else (1.0, 0.0)
