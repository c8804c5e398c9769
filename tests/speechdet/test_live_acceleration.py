"""The live source against planted signals."""

import numpy as np
import pytest

from framescore.recordings.feeds import joined
from speechdet import LiveAcceleration


def features(samples, rate, **settings):
    return joined(list(LiveAcceleration(**settings).open(rate, ("x", "y")).read([samples])))


@pytest.mark.parametrize("rate", [12.5, 20, 52, 99.7, 400])
@pytest.mark.parametrize(("scale", "sizes"), [("joint", (1.2, 1.6)), ("axis", (2**0.5, 2**0.5))])
def test_a_swing_comes_out_on_time_centred_and_scaled(rate, scale, sizes):
    def swing(times):
        return np.sin(2 * np.pi * 2 * times)[:, None]

    live = features(swing(np.arange(int(20 * rate)) / rate) * (3, 4) + (9.8, -5), rate, scale=scale)
    assert (live.rate, live.start, len(live)) == (20, 0, 400)
    np.testing.assert_allclose(live.values[200:380], swing(live.times[200:380]) * sizes, atol=0.03)


def test_an_old_posture_is_forgotten_and_a_brief_one_is_not_adopted(monkeypatch):
    monkeypatch.setattr("speechdet.accel.live.MEMORY_SECONDS", 30)
    samples = np.random.default_rng(0).normal(size=(150 * 20, 2))
    samples[: 20 * 20] += 10
    samples[-5 * 20 :] += 10
    values = features(samples, 20).values
    usual, brief = values[120 * 20 : 145 * 20], values[-20:]
    assert abs(usual.mean()) < 0.15 and abs(usual.std() - 1) < 0.1
    assert brief.mean() == pytest.approx(10 / np.sqrt(1 + 100 * 0.15 * 0.85), rel=0.1)
