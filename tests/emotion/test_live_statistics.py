"""The live statistics of a real voice, against those that know the whole recording."""

import numpy as np
import pytest
import soundfile

from emotion import AcousticStatistics, LiveAcousticStatistics
from framescore.recordings.feeds import joined
from framescore.recordings.recording import Recording

RATE = 16000


@pytest.fixture(scope="module")
def voice(shared_data):
    path = shared_data / "emodb_sessions/recordings_audio/train_4.flac"
    return soundfile.read(path, 16 * RATE, dtype="float32")[0]


def live(samples):
    return joined(list(LiveAcousticStatistics(2).open(RATE).read([samples[:, None]])))


def correlations(first, second):
    return np.array([np.corrcoef(a, b)[0, 1] for a, b in zip(first.T, second.T, strict=True)])


def test_they_follow_the_centred_statistics_half_a_window_late(voice, tmp_path):
    soundfile.write(path := tmp_path / "a.wav", voice, RATE)
    recording = Recording.of_files("a", audio=path)
    centred, trailing = joined(list(AcousticStatistics(2).read(recording))), live(voice)
    assert (trailing.names, trailing.start) == (centred.names, centred.start)
    assert len(trailing) == len(centred)
    agreement = {
        late: np.median(correlations(centred.values[100:-50], trailing.values[100 + late :][:250]))
        for late in range(20, 31)
    }
    assert max(agreement, key=agreement.get) == 25 and agreement[25] > 0.95


def test_a_wait_before_the_first_word_is_masked_and_changes_little(voice):
    hiss = np.random.default_rng(0).normal(0, voice.std() / 300, 6 * RATE + len(voice))
    heard = np.r_[np.zeros(6 * RATE), voice] + hiss
    waited, prompt = live(heard), live(heard[6 * RATE :])
    assert not waited.valid[:145].any() and waited.valid[175:].all()
    assert np.median(correlations(waited.values[250:], prompt.values[100:])) > 0.95
