import json
import sys

import numpy as np
import pytest
import soundfile
import torch

import emotion
from emotion.acoustic import encoder
from framescore.errors import InputError
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.specs import describe, digest, rebuild

RATE = 16000


def sound(seconds):
    times = np.arange(round(seconds * RATE)) / RATE
    tone = np.sign(np.sin(2 * np.pi * (150 * times + 3 * np.sin(times)))) * (times % 0.7 < 0.5)
    return (0.1 * tone + np.random.default_rng(0).normal(0, 0.003, len(times))).astype(np.float32)


@pytest.fixture
def read(tmp_path):
    def features(source, samples):
        soundfile.write(path := tmp_path / "sound.wav", samples, RATE, "FLOAT")
        chunks = list(source.read(Recording.of_files("sound", audio=path)))
        return np.concatenate([c.times for c in chunks]), np.concatenate([c.values for c in chunks])

    return features


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


def save_wav2vec2(transformers, folder, seed=0):
    """A tiny model with random weights, of the kind that normalises after its last layer."""
    torch.manual_seed(seed)
    config = transformers.Wav2Vec2Config(
        hidden_size=16,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=16,
        conv_dim=[8] * 7,
        do_stable_layer_norm=True,
    )
    transformers.Wav2Vec2Model(config).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def tiny(transformers, tmp_path_factory):
    return save_wav2vec2(transformers, tmp_path_factory.mktemp("encoder"))


@pytest.mark.parametrize(
    ("extra", "source"), [("opensmile", "EGeMAPS"), ("transformers", "SpeechEncoder")]
)
def test_a_missing_extra_says_how_to_install_it(read, monkeypatch, extra, source):
    monkeypatch.setitem(sys.modules, extra, None)
    encoder._load.cache_clear()
    with pytest.raises(InputError, match=f"pip install {extra}"):
        read(getattr(emotion, source)(), sound(1))


def test_egemaps_is_opensmile_on_each_window(read):
    opensmile = pytest.importorskip("opensmile")
    samples = sound(5)
    times, values = read(emotion.EGeMAPS(window_seconds=2, rate_hz=1), samples)
    assert times.tolist() == [0, 1, 2, 3, 4]
    smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel.Functionals)
    for second in (0, 2, 4):
        window = samples[max(0, second - 1) * RATE : (second + 1) * RATE]
        np.testing.assert_array_equal(values[second], smile.process_signal(window, RATE).iloc[0])


DEGENERATE = [np.zeros(RATE), np.full(RATE, 0.5), np.sign(sound(1)), sound(0.02)]


@pytest.mark.parametrize("samples", DEGENERATE)
def test_egemaps_of_degenerate_audio_is_finite(read, samples):
    pytest.importorskip("opensmile")
    assert np.isfinite(read(emotion.EGeMAPS(), samples)[1]).all()


@pytest.mark.parametrize("samples", DEGENERATE)
def test_encoding_of_degenerate_audio_is_finite(read, tiny, samples):
    assert np.isfinite(read(emotion.SpeechEncoder(tiny, 1), samples)[1]).all()


def whole_model_mean(transformers, name, samples, layers):
    prepare = transformers.AutoFeatureExtractor.from_pretrained(name)
    inputs = prepare(samples, sampling_rate=RATE, return_tensors="pt")
    with torch.no_grad():
        output = transformers.AutoModel.from_pretrained(name)(**inputs, output_hidden_states=True)
    return torch.cat([output.hidden_states[layer][0].mean(0) for layer in layers]).numpy()


@pytest.mark.parametrize("name", ["tiny", "facebook/wav2vec2-base-960h"])
def test_layers_are_those_of_the_whole_model(read, transformers, tiny, name):
    if name == "tiny":
        name = tiny
    elif not is_downloadable(transformers, name):
        pytest.skip(f"{name} cannot be downloaded")
    samples = sound(2)
    _, values = read(emotion.SpeechEncoder(name, [1, 2], window_seconds=10), samples)
    expected = whole_model_mean(transformers, name, samples, [1, 2])
    np.testing.assert_allclose(values[3], expected, atol=0.05 * expected.std())
    layers = encoder._load(name, (1, 2), False).network.encoder.layers
    assert len(layers) == 2


def is_downloadable(transformers, name):
    try:
        return bool(transformers.AutoConfig.from_pretrained(name))
    except OSError:
        return False


