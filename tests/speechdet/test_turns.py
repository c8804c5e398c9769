from fractions import Fraction

import numpy as np
import pytest
from pympi import Eaf

from framescore.names import TURN_SUFFIXES
from framescore.recordings.recording import Recording
from framescore.role_files import RoleFile
from framescore.stream import Grid, Stream
from speechdet.labels import Speaking, SpeakingLabels
from speechdet.turns import find_turns, write_tiers, write_turns

SCORES = Stream(np.array([[0.9], [0.8], [0.1], [0.7], [np.nan], [0.6]]), 1, Fraction(1, 2))


def test_a_turn_covers_whole_frames_and_ends_at_a_gap():
    assert find_turns(SCORES, 0.5).tolist() == [[0, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize("suffix", [".csv", ".rttm", ".TextGrid", ".eaf"])
def test_written_turns_read_back_as_labels(tmp_path, suffix):
    path = tmp_path / f"a b{suffix}"
    write_turns(path, {"speaking": SCORES}, 0.5)
    (labels,) = SpeakingLabels().read(Recording.of_files("a", labels=path))
    seconds = Speaking().on(labels, Grid(6, Fraction(1), Fraction(1, 2)))
    assert seconds.values[:, 0].tolist() == [1, 1, 0, 1, 0, 1]


@pytest.mark.parametrize("suffix", TURN_SUFFIXES.values())
def test_each_persons_tier_reads_back_by_name(tmp_path, suffix):
    tiers = {"ann": np.array([[0.0, 2], [3, 4]]), "bob": np.array([[1.0, 3]])}
    write_tiers(path := tmp_path / f"talk{suffix}", tiers, (0, 4))
    for name, expected in (("ann", [1, 1, 0, 1]), ("bob", [0, 1, 1, 0])):
        (labels,) = SpeakingLabels().read(Recording.of_files("a", labels=path).part("labels", name))
        seconds = Speaking().on(labels, Grid(4, Fraction(1), Fraction(1, 2)))
        assert seconds.values[:, 0].tolist() == expected


def test_elan_links_the_media_on_the_recordings_clock(tmp_path):
    early = RoleFile(tmp_path / "a b.mp4", "video", offset=Fraction(-3, 2))
    late = RoleFile(tmp_path / "c.wav", "audio", offset=Fraction(2))
    write_tiers(tmp_path / "out/talk.eaf", {"ann": np.empty((0, 2))}, (0, 4), [early, late])
    (link,) = Eaf(str(tmp_path / "out/talk.eaf")).get_linked_files()
    assert link["MEDIA_URL"] == early.path.as_uri() and link["MIME_TYPE"] == "video/mp4"
    assert (link["RELATIVE_MEDIA_URL"], link["TIME_ORIGIN"]) == ("./../a b.mp4", "1500")
