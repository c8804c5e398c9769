import json
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import emotion
from benchmarks.bottleneck import numpy_features
from emotion.bottleneck import data
from emotion.bottleneck.augmentation import change_tempo, change_voice
from emotion.bottleneck.extractor import Extractor
from emotion.bottleneck.network import PhoneHead
from emotion.bottleneck.phones import Phones
from emotion.bottleneck.schedule import Phase
from emotion.bottleneck.source import at_rate
from emotion.demo import speech
from framescore.chunks import padded_tiles
from framescore.commands.main import run
from framescore.errors import InputError
from framescore.predictors.checkpoint import load_model, read_checkpoint, write_checkpoint
from framescore.recordings.cache import Cache
from framescore.recordings.examples import prepare
from framescore.recordings.manifest import read_manifest
from framescore.resample import align
from framescore.specs import describe, digest, rebuild
from framescore.stream import Stream

ROOT = Path(__file__).parents[2]
SMALL = [
    *("--config", str(ROOT / "configs/emotion/bottleneck.yaml")),
    *("--model.hidden_units=64", "--model.bottleneck_units=16", "--data.batch_size=64"),
    *("--trainer.max_epochs=4", "--trainer.enable_progress_bar=false"),
]
EVERY_EPOCH = {
    "class_path": "ModelCheckpoint",
    "init_args": {"save_top_k": -1, "filename": "{epoch}", "save_on_train_epoch_end": True},
}


def fit(folder, manifest, *options, run=run):
    places = [f"--data.manifest={manifest}", f"--trainer.default_root_dir={folder}"]
    run(["fit", *SMALL, *places, *options])
    return next(folder.rglob("model.ckpt"))


def evaluate(command, folder, manifest, checkpoint):
    places = [f"--data.manifest={manifest}", f"--trainer.default_root_dir={folder}"]
    run([command, f"--ckpt_path={checkpoint}", *places, "--trainer.enable_progress_bar=false"])
    return json.loads(next(folder.rglob("metrics.json")).read_text())


def weights_at(trained, epoch):
    return read_checkpoint(trained.parent / f"checkpoints/epoch={epoch}.ckpt")["state_dict"]


def edited(manifest, change):
    path = manifest.with_name("edited.csv")
    path.write_text(change(manifest.read_text()))
    return path


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return speech.write_phone_corpus(tmp_path_factory.mktemp("phones"), np.random.default_rng(0))


@pytest.fixture(scope="module")
def trained(manifest, tmp_path_factory):
    keep = f"--trainer.callbacks={json.dumps(EVERY_EPOCH)}"
    return fit(tmp_path_factory.mktemp("run"), manifest, keep)


@pytest.fixture(scope="module")
def frames(manifest):
    return Cache().load(emotion.FrontEnd(subtract_mean=True), read_manifest(manifest)[3]).values


def test_both_stages_name_the_phones_of_new_people(manifest, trained, tmp_path):
    metrics = evaluate("test", tmp_path, manifest, trained)
    for language in ("north", "south"):
        assert metrics[f"test/frames/{language}"] == 798
        assert metrics[f"test/stage_1_accuracy/{language}"] > 0.6
        assert metrics[f"test/stage_2_accuracy/{language}"] > 0.6


def test_evaluation_in_chunks_counts_the_same(manifest, trained, tmp_path, monkeypatch):
    whole = evaluate("validate", tmp_path / "whole", manifest, trained)
    monkeypatch.setattr("emotion.bottleneck.model._EVALUATED_FRAMES", 37)
    assert evaluate("validate", tmp_path / "cut", manifest, trained) == whole


def test_one_stage_learns_at_a_time(trained):
    start, middle, end = (weights_at(trained, epoch) for epoch in (0, 1, 3))
    for name in filter(lambda name: name.endswith("weight"), end):
        first = name.startswith("predictor.first")
        assert torch.equal(start[name], middle[name]) != first
        assert torch.equal(middle[name], end[name]) == first