@pytest.fixture(scope="module")
def tiny_whisper(transformers, tmp_path_factory):
    folder, sizes = tmp_path_factory.mktemp("whisper"), {"layers": 1, "attention_heads": 1}
    torch.manual_seed(0)
    config = transformers.WhisperConfig(
        d_model=8,
        init_std=0.2,
        **{f"{part}_{key}": size for part in ("encoder", "decoder") for key, size in sizes.items()},
    )
    transformers.WhisperModel(config).save_pretrained(folder)
    transformers.WhisperFeatureExtractor().save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("model", ["tiny", "tiny_whisper"])
def test_a_long_recording_keeps_its_clock_at_any_level(read, request, model):
    source = emotion.SpeechEncoder(request.getfixturevalue(model), 1, window_seconds=0.2)
    samples = np.random.default_rng(0).normal(0, 0.1, 41 * RATE).astype(np.float32)
    times, plain = read(source, samples)
    np.testing.assert_allclose(times, 0.02 + np.arange(205) / 5)
    np.testing.assert_allclose(read(source, samples / 10 + 0.2)[1], plain, atol=1e-3)
    samples[round(35.32 * RATE) : round(35.52 * RATE)] = 0
    change = np.linalg.norm(read(source, samples)[1] - plain, axis=1)
    assert times[change.argmax()] == pytest.approx(35.42)


def test_whisper_is_given_no_padding(read, transformers, tiny_whisper):
    samples = sound(2)
    samples = (samples - samples.mean()) * 0.05 / samples.std()
    times, values = read(emotion.SpeechEncoder(tiny_whisper, 1, window_seconds=0), samples)
    np.testing.assert_allclose(times, 0.02 + np.arange(50) / 25)

    network = transformers.WhisperModel.from_pretrained(tiny_whisper).encoder
    bands = transformers.WhisperFeatureExtractor(chunk_length=2)(samples, sampling_rate=RATE)
    gelu = torch.nn.functional.gelu
    with torch.no_grad():
        states = gelu(network.conv2(gelu(network.conv1(torch.tensor(bands.input_features))))).mT
        states = network.layers[0](states + network.embed_positions.weight[:100], None)
    np.testing.assert_allclose(values, states.reshape(50, 2, 8).mean(1), atol=1e-3)
    padded = read(emotion.SpeechEncoder(tiny_whisper, 1, window_seconds=0, padded=True), samples)
    assert padded[1].shape == values.shape and not np.allclose(padded[1], values, atol=1e-2)


def test_a_checkpoint_keeps_the_weights_identity_and_no_device(read, transformers, tmp_path):
    name = save_wav2vec2(transformers, tmp_path / "model")
    stored = describe(emotion.SpeechEncoder(name, 2, device="meta"))
    rebuilt = rebuild(stored, Source)
    assert rebuilt.device == "cpu"
    assert digest(rebuilt) == digest(emotion.SpeechEncoder(name, [2]))
    earlier = {key: value for key, value in stored["init_args"].items() if key != "padded"}
    assert emotion.SpeechEncoder(**earlier).padded and not rebuilt.padded

    save_wav2vec2(transformers, tmp_path / "model", seed=1)
    encoder._load.cache_clear()
    assert digest(stored) != digest(emotion.SpeechEncoder(name, 2))  # so the cache is not stale
    with pytest.raises(InputError, match="not those that the model was trained with"):
        read(rebuilt, sound(1))


def test_a_models_own_code_never_runs(read, transformers, tmp_path):
    name = save_wav2vec2(transformers, folder := tmp_path / "model")
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "custom", "auto_map": classes}))
    with pytest.raises(InputError, match="needs no code of its own"):
        read(emotion.SpeechEncoder(name, 1), sound(1))
    assert not (tmp_path / "ran").exists()


def test_bad_encoder_settings_are_explained(read, tiny, tmp_path):
    for settings, message in [
        ({"name": tiny, "layers": 4}, "has 3 layers"),
        ({"name": tiny, "layers": 0}, "from 1"),
        ({"name": tiny, "layers": []}, "from 1"),
        ({"name": tiny, "device": "abacus"}, "`device` is abacus"),
        ({"name": str(tmp_path)}, "cannot load a speech encoder"),
        ({"name": str(tmp_path / "moved")}, "cannot load a speech encoder"),
    ]:
        with pytest.raises(InputError, match=message):
            read(emotion.SpeechEncoder(**settings), sound(1))
