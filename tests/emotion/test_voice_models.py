"""The shipped voice models."""

import re

import numpy as np
import pandas as pd
import pytest
import soundfile
from huggingface_hub import try_to_load_from_cache
from scipy.signal import resample_poly

import emotion
import framescore
from emotion.audio.degradation import add_noise
from framescore.commands.main import run
from framescore.predictors.checkpoint import KEY, read_checkpoint
from recipes.voice import list_clips

RATE = 16000


@pytest.fixture(scope="module")
def small():
    return framescore.load_model("voice-emotion")


def curve(model, samples, rate=RATE):
    return framescore.score(model, audio=(samples, rate)).set_index("time")


@pytest.fixture(scope="module")
def reading(shared_data):
    """A clip from each of ten LibriSpeech readers, whom no model has heard."""
    readers = sorted((shared_data / "phones/librispeech").iterdir())[:10]
    return [soundfile.read(min(reader.glob("*.flac")))[0] for reader in readers]


def test_they_are_small_and_record_no_name_or_folder():
    models = emotion.PLUGIN.models
    assert sum(model.file.stat().st_size for model in models.values()) <= 15e6
    for name, model in models.items():
        seen = read_checkpoint(name)[KEY]["seen"]
        names = {entry[key] for entry in seen for key in ("subject", "group")}
        assert all(re.fullmatch(r"(cremad|banglaser|commonvoice|emodb)-\d+", n) for n in names)
        assert not re.search(rb"/(home|tmp|root|Users)/", model.file.read_bytes())
        assert ({entry["use"] for entry in seen} == {"heard"}) == (name == "multilingual")


def test_the_first_command_writes_a_curve_and_its_plot(corpora, tmp_path):
    sound = corpora["emotion"].parent / "person01/audio.wav"
    run(["score", "voice-emotion", str(sound), "--out", str(tmp_path), "--plot"])
    scores = pd.read_csv(tmp_path / "audio.csv", index_col="time")
    assert list(scores) == ["arousal", "valence"] and (tmp_path / "audio.png").exists()
    assert scores.notna().mean().min() > 0.8 and 0 < scores.abs().max().max() <= 1
    run(["extract", "bottleneck", str(sound), "--out", str(tmp_path)])
    assert np.load(tmp_path / "audio.npy").shape == (1398, 128)


@pytest.mark.parametrize("kind", ["silence", "hum", "white", "pink"])
def test_silence_hum_and_noise_get_no_score(small, kind):
    hum = sum(np.sin(2 * np.pi * 50 * n * np.arange(4 * RATE) / RATE) / n for n in range(1, 9))
    noises = [add_noise(hum, 0, slope, np.random.default_rng(0)) - hum for slope in (0, 1)]
    sounds = dict(zip(["silence", "hum", "white", "pink"], [0 * hum, hum, *noises], strict=True))
    assert curve(small, sounds[kind] / 10).isna().all().all()


def test_read_speech_is_near_zero_at_any_level_and_on_a_telephone(small, reading):
    means = np.array([curve(small, clip).mean() for clip in reading])
    assert (np.abs(means) < 0.35).mean() >= 0.9
    quiet = [curve(small, clip / 10).mean() for clip in reading]
    np.testing.assert_allclose(quiet, means, atol=0.01)
    telephone = np.array([curve(small, resample_poly(clip, 1, 2), 8000).mean() for clip in reading])
    assert np.abs(telephone - means).mean(axis=0).max() < 0.06


def test_a_clip_scores_in_a_long_recording_as_it_does_alone_and_a_pause_is_empty(small, reading):
    clip = max(reading, key=len)
    before = 10 * reading[0][: 3 * RATE]  # a neighbour who is 20 dB louder
    pause = np.random.default_rng(0).normal(0, 1e-4, 4 * RATE)
    joined = curve(small, np.concatenate([before, pause, clip]) / 10)
    assert joined.loc[4:6].isna().all().all()
    alone = curve(small, clip)
    np.testing.assert_allclose(joined[-len(alone) :][60:], alone[60:], atol=0.04)


@pytest.mark.parametrize("name", ["voice-emotion", "voice-emotion-large"])
def test_arousal_follows_a_change_from_sad_to_angry(name, shared_data):
    """On an actor whom the models learned from, so this shows only that the curve is in time."""
    if name.endswith("large"):
        pytest.importorskip("transformers", reason="the transformers extra is absent")
        if not isinstance(try_to_load_from_cache("openai/whisper-small", "model.safetensors"), str):
            pytest.skip("whisper-small has not been downloaded")
    samples, _ = soundfile.read(shared_data / "emodb_sessions/recordings_audio/dev_1.flac")
    said = pd.read_csv(shared_data / "emodb_sessions/categories/dev_1.csv", index_col="emotion")
    sad, angry = (
        np.concatenate([samples[a:b] for a, b in (said.loc[word] * RATE).to_numpy(int)])[: 7 * RATE]
        for word in ("sadness", "anger")
    )
    arousal = curve(name, np.concatenate([sad, angry])).arousal.dropna()
    assert arousal[:5.5].max() < 0 < arousal[8.5:].min()


def test_the_recipe_holds_out_actors_and_numbers_its_voices(tmp_path):
    names = [f"cremad/AudioWAV/{actor}_{n}.wav" for actor in (1001, 1002) for n in range(40)]
    names += [f"banglaser/dataset/{n}-{speaker}.wav" for speaker in (23, 24) for n in range(20)]
    names += [f"commonvoice/cy/clips/{n}.mp3" for n in range(60)]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    rows = ["client_id\tpath\tsentence", *(f'voice{n % 2}\t{n}.mp3\t"Bore' for n in range(70))]
    (tmp_path / "commonvoice/cy/validated.tsv").write_text("\n".join(rows))
    clips = list_clips(tmp_path)
    assert clips.fillna("").groupby("subject").audio_key.first().to_dict() == {
        **dict.fromkeys(("cremad-1002", "banglaser-23", "commonvoice-0", "commonvoice-1"), ""),
        "banglaser-24": "0",
    }
    assert all(file.exists() for file in clips.audio)
