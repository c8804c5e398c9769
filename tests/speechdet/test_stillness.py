"""A sensor that is not worn gets no frames, in any unit, and a worn one keeps them. Simulated."""

import numpy as np
import pandas as pd
import pytest
from support import write_table

from framescore.recordings.feeds import joined
from framescore.recordings.recording import Recording
from framescore.stream import Stream
from speechdet import Acceleration, LiveAcceleration
from speechdet.accel.stillness import REASON, unworn_samples

RATE = 20
UNITS = {
    "g": lambda g: g + np.array([0, 0, 1]),
    "m/s2": lambda g: 9.81 * (g + np.array([0.1, -0.6, 0.79])),
    "mg": lambda g: np.round(1000 * (g + np.array([0, -1, 0]))),
    "counts": lambda g: np.round(400 * (g + np.array([0, 1, 0])) + 2000),
    "g without gravity": lambda g: g,
    "m/s2 without gravity": lambda g: 9.81 * g,
    "mg without gravity": lambda g: 1000 * g,
}
RESTING = {
    "noise": lambda rng, n: rng.normal(0, 0.002, (n, 3)),
    "flicker": lambda rng, n: (rng.binomial(4, 0.5, (n, 3)) - 2) / 512,
    "constant": lambda rng, n: np.zeros((n, 3)),
}


def worn(seconds, rate=RATE, seed=0):
    """In g: gestures over the noise of someone who stands still."""
    times = np.arange(round(seconds * rate))[:, None] / rate
    gestures = 0.05 * np.sin(times * (9, 14, 17)) * (1.2 + np.sin(times))
    return gestures + np.random.default_rng(seed).normal(0, 0.007, gestures.shape)


def read(source, samples, folder, rate=RATE):
    write_table(folder / "a.csv", rate, **dict(zip("xyz", samples.T, strict=True)))
    return joined(list(source.read(Recording.of_files("a", accel=folder / "a.csv"))))


def unworn(samples):
    return unworn_samples(Stream(samples.astype(np.float32), RATE))


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("kind", RESTING)
def test_rest_is_found_alone_and_around_wear(unit, kind):
    rest = RESTING[kind](np.random.default_rng(0), 40 * RATE)
    assert unworn(UNITS[unit](rest)).all() and unworn(UNITS[unit](rest[: 8 * RATE])).all()
    found = unworn(UNITS[unit](np.vstack([rest, worn(40)] * 2 + [rest])))
    np.testing.assert_array_equal(found, np.arange(5).repeat(40 * RATE) % 2 == 0)


@pytest.mark.parametrize("unit", UNITS)
def test_standing_still_and_a_resting_wrist_are_worn(unit):
    standing = np.random.default_rng(0).normal(0, 0.006, (90 * RATE, 3))
    assert not unworn(UNITS[unit](standing)).any()
    wrist = np.round(64 * np.vstack([worn(5), np.zeros((20 * RATE, 3)), worn(5)])) / 64
    assert not unworn(UNITS[unit](wrist)).any()


def test_a_knock_on_the_table_is_no_wear():
    rest = RESTING["noise"](np.random.default_rng(0), 35 * RATE)
    assert unworn(UNITS["g"](np.vstack([rest, worn(2), rest]))).all()


def test_keypoints_have_no_gravity():
    assert not unworn(np.random.default_rng(0).normal([900, 100] * 9, 1, (40 * RATE, 18))).any()


def test_a_real_chest_is_always_worn(shared_data):
    counts = pd.read_csv(shared_data / "uci_chest/4.csv.gz", header=None).to_numpy()[:, 1:4]
    for samples in (counts, (counts - 2000) / 400, counts - counts.mean(axis=0)):
        assert not unworn_samples(Stream(samples.astype(np.float32), 52)).any()


@pytest.mark.parametrize("source", [Acceleration(), Acceleration(scale="axis")])
def test_rest_does_not_enter_the_centre_or_scale(source, tmp_path):
    wear = worn(30) + np.array([0, 1, 0])
    rest = UNITS["g"](RESTING["noise"](np.random.default_rng(0), 90 * RATE))
    alone, both = read(source, wear, tmp_path), read(source, np.vstack([wear, rest]), tmp_path)
    assert (alone.reason, both.reason) == ("", REASON) and not both.valid[len(wear) :].any()
    np.testing.assert_array_equal(both.values[: len(wear)], alone.values)


def test_live_scores_begin_with_wear_and_forget_a_rest(tmp_path):
    wear = worn(20) + np.array([0, 1, 0])
    rest = UNITS["g"](RESTING["noise"](np.random.default_rng(0), 50 * RATE))
    samples = np.vstack([rest, wear, rest, wear])
    live = read(LiveAcceleration(), samples, tmp_path)
    valid = {0: False, 49: False, 51: True, 69: True, 101: False, 119: False, 121: True}
    assert {t: live.valid[t * RATE] for t in valid} == valid and live.reason == REASON
    assert live.values[-5 * RATE :].std() == pytest.approx(1, abs=0.25)
    feed = LiveAcceleration().open(RATE, tuple("xyz"))
    pieces = joined(list(feed.read(np.array_split(samples, 333))))
    np.testing.assert_allclose(pieces.values, live.values, atol=1e-3)


@pytest.mark.parametrize("source", [Acceleration(), LiveAcceleration()])
@pytest.mark.parametrize("rate", [1.5, 2, 8, 10, 12.5])
def test_too_slow_a_sensor_is_masked(source, rate, tmp_path):
    stream = read(source, UNITS["g"](worn(20, rate)), tmp_path, rate)
    assert stream.rate == 20 and len(stream) > 380
    if rate < 9:
        assert not stream.valid.any() and f"{rate} Hz is too slow" in stream.reason
    else:
        assert stream.valid.mean() > 0.99 and not stream.reason
