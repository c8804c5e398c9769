from dataclasses import replace
from fractions import Fraction

import edfio
import numpy as np
import pandas as pd
import pytest

from framescore.errors import InputError
from framescore.recordings.recording import Recording
from framescore.role_files import Layout, RoleFile
from framescore.tables.features import read_feature_rows
from framescore.tables.signals import read_signal

ROWS = np.arange(40)
X, Y, Z = np.random.default_rng(0).normal(size=(3, 40)).astype(np.float32)


def saved(tmp_path, columns, /, role="features", key=None, header=True, **layout):
    path = tmp_path / "table.csv"
    pd.DataFrame(columns).to_csv(path, index=False, header=header)
    return RoleFile(path, role, key, layout=Layout(**layout))


def typed(tmp_path, text, role, key=None):
    path = tmp_path / "typed.csv"
    path.write_text(text)
    return read_signal(RoleFile(path, role, key), one_channel=role in ("arousal", "valence"))


@pytest.mark.parametrize(
    "name", ["label", "Speaking", "is_speaking", "Arousal (mean)", "class", "index", "frameIndex"]
)
def test_a_label_or_an_index_is_not_an_input(tmp_path, name):
    stream = read_signal(saved(tmp_path, {name: ROWS % 2, "time": ROWS / 20, "x": X, "y": Y}))
    assert stream.names == ("x", "y")


@pytest.mark.parametrize("counter", [ROWS + 5, 1.7e9 + ROWS / 20, 50 * ROWS + ROWS % 3])
def test_a_counter_under_any_name_is_left_out_aloud(tmp_path, counter, caplog, monkeypatch):
    monkeypatch.setattr("framescore.tables.columns._said", set())
    assert read_signal(saved(tmp_path, {"time": ROWS / 20, "n": counter, "x": X})).names == ("x",)
    assert "left out column n" in caplog.text


def test_real_features_stay_whatever_they_are_called(tmp_path):
    features = {"t": X, "speaking_rate": Y, "confidence": Z, "rise_time": X, "voiced": X > 0}
    features |= {
        "steady": np.ones(40),
        "steps": ROWS // 15,
        "sparse": np.where(ROWS == 30, 2, np.nan),
    }
    stream = read_signal(saved(tmp_path, {"time": ROWS / 20, **features}))
    assert stream.names == tuple(features)
    np.testing.assert_array_equal(stream.values.T, np.array(list(features.values()), np.float32))


def test_axes_come_in_one_order(tmp_path):
    stream = read_signal(saved(tmp_path, {"time": ROWS / 20, "az": Z, "ay": Y, "ax": X}, "accel"))
    np.testing.assert_array_equal(stream.values.T, [X, Y, Z])


def test_one_channel_needs_its_name_a_key_or_no_rival(tmp_path):
    columns = {"time": ROWS / 20, "temp": X, "ch2": Y}
    with pytest.raises(InputError, match="found temp, ch2"):
        read_signal(saved(tmp_path, columns, "eda"), one_channel=True)
    for file, truth in (
        (lambda: saved(tmp_path, columns | {"EDA (µS)": Z}, "eda"), Z),
        (lambda: saved(tmp_path, columns, "eda", key="CH2"), Y),
        (lambda: saved(tmp_path, columns, "eda", key="1", header=False, time_column=0), X),
    ):
        np.testing.assert_array_equal(read_signal(file(), one_channel=True).values[:, 0], truth)


def shared(file, key=None):
    files = {"accel": file, "labels": replace(file, role="labels", key=key, layout=Layout())}
    return Recording("a", "a", "a", files).with_layouts({}).files["accel"]


