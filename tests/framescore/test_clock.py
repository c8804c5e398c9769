from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from framescore.errors import InputError
from framescore.role_files import Layout, RoleFile
from framescore.tables.grid import regularise
from framescore.tables.signals import read_signal

RATES = [Fraction(20), Fraction(52), Fraction(60_000, 1001), Fraction(25, 2), Fraction(1000)]
EPOCH = 1_709_546_400  # 2024-03-04 10:00 UTC


def placed(stamps, truth):
    """Regularise rows whose value is the time at which they were really taken."""
    return regularise(Path("log.csv"), stamps.copy(), truth[:, None], ("truth",))


def worst_error_frames(stream, origin=0):
    return np.nanmax(np.abs(stream.values[:, 0] - (stream.times - origin))) * float(stream.rate)


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("origin", [0, -3, EPOCH])
def test_rounded_times_give_the_exact_rate_and_untouched_values(rate, origin):
    truth = np.arange(5000) / float(rate)
    stream = placed((origin + truth).round(2 if rate == 52 else 3), truth)
    assert (stream.rate, stream.start) == (rate, origin)
    assert np.array_equal(stream.values[:, 0], truth)


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("jitter", [0, 0.1, 0.3, 0.8])
@pytest.mark.parametrize("seed", range(3))
def test_jitter_lost_rows_repeats_and_a_hole(rate, jitter, seed):
    rng = np.random.default_rng(seed)
    frames = np.flatnonzero(rng.random(4000) > 0.02 * seed)
    frames = frames[(frames < 1500) | (frames >= 2100)]
    truth = frames / float(rate)
    stamps = EPOCH + truth + rng.uniform(-jitter, jitter, len(frames)) / float(rate)
    copies = 1 + (rng.random(len(frames)) < 0.01)
    stream = placed(stamps.repeat(copies), truth.repeat(copies))
    assert stream.rate / rate == pytest.approx(1, abs=1e-4 if jitter < 0.2 else 0.08)
    assert worst_error_frames(stream, EPOCH) <= 1.2 * jitter + 0.06
    true_frames = (stream.times - EPOCH) * float(rate)
    assert not stream.valid[(true_frames > 1502) & (true_frames < 2098)].any()
    assert stream.valid[(true_frames < 1495) | (true_frames > 2105)].mean() > 0.97


