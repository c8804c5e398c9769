import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import resample_poly

from benchmarks.microphones import conversation, f1, found_speech
from framescore.commands.main import run
from framescore.errors import InputError

RATE = 8000
TURNS = [[[1, 4], [9, 10]], [[3, 6]], [[7, 8.5]], []]


@pytest.fixture(scope="module")
def microphones():
    """Noise for voices, with cross-talk at -10 to -20 dB. The last wearer never speaks."""
    rng = np.random.default_rng(0)
    voices = np.zeros((11 * RATE, 4))
    for wearer, turns in enumerate(TURNS):
        for start, end in turns:
            span = slice(int(start * RATE), int(end * RATE))
            voices[span, wearer] = rng.normal(0, 0.1, span.stop - span.start)
    mixing = np.where(np.eye(4), 1, 10 ** (rng.uniform(-20, -10, (4, 4)) / 20))
    return (voices @ mixing + rng.normal(0, 1e-3, voices.shape)) * [1, 0.1, 0.5, 1]


def assert_planted(paths):
    for path, turns in zip(paths, TURNS, strict=False):
        found = pd.read_csv(path).to_numpy(float)
        np.testing.assert_allclose(found, np.reshape(turns, (-1, 2)), atol=0.06)


def test_channels_give_each_wearers_turns_with_overlaps_and_no_cross_talk(microphones, tmp_path):
    soundfile.write(tmp_path / "talk.wav", microphones, RATE)
    run(["extract", "turns", str(tmp_path / "talk.wav"), f"--out={tmp_path}"])
    assert_planted(tmp_path / f"talk_{channel}.csv" for channel in range(4))


def test_files_may_differ_in_rate_and_length_and_be_mono_saved_as_stereo(microphones, tmp_path):
    paths = [tmp_path / f"{name}.wav" for name in "abcd"]
    soundfile.write(paths[0], resample_poly(microphones[:, 0], 441, 320), 11025)
    soundfile.write(paths[1], microphones[:, [1, 1]], RATE)
    soundfile.write(paths[2], microphones[:, [2, 2]] * [0, 1], RATE)
    soundfile.write(paths[3], microphones[: 8 * RATE, 3], RATE)
    run(["extract", "turns", *map(str, paths), f"--out={tmp_path}"])
    assert_planted(path.with_suffix(".csv") for path in paths)


def test_a_manifests_groups_are_apart_and_its_offsets_count(microphones, tmp_path):
    soundfile.write(tmp_path / "all.wav", microphones, RATE)
    soundfile.write(tmp_path / "late.wav", microphones[2 * RATE :, 1], RATE)
    rows = ["a,a,g,all.wav,0,", "b,b,g,late.wav,,2", "c,c,g,all.wav,2,"]
    rows += [f"{name},{name},h,all.wav,{channel}," for channel, name in enumerate("xyz")]
    (tmp_path / "m.csv").write_text(
        "\n".join(["id,subject,group,audio,audio_key,audio_offset", *rows])
    )
    run(["extract", "turns", f"--manifest={tmp_path}/m.csv", f"--out={tmp_path}"])
    for names in ("abc", "xyz"):
        assert_planted(tmp_path / f"{name}.csv" for name in names)


def test_one_microphone_is_refused(microphones, tmp_path):
    soundfile.write(tmp_path / "a.wav", microphones[:, [0, 0]], RATE)
    with pytest.raises(InputError, match=r"a\.wav: one microphone"):
        run(["extract", "turns", str(tmp_path / "a.wav"), f"--out={tmp_path}"])


def test_real_speech_in_simulated_microphones(shared_data):
    sound, truth = conversation(shared_data / "phones", np.random.default_rng(7), seconds=40)
    assert f1(found_speech(sound), truth) > 0.9
