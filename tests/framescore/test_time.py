from fractions import Fraction

import numpy as np
import pytest

from framescore.predictors.smoothing import median_filter
from framescore.resample import align, hold_missing, resample, span_mean
from framescore.stream import Grid, Stream, frames_in

RATES = [Fraction(r) for r in ("1", "20", "25", "52", "100", "60000/1001")]


def tone(hz, rate, seconds=20):
    return Stream(
        np.sin(2 * np.pi * hz * np.arange(int(seconds * rate)) / float(rate))[:, None], rate
    )


def test_frames_of_40_ms_fall_exactly_on_frames_of_10_ms():
    positions = Grid(7501, Fraction(25), Fraction(0)).positions_in(
        Grid(1, Fraction(100), Fraction(0))
    )
    np.testing.assert_array_equal(positions, 4 * np.arange(7501))
    assert [frames_in(s, 25) for s in (0.12, 5.64, 7.24)] == [3, 141, 181]


@pytest.mark.parametrize("seed", range(20))
def test_a_grid_holds_exactly_the_times_within_an_extent(seed):
    rng = np.random.default_rng(seed)
    begin = Fraction(int(rng.integers(-5000, 5000)), 100) + (seed % 2) * 1_700_000_000
    end, rate = begin + Fraction(int(rng.integers(100, 900)), 100), RATES[seed % len(RATES)]
    grid = Grid.within((begin, end), rate, Fraction(1, 2))
    last = grid.start + (len(grid) - 1) / rate
    assert grid.start - 1 / rate < begin <= grid.start
    assert last < end <= last + 1 / rate
    assert ((grid.start - Fraction(1, 2)) * rate).denominator == 1


@pytest.mark.parametrize("rate", RATES[2:])
def test_resampling_keeps_a_tone_in_time_and_removes_what_would_alias(rate):
    kept = resample(tone(3, rate), 20)
    np.testing.assert_allclose(
        kept.values[20:-20, 0], np.sin(6 * np.pi * kept.times[20:-20]), atol=0.01
    )
    assert np.abs(resample(tone(12, rate), 20).values[20:-20]).max() < 0.02


@pytest.mark.parametrize("seed", range(12))
def test_aligning_follows_times_and_masks(seed):
    rng = np.random.default_rng(seed)
    rate, other = rng.choice(RATES[1:], 2)
    origin = Fraction(1_700_000_000) + Fraction(int(rng.integers(100)), 100)
    clock = np.arange(int(30 * rate)) / float(rate)
    ramp = Stream(np.where((clock > 10) & (clock < 14), np.nan, clock)[:, None], rate, origin)
    moved = align(ramp, Grid.within((origin - 2, origin + 32), other))
    times = moved.times - float(origin)
    clear = ((times > 1) & (times < 9)) | ((times > 15) & (times < 29))
    np.testing.assert_allclose(moved.values[clear, 0], times[clear], atol=1e-4)
    assert not moved.valid[(times < -0.1) | (times > 30.1) | (np.abs(times - 12) < 1.9)].any()
    assert moved.valid[((times > 0) & (times < 9.9)) | ((times > 14.1) & (times < 29.9))].all()


@pytest.mark.parametrize("seed", range(12))
def test_aligning_in_pieces_equals_aligning_at_once(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    rate, other = rng.choice(RATES[1:], 2)
    values = np.where(rng.random((9000, 2)) < 0.3, np.nan, rng.normal(size=(9000, 2)))
    values[2000:5000] = np.nan
    stream = Stream(values, rate, Fraction(int(rng.integers(100)), 100))
    grid, order = Grid.within((Fraction(-3), stream.extent[1] + 3), other), 1 + seed % 2 * 2
    whole = align(stream, grid, order)
    monkeypatch.setattr("framescore.resample._PIECE_VALUES", 1)
    np.testing.assert_allclose(align(stream, grid, order).values, whole.values, atol=1e-10)


def test_gaps_hold_the_nearest_value_of_their_own_channel():
    nan = np.nan
    values = np.array([[nan, 1], [2, nan], [nan, nan], [nan, nan], [5, 7.0]])
    np.testing.assert_array_equal(hold_missing(values), [[2, 1], [2, 1], [2, 1], [5, 7], [5, 7]])


@pytest.mark.parametrize("seed", range(8))
def test_span_means_equal_a_direct_count(seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(400) < 0.45, np.nan, rng.random(400))
    stream = Stream(values[:, None], 20, Fraction(1, 40))
    means = span_mean(stream, Grid(20, Fraction(1), Fraction(1, 2)), 1)[:, 0]
    expected = [
        np.nanmean(s) if np.isfinite(s).sum() >= 10 else np.nan for s in values.reshape(20, 20)
    ]
    np.testing.assert_allclose(means, expected)


def test_the_median_filter_skips_gaps_and_keeps_them():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((60, 2)) < 0.3, np.nan, rng.random((60, 2)))
    smooth = median_filter(Stream(values, 10, names=("a", "b")), {"a": 0.7}).values
    expected = [
        np.nanmedian(values[max(0, i - 3) : i + 4, 0]) if np.isfinite(values[i, 0]) else np.nan
        for i in range(60)
    ]
    np.testing.assert_allclose(smooth[:, 0], expected)
    np.testing.assert_array_equal(smooth[:, 1], values[:, 1])
