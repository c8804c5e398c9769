"""The shipped extractor's front end."""

import numpy as np
import pytest
import soundfile
import torch
from scipy.signal import resample_poly

import emotion
from emotion.bottleneck.network import CONTEXT_STEPS, ContextHead
from emotion.frontend.wideband import LOG_FLOOR
from framescore.recordings.recording import Recording


def features(tmp_path, samples, rate, **settings):
    soundfile.write(tmp_path / "a.wav", samples, rate, "FLOAT")
    recording = Recording.of_files("a", audio=tmp_path / "a.wav")
    return np.vstack(
        [c.values for c in emotion.FrontEnd(wideband=True, **settings).read(recording)]
    )


def vowel(seconds, rate, f0_hz=150):
    times = np.arange(seconds * rate) / rate
    harmonics = np.arange(1, 7000 // f0_hz)
    phase = 2 * np.pi * f0_hz * (times + 0.01 * np.sin(5 * times))
    return 0.1 * (1.1 + np.sin(9 * times)) * sum(np.sin(k * phase) / k for k in harmonics)


@pytest.mark.parametrize("rate", [16000, 22050, 44100])
@pytest.mark.parametrize("band", [0, 3, 7])
def test_a_high_tone_lies_in_its_own_band_at_its_own_time(tmp_path, rate, band):
    low, high = 1127 * np.log1p(np.array([4000, 7600]) / 700)
    hertz = 700 * np.expm1((low + (high - low) * (band + 1) / 9) / 1127)
    times = np.arange(10 * rate + 1) / rate  # more than one chunk
    tone = np.sin(2 * np.pi * hertz * times) * (abs(times - 9.0125) < 0.2)
    frames = features(tmp_path, 0.1 * (np.sin(2 * np.pi * 300 * times) + tone), rate)
    assert frames[900, 24:32].argmax() == band
    assert np.flatnonzero(frames[:, 24 + band] > -3).mean() == pytest.approx(900, abs=0.5)
    assert frames[100:800, 24:32].max() < LOG_FLOOR + 0.1


def test_a_telephone_changes_only_the_upper_bands(tmp_path):
    wide = features(tmp_path, sound := vowel(2, 16000), 16000)
    narrow = features(tmp_path, resample_poly(sound, 1, 2), 8000)
    assert np.median(wide[:, 32]) == pytest.approx(150, rel=0.02)
    np.testing.assert_allclose(narrow[5:-5, :23], wide[5:-5, :23], atol=0.1)
    np.testing.assert_allclose(narrow[:, 24:32], LOG_FLOOR, atol=1e-5)
    assert np.median(wide[:, 24:30]) > LOG_FLOOR + 3


def test_gain_an_offset_and_a_loud_neighbour_change_nothing(tmp_path):
    alone = features(tmp_path, (quiet := vowel(5, 16000)) / 30, 16000)
    np.testing.assert_allclose(features(tmp_path, quiet + 0.2, 16000), alone, atol=0.02)
    # It also lies across the edge of a block.
    joined = features(tmp_path, np.r_[np.tile(vowel(3, 16000, 220), 19), quiet / 30], 16000)
    np.testing.assert_allclose(joined[5700 + 200 :], alone[200:], atol=0.02)


@pytest.mark.parametrize("degradation", [0, 1])
def test_silence_gives_finite_values(tmp_path, degradation):
    sound = np.r_[np.zeros(80000), vowel(1, 16000)]
    for samples in (sound, 0 * sound[:400]):
        assert np.isfinite(features(tmp_path, samples, 16000, degradation=degradation)).all()


def test_a_steps_context_is_its_own_piece_within_reach():
    torch.manual_seed(0)
    head, steps = ContextHead(4, 8, 2), torch.randn(200, 4, requires_grad=True)
    head(steps, (torch.arange(200) >= 90).long())[100].sum().backward()
    assert steps.grad.any(1).nonzero().flatten().tolist() == [*range(90, 101 + CONTEXT_STEPS)]
