import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from sklearn.mixture import GaussianMixture

from framescore.errors import InputError
from speechdet.fisher.mixture import DiagonalMixture


def planted(rows=5000, separation=1.0, seed=0):
    rng = np.random.default_rng(seed)
    weights = np.array([0.4, 0.3, 0.2, 0.1])
    means = separation * rng.normal(size=(4, 6))
    deviations = rng.uniform(0.5, 1.5, size=(4, 6))
    owners = rng.choice(4, rows, p=weights)
    data = means[owners] + deviations[owners] * rng.normal(size=(rows, 6))
    return data, weights, means, deviations


def fitted(data, components, **options):
    mixture = DiagonalMixture(components, data.shape[1])
    mixture.initialise(data)
    return mixture, mixture.fit(data, **options)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 2e-4)])
def test_em_follows_scikit_learn_from_the_same_start(dtype, tolerance):
    data = planted()[0] + 30  # far from the origin, where raw squares would cancel in float32
    weights, means, variances = np.full(4, 0.25), data[:4], np.ones((4, 6))
    start = {"weights_init": weights, "means_init": means, "precisions_init": 1 / variances}
    oracle = GaussianMixture(4, covariance_type="diag", max_iter=15, tol=0, reg_covar=0, **start)
    oracle.fit(data)

    mixture = DiagonalMixture(4, 6).to(dtype).requires_grad_(False)
    mixture.assign(*map(torch.tensor, (weights, means, variances)))
    rows = torch.tensor(data, dtype=dtype)
    history = mixture.fit(rows, iterations=15, tolerance=0)

    np.testing.assert_allclose(history, oracle.lower_bounds_, atol=tolerance)
    np.testing.assert_allclose(mixture.weights, oracle.weights_, atol=tolerance)
    np.testing.assert_allclose(mixture.means, oracle.means_, atol=tolerance)
    np.testing.assert_allclose(mixture.variances, oracle.covariances_, atol=tolerance)
    np.testing.assert_allclose(mixture(rows), oracle.score_samples(data), atol=10 * tolerance)


def test_recovers_a_planted_mixture_and_stops_by_itself():
    data, weights, means, deviations = planted(separation=5)
    mixture, history = fitted(torch.tensor(data).float(), 4)
    mixture.requires_grad_(False)
    _, match = linear_sum_assignment(torch.cdist(torch.tensor(means).float(), mixture.means))
    np.testing.assert_allclose(mixture.weights[match], weights, atol=0.02)
    np.testing.assert_allclose(mixture.means[match], means, atol=0.2)
    np.testing.assert_allclose(mixture.variances[match].sqrt(), deviations, rtol=0.1)
    assert len(history) < 20
    assert np.diff(history).min() > -1e-5


def test_a_component_that_owns_nothing_is_put_back_to_work():
    data = torch.tensor(planted(separation=5)[0]).float()
    mixture = DiagonalMixture(4, 6)
    mixture.initialise(data)
    mixture.means.data[0] += 100
    mixture.fit(data, iterations=20, tolerance=0)
    assert mixture.weights.min() > 0.02
    assert mixture.means.abs().max() < data.abs().max()


def test_repeated_rows_and_constant_columns_do_not_collapse_a_component():
    data = torch.tensor(planted(1000)[0]).float()
    data[:400] = data[0]
    data[:, 2] = 7
    mixture, _ = fitted(data, 8, variance_floor=0.01)
    assert (mixture.variances >= 0.0099 * data.var(0)).all()
    assert mixture(data).isfinite().all()
    assert mixture(data + 1).isfinite().all()


def test_identical_rows_give_a_finite_mixture():
    mixture, history = fitted(torch.ones(50, 3), 4)
    assert np.isfinite(history).all()
    assert all(parameter.isfinite().all() for parameter in mixture.parameters())


def test_too_few_descriptors_are_refused():
    with pytest.raises(InputError, match=r"Found 10 descriptors.*at least 16"):
        DiagonalMixture(8, 3).initialise(torch.zeros(10, 3))
