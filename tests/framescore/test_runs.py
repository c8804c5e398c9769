"""No run overwrites, reuses or is blocked by another's work."""

import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import (
    crossval,
    edited,
    feature_corpus,
    fit,
    lightning,
    read_metrics,
    regressor_config,
    smooth_noise,
    write_config,
)

from framescore import InputError, __version__, load_model
from framescore.commands.main import main
from framescore.training import experiment
from framescore.training.runs import RunFolder


def rated(rng, frames, _person):
    felt = smooth_noise(rng, frames, sigma=3)
    return {"features": felt + 0.3 * smooth_noise(rng, frames, 2, 1), "arousal": felt}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return feature_corpus(tmp_path_factory.mktemp("runs"), rated, seconds=10)


@pytest.fixture(scope="module")
def config(corpus):
    return regressor_config(corpus.parent / "config.yaml")


@pytest.mark.parametrize("logger", ["true", "false"])
def test_two_fits_of_one_slurm_job_keep_both_models(corpus, config, tmp_path, monkeypatch, logger):
    monkeypatch.setenv("SLURM_JOB_ID", "4242")
    one, two = (
        fit(config, corpus, tmp_path, f"--model.pca={n}", f"--trainer.logger={logger}")
        for n in (1, 2)
    )
    assert [load_model(path).pca for path in (one, two)] == [1, 2]
    assert all((path.parent / "checkpoints/last.ckpt").exists() for path in (one, two))


def test_runs_that_start_together_get_a_folder_each(tmp_path):
    with ThreadPoolExecutor(16) as pool:
        folders = list(pool.map(lambda _: RunFolder(tmp_path, "").path.name, range(64)))
    assert sorted(folders) == sorted(f"version_{n}" for n in range(64))


def test_last_and_best_take_this_configs_run_and_not_the_newest(corpus, config, tmp_path, capsys):
    own, _ = (fit(config, corpus, tmp_path, f"--model.pca={n}") for n in (1, 2))
    lightning(
        "validate", corpus, tmp_path, f"--config={config}", "--model.pca=1", "--ckpt_path=best"
    )
    assert f"Using {own}" in capsys.readouterr().out
    other = edited(corpus, tmp_path / "other.csv", lambda rows: rows[1:])
    for manifest, pca in ((corpus, 3), (other, 1)):
        with pytest.raises(InputError, match="no run there"):
            fit(config, manifest, tmp_path, f"--model.pca={pca}", "--ckpt_path=last")


def test_members_are_trained_again_after_the_code_has_changed(
    corpus, config, tmp_path, monkeypatch
):
    fusion = write_config(
        tmp_path / "f.yaml", "framescore.LateFusion", members={"a": str(config)}, folds=2
    )
    counts = []
    for code in ("old", "old", "new"):
        monkeypatch.setattr(experiment, "_package_hash", lambda _, code=code: code)
        fit(fusion, corpus, tmp_path)
        counts.append(len(list(tmp_path.glob("members/*/model.ckpt"))))
    assert counts == [3, 3, 6]


def test_a_packages_hash_follows_its_files(tmp_path, monkeypatch):
    (tmp_path / "changing").mkdir()
    (tmp_path / "changing/__init__.py").write_text("class Thing: ...")
    monkeypatch.syspath_prepend(tmp_path)
    before = experiment.code_hashes([thing := __import__("changing").Thing()])
    (tmp_path / "changing/part.py").write_text("GAIN = 2")
    experiment._package_hash.cache_clear()
    assert experiment.code_hashes([thing]) != before


