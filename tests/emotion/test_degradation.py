import numpy as np
import pytest
from scipy.signal import correlate, welch

from emotion.audio.degradation import add_noise, add_room, degrade

RATE = 8000


def test_a_room_has_its_decay_time_and_its_share_of_direct_sound():
    click = np.eye(1, RATE, dtype=np.float32)[0]
    response = add_room(click, RATE, 0.6, 6, np.random.default_rng(0))
    assert -10 * np.log10(np.square(response[1:]).sum()) == pytest.approx(6, abs=0.1)
    left = 10 * np.log10(np.cumsum(response[:0:-1] ** 2)[::-1])  # Schroeder's integral
    assert left[0] - left[round(0.2 * RATE)] == pytest.approx(20, abs=1.5)


@pytest.mark.parametrize("slope", [0, 1, 2])
def test_noise_has_its_level_and_its_colour(slope):
    tone = np.sin(np.arange(10 * RATE) / 3)
    noise = add_noise(tone, 15, slope, np.random.default_rng(0)) - tone
    assert 20 * np.log10(tone.std() / noise.std()) == pytest.approx(15, abs=0.1)
    hertz, power = welch(noise, RATE)
    fitted = np.polyfit(np.log(hertz[8:-1]), np.log(power[8:-1]), 1)[0]
    assert fitted == pytest.approx(-slope, abs=0.1)


@pytest.mark.parametrize("seed", range(1, 9))
def test_degraded_sound_keeps_its_time_and_is_the_same_however_it_is_cut(seed):
    sound = np.random.default_rng(seed).normal(0, 0.1, 14 * RATE + seed).astype(np.float32)
    whole = np.concatenate(list(degrade([sound], RATE, seed)))
    assert whole.shape == sound.shape
    assert correlate(whole, sound).argmax() == len(sound) - 1
    cut = degrade(np.array_split(sound, 7), RATE, seed)
    np.testing.assert_array_equal(np.concatenate(list(cut)), whole)
