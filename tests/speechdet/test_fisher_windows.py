from fractions import Fraction

import numpy as np
import pytest
import torch

from framescore.recordings.recording import Recording
from framescore.stream import Bags
from speechdet.fisher.classifier import WindowClassifier
from speechdet.fisher.training import LabelledWindows
from speechdet.fisher.windows import Timeline, join

CELLS = [[-1.5, 0], [-0.5, 0.5], [0.2, 0.9]]
CPU = torch.device("cpu")


def random_bags(rng, frames=200, rate=Fraction(25), start=Fraction(0), most=4, width=428):
    valid = np.ones(frames, bool)
    valid[60:110] = False
    offsets = np.concatenate([[0], np.cumsum(rng.integers(most, size=frames) * valid)])
    values = rng.normal(size=(offsets[-1], width)).astype(np.float16)
    return Bags(values, offsets, valid, rate, start)


def cell_by_fractions(bags, centre, cell):
    def frames(low, high):
        low, high = centre + Fraction(str(low)), centre + Fraction(str(high))
        return [i for i in range(len(bags)) if low <= bags.start + i / bags.rate < high]

    inside = frames(*cell)
    if not bags.valid[inside].any():
        inside = frames(np.min(CELLS), np.max(CELLS))
    rows = [row for i in inside for row in range(*bags.offsets[i : i + 2])]
    return bags.values[rows], float(bags.valid[inside].sum() / bags.rate)


def cell_of(windows, window, cell):
    first, stop = windows.offsets[windows.spans[window, cell]]
    return windows.descriptors[first:stop]


@pytest.mark.parametrize("rate", [Fraction(25), Fraction(20), Fraction(30000, 1001), Fraction(7)])
@pytest.mark.parametrize("start", [Fraction(0), Fraction(-37, 100), Fraction(1_700_000_000)])
def test_cells_hold_the_tracks_of_their_time(rate, start):
    rng = np.random.default_rng(0)
    bags = random_bags(rng, rate=rate, start=start, width=3)
    centres = sorted(int(start) + Fraction(int(i), 10) for i in rng.integers(-5, 90, size=8))
    windows = Timeline(bags, CELLS).cut(np.array(centres, float))
    assert len(np.unique(windows.descriptors, axis=0)) == len(windows.descriptors)
    for window, centre in enumerate(centres):
        for index, cell in enumerate(CELLS):
            rows, seconds = cell_by_fractions(bags, centre, cell)
            np.testing.assert_array_equal(cell_of(windows, window, index), rows)
            assert windows.seen_seconds[window, index] == pytest.approx(seconds)


@pytest.fixture
def classifier():
    torch.manual_seed(0)
    options = {"pca_dimensions": 4, "components": 3, "normalisation": "power_l2"}
    classifier = WindowClassifier(
        15, CELLS, appearance=False, mirror=False, rate_weight=0.5, **options
    )
    classifier.projection.axes.normal_(std=0.05)
    for parameter in classifier.requires_grad_(False).parameters():
        parameter.normal_(std=0.5)
    return classifier


def test_a_decision_is_linear_in_each_cells_fisher_vector_and_track_rates(classifier):
    windows = Timeline(random_bags(np.random.default_rng(1)), CELLS).cut(np.arange(0.5, 8))
    for window, decision in enumerate(classifier(windows)):
        expected = classifier.bias.clone()
        for cell, weight in enumerate(classifier.weight.view(3, 3, 9)):
            without_hog = np.delete(cell_of(windows, window, cell).numpy(), np.s_[32:128], axis=1)
            rows = classifier.projection(torch.from_numpy(without_hog[:, 2:]).float())
            mixture = classifier.fisher.mixture
            normals = torch.distributions.Normal(mixture.means, mixture.variances.sqrt())
            counts = (normals.log_prob(rows[:, None]).sum(2) + mixture.logits).softmax(1).sum(0)
            rates = 0.5 / 3**0.5 * torch.log1p(counts / windows.seen_seconds[window, cell])
            vector = torch.cat([classifier.fisher(rows).view(3, 8), rates[:, None]], dim=1)
            expected += (vector * weight).sum() / 3**0.5
        assert decision == pytest.approx(float(expected), abs=1e-4)


