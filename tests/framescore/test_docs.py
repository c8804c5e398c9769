"""The manual's examples, on tiny simulated files under the names that it uses.

Blocks marked `sh` or `python` are run. Those marked `text` need a cluster, a download or real data.
"""

import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from support import ROOT, SMALLER, crossval, edited

from framescore.commands.main import run
from framescore.training.experiment import as_arguments
from framescore.training.presets import preset_names
from tests.emotion.test_rating_corpora import avec2016

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EMOTION_PAGES = ("acoustic.md", "ecg-and-face.md")
NOT_OURS = ("make ", "pip ", "tensorboard ", "python -m benchmarks")


def examples(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL)


def lay_out(page, corpora):
    """Put what the page's examples read into the working folder."""
    speech, rated = corpora["speechdet"], corpora["emotion"]
    manifests = {"rated.csv": rated, "phones.csv": corpora["phones"], "study/manifest.csv": speech}
    manifests["manifest.csv"] = rated if page.name in EMOTION_PAGES else speech
    Path("study").mkdir()
    for name, manifest in manifests.items():
        edited(manifest, Path(name), lambda rows: rows)
    badge, video = speech.parent / "accel/person01.csv", speech.parent / "video/person01.mp4"
    person = rated.parent / "person01"
    links = {"new_badge.csv": badge, "badge.csv": badge, "person.mp4": video, "crowd.mp4": video}
    links |= {"talk.mp4": person / "video.mp4", "talk.csv": person / "landmarks.csv"}
    links |= dict.fromkeys(("call.wav", "speech.wav"), person / "audio.wav")
    links |= {"examples": ROOT / "examples", "demo/simulated": speech.parents[1]}
    Path("demo").mkdir()
    for name, target in links.items():
        Path(name).symlink_to(target)
    soundfile.write("interview.flac", *soundfile.read("call.wav"))
    boxes = [f"{frame},{n},{30 * n},0,40,90" for frame in range(1, 281) for n in (1, 2)]
    Path("boxes.txt").write_text("\n".join(boxes))
    if page.name == "corpora.md":
        avec2016(Path("avec2016"))
    if page.name == "report.md":
        crossval("speechdet/accel", speech, Path("runs/accel"), "--trainer.max_epochs=1")
        for name in ("video", "fusion", "paper", "mine"):
            shutil.copytree("runs/accel", f"runs/{name}")


def run_line(line):
    words = shlex.split(re.sub("^(framescore|python train.py) ", "", line), comments=True)
    if words[0] in ("fit", "crossval"):
        preset = words[words.index("--config") + 1].removeprefix("configs/").removesuffix(".yaml")
        words += as_arguments(SMALLER.get(preset, {}))
    run(words)
    if words[0] == "fit":  # the examples that follow call its result model.ckpt
        shutil.copy(max(Path("runs").glob("*/version_*/model.ckpt")), "model.ckpt")


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, corpora, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lay_out(page, corpora)
    random = np.random.default_rng(0)
    given = {"frames": random.integers(256, size=(20, 40, 40), dtype=np.uint8)}
    given |= {"descriptors": torch.rand(600, 426), "offsets": torch.tensor([0, 100, 600])}
    for language, code in examples(page):
        if language == "python":
            exec(code, {"__name__": __name__, **given})
            continue
        for line in code.replace("\\\n", " ").splitlines():
            lacks_extra = "EGeMAPS" in line and not find_spec("opensmile")
            if not (line.startswith(NOT_OURS) or lacks_extra):
                run_line(line)
    written = list(Path("scores").glob("*.csv"))
    assert bool(written) == any("--out scores" in code for _, code in examples(page))
    assert all(pd.read_csv(path).notna().all(axis=1).mean() > 0.8 for path in written)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_presets_exist(page):
    text = page.read_text()
    for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text):
        assert (page.parent / target).exists(), target
    named = re.findall(r"--config (?:configs/)?((?:speechdet|emotion)/[\w/]+)", text)
    assert set(named) <= set(preset_names())


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])
