"""What `demo` does around the papers, which have tests of their own."""

import re
from pathlib import Path

import pandas as pd

from framescore.commands.main import run


def test_the_demo_shows_a_shipped_model_and_says_what_it_made(
    corpora, tmp_path, monkeypatch, capsys
):
    (tmp_path / "simulated").symlink_to(corpora["emotion"].parents[1])
    monkeypatch.setattr("framescore.commands.paper.run", lambda *_, report: None)
    monkeypatch.setattr(
        "framescore.commands.report.run", lambda _, args: Path(args[-1].split("=", 1)[1]).touch()
    )
    for _ in range(2):  # it can be repeated
        run(["demo", f"--out={tmp_path}"])
    summary = capsys.readouterr().out.rpartition("Done.")[2]
    made = list(map(Path, re.findall(r"^  (.+?)  ", summary, re.MULTILINE)))
    assert [path.suffix for path in made] == [".html", ".png", ""]
    assert all(path.exists() for path in made) and "simulated" in summary.splitlines()[0]
    scores = pd.read_csv(made[1].with_suffix(".csv"))
    assert scores.arousal.notna().mean() > 0.8 and scores.arousal.std() > 0.01