@pytest.mark.parametrize("epoch", [0, 2])
def test_a_resumed_fit_ends_the_same(manifest, trained, tmp_path, epoch):
    resumed = fit(
        tmp_path, manifest, f"--ckpt_path={trained.parent}/checkpoints/epoch={epoch}.ckpt"
    )
    torch.testing.assert_close(load_model(resumed).state_dict(), load_model(trained).state_dict())


def test_two_processes_go_through_every_phase(manifest, tmp_path):
    def script(args):
        subprocess.run([sys.executable, ROOT / "train.py", *args], check=True, timeout=600)

    options = ["--trainer.devices=2", "--trainer.accelerator=cpu", "--trainer.strategy=ddp"]
    options += ["--data.batch_size=32", "--model.joint_share=0.2"]
    checkpoint = fit(tmp_path, manifest, *options, run=script)
    assert evaluate("test", tmp_path, manifest, checkpoint)["test/stage_2_accuracy"] > 0.7


def test_joint_fine_tuning_reaches_the_first_stage(manifest, trained, tmp_path):
    # Its first four epochs are those of `trained`.
    tuned = load_model(fit(tmp_path, manifest, "--trainer.max_epochs=5", "--model.joint_share=0.2"))
    before = load_model(trained).first.lower.weight
    assert 0 < (tuned.first.lower.weight - before).norm() < 0.1 * before.norm()


def test_adaptation_keeps_the_layers_and_the_people(manifest, trained, tmp_path):
    other = speech.write_phone_corpus(tmp_path / "other", np.random.default_rng(1), people=3)
    other = edited(other, lambda text: text.replace(",north,", ",east,"))
    parent = shutil.copy(trained, tmp_path / "parent.ckpt")
    checkpoint = fit(tmp_path, other, f"--model.adapt_from={parent}", "--model.states=3")
    parent.unlink()
    adapted, before = load_model(checkpoint), load_model(trained)
    assert {name: len(codes) for name, codes in adapted.structure["classes"].items()} == {
        "east": 3 * 12,
        "south": 3 * 11,
    }
    moved = adapted.second.upper.weight - before.second.upper.weight
    assert 0 < moved.norm() < 0.3 * before.second.upper.weight.norm()
    assert evaluate("test", tmp_path, other, checkpoint)["test/stage_2_accuracy/east"] > 0.25
    known = edited(manifest, lambda text: text.replace(",train,", ",test,"))
    with pytest.raises(InputError, match=r"fitted .*on subject north_1"):
        evaluate("test", tmp_path, known, checkpoint)


