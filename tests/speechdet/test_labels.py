import gzip
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from praatio import textgrid
from pympi import Eaf

from framescore.errors import InputError
from framescore.recordings.cache import Cache
from framescore.recordings.manifest import read_manifest
from framescore.recordings.recording import Recording
from framescore.role_files import Layout, RoleFile
from framescore.stream import Grid
from speechdet.label_values import rasterise
from speechdet.labels import Speaking, SpeakingLabels

ANN = [0, 1, 1, 0, 0, 1]  # by second: she speaks from 1 to 3 and from 5 to 6


def read(path, text=None, key=None, **layout):
    if text is not None:
        path.write_text(text)
    file = RoleFile(path, "labels", key, layout=Layout(**layout))
    (stream,) = SpeakingLabels().read(Recording("a", "a", "a", {"labels": file}))
    return stream


def by_second(stream, seconds=6, first=0):
    grid = Grid(seconds, Fraction(1), first + Fraction(1, 2))
    return [None if np.isnan(v) else v for v in Speaking().on(stream, grid).values[:, 0]]


@pytest.mark.parametrize("seed", range(20))
def test_rasterise_agrees_with_counting_milliseconds(seed):
    rng = np.random.default_rng(seed)
    starts = rng.integers(0, 3000, rng.integers(1, 25))
    turns = np.stack([starts, starts + rng.integers(0, 400, len(starts))], axis=1)
    origin = (0, -2, 1_709_546_400)[seed % 3]
    stream = rasterise(RoleFile(Path("a"), "labels"), origin + turns / 1000)
    spoken = np.zeros(3500)
    for start, end in turns:
        spoken[start:end] = 1
    truth = spoken.reshape(-1, 10).mean(axis=1)
    first = int((stream.extent[0] - origin) * 100)
    found = np.zeros(350)
    found[first : first + len(stream)] = stream.values[:, 0]
    np.testing.assert_allclose(found, truth, atol=1e-3)


