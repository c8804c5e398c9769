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
from simulated_faces import BLUE, RED, film
from support import ROOT, SMALLER, edited

from framescore.commands.main import run
from framescore.registry import entries
from framescore.training.experiment import as_arguments
from framescore.training.presets import preset_names
from tests.emotion.test_rating_corpora import avec2016

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOT_OURS = ("make ", "pip ", "tensorboard ", "python -m benchmarks")


def examples(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL)


def lay_out(page, corpora):
    """Put what the page's examples read into the working folder."""
    speech, rated = corpora["speechdet"], corpora["emotion"]
    manifests = {"rated.csv": rated, "phones.csv": corpora["phones"], "study/manifest.csv": speech}
    manifests["manifest.csv"] = speech
    Path("study").mkdir()
    for name, manifest in manifests.items():
        edited(manifest, Path(name), lambda rows: rows)
    badge, video = speech.parent / "accel/person01.csv", speech.parent / "video/person01.mp4"
    person = rated.parent / "person01"
    links = {"new_badge.csv": badge, "badge.csv": badge, "person.mp4": video, "crowd.mp4": video}
    links |= {"talk.mp4": person / "video.mp4", "talk.csv": person / "landmarks.csv"}
    links |= dict.fromkeys(("call.wav", "ann.wav"), person / "audio.wav")
    links |= {"bob.wav": rated.parent / "person02/audio.wav", "demo/simulated": speech.parents[1]}
    links["calls/march/first.wav"] = person / "audio.wav"
    Path("demo").mkdir()
    Path("calls/march").mkdir(parents=True)
    for name, target in links.items():
        Path(name).symlink_to(target)
    for name in ("call.mp3", "interview.flac"):
        soundfile.write(name, *soundfile.read("call.wav"))
    turns = [f"SPEAKER call 1 {start} 7 <NA> <NA> {name}" for start, name in ((0, "a"), (7, "b"))]
    Path("call.rttm").write_text("\n".join(turns))
    clips = pd.read_csv("rated.csv")[["audio", "subject"]].set_axis(["file", "speaker"], axis=1)
    clips.assign(arousal=[-0.5, 0.5, 0, 0.7], valence=[0.4, -0.4, 0.2, 0]).to_csv(
        "clips.csv", index=False
    )
    boxes = [f"{frame},{n},{30 * n},0,40,90" for frame in range(1, 281) for n in (1, 2)]
    Path("boxes.txt").write_text("\n".join(boxes))
    if page.name == "corpora.md":
        avec2016(Path("avec2016"))
    if "meeting.mp4" in page.read_text():
        film(Path("meeting.mp4"), lambda n: [(RED, 80, 90, 60, n % 2), (BLUE, 240, 90, 60)], 50)


def run_line(line):
    words = shlex.split(re.sub("^(framescore|python train.py) ", "", line), comments=True)
    if {"--print_config", "--model.help"} & set(words):
        with pytest.raises(SystemExit, match=r"^0$"):
            run(words)
        return
    if "--start_from" in words:
        words.append("--trainer.max_epochs=1")
    elif words[0] in ("fit", "crossval"):
        preset = words[words.index("--config") + 1].removeprefix("configs/").removesuffix(".yaml")
        words += as_arguments(SMALLER.get(preset, {}))
    run(words)
    if words[0] == "fit":  # the examples that follow call its result model.ckpt
        shutil.copy(max(Path("runs").glob("*/version_*/model.ckpt")), "model.ckpt")


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, corpora, disc_detector, tmp_path, monkeypatch):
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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_and_presets_exist(page):
    text = page.read_text()
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
    named = re.findall(r"--config (?:configs/)?((?:speechdet|emotion)/[\w/]+)", text)
    assert set(named) <= set(preset_names())


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])


def test_the_manual_names_every_default_preset_and_shipped_model():
    text = "".join(page.read_text() for page in PAGES)
    names = [name for name in preset_names() if "/paper/" not in name] + list(entries("models"))
    assert [name for name in names if f"`{name}`" not in text] == []
