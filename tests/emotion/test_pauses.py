"""Speech is told from other sounds by its form: simulated noises, and simulated and real voices."""

import numpy as np
import pytest
import soundfile
from scipy import signal

from emotion import AcousticStatistics, EdaFeatures, FeatureTable, LiveAcousticStatistics
from emotion.audio import source
from emotion.audio.speech import holds_speech
from emotion.demo import speech
from framescore.recordings.cache import Cache
from framescore.recordings.feeds import joined
from framescore.recordings.recording import Recording
from framescore.recordings.source import NO_SPEECH_SECONDS

RATE = 8000
TIMES = np.arange(20 * RATE) / RATE


def hiss(deviation, samples=len(TIMES), seed=0):
    return np.random.default_rng(seed).normal(0, deviation, samples)


def tone(hz):
    return 0.2 * np.sin(2 * np.pi * np.cumsum(np.broadcast_to(hz, len(TIMES))) / RATE)


def hum(hz):
    return sum(tone(k * (hz + 0.03 * np.sin(TIMES / 5))) / (4 * k) for k in range(1, 30))


def clicks():
    return 0.5 * (np.random.default_rng(1).random(len(TIMES)) < 2 / RATE)


def knocks():
    ringing = sum(tone(hz) * np.exp(-TIMES * hz / 20) for hz in (170, 410, 730, 1290, 2100))
    return signal.fftconvolve(clicks(), ringing[:RATE])[: len(TIMES)]


def steps(values, seconds):
    return np.random.default_rng(2).choice(values, 200)[(TIMES / seconds).astype(int)]


NOISES = {
    "digital silence": lambda: 0 * TIMES,
    "an offset": lambda: 0 * TIMES + 0.1,
    "dither": lambda: np.round(hiss(0.3)) / 32768,
    "hiss": lambda: hiss(0.01),
    "rumble": lambda: signal.lfilter([1], [1, -0.995], hiss(0.01)),
    "hum": lambda: hum(50),
    "hum in hiss, on and off": lambda: hum(60) * (TIMES % 3 < 2) + hiss(1e-3),
    "a tone": lambda: tone(440),
    "a siren": lambda: tone(900 + 400 * np.sin(6 * TIMES)) + hiss(1e-3),
    "square beeps": lambda: 0.2 * np.sign(tone(440)) * (TIMES % 0.5 < 0.25) + hiss(1e-3),
    "dialling": lambda: tone(steps([697, 852, 941], 0.2)) + tone(steps([1209, 1477], 0.2)),
    "hiss, on and off": lambda: hiss(0.1) * (TIMES % 1 < 0.5),
    "hiss that changes level over hum": lambda: hiss(1e-3) * steps([1, 10, 100], 0.25) + hum(50),
    "clicks": lambda: clicks() + hiss(1e-3),
    "knocks": lambda: knocks() + hiss(1e-3),
}


@pytest.fixture(scope="module")
def voice(tmp_path_factory):
    """4 s of simulated speech."""
    path = tmp_path_factory.mktemp("voice") / "a.wav"
    speech.write(path, np.zeros(40), np.zeros(40), 10, np.random.default_rng(0))
    return soundfile.read(path)[0]


def recording_of(samples, folder):
    soundfile.write(folder / "a.wav", samples, RATE, "FLOAT")
    return Recording.of_files("a", audio=folder / "a.wav")


def pauses_of(samples, folder):
    return Cache(folder / "cache").load(
        AcousticStatistics().pauses(), recording_of(samples, folder)
    )


def whispered(samples):
    """Noise under the voice's spectral envelope, which is the low end of its cepstrum."""
    spectra, noise = (signal.stft(x, nperseg=256)[2] for x in (samples, hiss(1, len(samples))))
    cepstra = np.fft.irfft(np.log(np.abs(spectra) + 1e-9), axis=0)
    cepstra[14:-13] = 0
    return signal.istft(noise * np.exp(np.fft.rfft(cepstra, axis=0).real))[1]


def mu_law(samples):
    levels = np.round(127 * np.log1p(255 * np.abs(samples)) / np.log(256)) / 127
    return np.sign(samples) * (256**levels - 1) / 255


@pytest.mark.parametrize("name", NOISES)
def test_a_noise_is_not_speech(name, tmp_path):
    pauses = pauses_of(NOISES[name](), tmp_path)
    assert len(pauses) == 200 and pauses.valid.all()
    assert (pauses.values == NO_SPEECH_SECONDS).all()