RTTM = "".join(
    f"SPEAKER call 1 {start} {length} <NA> <NA> {who} <NA> <NA>\n"
    for start, length, who in (("1.0", "2.0", "ann"), ("2.5", "2", "bob"), ("5", "1", "ann"))
)
FRAMES = "".join(f"{1 - v},{v},0\n" for v in ANN for _ in range(2))
ELAN_TABLE = (
    "Begin Time - ss.msec\tEnd Time - ss.msec\tann\tbob\n"
    "1.0\t3.0\thi\t\n3.0\t5.0\t\tho\n5.0\t6.0\tso\t\n"
)
WHO = "start,end,who\n1,3,Ann\n3,5,Bob\n5,6,Ann\n"
AUDACITY = "1.0\t3.0\tP1\n3.0\t5.0\tP2\n5.0\t6.0\tP1\n"
BORIS = "Observation id,FPS,Subject,Behavior,Behavior type,Start (s),Stop (s),Duration (s)\n" + (
    "o,25,P1,talk,STATE,1,3,2\no,25,P1,walk,STATE,2,5,3\no,25,P2,talk,STATE,3,5,2\n"
    "o,25,P1,talk,STATE,5,6,1\n"
)
EVENTS = "Observation id,o,,\n,,,\nTime,Subject,Behavior,Status\n" + (
    "1,P1,s,START\n2,P2,s,START\n2.5,P1,w,START\n3,P1,s,STOP\n4,P2,s,STOP\n4.5,P1,w,STOP\n"
    "4.7,P1,n,POINT\n5,P1,s,START\n6,P1,s,STOP\n"
)
ELAN_ROWS = "".join(
    f"{who}\t\t00:00:0{a}.000\t{a}.0\t00:00:0{b}.000\t{b}.0\t00:00:0{b - a}.000\t{b - a}.0\thi\n"
    for who, a, b in (("P1", 1, 3), ("P2", 3, 5), ("P1", 5, 6))
)
AVA = "".join(
    f"v,{i}.5,.1,.2,.3,.4,{'SPEAKING_AUDIBLE' if v ^ (who == 'b') else 'NOT_SPEAKING'},v:{who}\n"
    for who in "ab"
    for i, v in enumerate(ANN)
)
WHISPER = "start\tend\ttext\n1000\t3000\tHello there.\n5000\t6000\tGood morning.\n"
LONG = "time,who,on\n" + "".join(f"{i}.5,A,{v}\n{i}.5,B,{1 - v}\n" for i, v in enumerate(ANN))
FORMS = {
    "a row a frame and person": ("a.csv", LONG, {"key": "A"}),
    "numbered utterances": ("a.csv", "utt,start,end\nu1,1,2\nu2,2,3\nu3,5,6\n", {}),
    "people under any name": ("a.csv", WHO, {"key": "ann"}),
    "behaviours under any name": ("a.csv", WHO, {"speaking": ["ann"]}),
    "people as labels": ("a.csv", WHO.replace("who", "label"), {"key": "ann"}),
    "a confidence": ("a.csv", "start,end,p,n\n1,2,.9,1\n2,3,.8,2\n5,6,.9,3\n", {}),
    "Audacity's names": ("a.txt", AUDACITY, {"key": "P1"}),
    "Audacity's frequencies": ("a.txt", "1.0\t3.0\ta b\n\\\t99.0\t300.0\n5.0\t6.0\tc d\n", {}),
    "BORIS": ("a.csv", BORIS, {"key": "P1", "speaking": ["talk"]}),
    "BORIS's events": ("a.csv", EVENTS, {"key": "P1", "speaking": ["s"]}),
    "ELAN's rows": ("a.txt", ELAN_ROWS, {"key": "P1"}),
    "ELAN's clock times": (
        "a.txt",
        "Begin Time - hh:mm:ss.ms\tEnd Time - hh:mm:ss.ms\tP1\tP2\n00:00:01.0\t00:00:03.0\thi\t\n"
        "00:00:03.0\t00:00:05.0\t\tho\n00:00:05.0\t00:00:06.0\tso\t\n",
        {"key": "P1"},
    ),
    "NOVA": ("a.annotation~", "1.0;3.0;0;1\n5.0;6.0;0;1\n", {}),
    "AVA": ("a.csv", AVA, {"key": "v:a"}),
    "Whisper": ("a.tsv", WHISPER, {"time_unit": "ms"}),
    "overlapping, in any order": ("a.csv", "start,end\n5,6\n1,2.5\n2,3\n1.2,1.4\n", {}),
    "durations": ("a.csv", "Onset (ms);Duration (ms)\n1000;2000\n5000;1000\n", {}),
    "clock times": ("a.csv", "begin,end\n00:00:01.0,00:00:03.0\n0:05,0:06\n", {}),
    "speakers": ("a.csv", "start,end,speaker\n1,3,Ann\n3,5,bob\n5,6, ann\n", {"key": "ann"}),
    "007 is not 7": ("a.csv", "id,start,end\n007,1,3\n7,3,5\n007,5,6\n", {"key": "007"}),
    "7 is not 007": ("a.csv", "speaker,start,end\n7,1,3\n007,3,5\n7,5,6\n", {"key": "7"}),
    "states": ("a.csv", "start,end,label\n1,3,speaking\n3,5,silent\n5,6,Speaking\n", {}),
    "own states": (
        "a.csv",
        "start,end,act\n1,3,chat\n3,5,eat\n5,6,chat\n",
        {"columns": ["act"], "speaking": ["chat"]},
    ),
    "transcript": ("a.csv", "start,end,text\n1,3,no\n3,5,[laughs]\n5,6,<unk>\n", {}),
    "states under any name": ("a.csv", "start,end,kind\n1,3,speech\n3,5,silence\n5,6,speech\n", {}),
    "ELAN's table": ("a.txt", ELAN_TABLE, {"key": "ann"}),
    "Audacity": ("a.txt", "1.000000\t3.000000\thello\n5.000000\t6.000000\t\n", {}),
    "RTTM": ("a.RTTM", ";; note\nSPKR-INFO call 1 <NA> <NA>\n" + RTTM, {"key": "ann"}),
    "frames by position": ("a.csv", FRAMES, {"key": "1", "rate_hz": 2}),
    "frames by participant": ("a.csv", "10,2,73\n" + FRAMES, {"key": "2", "rate_hz": 2}),
    "participants 0, 1, 2": ("a.csv", "1,0,2\n" + FRAMES, {"key": "0", "rate_hz": 2}),
    "frames with an index": (
        "a.csv",
        ",7\n" + "".join(f"{i},{v}.0\n" for i, v in enumerate(ANN)),
        {"key": "7", "rate_hz": 1},
    ),
    "booleans": (
        "a.csv",
        "time,on\n" + "".join(f"{i}.5,{v == 1}\n" for i, v in enumerate(ANN)),
        {},
    ),
    "words": ("a.csv", "talk\nno\nyes\nyes\nno\nno\nyes\n", {"rate_hz": 1}),
    "codes": ("a.csv", "code\n1\n6\n7\n3\n1\n7\n", {"rate_hz": 1, "speaking": [6, 7]}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_seconds(tmp_path, form):
    name, text, options = FORMS[form]
    assert by_second(read(tmp_path / name, text, **options)) == ANN


REFUSED = {
    "tells apart a, b": ("a.csv", LONG, {}),
    "'who' tells apart ann, bob": ("a.csv", WHO, {}),
    "'ch' tells apart 0, 1": ("a.csv", "start,end,ch\n1,2,0\n2,3,1\n4,5,0\n", {}),
    "its text tells apart p1, p2": ("a.txt", AUDACITY, {}),
    "'act' tells apart chat, eat": (
        "a.csv",
        "start,end,who,act\n1,2,Ann,chat\n3,4,Ann,eat\n",
        {"key": "Ann"},
    ),
    "which of talk, walk mean": ("a.csv", BORIS, {"key": "P1"}),
    "no column holds talk": ("a.csv", "start,end\n1,2\n", {"speaking": ["talk"]}),
    "recordings (o, q)": (
        "a.csv",
        BORIS + "q,25,P1,talk,STATE,8,9,1\n",
        {"key": "P1", "speaking": ["talk"]},
    ),
    "must alternate": ("a.csv", EVENTS + "7,P1,s,START\n", {"key": "P1"}),
    "lasts 1000 s": ("a.tsv", WHISPER, {}),
    "lasts 180 s": ("a.csv", "start,end,word\n1000,1250,so\n1250,1430,we\n", {}),
    "line 3 is cut short": ("a.csv", "start,end\n1,3\n5", {}),
    "ends before it starts": ("a.csv", "start,end\n3,1\n", {}),
    "lists the turns of ann, bob.": ("a.rttm", RTTM, {}),
    "of 2, 10, not '73'": ("a.csv", "start,end,speaker\n1,2,2\n1,3,10\n", {"key": "73"}),
    "a column for each of ann, bob": ("a.txt", ELAN_TABLE, {}),
    "no `speaker` column": ("a.csv", "start,end\n1,2\n", {"key": "ann"}),
    "may be in milliseconds": ("a.csv", "start,end\n0,900\n1500,3200\n4000,4700\n", {}),
    "limit of 31 days": ("a.csv", "start,end\n1,2\n3,1e12\n", {}),
    "holds laugh, but labels": ("a.csv", "start,end,label\n1,2,speech\n3,4,laugh\n", {}),
    "holds 2, but labels": ("a.csv", "time,speaking\n0,1\n1,2\n", {}),
    "found 10, 2, 73": ("a.csv", "10,2,73\n" + FRAMES, {"rate_hz": 2}),
    "rate is unknown": ("a.csv", FRAMES, {"key": "1"}),
    "line 4 is not `SPEAKER": ("a.rttm", RTTM + "SPEAKER call 1 7", {"key": "ann"}),
    "several recordings": ("a.rttm", RTTM + RTTM.replace("call", "other"), {"key": "ann"}),
    "not a whole ELAN file": ("a.eaf", "<ANNOTATION_DOCUMENT", {}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_faults_are_named(tmp_path, cause):
    name, text, options = REFUSED[cause]
    with pytest.raises(InputError, match=name) as refusal:
        read(tmp_path / name, text, **options)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", "start,end\n"), ("a.csv", "start,end,label\n0,6,0\n"), ("a.rttm", "")],
)
def test_someone_who_never_speaks(tmp_path, name, text):
    assert by_second(read(tmp_path / name, text)) == [0] * 6


def test_frame_labels_shorter_or_longer_than_the_signal(tmp_path):
    stream = read(tmp_path / "a.csv", FRAMES, key="1", rate_hz=2)
    assert by_second(stream, 8) == [*ANN, None, None]
    assert by_second(stream, 3) == ANN[:3]


def test_unlabelled_time_is_neither_class(tmp_path):
    frames = read(tmp_path / "a.csv", "c\n6\n0\n1\nNA\n", rate_hz=1, speaking=[6], missing=[0])
    turns = read(tmp_path / "a.csv", "start,end,label\n0,1,1\n1,2,?\n3,4,lost\n", missing=["lost"])
    assert by_second(frames, 4) == by_second(turns, 4) == [1, None, 0, None]


def test_a_utf16_textgrid_with_quotes_and_line_breaks(tmp_path):
    path, grid = tmp_path / "a.TextGrid", textgrid.Textgrid()
    turns = [(1, 3, 'sagt "grüß\ndich"'), (3, 4, "<CLAP>"), (4, 5, "sil"), (5, 6, "(um) no")]
    grid.addTier(textgrid.IntervalTier("ann", turns, 0, 7))
    grid.addTier(textgrid.IntervalTier("bob", [(0, 1, "hi")], 0, 7))
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
    path.write_bytes(path.read_text("utf-8").encode("utf-16"))
    assert by_second(read(path, key="ann"), 8) == [*ANN, 0, None]
    with pytest.raises(InputError, match="'ann', 'bob'"):
        read(path)


def test_elan(tmp_path):
    path, document = tmp_path / "a.eaf", Eaf()
    for tier, turns in (
        ("ann", [(1, 3, ""), (3, 4, "[cough]"), (5, 6, "so")]),
        ("bob", [(0, 1, "a")]),
    ):
        document.add_tier(tier)
        for start, end, text in turns:
            document.add_annotation(tier, 1000 * start, 1000 * end, text)
    document.to_file(str(path))
    assert by_second(read(path, key="ann")) == ANN
    with pytest.raises(InputError, match="has the tiers default, ann, bob"):
        read(path)


def test_elan_times_count_from_the_mediums_time_origin(tmp_path):
    path, document = tmp_path / "a.eaf", Eaf()
    document.add_linked_file("file:///a.wav", time_origin=1000)
    for start, end in (0, 2000), (4000, 5000):
        document.add_annotation("default", start, end, "hi")
    document.to_file(str(path))
    assert by_second(read(path)) == ANN


def test_the_claps_in_a_real_dialogue_are_not_speech(shared_data):
    path = shared_data / "dialogue" / "test.TextGrid"
    tier = textgrid.openTextgrid(str(path), includeEmptyIntervals=False).getTier("O")
    spoken = sum(end - start for start, end, text in tier.entries if text != "<CLAP>")
    assert read(path, key="O").values.sum() / 100 == pytest.approx(spoken, abs=1e-3)


def test_offset_and_drift_move_labels_to_the_recordings_clock(tmp_path):
    (tmp_path / "a.csv").write_text("start,end\n2000,2002\n")
    manifest = tmp_path / "manifest.csv"
    manifest.write_text("id,subject,labels,labels_offset,labels_drift\na,a,a.csv,-2001,0.001\n")
    stream = Cache(tmp_path / "cache").load(SpeakingLabels(), read_manifest(manifest)[0])
    assert stream.extent == (1, Fraction("3.002"))


def test_gzipped_rttm_gives_lengths_and_not_ends(tmp_path):
    lines = (f"SPEAKER a 1 {turn} <NA> <NA> ann <NA> <NA>\n" for turn in ("1 2", "5 7"))
    (path := tmp_path / "a.rttm.gz").write_bytes(gzip.compress("".join(lines).encode()))
    assert by_second(read(path), 13) == [*ANN, 1, 1, 1, 1, 1, 1, 0]
