import numpy as np
import pytest

from emotion.ratings import gold_standard


def ccc(x, y):
    return 2 * np.cov(x, y, bias=True)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)


def test_the_gold_standard_follows_its_definition():
    rng = np.random.default_rng(0)
    ratings = rng.normal(size=(500, 1)) + rng.normal([0, 0.5, -1], [0.2, 0.5, 2], (500, 3))
    weights = [
        np.mean([ccc(ratings[:, i], ratings[:, j]) for j in range(3) if j != i]) for i in range(3)
    ]
    level = np.average(ratings.mean(axis=0), weights=weights)
    expected = (ratings - ratings.mean(axis=0) + level).mean(axis=1)
    np.testing.assert_allclose(gold_standard(ratings), expected)


def test_raters_who_contradict_each_other_keep_a_sane_level():
    wave = np.sin(np.arange(400) * np.pi / 20)
    assert gold_standard(np.stack([wave + 1, 3 - wave], axis=1)) == pytest.approx(2)


def test_a_rater_who_pauses_causes_no_jump():
    ratings = np.stack([np.zeros(10), np.ones(10), np.full(10, np.nan)], axis=1)
    ratings[4:6, 1] = ratings[9] = np.nan
    np.testing.assert_allclose(gold_standard(ratings), [0.5] * 9 + [np.nan])
