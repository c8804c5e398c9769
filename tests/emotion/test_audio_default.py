"""The default audio config on real voices, for an actor that it has never heard."""

import pytest
from support import edited, fit

from benchmarks.acoustic import score_copies
from framescore import load_model
from framescore.evaluation.statistics import measure

HELD_OUT = "train_4"


@pytest.fixture(scope="module")
def model(shared_data, tmp_path_factory):
    manifest, folder = shared_data / "emodb_sessions/manifest.csv", tmp_path_factory.mktemp("audio")
    others = edited(manifest, folder / "others.csv", lambda rows: rows[rows.id != HELD_OUT])
    return fit("emotion/audio", others, folder)


@pytest.fixture(scope="module")
def scores(shared_data, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    return score_copies(shared_data / "emodb_sessions", HELD_OUT, model, folder)


def test_the_planted_delay_is_found(model):
    for stage in load_model(model).stages.values():
        assert abs(int(stage.delay_frames) - 2 * 25) <= 0.4 * 25


def test_a_recording_that_is_angry_throughout_keeps_its_arousal(scores):
    assert scores["anger"].arousal.mean() - scores["sadness"].arousal.mean() >= 0.5


@pytest.mark.parametrize("copy", ["20 dB quieter", "8 kHz mu-law"])
@pytest.mark.parametrize("dimension", ["arousal", "valence"])
def test_level_and_telephone_coding_hardly_matter(scores, copy, dimension):
    curves = (scores[name][dimension].to_numpy() for name in (copy, "original"))
    assert measure("ccc", *curves) >= 0.9
