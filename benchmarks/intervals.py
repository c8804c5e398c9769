"""How often the 95% intervals hold the truth, on simulated groups."""

from typing import NamedTuple

import numpy as np

from framescore.evaluation.statistics import METRICS, estimate, jackknife_sums, measure

POOL_GROUPS = 4000


class Population(NamedTuple):
    """How groups differ. Each spread is a standard deviation between groups.

    Attributes:
        signal: How far a unit of label moves a score, against noise of 1.
        gain_spread: Of the logarithm of that.
        bias_spread: Of a constant that is added to a group's scores.
        label_spread: Of a group's mean label, before speaking labels are thresholded.
        size_spread: Of the logarithm of a group's number of frames.
    """

    signal: float
    gain_spread: float
    bias_spread: float
    label_spread: float
    size_spread: float


POPULATIONS = {
    "alike": Population(1.0, 0.0, 0.0, 0.0, 0.0),
    "biased": Population(1.0, 0.3, 0.6, 0.5, 0.0),
    "uneven": Population(0.5, 0.5, 0.3, 0.4, 0.5),
    "accurate": Population(2.5, 0.2, 0.4, 0.3, 0.3),
}


def simulate(
    metric: str, population: Population, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One group's ``(frames, 2)`` scores and labels, from a system and from a weaker one."""
    gain, other_gain, bias, other_bias, level, size = rng.normal(size=6)
    frames = 20 + round(180 * np.exp(population.size_spread * size))
    labels, noise, other_noise = rng.normal(size=(3, frames))
    labels += population.label_spread * level
    if metric == "auc":
        labels = (labels > 0.4).astype(float)
    gains = population.signal * np.exp(population.gain_spread * np.array([gain, other_gain]))
    first = gains[0] * labels + population.bias_spread * bias + noise
    second = 0.6 * first + 0.3 * gains[1] * labels + 0.8 * other_noise
    second += 0.5 * population.bias_spread * other_bias
    scale = np.hypot(population.signal, 1)
    return np.column_stack([first / scale, labels]), np.column_stack([second / scale, labels])


def coverage(metric: str, population: Population, runs: int) -> dict[int, np.ndarray]:
    """By number of groups, the shares of pooled, mean and difference intervals that are right.

    Groups are drawn from a large pool, whose own figures are the truth.
    """
    rng, jackknife = np.random.default_rng(2), METRICS[metric]
    pool = [simulate(metric, population, rng) for _ in range(POOL_GROUPS)]
    own = np.array([measure(metric, *first.T) for first, _ in pool])
    pool, own = [pool[i] for i in np.flatnonzero(np.isfinite(own))], own[np.isfinite(own)]

    def estimates(chosen: np.ndarray) -> list[dict]:
        first, second = (jackknife([pool[i][system] for i in chosen]) for system in (0, 1))
        mean = jackknife_sums(own[chosen]) / jackknife_sums(np.ones(len(chosen)))
        return [estimate(first, metric), estimate(mean, metric), estimate(first - second)]

    truths = [each["value"] for each in estimates(np.arange(len(pool)))]

    def holds(groups: int) -> list[bool]:
        found = estimates(rng.integers(len(pool), size=groups))
        return [e["low"] <= truth <= e["high"] for e, truth in zip(found, truths, strict=True)]

    return {groups: np.mean([holds(groups) for _ in range(runs)], axis=0) for groups in (5, 9, 20)}


if __name__ == "__main__":
    print("metric, population, groups: pooled, subject mean, paired difference")
    for metric in METRICS:
        for name, population in POPULATIONS.items():
            for groups, shares in coverage(metric, population, 3000).items():
                print(f"{metric}, {name}, {groups}:", *(f"{share:.1%}" for share in shares))