def test_batches_and_joins_change_no_decision(classifier):
    timeline = Timeline(random_bags(np.random.default_rng(2), frames=600, most=100), CELLS)
    centres = np.arange(0.5, 24)
    batches = list(timeline.batches(centres, CPU))
    assert len(batches) > 1
    whole = classifier(timeline.cut(centres))
    torch.testing.assert_close(torch.cat([classifier(batch) for batch in batches]), whole)
    torch.testing.assert_close(classifier(join(batches)), whole)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(classifier(timeline.cut(centres)), whole)


def labelled(people):
    """Windows of recordings given as (subject, group, number of windows)."""
    recordings = [Recording(str(i), who, group, {}) for i, (who, group, _) in enumerate(people)]
    owners = np.repeat(np.arange(len(people)), [count for *_, count in people])
    numbers = np.arange(len(owners))
    return LabelledWindows(recordings, None, CELLS, owners, numbers + 0.5, numbers % 2 == 0)


@pytest.mark.parametrize(("most", "expected"), [(1000, [20, 5, 20]), (25, [10, 5, 10])])
def test_sampling_limits_each_person_over_all_their_recordings(most, expected):
    windows = labelled([("a", "a", 30), ("b", "b", 5), ("a", "a", 30), ("c", "c", 400)])
    sample = windows.sample(20, most, np.random.default_rng(0))
    assert np.bincount(np.array([0, 1, 0, 2])[sample.owners]).tolist() == expected
    assert (np.diff(sample.centres) > 0).all()
    assert np.ptp(sample.centres[sample.owners == 3]) > 200
    np.testing.assert_array_equal(sample.speaking, sample.centres % 2 < 1)


def test_folds_keep_groups_whole_and_split_a_lone_group_by_time():
    windows = labelled([(str(i), str(i // 2), 3) for i in range(12)])
    by_group = windows.folds().reshape(6, 6)
    assert (by_group == by_group[:, :1]).all()
    assert set(by_group.ravel()) == {0, 1, 2, 3}
    assert labelled([("a", "a", 8)]).folds().tolist() == [0, 0, 1, 1, 2, 2, 3, 3]


def test_a_batch_without_tracks_still_reaches_every_parameter(classifier):
    """DDP hangs if one rank's backward pass skips a parameter."""
    windows = Timeline(random_bags(np.random.default_rng(0), most=1), CELLS).cut(np.arange(0.5, 3))
    classifier.requires_grad_(True)(windows).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in classifier.parameters())


@pytest.mark.parametrize("mirror", [False, True])
def test_a_spatial_cell_is_the_fisher_vector_of_the_tracks_within_it(mirror):
    rng = np.random.default_rng(0)
    bags = random_bags(rng, most=12)
    bags.values[:, :2] = (rng.integers(6, size=(len(bags.values), 2)) + 0.5) / 6
    settings = {"appearance": False, "pca_dimensions": None, "components": 3, "rate_weight": 0}
    classifier = WindowClassifier(
        15, CELLS, regions=(3, 2), mirror=mirror, normalisation="power_l2", **settings
    )
    windows = Timeline(bags, CELLS).cut(np.array([1.5, 6.0]))
    vectors = classifier.vectors(windows).dense().reshape(2, 3, 2, len(CELLS), -1)
    for window, row, column, cell in np.ndindex(vectors.shape[:4]):
        tracks = cell_of(windows, window, cell)
        columns = torch.stack([tracks[:, 0], 1 - tracks[:, 0]][: 1 + mirror], dim=1)
        is_inside = ((2 * columns).long() == column) & ((3 * tracks[:, 1:2]).long() == row)
        expected = classifier.fisher(classifier.project(tracks)[is_inside.flatten()])[0]
        torch.testing.assert_close(vectors[window, row, column, cell], expected / 18**0.5)
