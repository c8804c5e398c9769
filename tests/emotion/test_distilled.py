import numpy as np
import pandas as pd
import pytest
import torch
from support import edited, fit, lightning, read_metrics, write_config

import emotion
import framescore
from emotion.bottleneck.pieces import Pieces, cut_pieces, piece_means
from framescore.errors import InputError
from framescore.recordings.cache import Cache
from framescore.recordings.examples import prepare
from framescore.recordings.manifest import read_manifest


def split(manifest, path):
    def last_is_tested(rows):
        return rows.assign(split=["train"] * (len(rows) - 1) + ["test"])

    return edited(manifest, path, last_is_tested)


@pytest.fixture(scope="module")
def extractor(corpora, tmp_path_factory):
    """Taught the plain front end of simulated speech, with no labels in its manifest."""
    folder = tmp_path_factory.mktemp("distilled")
    teacher = {"class_path": "emotion.FrontEnd", "init_args": {"wideband": True}}
    sizes = {"hidden_units": 48, "bottleneck_units": 12, "components": 4, "degraded_copies": 1}
    config = write_config(
        folder / "c.yaml", "emotion.DistilledBottleneck", teacher=teacher, wideband=True, **sizes
    )
    rows = pd.read_csv(split(corpora["emotion"], folder / "m.csv"))
    rows[["id", "subject", "audio", "split"]].to_csv(folder / "m.csv", index=False)
    options = ["--data.batch_size=1", "--data.validation_share=0", "--trainer.max_epochs=12"]
    return fit(config, folder / "m.csv", folder, *options, "--model.learning_rate=0.01")


def test_it_learns_a_teachers_frames_for_a_new_voice(extractor, corpora, tmp_path):
    manifest = split(corpora["emotion"], tmp_path / "m.csv")
    run = lightning("test", manifest, tmp_path, f"--ckpt_path={extractor}")
    assert read_metrics(run)["test/explained_variance"] > 0.6


def test_every_fifth_frame_is_that_of_the_whole_network_and_pieces_stay_apart(extractor):
    network = framescore.load_model(extractor)
    pieces = [torch.randn(frames, 37, generator=torch.manual_seed(0)) for frames in (51, 1, 26)]
    inputs = [network.step_inputs(frames) for frames in pieces]
    numbers = torch.repeat_interleave(torch.tensor(list(map(len, inputs))))
    expected = torch.cat([network(frames)[1][::5] for frames in pieces])
    stepped = network.step_features(torch.cat(inputs), numbers)
    torch.testing.assert_close(stepped, expected, atol=1e-4, rtol=1e-4)


def test_its_features_come_from_its_own_front_end(extractor, corpora):
    recording = read_manifest(corpora["emotion"])[0]
    frames = Cache().load(emotion.FrontEnd(wideband=True), recording).values
    expected = framescore.load_model(extractor)(torch.from_numpy(frames))[1].detach()
    features = Cache().load(emotion.BottleneckFeatures(str(extractor), 100, False), recording)
    np.testing.assert_allclose(features.values, expected, atol=1e-3)


def test_voices_that_it_only_heard_may_be_evaluated_with_a_note(
    extractor, corpora, tmp_path, capsys
):
    def first_is_tested(rows):
        return rows.assign(split=["test"] + ["train"] * (len(rows) - 1))

    manifest = edited(corpora["emotion"], tmp_path / "m.csv", first_is_tested)
    config = write_config(tmp_path / "c.yaml", "emotion.ContextRegressor", extractor=str(extractor))
    model = fit(config, manifest, tmp_path, "--data.validation_share=0")
    assert "arousal" in read_metrics(lightning("test", manifest, tmp_path, f"--ckpt_path={model}"))
    subject = pd.read_csv(manifest, dtype=str).subject[0]
    assert f"heard subject {subject} in training, without labels" in capsys.readouterr().err
    with pytest.raises(InputError, match="was fitted or validated on subject"):  # with labels
        lightning("test", split(corpora["emotion"], manifest), tmp_path, f"--ckpt_path={model}")


def test_it_can_be_adapted_to_phones_and_keeps_its_standardisation(extractor, corpora, tmp_path):
    sizes = ["--model.hidden_units=48", "--model.bottleneck_units=12", "--model.wideband=true"]
    options = [f"--model.adapt_from={extractor}", "--trainer.max_epochs=2", *sizes]
    adapted = framescore.load_model(
        fit("emotion/bottleneck", corpora["phones"], tmp_path, *options)
    )
    frames = torch.randn(50, 37, generator=torch.manual_seed(0))
    pair = torch.stack(
        [n(frames)[1].flatten() for n in (adapted, framescore.load_model(extractor))]
    )
    assert torch.corrcoef(pair)[0, 1] > 0.9


def test_pieces_cover_a_recording_and_a_batch_is_set_by_its_indices(corpora):
    source, recordings = emotion.FrontEnd(wideband=True), read_manifest(corpora["emotion"])
    (example,) = prepare(recordings[:1], Cache(), {"features": source}, {})
    pieces = cut_pieces(example, features := example.inputs["features"])
    edges = [piece.first for piece in pieces] + [len(features)]
    assert edges == [0] + [piece.stop for piece in pieces] and max(np.diff(edges)) <= 600

    def item(number, frames):
        return torch.from_numpy(frames.values), torch.tensor([number])

    items = Pieces(pieces, source, item, 1, 1.0, weights=np.array([0, 1, 3]))
    one, again, other = (items[torch.arange(first, first + 200)] for first in (0, 0, 1))
    assert one.rows.equal(again.rows) and not one.rows[:9].equal(other.rows[:9])
    np.testing.assert_allclose(one.targets.bincount() / 200, [0, 0.25, 0.75], atol=0.08)
    expected = pd.DataFrame(one.rows.double()).groupby(one.pieces.numpy()).mean()
    np.testing.assert_allclose(piece_means(one.rows.double(), one.pieces), expected, atol=1e-9)