def test_each_pause_has_its_length(voice, tmp_path):
    samples = np.r_[np.zeros(30 * RATE), voice, np.zeros(12 * RATE), voice[: 3 * RATE // 2]]
    pauses = pauses_of(samples + hiss(3e-4, len(samples)), tmp_path)
    expected = {0: 30, 29: 30, 32: 0, 35: 12, 45: 12, 47: 0}
    found = np.interp(list(expected), pauses.times, pauses.values[:, 0])
    np.testing.assert_allclose(found, list(expected.values()), atol=0.9)


def test_blocks_leave_no_seam(voice, tmp_path, monkeypatch):
    samples = np.tile(np.r_[voice[:7000], hiss(1e-4, 9300)], 8).astype(np.float32)
    monkeypatch.setattr(source, "_PAUSE_BLOCK_STEPS", 3)
    whole = holds_speech(samples)
    assert 0.3 < whole.mean() < 0.8
    np.testing.assert_array_equal(pauses_of(samples, tmp_path).values[:, 0] == 0, whole)


@pytest.mark.parametrize("samples", [1, 199, 801])
def test_a_moment_of_sound_has_a_frame(samples, tmp_path):
    assert len(pauses_of(hiss(0.1, samples), tmp_path)) == -(-samples // 800)


def test_a_held_vowel_is_speech_since_its_pitch_drifts():
    vowel = np.tanh(15 * tone(110 + 8 * TIMES)) + hiss(0.005)
    assert holds_speech(vowel[: 5 * RATE].astype(np.float32)).all()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: np.round(x * 327.68) / 32768,
        lambda x: x + hiss(x.std() / 10**0.5, len(x)),
        lambda x: x + hum(50)[: len(x)] / 3 + 0.1,
        mu_law,
        whispered,
    ],
    ids=["quiet", "noisy", "over hum", "mu-law", "whispered"],
)
def test_a_real_voice_is_found(spoil, shared_data, tmp_path):
    path = shared_data / "emodb_sessions/recordings_audio/train_1.flac"
    samples = signal.resample_poly(soundfile.read(path, 40 * RATE)[0], 1, 2)
    assert pauses_of(spoil(samples), tmp_path).values.max() < 3


def test_every_short_word_is_found(shared_data):
    words = sorted((shared_data / "phones").rglob("haw-*.flac"))
    recordings = [Recording.of_files("a", audio=word) for word in words]
    assert words and all(next(source.Pauses().read(r)).values.max() < 1 for r in recordings)


def test_a_table_of_features_has_no_pauses(tmp_path):
    heard = recording_of(hiss(0.1, RATE), tmp_path)
    both = Recording.of_files("a", audio=tmp_path / "a.wav", features=tmp_path / "a.csv")
    pauses = FeatureTable(otherwise=AcousticStatistics()).pauses()
    assert pauses.available(heard) and not pauses.available(both)
    assert (Cache(tmp_path / "cache").load(pauses, heard).values == NO_SPEECH_SECONDS).all()
    assert FeatureTable().pauses() is FeatureTable(otherwise=EdaFeatures()).pauses() is None


@pytest.mark.parametrize("rate", [8000, 22050])
def test_live_pauses_count_from_the_last_speech(rate, voice):
    samples = np.r_[np.zeros(3 * RATE), voice, np.zeros(6 * RATE)]
    samples = signal.resample_poly(samples + hum(50)[: len(samples)] / 30, rate, RATE)[:, None]
    samples[10 * rate : 11 * rate] = np.nan

    def heard(chunks, source=LiveAcousticStatistics().pauses()):
        return joined(list(source.open(rate, ()).read(chunks)))

    pauses = heard([samples])
    seconds, times = pauses.values[:, 0], pauses.times
    assert (seconds[times < 2.5] == NO_SPEECH_SECONDS).all()
    assert (seconds[(times > 3.5) & (times < 7)] == 0).all()
    np.testing.assert_allclose(seconds[times > 9], times[times > 9] - 7.5, atol=0.6)
    np.testing.assert_array_equal(heard(np.array_split(samples, 97)).values, pauses.values)
    features = heard([samples[:rate]], LiveAcousticStatistics())
    assert (features.start, features.rate) == (pauses.start, pauses.rate)
    assert features.reason == "nobody had spoken yet"
