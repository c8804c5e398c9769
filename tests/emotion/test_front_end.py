import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import soundfile

import emotion
from emotion.frontend import source, waveform
from emotion.frontend.features import NAMES, as_waveform, pitch_chunks
from emotion.frontend.kaldi_pitch import track_kaldi_pitch
from emotion.frontend.viterbi import JumpViterbi
from framescore.errors import InputError
from framescore.recordings.recording import Recording

F0, PROBABILITY, RAPT_F0, KALDI_SLOPE = map(
    NAMES.index, ("f0_hz", "voicing_probability", "rapt_f0_hz", "kaldi_log_f0_slope")
)


def centres(frames):
    return 0.0125 + 0.01 * np.arange(frames)


def voice(f0_hz, rate=8000):
    """Harmonics that follow one pitch value a sample."""
    phase = 2 * np.pi * np.cumsum(f0_hz) / rate
    return sum(0.3 * np.sin(k * phase) / k * (k * f0_hz < 3800) for k in range(1, 13))


def glide(start_hz, octaves_a_second, times):
    return start_hz * 2 ** (octaves_a_second * times)


def talk(seconds, noise=1e-3):
    """Utterances from 1 to 2 s, 3 to 4 s and so on, over a hiss."""
    times = np.arange(round(seconds * 8000)) / 8000
    speech = voice(150 + 40 * np.sin(2 * np.pi * 0.7 * times)) * (times % 2 >= 1)
    return speech + noise * np.random.default_rng(0).normal(size=len(times))


def saved(tmp_path, samples, rate=8000):
    soundfile.write(tmp_path / "a.wav", samples, rate, "FLOAT")
    return Recording.of_files("a", audio=tmp_path / "a.wav")


def joined(source, recording):
    return np.concatenate([chunk.values for chunk in source.read(recording)])


@pytest.mark.parametrize(("level", "rate"), [(1, 8000), (1e-2, 16000), (1e-5, 44100), (3e4, 8000)])
@pytest.mark.parametrize(("start_hz", "speed"), [(70, 1.0), (120, 0.0), (380, -1.0)])
def test_glides_are_tracked_at_any_level(level, rate, start_hz, speed):
    samples = level * voice(glide(start_hz, speed, np.arange(2 * rate) / rate), rate)
    features = emotion.front_end(samples, rate)
    assert (features.shape, features.dtype) == ((198, 37), np.float32)
    np.testing.assert_array_equal(emotion.pitch(samples, rate), features[:, RAPT_F0])
    truth, inside = glide(start_hz, speed, centres(198))[5:-5], features[5:-5]
    np.testing.assert_allclose(inside[:, RAPT_F0], truth, rtol=0.01)
    np.testing.assert_allclose(inside[:, F0], truth, rtol=0.015)
    assert inside[:, PROBABILITY].min() > 0.9
    assert inside[:, KALDI_SLOPE].mean() == pytest.approx(0.1 * np.log(2) * speed, abs=0.003)


@pytest.mark.parametrize("hertz", [52, 450, 540])
def test_rapt_covers_its_whole_range(hertz):
    np.testing.assert_allclose(
        emotion.pitch(voice(np.full(8000, hertz)), 8000)[3:-3], hertz, rtol=0.01
    )


def test_pitch_is_measured_at_the_frames_centre():
    times = np.arange(6400) / 8000
    f0_hz = emotion.pitch(voice(glide(100, 2.0, times)), 8000)
    measured_at = np.log2(f0_hz[3:-3] / 100) / 2.0
    assert abs(np.mean(measured_at - centres(len(f0_hz))[3:-3])) < 0.001


def test_rising_and_falling_pitch_tilt_the_variation_spectrum_opposite_ways():
    rising = voice(glide(120, 3.0, np.arange(3200) / 8000))
    up, down = (
        emotion.front_end(one, 8000)[3:-3, 30:].mean(axis=0) for one in (rising, rising[::-1])
    )
    assert up[4] > up[2] + 0.05
    np.testing.assert_allclose(up, down[::-1], atol=0.03)


def test_noise_is_unvoiced():
    features = emotion.front_end(0.1 * np.random.default_rng(0).normal(size=16000), 8000)
    assert np.mean(features[:, RAPT_F0] > 0) < 0.02
    assert features[:, PROBABILITY].mean() < 0.2


