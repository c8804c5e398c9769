import numpy as np
import pytest

from framescore.evaluation.scales import on_other_scale, summarise_scale

SCALES = [(-1, 1), (1, 9), (0, 100), (-1000, 1000)]


def ratings(rng, low, high):
    """A simulated corpus's, which use anything from a third of the scale to all of it."""
    shares = rng.normal(rng.uniform(0.4, 0.6), rng.uniform(0.08, 0.3), 2000).clip(0, 1)
    return summarise_scale(low + (high - low) * shares)


@pytest.mark.parametrize("seed", range(20))
def test_scales_are_told_apart_and_corpora_on_one_scale_are_not(seed):
    rng = np.random.default_rng(seed)
    for one in SCALES:
        for other in SCALES:
            if {one, other} != set(SCALES[2:]):  # a fifth of one slider is all of the other
                assert on_other_scale(ratings(rng, *one), ratings(rng, *other)) == (one != other)


def test_a_summary_is_plain_and_ignores_gaps_and_stray_values():
    summary = summarise_scale(np.array([np.nan, 999, *np.linspace(1, 9, 1000)], np.float32))
    assert summary == pytest.approx([1, 9], abs=0.1) and type(summary[0]) is float
    assert not on_other_scale(summarise_scale(np.full(3, np.nan)), summary)