@pytest.mark.parametrize("rows", [4, 19, 20, 500])
def test_one_lost_row_shifts_nothing(rows):
    truth = np.delete(np.arange(rows + 1) / 25, rows // 2)
    stream = placed(truth, truth)
    assert (stream.rate, len(stream)) == (25, rows + 1)
    assert worst_error_frames(stream) < 1e-6


@pytest.mark.parametrize("rate", [32, 52, 1000])
def test_a_clock_that_ticks_once_a_second(rate):
    truth = np.arange(rate // 3, 20 * rate + 5) / rate
    stream = placed(np.floor(truth + 1e-9), truth)
    assert stream.rate == rate
    assert worst_error_frames(stream) < 0.01


def test_rows_that_arrive_in_packets():
    rows = np.arange(3000)
    stream = placed(rows // 10 / 10 + rows % 10 * 1e-4, rows / 100)
    assert stream.rate == 100
    assert worst_error_frames(stream) < 0.01


def test_newest_first_and_every_row_twice():
    truth = np.arange(100) / 20
    for stamps in (truth[::-1], truth.repeat(2)):
        stream = placed(stamps, stamps)
        assert stream.rate == 20
        assert np.array_equal(stream.values[:, 0], truth)


def read(tmp_path, times, name="time", role="eda", **layout):
    path = tmp_path / "log.csv"
    pd.DataFrame({name: times, "value": np.arange(len(times)) % 7}).to_csv(path, index=False)
    return read_signal(RoleFile(path, role, layout=Layout(**layout)))


STEPS = np.arange(200)
DATES = pd.date_range("2024-03-24 10:00", periods=200, freq="50ms")
LATER = EPOCH + 20 * 86_400


@pytest.mark.parametrize(
    ("name", "times", "start"),
    [
        ("time", EPOCH + STEPS / 20, EPOCH),
        ("timestamp", EPOCH * 10**3 + 50 * STEPS, EPOCH),
        ("time", EPOCH * 10**6 + 50_000 * STEPS, EPOCH),
        ("time", EPOCH * 10**9 + 50_000_000 * STEPS, EPOCH),
        ("Time (ms)", 50 * STEPS + 500, 0.5),
        ("time [\N{MICRO SIGN}s]", 50_000 * STEPS, 0),
        ("millis", 50 * STEPS, 0),
        ("time", DATES, LATER),
        ("time", DATES.strftime("%Y-%m-%dT%H:%M:%S.%f+01:00"), LATER - 3600),
        ("time", DATES.strftime("%d.%m.%Y %H:%M:%S,%f"), LATER),
        ("time", DATES.strftime("%m/%d/%Y %H:%M:%S.%f"), LATER),
        ("time", (DATES - pd.Timedelta(seconds=36_005)).strftime("%H:%M:%S.%f"), 86_395),
        ("time", [f"1:{step / 20:05.2f}" for step in STEPS], 60),
    ],
)
def test_forms_of_time(tmp_path, name, times, start):
    stream = read(tmp_path, times, name)
    assert (stream.rate, stream.start, stream.names) == (20, start, ("value",))
    assert np.array_equal(stream.values[:, 0], STEPS % 7)


@pytest.mark.parametrize("row", [0, 80, 199])
def test_a_stray_zero_among_epoch_times_is_left_out(tmp_path, row):
    stream = read(tmp_path, np.where(row == STEPS, 0, EPOCH * 1000 + 50 * STEPS))
    steps = np.rint((stream.times - EPOCH) * 20)
    assert stream.rate == 20
    assert 199 <= len(stream) <= 200
    assert np.array_equal(stream.values[steps != row, 0], steps[steps != row] % 7)


def test_a_30_s_hole_is_masked_and_what_follows_keeps_its_time(tmp_path):
    stream = read(tmp_path, STEPS / 20 + 30 * (STEPS >= 100))
    assert np.flatnonzero(~stream.valid).tolist() == list(range(100, 700))
    assert np.array_equal(stream.values[700:, 0], STEPS[100:] % 7)


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (STEPS % 120 / 20, "steps back from 5.95 to 0 s at row 121"),
        (np.append(STEPS / 20, 1e9), "over the limit of 31 days"),
        (np.append(STEPS / 1000, 1e6), "nearly all of it gaps"),
        (50 * STEPS, "may be in milliseconds"),
        (STEPS / 20 / 86_400, "over the limit of 50,000"),
        (["1.70955E+12"] * 30, "fewer than two different times"),
        (pd.date_range("2024-03-04", periods=9, freq="s").strftime("%d/%m/%Y %X"), "day or the"),
        (["0:01", "0:02", "soon", "0:04"], "line 4 of column 'time' holds 'soon'"),
    ],
)
def test_times_that_cannot_be_right(tmp_path, times, cause):
    with pytest.raises(InputError, match=rf"log\.csv.*{cause}"):
        read(tmp_path, times)


def test_options_name_the_clock(tmp_path):
    stream = read(tmp_path, EPOCH + 10 * STEPS, "daq", time_column="DAQ", time_unit="ms")
    assert (stream.rate, stream.start) == (100, Fraction(EPOCH, 1000))
    with pytest.raises(InputError, match="gives 20 Hz, but `rate_hz` is 50"):
        read(tmp_path, STEPS / 20, rate_hz=50)


def test_frame_numbers_place_rows_when_frames_are_lost(tmp_path):
    stream = read(tmp_path, np.delete(STEPS + 1, np.s_[50:90]), "frame", rate_hz=59.94)
    assert (stream.rate, stream.start, len(stream)) == (Fraction("59.94"), 0, 200)
    assert np.flatnonzero(~stream.valid).tolist() == list(range(50, 90))