def centre_of_mass(values):
    return centres(len(values)) @ values / values.sum(axis=0)


@pytest.mark.parametrize("rate", [8000, 48000])
def test_an_impulse_lands_on_its_frame_in_the_spectral_features(rate):
    samples = np.zeros(rate)
    samples[round(0.5125 * rate)] = 0.5
    features = emotion.front_end(samples, rate)
    np.testing.assert_allclose(centre_of_mass(np.exp(features[:, :24]) - 1), 0.5125, atol=0.001)
    np.testing.assert_allclose(centre_of_mass(features[:, 30:]), 0.5125, atol=0.001)


@pytest.mark.parametrize("period", [20, 25, 40, 50])
def test_a_burst_of_impulses_lands_at_one_time_in_the_pitch_features(period):
    """One impulse has no pitch. Averaging over positions takes out the 10 ms grid."""
    errors = []
    for centre in range(4000, 4080, 10):
        samples = 1e-4 * np.random.default_rng(centre).normal(size=8000)
        samples[centre - 400 : centre + 401 : period] = 0.5
        features = emotion.front_end(samples, 8000)[35:65]
        voiced = [features[:, PROBABILITY] > 0.8, features[:, RAPT_F0] > 0, features[:, 27] < -0.5]
        errors.append(0.35 + centre_of_mass(np.stack(voiced, axis=1)) - centre / 8000)
    assert abs(np.mean(errors, axis=0)).max() < 0.005


ODD_SIGNALS = {
    "silence": np.zeros(8000),
    "constant": np.full(8000, 0.3),
    "clipped": np.clip(100 * talk(2), -1, 1),
    "offset": 0.01 * talk(2) + 0.9,
    "nyquist": np.resize([1.0, -1.0], 8000),
    "denormal": 1e-40 * talk(2),
    "int32 scale": 2e9 * talk(2),
    "one frame": talk(2)[-200:],
    "tone": np.sin(2 * np.pi * 1000 * np.arange(8000) / 8000),
}


@pytest.mark.parametrize("name", ODD_SIGNALS)
@pytest.mark.parametrize("rate", [8000, 7000])
def test_odd_signals_give_finite_values(tmp_path, name, rate):
    recording = saved(tmp_path, ODD_SIGNALS[name], rate)
    assert np.isfinite(joined(emotion.FrontEnd(subtract_mean=True), recording)).all()


@pytest.mark.parametrize("offset", [0.0, 0.3])
@pytest.mark.parametrize("rate", [8000, 44100])
def test_silence_has_no_pitch_and_no_speech(tmp_path, offset, rate):
    recording = saved(tmp_path, np.full(rate, offset), rate)
    features = joined(emotion.FrontEnd(), recording)
    assert not features[:, RAPT_F0].any()
    assert features[:, PROBABILITY].max() < 0.01
    assert not joined(emotion.VoiceActivity(), recording).any()
    if not offset:
        assert not features[:, :24].any()
        assert not features[:, 30:].any()


@pytest.mark.parametrize("name", ["clipped", "offset"])
def test_clipping_and_offset_leave_the_pitch_alone(name):
    ours, clean = (emotion.front_end(one, 8000)[105:190] for one in (ODD_SIGNALS[name], talk(2)))
    np.testing.assert_allclose(ours[:, [F0, RAPT_F0]], clean[:, [F0, RAPT_F0]], rtol=0.02)


@pytest.mark.parametrize(
    ("samples", "rate", "reason"),
    [
        (np.zeros(320), 16000, "20 ms of audio, but one frame needs 25 ms"),
        (np.zeros(0), 16000, "0 ms of audio"),
        (np.zeros((8000, 2)), 8000, "Pick a channel"),
        (np.zeros(8000, np.int16), 8000, "32768"),
        (np.full(8000, np.nan), 8000, "NaN"),
        (np.zeros(8000), 16, "16 Hz"),
        (np.zeros(8000), 8000.5, "whole number"),
    ],
)
def test_unusable_arrays_get_a_reason(samples, rate, reason):
    for function in (emotion.front_end, emotion.pitch):
        with pytest.raises(InputError, match=reason):
            function(samples, rate)


def test_frame_counts_for_any_length():
    for length in np.random.default_rng(0).integers(200, 2000, 20):
        assert len(emotion.front_end(talk(2)[-length:], 8000)) == len(range(0, length - 199, 80))


