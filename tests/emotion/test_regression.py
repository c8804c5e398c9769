import numpy as np
import pandas as pd
import pytest
import torch
from scipy.fft import dct
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import StandardScaler
from support import crossval, feature_corpus, fit, pooled, regressor_config, smooth_noise

import framescore
from emotion.context import context_basis, stack_context
from emotion.regression import data, readout
from emotion.regression import inputs as regression_inputs
from emotion.regression import model as regression_model
from emotion.regression import predictor as regression_predictor
from emotion.regression.equations import NormalEquations
from framescore.commands.main import run
from framescore.predictors.checkpoint import load_model
from framescore.specs import digest


def stacked(features, frames, step=1, coefficients=None):
    """Context the plain way, with SciPy's DCT."""
    offsets = [o for o in range(-(frames // 2), frames - frames // 2) if o % step == 0]
    windows = features[(np.arange(len(features))[:, None] + offsets).clip(0, len(features) - 1)]
    windows = windows.transpose(0, 2, 1)
    if coefficients:
        windows = dct(windows * np.hamming(len(offsets)))[..., :coefficients] / np.sqrt(
            2 * len(offsets)
        )
    return windows.reshape(len(features), -1)


SHAPES = [(1, 1, None), (3, 1, None), (9, 1, None), (30, 2, 3), (41, 1, 7), (45, 4, 6)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("unlabelled", [0, 0.2, 0.8])
def test_the_closed_form_equals_scikit_learn_on_the_stacked_matrix(shape, unlabelled, monkeypatch):
    rng, basis = np.random.default_rng(0), context_basis(*shape)
    equations, inputs, targets = NormalEquations(basis, 4, 2), [], []
    for frames in (700, 12, 333):  # one is shorter than the context
        features, wanted = rng.normal(1, 1, (frames, 4)), rng.normal(3, 1, (frames, 2))
        wanted[rng.random(frames) < unlabelled] = np.nan
        equations.add(torch.tensor(features), torch.tensor(wanted))
        inputs.append(stacked(features, *shape)[np.isfinite(wanted[:, 0])])
        targets.append(wanted[np.isfinite(wanted[:, 0])])
    np.testing.assert_allclose(
        stack_context(torch.tensor(features), basis), stacked(features, *shape), atol=1e-9
    )
    inputs, targets = np.vstack(inputs), np.vstack(targets)
    oracle = Ridge(0.1 * len(inputs) * inputs.var(axis=0).mean()).fit(inputs, targets)
    monkeypatch.setattr(readout, "_MIN_BLOCK_FRAMES", 16)
    ours = readout.linear_response(torch.tensor(features), basis, *equations.finish().solve(0.1))
    np.testing.assert_allclose(ours, oracle.predict(stacked(features, *shape)), atol=1e-8)


def rated(rng, frames, _person, delay=0):
    felt = smooth_noise(rng, frames, 2, sigma=5)
    late = np.roll(felt, delay, axis=0)
    mixed = felt @ np.arange(12).reshape(2, 6) ** 0.5 + 0.3 * smooth_noise(rng, frames, 6, 2)
    return {
        "features": 5 + mixed,
        "arousal": late[:, 0],
        "valence": 4 + 2 * late[:, 1],
        "arousal_raters": late[:, :1] + 0.3 * smooth_noise(rng, frames, 3),
    }


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return feature_corpus(tmp_path_factory.mktemp("rated"), rated)


def scores_of(corpus, folder, **settings):
    folder.mkdir()
    config = regressor_config(folder / "c.yaml", **settings)
    model = fit(config, corpus, folder, "--data.validation_share=0")
    run(["score", str(model), str(corpus.parent / "features_0.csv"), f"--out={folder}"])
    return pd.read_csv(folder / "features_0.csv")


def test_the_papers_recipe_equals_one_built_from_scikit_learn(corpus, tmp_path):
    ours = scores_of(
        corpus,
        tmp_path / "run",
        pca=3,
        context_seconds=2.1,
        dct_coefficients=5,
        raters={"arousal": {1: 1, "C2": 3}},
        median_seconds=0.7,
    )

    def read(role):
        return [pd.read_csv(corpus.parent / f"{role}_{n}.csv").to_numpy()[:, 1:] for n in range(6)]

    scaler = StandardScaler().fit(np.vstack(read("features")))
    pca = PCA(3).fit(scaler.transform(np.vstack(read("features"))))
    inputs = [stacked(pca.transform(scaler.transform(x)), 21, 1, 5) for x in read("features")]
    oracle = LinearRegression().fit(np.vstack(inputs), np.vstack(read("arousal_raters"))[:, [0, 2]])
    average = pd.Series(oracle.predict(inputs[0]) @ [0.25, 0.75])
    np.testing.assert_allclose(ours.arousal, average.rolling(7, 1, center=True).median(), atol=1e-4)


def test_linear_multi_task_equals_single_task(corpus, tmp_path):
    settings = {
        "context_seconds": [0.5, 2],
        "dct_coefficients": 4,
        "ridge": [0.001, 1],
        "rescale": True,
    }
    both = scores_of(corpus, tmp_path / "both", dimensions=["arousal", "valence"], **settings)
    alone = scores_of(corpus, tmp_path / "alone", dimensions=["valence"], **settings)
    np.testing.assert_allclose(both.valence, alone.valence, atol=1e-8)
    assert (alone.valence.mean(), alone.valence.std()) == pytest.approx((4, 2), abs=0.4)


@pytest.mark.parametrize("delay", [0, 20])
def test_the_raters_delay_is_learned(tmp_path, delay):
    corpus = feature_corpus(tmp_path, lambda *args: rated(*args, delay=delay))
    config = regressor_config(tmp_path / "c.yaml", delay_seconds="learn")
    assert pooled(crossval(config, corpus, tmp_path / "out", "--folds=2"), "arousal") > 0.9
    assert load_model(tmp_path / "out/folds/0/model.ckpt").stages["arousal"].delay_frames == delay


def test_the_network_learns_what_no_line_can(tmp_path):
    def bent(rng, frames, person):
        features = smooth_noise(rng, frames, 2, sigma=3)
        made = {"features": features, "arousal": 100 + np.abs(features[:, 0])}
        return made | ({"valence": features[:, 1]} if person else {})

    corpus = feature_corpus(tmp_path, bent)
    settings = {"hidden_units": 16, "learning_rate": 0.05, "dimensions": ["arousal", "valence"]}
    config = regressor_config(tmp_path / "c.yaml", context_seconds=0.3, rescale=True, **settings)
    metrics = crossval(config, corpus, tmp_path / "out", "--folds=2", "--trainer.max_epochs=6")
    assert min(pooled(metrics, "arousal"), pooled(metrics, "valence")) > 0.9


def test_a_gate_lets_a_cue_change_its_meaning_along_the_main_axis(tmp_path):
    def reversed_when_subdued(rng, frames, _person):
        effort, cue = smooth_noise(rng, frames, 2, sigma=2).T
        features = np.stack([effort, effort, effort, cue], axis=1)
        return {"features": features, "arousal": cue * np.tanh(effort)}

    corpus = feature_corpus(tmp_path, reversed_when_subdued)
    truth = pd.read_csv(tmp_path / "arousal_0.csv").c0
    assert scores_of(corpus, tmp_path / "gated", gated=True).arousal.corr(truth) > 0.98
    assert abs(scores_of(corpus, tmp_path / "plain").arousal.corr(truth)) < 0.3


def test_saturation_fits_ratings_that_have_bounds(tmp_path):
    def bounded(rng, frames, _person):
        felt = smooth_noise(rng, frames, sigma=2)
        felt -= felt.mean()
        return {"features": felt, "arousal": np.tanh(felt / 2)}

    scores = scores_of(
        feature_corpus(tmp_path, bounded), tmp_path / "run", rescale=True, saturate=True
    )
    np.testing.assert_allclose(
        scores.arousal, pd.read_csv(tmp_path / "arousal_0.csv").c0, atol=1e-3
    )


def test_gaps_are_masked_in_training_and_in_the_scores(tmp_path):
    def holed(rng, frames, _person):
        features = 50 + smooth_noise(rng, frames)
        arousal = features[:, 0] - 50
        features[200:300], arousal[200:300] = np.nan, 99
        return {"features": features, "arousal": arousal}

    corpus = feature_corpus(tmp_path, holed)
    scores = scores_of(corpus, tmp_path / "run", context_seconds=1.1, rescale=True).arousal
    truth = pd.read_csv(tmp_path / "features_0.csv").c0 - 50
    np.testing.assert_allclose(scores, truth, atol=1e-3)


def test_speech_only_learns_from_speech_alone(tmp_path):
    import soundfile

    def contrary(rng, frames, _person):
        features = smooth_noise(rng, frames, sigma=2)
        return {
            "features": features,
            "arousal": features * np.where(np.arange(frames) < 80, 1, -1)[:, None],
        }

    corpus = feature_corpus(tmp_path, contrary, people=2, seconds=20)
    times = np.arange(160_000) / 8000
    voice = 0.3 * np.sign(np.sin(2 * np.pi * 120 * times)) * (times < 7.5)
    soundfile.write(
        tmp_path / "a.wav", voice + np.random.default_rng(0).normal(0, 1e-4, 160_000), 8000
    )
    pd.read_csv(corpus).assign(audio="a.wav").to_csv(corpus, index=False)
    scores = scores_of(corpus, tmp_path / "run", speech_only=True).arousal
    np.testing.assert_allclose(scores, pd.read_csv(tmp_path / "features_0.csv").c0, atol=0.01)


def test_with_normalised_recordings_a_wide_range_does_not_outweigh_the_others(tmp_path):
    def one_eccentric(rng, frames, person):
        features = smooth_noise(rng, frames, 2, sigma=1)
        ratings = {4: 3 + 1e-3 * features[:, 1], 5: 8 * features[:, 1]}
        return {"features": features, "arousal": ratings.get(person, features[:, 0])}

    corpus = feature_corpus(tmp_path, one_eccentric)
    scores = scores_of(corpus, tmp_path / "run", normalise_recordings=True, rescale=True).arousal
    # Plain least squares would weigh the cues 4 to 8, which correlates at 0.45.
    assert scores.corr(pd.read_csv(tmp_path / "arousal_0.csv").c0) > 0.9


def test_mixed_precision_changes_no_score(corpus, tmp_path):
    config = regressor_config(tmp_path / "c.yaml", pca=3)
    full, mixed = (
        crossval(
            config, corpus, tmp_path / precision, "--folds=2", f"--trainer.precision={precision}"
        )
        for precision in ("32-true", "bf16-mixed")
    )
    assert mixed == full


def test_trees_get_a_share_only_where_they_help(tmp_path):
    def bent_and_late(rng, frames, _person):
        features = smooth_noise(rng, frames, 2, sigma=2)
        late = np.roll(features, 10, axis=0)
        return {"features": features, "arousal": np.abs(late[:, 0]), "valence": late[:, 1]}

    settings = {"dimensions": ["arousal", "valence"], "delay_seconds": 1, "rescale": True}
    config = regressor_config(tmp_path / "c.yaml", trees=20, **settings)
    metrics = crossval(
        config, feature_corpus(tmp_path, bent_and_late), tmp_path / "out", "--folds=2"
    )
    assert pooled(metrics, "arousal") > 0.9 and pooled(metrics, "valence") > 0.98
    blends = load_model(tmp_path / "out/folds/0/model.ckpt").trees
    assert (blends["arousal"].share, blends["valence"].share) == (0.75, 0)


@pytest.fixture(scope="module")
def with_trees(tmp_path_factory):
    """A config that uses every step, a corpus with gaps, and the model of the two."""

    def bent_with_gaps(rng, frames, _person):
        features = smooth_noise(rng, frames, 3, sigma=2)
        late = np.roll(features, 6, axis=0)
        features[:5] = features[95:180] = features[300] = np.nan
        return {"features": features, "arousal": np.abs(late[:, 1]) + late[:, 0]}

    folder = tmp_path_factory.mktemp("trees")
    settings = {"gated": True, "context_seconds": [0.6, 1], "dct_coefficients": 3, "trees": 10}
    config = regressor_config(folder / "c.yaml", delay_seconds=[0, 0.6], rescale=True, **settings)
    corpus = feature_corpus(folder, bent_with_gaps, people=3)
    model = load_model(fit(config, corpus, folder, "--data.validation_share=0"))
    assert model.trees["arousal"].share and model.stages["arousal"].delay_frames == 6
    return config, corpus, model


def test_features_read_anew_for_each_pass_give_the_same_model(with_trees, tmp_path, monkeypatch):
    config, corpus, model = with_trees
    held, solve = [], regression_model.solve_linear

    def watched(predictor, recordings, search):
        held.extend(recording.kept is not None for recording in recordings)
        return solve(predictor, recordings, search)

    monkeypatch.setattr(regression_model, "solve_linear", watched)
    monkeypatch.setattr(data, "_KEPT_BYTES", 600 * 9 * 4)  # one recording's
    again = load_model(fit(config, corpus, tmp_path, "--data.validation_share=0"))
    assert held == [True, False, False]
    assert digest(again.state_dict()) == digest(model.state_dict())


def test_chunks_score_as_one_piece_does(with_trees, monkeypatch):
    _, corpus, model = with_trees
    whole = framescore.score(model, features=corpus.parent / "features_0.csv")
    lengths, respond = [], model.respond
    monkeypatch.setattr(model, "respond", lambda f: lengths.append(len(f[0])) or respond(f))
    monkeypatch.setattr(regression_inputs, "_CHUNK_VALUES", 1)
    monkeypatch.setattr(regression_inputs, "_LEAST_CHUNK_FRAMES", 1)
    monkeypatch.setattr(regression_predictor, "_MARGINS_A_CHUNK", 1)
    chunked = framescore.score(model, features=corpus.parent / "features_0.csv")
    assert max(lengths) < 40
    np.testing.assert_allclose(chunked, whole, atol=1e-5)
