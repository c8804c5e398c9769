"""The manual's runnable examples, in order, on a small version of the demo's corpora."""

import re
import shlex

import pytest
from support import ROOT

import emotion.demo.corpus
import speechdet.demo.corpus
from framescore.commands.main import run
from framescore.experiments.presets import preset_names

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = ["training.md", "acceleration.md", "regression.md", "extending.md"]


def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    corpora = tmp_path / "demo" / "simulated"
    speechdet.demo.corpus.simulate(corpora / "speechdet", 3, seconds=20, with_video=False)
    emotion.demo.corpus.simulate(corpora / "emotion", 6, seconds=20, modalities=["eda"])
    for page in RUNNABLE:
        text = (ROOT / "docs" / page).read_text()
        for language, code in re.findall(r"```(bash|python)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(code, {"__name__": __name__})
                continue
            for line in code.splitlines():
                if "FOLDER" not in line:
                    run(shlex.split(re.sub("^(framescore|python train.py) ", "", line)))
    assert "person01.csv: 100.0% scored" in capsys.readouterr().out
    assert (tmp_path / "results/eda/report.html").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_presets_exist(page):
    text = page.read_text()
    for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text):
        assert (page.parent / target).exists(), target
    named = re.findall(r"--config (?:configs/)?((?:speechdet|emotion)/[\w/]+)", text)
    assert set(named) <= set(preset_names())


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])