def test_a_file_in_chunks_equals_the_array_in_one_piece(tmp_path, monkeypatch):
    samples = np.repeat(talk(12), 2).astype(np.float32)
    whole = emotion.front_end(samples, 16000)
    monkeypatch.setattr(waveform, "BLOCK_FRAMES", 250)
    chunks = list(emotion.FrontEnd().read(saved(tmp_path, samples, 16000)))
    assert [chunk.start for chunk in chunks] == [Fraction(1 + 200 * i, 80) for i in range(5)]
    np.testing.assert_allclose(
        np.concatenate([c.values for c in chunks]), whole, atol=1e-4, rtol=1e-5
    )
    with as_waveform(samples, 16000) as sound:
        f0_hz, _ = np.concatenate(list(pitch_chunks(sound, track_kaldi_pitch)), axis=1)
    np.testing.assert_array_equal(f0_hz, whole[:, F0])


def test_memory_does_not_grow_with_the_recording(tmp_path, monkeypatch):
    # The peak would vary with how two threads' blocks overlap. test_threads bounds those.
    monkeypatch.setattr("framescore.threads.thread_count", lambda: 1)
    monkeypatch.setattr(waveform, "BLOCK_FRAMES", 500)
    for module in (waveform, source):
        monkeypatch.setattr(module, "SPOOL_MEMORY_BYTES", 1000)
    peaks = []
    for repeats in (1, 20, 120):
        recording = saved(tmp_path, np.tile(talk(2), repeats))
        tracemalloc.start()
        frames = sum(map(len, emotion.FrontEnd(subtract_mean=True).read(recording)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert frames == 200 * repeats - 2
    extra_feature_bytes = 200 * 100 * 37 * 4
    assert peaks[2] - peaks[1] < extra_feature_bytes / 10


@pytest.mark.parametrize(("level", "offset"), [(1, 0), (1e-4, 0), (0.1, 0.5)])
@pytest.mark.parametrize("noise", [0, 1e-3, 2e-2])
def test_voice_activity_finds_planted_speech_at_any_level(tmp_path, level, offset, noise):
    speech = joined(emotion.VoiceActivity(), saved(tmp_path, level * talk(8, noise) + offset))[:, 0]
    assert np.mean(speech == (centres(len(speech)) % 2 >= 1)) > 0.97


def test_steady_noise_is_not_speech(tmp_path):
    hiss = 0.1 * np.random.default_rng(0).normal(size=40000)
    assert not joined(emotion.VoiceActivity(), saved(tmp_path, hiss)).any()


def test_the_side_mean_is_taken_over_speech_and_removes_the_gain(tmp_path, monkeypatch):
    monkeypatch.setattr(waveform, "BLOCK_FRAMES", 250)
    recording = saved(tmp_path, talk(6, noise=1e-2))
    raw, centred = (joined(emotion.FrontEnd(subtract), recording) for subtract in (False, True))
    speech = joined(emotion.VoiceActivity(), recording)[:, 0] == 1
    np.testing.assert_allclose(centred, raw - raw[speech].mean(axis=0), atol=1e-3)
    quiet = joined(emotion.FrontEnd(True), saved(tmp_path, 0.1 * talk(6, noise=1e-2)))
    np.testing.assert_allclose(quiet, centred, atol=1e-2)


@pytest.mark.parametrize("jump_cost", [1e-6, 1e-3, 1.0])
def test_the_linear_time_search_finds_the_cheapest_path(jump_cost):
    random = np.random.default_rng(0)
    for states in (1, 2, 17, 90):
        costs = random.normal(size=(40, states)).cumsum(axis=1).astype(np.float32) / 10
        costs[10:15] = 0
        search = JumpViterbi(len(costs), states, jump_cost)
        search.advance(costs[:13])
        search.advance(costs[13:])
        path = search.cheapest_path()
        jumps = jump_cost * (np.arange(states) - np.arange(states)[:, None]) ** 2
        totals = np.zeros(states)
        for row in costs:
            totals = (totals + jumps).min(axis=1) + row
        found = costs[np.arange(40), path].sum(dtype=float) + jumps[path[:-1], path[1:]].sum()
        assert found == pytest.approx(totals.min(), abs=1e-6)
