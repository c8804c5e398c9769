from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest

from framescore.checks import screening
from framescore.checks.correlation import LAGS, band_pass, correlate
from framescore.stream import Stream


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("max_lag", "score"), [(60, 6), (1, -6)])
def test_screening_drops_most_pairs_and_none_that_correlate(seed, max_lag, score, monkeypatch):
    """Three circles share a curve each, at any strength, sign, lag, start and length."""
    monkeypatch.setattr(screening, "_BLOCK_FRAMES", 700)
    rng, curves = np.random.default_rng(seed), []
    shared = rng.normal(size=(3, 9000))
    for person in range(30):
        first, frames = rng.integers(400, 3000), rng.integers(1500, 5000)
        values = rng.normal(0, 2) * shared[person % 3, first : first + frames]
        start = Fraction(int(first + rng.integers(-2 * max_lag, 2 * max_lag + 1)) - 1500, 5)
        curves.append(
            band_pass(Stream((values + rng.normal(size=frames))[:, None], 5, start), 0.3, 3)
        )
    likely, alike = screening.likely_pairs(curves, max_lag, score, 0, 1), 0
    for a, b in combinations(range(30), 2):
        found = correlate(curves[a], curves[b])
        if found and (found.scores[np.abs(LAGS) <= max_lag] / score).max() > 1:
            alike += 1
            assert likely[a, b], (a, b)
    assert alike > 10 and likely.mean() < 0.7
