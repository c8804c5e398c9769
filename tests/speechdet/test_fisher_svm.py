import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import LinearSVC

from speechdet.fisher import svm
from speechdet.fisher.matrix import BlockMatrix
from speechdet.fisher.statistics import Blocks


def problem(rows, dimensions, signal=0.7):
    """Unit vectors around a common direction, a tenth of them zero like empty bags."""
    rng = np.random.default_rng(0)
    labels = rng.random(rows) < 0.3
    data = rng.normal(size=(rows, dimensions)) + 0.5
    data[:, :3] += signal * labels[:, None]
    data /= np.linalg.norm(data, axis=1, keepdims=True)
    data[::10] = 0
    return data, labels, torch.tensor(data @ data.T).float()


def objective(data, labels, cost, weights, bias):
    slack = np.maximum(0, 1 - (2 * labels - 1) * (data @ weights + bias))
    return (weights @ weights + bias**2) / 2 + cost * (slack**2).sum()


@pytest.mark.parametrize("dimensions", [20, 1000])
def test_objective_matches_liblinear(dimensions):
    data, labels, gram = problem(300, dimensions)
    costs = [0.001, 0.1, 1.0, 100.0]
    grid = torch.tensor(costs)[:, None].expand(-1, 300)
    coefficients, decisions = svm.solve(gram, torch.tensor(2 * labels - 1), grid)
    for cost, mine, values in zip(costs, coefficients.numpy(), decisions, strict=True):
        oracle = LinearSVC(C=cost, dual=False, tol=1e-8).fit(data, labels)
        expected = objective(data, labels, cost, oracle.coef_[0], oracle.intercept_[0])
        reached = objective(data, labels, cost, mine @ data, mine.sum())
        assert reached == pytest.approx(expected, rel=3e-4)
        np.testing.assert_allclose(values, data @ (mine @ data) + mine.sum(), atol=2e-3)


def test_selection_matches_cross_validated_liblinear_and_is_calibrated():
    data, labels, gram = problem(1200, 60)
    folds = np.arange(1200) // 300
    costs = [0.001, 0.1, 100.0]
    chosen = svm.select(gram, torch.tensor(labels), torch.tensor(folds), costs)

    split = {"cv": PredefinedSplit(folds), "method": "decision_function"}
    held_out = [cross_val_predict(LinearSVC(C=c), data, labels, **split) for c in costs]
    aucs = [roc_auc_score(labels, values) for values in held_out]
    assert chosen.cost == costs[np.argmax(aucs)]
    assert chosen.auc == pytest.approx(max(aucs), abs=2e-3)
    final = LinearSVC(C=chosen.cost).fit(data, labels)
    np.testing.assert_allclose(chosen.coefficients.numpy() @ data, final.coef_[0], atol=0.03)

    probabilities = expit(chosen.slope * held_out[np.argmax(aucs)] + chosen.intercept)
    for third in np.array_split(np.argsort(probabilities), 3):
        assert probabilities[third].mean() == pytest.approx(labels[third].mean(), abs=0.05)


@pytest.mark.parametrize("width", [5, 300, 800])
def test_sparse_products_match_dense_ones(width):
    torch.manual_seed(0)
    used = torch.rand(700, 7) < torch.tensor([0.9, 0.0, 0.3, 0.02, 0.5, 0.1, 0.1])
    dense = (torch.randn(700, 7, width) * used[..., None]).half().float()
    matrix = BlockMatrix(700, 7, width)
    for first, stop in [(400, 700), (0, 400)]:
        part = used[first:stop]
        matrix.add(first, Blocks(*part.nonzero().T, dense[first:stop][part], part.shape))
    rows = dense.flatten(1).double()
    np.testing.assert_allclose(matrix.gram(torch.device("cpu")), rows @ rows.T, atol=5e-3)
    coefficients = torch.randn(700).double()
    torch.testing.assert_close(matrix.combine(coefficients).flatten(), coefficients @ rows)
