from fractions import Fraction

import numpy as np
import pytest

from framescore.recordings.recording import Recording
from framescore.stream import Grid, Stream
from speechdet.labels import Speaking, SpeakingLabels
from speechdet.turns import find_turns, write_turns

SCORES = Stream(np.array([[0.9], [0.8], [0.1], [0.7], [np.nan], [0.6]]), 1, Fraction(1, 2))


def test_a_turn_covers_whole_frames_and_ends_at_a_gap():
    assert find_turns(SCORES, 0.5).tolist() == [[0, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize("suffix", [".csv", ".rttm", ".TextGrid", ".eaf"])
def test_written_turns_read_back_as_labels(tmp_path, suffix):
    path = tmp_path / f"a b{suffix}"
    write_turns(path, SCORES, 0.5)
    (labels,) = SpeakingLabels().read(Recording.of_files("a", labels=path))
    seconds = Speaking().on(labels, Grid(6, Fraction(1), Fraction(1, 2)))
    assert seconds.values[:, 0].tolist() == [1, 1, 0, 1, 0, 1]
