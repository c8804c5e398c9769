from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from praatio.textgrid import IntervalTier, Textgrid

from emotion.bottleneck.phones import Phones, class_code, label_frames
from framescore.errors import InputError
from framescore.recordings.recording import Recording
from framescore.role_files import RoleFile
from framescore.tables.textgrid import Interval


def recording(path, text=None, key=None):
    if text is not None:
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return Recording("r", "r", "r", {"phones": RoleFile(path, "phones", key)})


def read(path, text=None, key=None, states=1):
    return next(Phones(states).read(recording(path, text, key)))


@pytest.mark.parametrize("states", [1, 3])
def test_frames_take_the_phone_that_holds_their_centre(states):
    rng = np.random.default_rng(states)
    for _ in range(30):
        # In half milliseconds, so that some boundaries fall on centres and the check is exact.
        edges = (5 * rng.integers(1, 40, 15).cumsum()).tolist()
        spans = [(a, b, f"p{a % 7}") for a, b in pairwise(edges)]
        spans = [span for span in spans if rng.random() < 0.8]
        expected = {
            centre: class_code(label, states * (centre - a) // (b - a))
            for a, b, label in spans
            for centre in range(25, edges[-1], 20)
            if a <= centre < b
        }
        phones = [Interval(a / 2000, b / 2000, label) for a, b, label in spans]
        stream = label_frames(Path("a"), phones[::-1], states)
        centres = np.rint(2000 * stream.times[stream.valid]).tolist()
        found = dict(zip(centres, stream.values[stream.valid, 0].tolist(), strict=True))
        assert {centre: code for centre, code in found.items() if centre >= 25} == expected


def test_the_three_formats_agree(tmp_path):
    grid = Textgrid()
    grid.addTier(IntervalTier("words", [(0.1, 0.4, "ash")], 0, 0.4))
    grid.addTier(IntervalTier("phones", [(0.1, 0.3, "æ"), (0.3, 0.4, "ʃ")], 0, 0.4))
    grid.save(str(tmp_path / "a.TextGrid"), "short_textgrid", includeBlankSpaces=True)
    htk = "0 1000000 sil\n1000000 3000000 æ -71.2 ash\n\n3000000 4000000 ʃ\n"
    ctm = ";; aligned\nu 1 0.0 0.1 sil\nu 1 0.1 0.2 æ 0.98\nu 1 0.3 0.1 ʃ\n"
    expected = np.repeat([class_code(label) for label in ("sil", "æ", "ʃ")], [10, 20, 10])
    for name, text in (("a.TextGrid", None), ("a.lab", htk), ("a.ctm", ctm)):
        stream = read(tmp_path / name, text)
        assert stream.times[0] == 0.0025
        assert stream.values[:, 0].tolist() == expected.tolist()


def test_a_shared_ctm_is_divided_by_key(tmp_path):
    path, text = tmp_path / "all.ctm", "one 1 0 1 a\ncall A 0 1 b\ncall B 0 1 c\n"
    rows = [recording(path, text, key) for key in ("call:B", "one", "call:A")]
    codes = [stream.values[0, 0] for _, stream in Phones().read_shared(rows)]
    assert codes == [class_code(label) for label in "cab"]
    for key in (None, "call"):
        with pytest.raises(InputError, match=r"one, call:A, call:B.*phones_key"):
            read(path, text, key)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.lab", "the cat sat", "line 1 .* not a transcript"),
        ("a.lab", "0.0 0.25 a", "100 ns"),
        ("a.lab", "0 3050 h#\n3050 4559 sh", "no phone of 10 ms"),
        ("a.lab", "", "no phone of 10 ms"),
        ("a.lab", b"\xff\xfe\x00", "UTF-8"),
        ("a.ctm", "u 1 0 1 a\nu 1 0.5 1 b", "over the phone before"),
        ("a.ctm", "u 1 2 -1 a", "backwards"),
        ("a.ctm", "u 1 nan 1 a", "from nan"),
        ("a.ctm", "u 1 0 1e12 a", "over the limit"),
        ("a.ctm", "u 1 0 1", "line 1"),
        ("a.txt", "0 1 a", "expected .TextGrid"),
    ],
)
def test_bad_files_are_named(tmp_path, name, text, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read(tmp_path / name, text)


def test_real_htk_labels(shared_data):
    stream = read(shared_data / "phones/arctic/slt/arctic_a0001.lab")
    at = {time: stream.values[np.abs(stream.times - time).argmin(), 0] for time in (0.1, 0.25, 0.4)}
    assert at == {0.1: class_code("pau"), 0.25: class_code("ao"), 0.4: class_code("th")}
