import shutil

import pandas as pd
import pytest
from support import QUIET, ROOT

import framescore
from framescore import registry
from framescore.commands.main import run
from framescore.errors import InputError
from framescore.registry import Plugin, ShippedModel
from framescore.shipped import checkpoint_file

RELEASED = ROOT / "tests/released/0.2.0/accel.ckpt"


@pytest.fixture(autouse=True)
def badge_model(monkeypatch):
    plugin = Plugin("badges", models={"badge-speaking": ShippedModel(RELEASED, "who speaks")})
    plugins = [*registry.plugins(), plugin]
    monkeypatch.setattr(registry, "plugins", lambda: plugins)


def test_a_name_stands_for_its_checkpoint(badges, tmp_path):
    file = badges.parent / pd.read_csv(badges).accel[0]
    expected = framescore.score(RELEASED, accel=file)
    pd.testing.assert_frame_equal(framescore.score("badge-speaking", accel=file), expected)
    run(["score", "badge-speaking", str(file), f"--out={tmp_path}"])
    options = [f"--data.manifest={badges}", f"--trainer.default_root_dir={tmp_path}", *QUIET]
    run(["predict", "--ckpt_path=badge-speaking", *options])
    predicted = next(tmp_path.rglob(f"scores/{pd.read_csv(badges).id[0]}.csv"))
    for written in (tmp_path / f"{file.stem}.csv", predicted):
        pd.testing.assert_frame_equal(pd.read_csv(written), expected, atol=1e-3, check_dtype=False)


def test_a_file_comes_before_a_name_and_a_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "badge-speaking").mkdir()
    assert checkpoint_file("badge-speaking") == RELEASED
    (tmp_path / "badge-speaking").rmdir()
    shutil.copy(RELEASED, "badge-speaking")
    assert checkpoint_file("badge-speaking").resolve() == tmp_path / "badge-speaking"


def test_models_lists_every_name(capsys):
    run(["models"])
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines] == list(registry.entries("models"))
    assert lines[-1].endswith("MB  who speaks")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "Expected `score MODEL"),
        (["call.wav", "--out=scores"], "Expected `score MODEL"),
        (["badge_speking", "call.wav", "--out=scores"], "Did you mean badge-speaking"),
        ([str(ROOT / "README.md"), "call.wav", "--out=scores"], "not a whole framescore"),
    ],
)
def test_score_with_no_model_says_what_there_is(args, message):
    with pytest.raises(InputError, match=f"{message}.* badge-speaking, which `framescore models`"):
        run(["score", *args])
