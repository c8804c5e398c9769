import numpy as np
import pytest

from framescore.recordings.recording import Recording
from framescore.recordings.splits import folds, hold_out, inner_folds


def corpus(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(rng.integers(4, 12), size=40)
    return [Recording(str(i), f"s{i}", f"g{g}", language=f"l{g % 3}") for i, g in enumerate(groups)]


def assert_partition(parts, recordings):
    assert sorted(r.id for part in parts for r in part) == sorted(r.id for r in recordings)
    groups = [{r.group for r in part} for part in parts]
    assert sum(map(len, groups)) == len(set().union(*groups))


@pytest.mark.parametrize("seed", range(10))
def test_no_group_is_ever_divided(seed):
    recordings = corpus(seed)
    assert_partition(list(folds(recordings, 3).values()), recordings)
    assert_partition(inner_folds(recordings, 4), recordings)
    assert_partition(hold_out(recordings, 0.2), recordings)


@pytest.mark.parametrize("seed", range(10))
def test_holding_out_spares_each_language_and_ignores_row_order(seed):
    recordings = corpus(seed)
    train, val = hold_out(recordings, 0.9)
    assert val and {r.language for r in train} == {r.language for r in recordings}
    assert hold_out(recordings[::-1], 0.9)[1] == val[::-1]
