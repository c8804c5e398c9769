import numpy as np
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from torchmetrics.functional import concordance_corrcoef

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
def test_weighting_groups_equals_repeating_them(metric, oracle):
    rng = np.random.default_rng(0)
    groups = [frames(rng, count) for count in (30, 0, 50, 80)]
    counts = np.array([[1, 1, 1, 1], [3, 0, 1, 0], [0, 2, 0, 2]])
    pooled = [
        np.concatenate([g for g, n in zip(groups, row, strict=True) for _ in range(n)])
        for row in counts
    ]
    np.testing.assert_allclose(
        METRICS[metric](groups)(counts), [oracle(p[:, 1], p[:, 0]) for p in pooled]
    )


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


def test_intervals_resample_groups_not_their_members():
    rng = np.random.default_rng(2)
    people = [frames(rng, 40) for _ in range(8)]
    single = [outcome(f"{g}", f"{g}", values) for g, values in enumerate(people)]
    copied = [outcome(f"{g}-{i}", f"{g}", v) for g, v in enumerate(people) for i in range(5)]
    one, five = (summarise(o, "auc")["speaking"]["subject_mean"] for o in (single, copied))
    assert five == pytest.approx(one)
    error = np.std([roc_auc_score(p[:, 1], p[:, 0]) for p in people]) / np.sqrt(8)
    assert one["high"] - one["low"] == pytest.approx(2 * 1.96 * error, rel=0.12)


def test_the_threshold_is_the_best_of_all():
    pair = frames(np.random.default_rng(3), 60)
    best = max(balanced_accuracy_score(pair[:, 1], pair[:, 0] > t) for t in set(pair[:, 0]))
    assert balanced_accuracy_score(pair[:, 1], pair[:, 0] > best_threshold(pair)) == pytest.approx(
        best
    )