def test_a_fusion_with_a_solved_head_passes_on_the_trainers_settings(corpus, tmp_path, capsys):
    members = {name: str(regressor_config(tmp_path / "n.yaml", hidden_units=2)) for name in "ab"}
    settings = {"members": members, "folds": 2, "options": {"b": {"trainer.max_epochs": 2}}}
    fusion = write_config(tmp_path / "f.yaml", "framescore.LateFusion", **settings)
    fit(fusion, corpus, tmp_path, "--trainer.max_epochs=3", "--trainer.gradient_clip_val=0.5")
    saved = [path.read_text() for path in tmp_path.glob("members/*/config.yaml")]
    assert all("gradient_clip_val: 0.5" in text for text in saved)
    assert [sum(f"max_epochs: {n}" in text for text in saved) for n in (2, 3)] == [3, 3]


def test_a_failed_crossval_does_not_block_the_corrected_command(corpus, config, tmp_path):
    with pytest.raises(InputError, match="over the limit"):
        crossval(config, corpus, tmp_path, "--folds=2", "--model.context_seconds=900")
    assert crossval(config, corpus, tmp_path, "--folds=2")["arousal"]["coverage"] == 1
    with pytest.raises(InputError, match="other settings"):
        crossval(config, corpus, tmp_path, "--folds=3")


def test_auto_never_picks_apples_mps(corpus, config, tmp_path, monkeypatch):
    from lightning.fabric.accelerators import MPSAccelerator

    monkeypatch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
    main(
        [
            "fit",
            f"--config={config}",
            f"--data.manifest={corpus}",
            f"--trainer.default_root_dir={tmp_path}",
        ]
    )
    assert load_model(next(tmp_path.rglob("model.ckpt"))).fitted


def test_the_regressor_holds_no_file_open_for_each_recording(config, tmp_path):
    corpus = feature_corpus(tmp_path, rated, people=150, seconds=2)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, hard))
    try:
        model = fit(config, corpus, tmp_path, "--model.rescale=true", "--data.validation_share=0")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert len({entry.subject for entry in load_model(model).seen}) == 150


def test_test_says_when_the_ratings_are_on_another_scale(corpus, config, tmp_path, capsys):
    model = fit(config, corpus, tmp_path)
    for gain, shift, said in ((1, 0, False), (15, 50, True)):

        def scaled(_rng, frames, person, gain=gain, shift=shift):
            made = rated(np.random.default_rng(person + 9), frames, 0)
            return made | {"arousal": made["arousal"] * gain + shift}

        other = feature_corpus(tmp_path / str(gain), scaled, people=3, seconds=10)
        assert read_metrics(lightning("test", other, tmp_path, f"--ckpt_path={model}"))
        assert ("on another scale" in capsys.readouterr().out) == said


@pytest.mark.parametrize(
    "options",
    [
        ["--config=emotion/eda", "--model.learning_rate=0.1"],
        ["--config=emotion/eda", "--optimizer=Adam"],
        ["--config=emotion/paper/geometry_valence", "--model.trees=10"],
        ["--config=emotion/fusion", "--model.context_seconds=2"],
        ["--config=speechdet/fusion", "--model.rescale=false"],
        ["--config=speechdet/accel", "--model.context_seconds=0.5"],
        ["--config=speechdet/accel", "--model.network=torch.nn.Flatten", "--model.dropout=0.4"],
    ],
)
def test_an_option_that_would_be_ignored_is_refused(options, corpus, tmp_path):
    with pytest.raises(InputError, match="has no effect"):
        lightning("fit", corpus, tmp_path, *options)


def test_help_leads_with_our_options_and_the_version_is_told(capsys):
    main(["--version"])
    with pytest.raises(SystemExit):
        main(["fit", "--help"])
    text = capsys.readouterr().out
    assert text.startswith(f"framescore {__version__}")
    assert text.index("--data.manifest") < text.index("--start_from") < text.index("--trainer.")


def test_a_link_to_a_deleted_folder_is_an_error_and_not_an_endless_search(tmp_path):
    (tmp_path / "runs").symlink_to(tmp_path / "purged")
    with pytest.raises(OSError, match="runs"):
        _ = RunFolder(tmp_path / "runs", "").path