def test_a_file_that_also_holds_the_labels(tmp_path):
    signal = {"time": ROWS / 20, "x": X, "y": Y}
    assert read_signal(shared(saved(tmp_path, signal | {"ann": X > 0}, "accel"), "ann")).names == (
        *"xy",
    )
    for columns, header in (signal | {"ann": X > 0, "bob": Y > 0}, True), (signal, False):
        with pytest.raises(InputError, match="both accel and labels"):
            read_signal(shared(saved(tmp_path, columns, "accel", header=header), "ann"))
    with pytest.raises(InputError, match="is a label, not an input"):
        read_signal(shared(saved(tmp_path, signal, "accel", columns=["x", "y"]), "y"))


def test_a_key_picks_one_persons_rows(tmp_path):
    columns = {"time": ROWS // 2 / 20, "subject": ["007", "7"] * 20, "x": X}
    for key, truth in ("007", X[::2]), ("7", X[1::2]):
        assert np.array_equal(read_signal(saved(tmp_path, columns, key=key)).values[:, 0], truth)
    with pytest.raises(InputError, match=r"several people or sensors \(007, 7\)"):
        read_signal(saved(tmp_path, columns))


def test_a_layout_from_training_gives_way_to_a_table_that_describes_itself(tmp_path):
    file = saved(tmp_path, {"time": ROWS / 20, "x": X, "y": Y, "z": Z}, columns=[0, 1], rate_hz=52)
    stream = read_signal(replace(file, layout_is_hint=True))
    assert (stream.names, stream.rate) == (("x", "y", "z"), 20)


def test_a_log_of_several_sensors_needs_a_key(tmp_path):
    columns = {"time": ROWS // 2 / 20, "sensor": ["acc", "gyr"] * 20, "x": X}
    assert np.array_equal(read_signal(saved(tmp_path, columns, key="gyr")).values[:, 0], X[1::2])
    with pytest.raises(InputError, match=r"sensors \(acc, gyr\)"):
        read_signal(saved(tmp_path, columns))


def test_an_empatica_file_gives_its_start_and_rate_in_its_first_rows(tmp_path):
    stream = typed(tmp_path, "1709546401.000000\n4.000000\n0.5\n0.75\n", "eda")
    assert (stream.start, stream.rate, stream.values.tolist()) == (1709546401, 4, [[0.5], [0.75]])


def test_opensmile_arff_with_missing_values_and_a_class(tmp_path):
    names = ["name string", "frameIndex numeric", "frameTime numeric", "'F0 mean' numeric"]
    head = "".join(f"@attribute {n}\r\n" for n in [*names, "mfcc[1] numeric", "class {0,1}"])
    rows = (
        "'a, b',0,0.00,1.5e+02,-2,?\r\n% note\r\n\r\n'a, b',1,0.04,?,3,1\r\n'a, b',2,0.08,9,4,0\r\n"
    )
    stream = typed(tmp_path, f"@relation 'x'\r\n\r\n{head}\r\n@data\r\n\r\n{rows}", "features")
    assert (stream.names, stream.rate) == (("f0 mean", "mfcc[1]"), 25)
    np.testing.assert_array_equal(stream.values, [[150, -2], [np.nan, 3], [9, 4]])


def test_opensmile_csv(tmp_path):
    text = "name;frameTime;pcm_RMSenergy;F0\n'unknown';0.000000;1.5e-01;0\n'unknown';0.010000;2;9\n"
    stream = typed(tmp_path, text, "features")
    assert (stream.names, stream.rate) == (("pcm_rmsenergy", "f0"), 100)
    np.testing.assert_allclose(stream.values, [[0.15, 0], [2, 9]])


def test_a_face_of_zeros_is_missing_but_ratings_of_zero_are_not(tmp_path):
    columns = {"time": ROWS / 25, **{f"f{i}": X * (ROWS % 10 != 3) for i in range(20)}}
    assert np.flatnonzero(~read_signal(saved(tmp_path, columns)).valid).tolist() == [3, 13, 23, 33]
    assert read_signal(saved(tmp_path, columns, "arousal_raters")).valid.all()


def test_openface_rows_that_failed_or_are_absent(tmp_path):
    frames = np.delete(np.arange(50), np.s_[20:30])
    columns = {"frame": frames + 1, " face_id": 0, " timestamp": (frames / 29.97).round(3)}
    columns |= {" confidence": 0.9, " success": (frames != 5) * 1, " AU01_r": X}
    stream = read_signal(saved(tmp_path, columns))
    assert stream.names == ("au01_r",)
    assert np.flatnonzero(~stream.valid).tolist() == [5, *range(20, 30)]
    np.testing.assert_array_equal(stream.values[30:, 0], X[20:])


CARMA = (
    "Time of Rating,04-Mar-2024 10:00:00\nMultimedia File,a.mp4\nLower Label,calm\n"
    "Minimum Value,-100\nMaximum Value,100\nNumber of Steps,9\nSecond,Rating\n%%%%%%,%%%%%%\n"
    "0.5,10.5\n1,-20\n1.5,30\n"
)
DARMA = (
    "Time of Rating,04-Mar-2024 10:00:00,,\nMultimedia File,a.mp4,,\nMagnitude,1000,,\n"
    "Second,Valence,Arousal,B\n%%%%%%,%%%%%%,%%%%%%,%%%%%%\n0.5,1,10.5,0\n1,2,-20,1\n1.5,3,30,0\n"
)
SEWA = "'DE_01';0.0;10.5;1;7\n'DE_01';0.1;-20;2;7\n'DE_01';0.2;30;3;7\n"
MUSE = "timestamp,segment_id,value\n500,1,10.5\n1000,1,-20\n1500,2,30\n"


@pytest.mark.parametrize("role", ["arousal", "arousal_raters"])
@pytest.mark.parametrize(
    ("text", "rate", "start"),
    [
        (CARMA, 2, 0.5),
        (DARMA, 2, 0.5),
        ("name;timestamp;arousal;valence;liking\n" + SEWA, 10, 0),
        (SEWA, 10, 0),
        (MUSE, 2, 0.5),
    ],
    ids=["CARMA", "DARMA", "SEWA", "SEWA with no header", "MuSe"],
)
def test_rating_tools(tmp_path, role, text, rate, start):
    stream = typed(tmp_path, text, role)
    assert (stream.rate, stream.start) == (rate, start)
    assert stream.values.tolist() == [[10.5], [-20], [30]]


def test_one_dimension_is_never_read_as_the_other(tmp_path):
    with pytest.raises(InputError, match="expected one column of valence"):
        typed(tmp_path, "time,arousal,liking\n0,1,2\n1,2,1\n", "valence")


def test_real_tables_agree_with_pandas(shared_data):
    path = shared_data / "uci_chest" / "3.csv.gz"
    stream = read_signal(RoleFile(path, "accel", layout=Layout([1, 2, 3], rate_hz=52)))
    np.testing.assert_array_equal(stream.values, pd.read_csv(path, header=None)[[1, 2, 3]])
    path = shared_data / "case" / "eda" / "sub_1.csv.gz"
    stream = read_signal(RoleFile(path, "arousal"), one_channel=True)
    assert (stream.rate, stream.start) == (20, Fraction(0))
    np.testing.assert_allclose(stream.values[:, 0], pd.read_csv(path)["arousal"], rtol=1e-6)


def test_codes_for_no_data_apply_to_segments_and_edf_too(tmp_path):
    columns = {"start": [0, 2, 7], "end": [1, 5, 9], "f0": [120, -999, 130]}
    file = saved(tmp_path, columns, missing=[-999])
    np.testing.assert_equal(read_feature_rows(file).values[:, 0], [120, np.nan, 130])
    whole = (-32768, 32767)
    lead = edfio.EdfSignal(np.array([5.0, -999, 7]), 1, label="ECG", physical_range=whole)
    edfio.Edf([lead]).write(path := tmp_path / "a.edf")
    stream = read_signal(replace(file, path=path, role="ecg"))
    np.testing.assert_equal(stream.values[:, 0], [5, np.nan, 7])