def test_without_pitch_only_the_filter_bank_counts(manifest, frames, tmp_path):
    checkpoint = fit(tmp_path, manifest, "--model.pitch=false", "--trainer.max_epochs=1")
    extractor = Extractor(load_model(checkpoint).extractor(), int8=False)
    silenced = frames * (np.arange(37) < 24)
    np.testing.assert_array_equal(next(extractor([frames])), next(extractor([silenced])))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--trainer.max_epochs=-1"], "set `trainer.max_epochs`"),
        (["--model.joint_share=1"], "joint_share"),
        (["--model.adapt_from={trained}", "--model.hidden_units=8"], "hidden_units: 64"),
    ],
)
def test_bad_settings_are_refused(manifest, trained, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        fit(tmp_path, manifest, *(option.format(trained=trained) for option in options))


def test_a_language_that_was_not_trained_is_refused(manifest, trained, tmp_path):
    other = edited(manifest, lambda text: text.replace("north,test", "west,test"))
    with pytest.raises(InputError, match=r"north_4: its language is west.*north, south"):
        evaluate("test", tmp_path, other, trained)


def test_a_frame_competes_within_its_own_language():
    head, bottleneck = PhoneHead(4, 8, [3, 5]), torch.randn(2, 4)
    logits = head(bottleneck)
    north, south = logits[:, :3].log_softmax(1), logits[:, 3:].log_softmax(1)
    expected = -(0.75 * north[0, 1] + 0.25 * south[0, 4] + south[1, 0]) / 2
    classes, shares = torch.tensor([[1, 3], [7, 0]]), torch.tensor([[0.75, 1], [0.25, 0]])
    torch.testing.assert_close(head.loss(bottleneck, classes, shares), expected)


@pytest.mark.parametrize("phase", [Phase.FIRST, Phase.SECOND, Phase.JOINT])
def test_ranks_share_the_labelled_frames_in_small_pools(manifest, trained, monkeypatch, phase):
    model = load_model(trained)
    model.phase = phase
    examples = prepare(read_manifest(manifest)[3:5], Cache(), model.sources, {"phones": Phones(1)})
    labelled = [data.labelled_frames(model, example) for example in examples]
    with torch.no_grad():
        inputs = torch.cat(
            [data.training_inputs(model, torch.tensor(each)) for each, _ in labelled]
        )
    classes = torch.tensor(np.concatenate([each for _, each in labelled]))
    monkeypatch.setattr(data, "PIECE_FRAMES", 133)  # six pieces a recording
    monkeypatch.setattr(data, "POOL_VALUES", 266 * inputs.shape[1])
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    drawn = []
    for rank in range(2):
        monkeypatch.setattr(torch.distributed, "get_rank", lambda rank=rank: rank)
        batches = list(data.FrameBatches(model, examples, 38, augmentation=0, epoch=lambda: 0))
        assert len(batches) == 21
        for rows, targets, _ in batches:
            nearest = torch.cdist(rows, inputs).argmin(dim=1)
            torch.testing.assert_close(rows, inputs[nearest], atol=1e-4, rtol=0)
            assert torch.equal(targets[0], classes[nearest])
            drawn += nearest.tolist()
    assert sorted(drawn) == list(range(len(inputs))) != drawn


def test_labels_follow_their_clock(manifest, trained):
    model, recording = load_model(trained), read_manifest(manifest)[0]
    late = replace(recording.files["phones"], offset=Fraction(1, 2))
    rows = [recording, replace(recording, files={**recording.files, "phones": late})]
    examples = prepare(rows, Cache(), model.sources, {"phones": Phones(1)})
    plain, shifted = (data.labelled_frames(model, example)[1] for example in examples)
    assert (shifted[:49] == -1).all() and (shifted[50:] == plain[:-50]).all()


def test_augmentation_keeps_labels_in_time_and_pitch_unchanged(frames):
    rng = np.random.default_rng(0)
    ramp, nearest = change_tempo(np.arange(100.0)[:, None], 2, rng)
    assert len(ramp) != 100 and np.abs(ramp[:, 0] - nearest).max() <= 0.5
    changed = change_voice(frames, 24, 1, rng) != frames
    assert changed[:, :24].mean() > 0.99 and not changed[:, 24:].any()


def test_the_extractor_is_the_trained_network(trained, frames):
    model = load_model(trained)
    weights = {name: tensor.double().numpy() for name, tensor in model.extractor().items()}
    expected = numpy_features(frames, weights)
    np.testing.assert_allclose(model(torch.tensor(frames))[1].detach(), expected, atol=1e-3)
    exact, quick = (np.vstack([*Extractor(model.extractor(), i)([frames])]) for i in (False, True))
    np.testing.assert_allclose(exact, expected, atol=1e-3)
    assert min(np.corrcoef(a, b)[0, 1] for a, b in zip(quick.T, expected.T, strict=True)) > 0.999


def test_chunks_give_the_same_bits_as_the_whole(trained, frames):
    extractor, rng = Extractor(load_model(trained).extractor(), True), np.random.default_rng(0)
    for length in (1, 7, 512, 517, 523, len(frames)):
        whole = np.vstack([*extractor([frames[:length]])])
        chunks = np.split(frames[:length], np.sort(rng.integers(0, length + 1, 9)))
        assert len(whole) == length
        np.testing.assert_array_equal(np.vstack([*extractor(chunks)]), whole)


def test_tiles_are_windows_of_the_padded_whole():
    rng = np.random.default_rng(0)
    for length, size, reach in rng.integers([1, 1, 0], 12, (100, 3)):
        values = rng.normal(size=(length, 2))
        padded = np.pad(values, ((reach, reach), (0, 0)), "edge")
        expected = [padded[first:][: size + 2 * reach] for first in range(0, length, size)]
        chunks = np.split(values, np.sort(rng.integers(0, length + 1, 3)))
        np.testing.assert_equal(list(padded_tiles(chunks, size, reach)), expected)


@pytest.mark.parametrize("rate", [Fraction(25), Fraction(30000, 1001), Fraction(2)])
def test_lowering_the_rate_filters_and_leaves_no_seam(rate):
    times = 0.0125 + np.arange(20_000) / 100
    noise = np.random.default_rng(0).normal(size=len(times))
    values = np.stack([np.sin(times), np.sin(2 * np.pi * float(rate) * times + 1), noise], axis=1)
    chunks = list(at_rate(np.array_split(values, 7), rate))
    lowered = replace(chunks[0], values=np.vstack([chunk.values for chunk in chunks]))
    assert lowered.start == 0 and 0 < 200.0075 - lowered.times[-1] <= 1 / rate
    inner = lowered.cut(10, len(lowered) - 10)
    np.testing.assert_allclose(inner.values[:, 0], np.sin(inner.times), atol=0.01)
    assert np.abs(inner.values[:, 1]).max() < 0.01
    whole = align(Stream(values, Fraction(100), Fraction(1, 80)), lowered)
    np.testing.assert_allclose(lowered.values[1:-1], whole.values[1:-1], atol=1e-5)


def test_memory_does_not_grow_with_the_recording(trained, frames):
    extractor = Extractor(load_model(trained).extractor(), True)

    def peak(repeats):
        tracemalloc.start()
        for _ in at_rate(extractor(frames.copy() for _ in range(repeats)), Fraction(25)):
            pass
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(120) < 1.2 * peak(30)


def test_the_source_embeds_its_layers_and_people_but_no_path(manifest, trained, tmp_path):
    source, recording = emotion.BottleneckFeatures(str(trained)), read_manifest(manifest)[0]
    torch.save(describe(source), tmp_path / "source.pt")
    stored = torch.load(tmp_path / "source.pt", weights_only=True)
    assert trained.name not in repr(stored)
    assert len(stored["init_args"]["extractor"]["state_dict"]) == 12
    again = rebuild(stored, emotion.BottleneckFeatures.__base__)
    assert digest(again) == digest(source)
    people = {f"{language}_{number}" for language in ("north", "south") for number in (1, 2, 3)}
    assert {entry.subject for entry in again.seen()} == people
    features = next(again.read(recording))
    assert (features.values.shape, features.rate, features.start) == ((200, 16), 25, 0)
    np.testing.assert_array_equal(features.values, next(source.read(recording)).values)


def test_a_half_trained_extractor_is_refused(trained, tmp_path):
    write_checkpoint(read_checkpoint(trained.parent / "checkpoints/epoch=0.ckpt"), tmp_path / "a")
    with pytest.raises(InputError, match="before the second stage"):
        emotion.BottleneckFeatures(str(tmp_path / "a"))


def test_extract_writes_every_frame_even_of_silence(manifest, trained, frames, tmp_path):
    soundfile.write(tmp_path / "hush.wav", np.zeros(200), 8000)
    files = [str(manifest.with_name("north_4.wav")), str(tmp_path / "hush.wav")]
    options = [f"--out={tmp_path}", f"--extractor={trained}", "--int8=false"]
    run(["extract", "bottleneck", *files, *options])
    expected = load_model(trained)(torch.tensor(frames))[1].detach()
    np.testing.assert_allclose(np.load(tmp_path / "north_4.npy"), expected, atol=1e-3)
    assert np.isfinite(np.load(tmp_path / "hush.npy")).all(axis=1).tolist() == [True]


def test_the_simulated_voice_follows_arousal(tmp_path):
    arousal = np.repeat([-0.8, 0.8], 250)
    speech.write(tmp_path / "a.wav", arousal, 0 * arousal, 25, np.random.default_rng(0))
    samples, rate = soundfile.read(tmp_path / "a.wav")
    calm, excited = np.split(samples, 2)
    low, high = (np.median(f0[f0 > 0]) for f0 in (emotion.pitch(x, rate) for x in (calm, excited)))
    assert len(samples) == 20 * rate and excited.std() > 1.5 * calm.std() and high > 1.3 * low
