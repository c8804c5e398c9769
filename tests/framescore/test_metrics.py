import tracemalloc

import numpy as np
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from torchmetrics.functional import concordance_corrcoef

from benchmarks.intervals import POPULATIONS, coverage
from framescore.evaluation.metrics import Outcome, summarise
from framescore.evaluation.statistics import METRICS, best_threshold, measure
from framescore.recordings.recording import Recording
from framescore.stream import Stream


def ccc(labels, scores):
    x, y = np.asarray(scores), np.asarray(labels)
    return 2 * np.cov(x, y, bias=True)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)


def frames(rng, count):
    labels = rng.integers(2, size=count)
    return np.stack([(labels + rng.normal(size=count)).round(1), labels], axis=1)  # with ties


@pytest.mark.parametrize(("metric", "oracle"), [("auc", roc_auc_score), ("ccc", ccc)])
def test_the_jackknife_equals_leaving_out_each_group(metric, oracle):
    rng = np.random.default_rng(0)
    groups = [frames(rng, count) for count in (30, 0, 50, 1, 80)]
    pooled = [np.concatenate([g for g in groups if g is not out]) for out in (None, *groups)]
    np.testing.assert_allclose(METRICS[metric](groups), [oracle(p[:, 1], p[:, 0]) for p in pooled])


@pytest.mark.parametrize(("metric", "population"), [("auc", "accurate"), ("ccc", "biased")])
def test_simulated_intervals_hold_the_truth_with_few_groups(metric, population):
    for shares in coverage(metric, POPULATIONS[population], runs=1000).values():
        assert shares.min() >= 0.93 and shares.max() <= 0.98


def test_memory_is_linear_in_the_number_of_groups():
    rng = np.random.default_rng(0)
    outcomes = [outcome(f"{g}", f"{g}", frames(rng, 4)) for g in range(2000)]
    tracemalloc.start()
    summarise(outcomes, "auc")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 2000  # a byte for each pair of groups


@pytest.mark.parametrize("metric", METRICS)
def test_perfect_scores_and_groups_without_scores(metric):
    rng = np.random.default_rng(0)
    perfect = [outcome(f"{g}", f"{g}", np.array([[0.0, 0], [1, 1]])) for g in range(3)]
    found = summarise(perfect, metric)["speaking"]["pooled"]
    assert found == pytest.approx({"value": 1, "low": 1, "high": 1})
    some = [outcome(f"{g}", f"{g}", frames(rng, 40)) for g in range(3)]
    unscored = [outcome("x", "x", np.array([[np.nan, 1]]))]
    alone, beside, none = (
        summarise(o, metric)["speaking"] for o in (some, some + unscored, unscored)
    )
    for figure in ("pooled", "subject_mean"):
        assert alone[figure] == beside[figure] and set(none[figure].values()) == {None}


def test_ccc_agrees_with_torchmetrics_and_survives_what_it_does_not():
    scores, labels = frames(np.random.default_rng(1), 5000).T
    expected = concordance_corrcoef(torch.tensor(scores), torch.tensor(labels))
    assert measure("ccc", scores + 1e8, labels + 1e8) == pytest.approx(float(expected), abs=1e-4)
    assert measure("ccc", np.full(5000, 0.3), labels) == pytest.approx(0, abs=1e-12)


def outcome(subject, group, values):
    return Outcome(Recording(subject, subject, group), None, {"speaking": Stream(values, 1)})


def test_coverage_and_a_subject_with_one_class():
    nan = np.nan
    summary = summarise(
        [
            outcome("a", "a", np.array([[0.9, 1], [0.1, 0], [nan, 1], [0.5, nan]])),
            outcome("b", "b", np.array([[0.95, 0], [0.2, 0]])),
        ],
        "auc",
    )["speaking"]
    assert summary["coverage"] == 4 / 5
    assert summary["subjects"] == {"a": 1.0, "b": None}
    assert summary["subject_mean"]["value"] == 1.0
    assert summary["pooled"]["value"] == pytest.approx(2 / 3)


def test_intervals_count_groups_not_their_members():
    rng = np.random.default_rng(2)
    people = [frames(rng, 40) for _ in range(8)]
    single = [outcome(f"{g}", f"{g}", values) for g, values in enumerate(people)]
    copied = [outcome(f"{g}-{i}", f"{g}", v) for g, v in enumerate(people) for i in range(5)]
    one, five = (summarise(o, "auc")["speaking"]["subject_mean"] for o in (single, copied))
    assert five == pytest.approx(one)
    error = np.std([roc_auc_score(p[:, 1], p[:, 0]) for p in people], ddof=1) / np.sqrt(7)
    assert one["high"] - one["low"] == pytest.approx(2 * 2.365 * error, rel=0.12)


def test_the_threshold_is_the_best_of_all():
    pair = frames(np.random.default_rng(3), 60)
    best = max(balanced_accuracy_score(pair[:, 1], pair[:, 0] > t) for t in set(pair[:, 0]))
    assert balanced_accuracy_score(pair[:, 1], pair[:, 0] > best_threshold(pair)) == pytest.approx(
        best
    )
