import json
import re
import subprocess
import sys
from collections import Counter
from fractions import Fraction
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.stats
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

from framescore.commands.main import run
from framescore.errors import InputError
from framescore.evaluation.metrics import Outcome, summarise
from framescore.recordings.recording import Recording
from framescore.report import figures
from framescore.report.charts import SIDE, Axis
from framescore.report.comparison import SystemResult, difference
from framescore.report.sections import read_sections
from framescore.stream import Stream
from framescore.training.results import write_json, write_results


def simulate(noise, seed=0, people=8, frames=200, column="speaking"):
    """(score, label) frames for each person. Only the scores depend on the seed."""
    truth = np.random.default_rng(99).normal(size=(people, frames + 20))
    truth = np.array([np.convolve(row, np.hanning(21) / 3, "valid") for row in truth])
    scores = truth + noise * np.random.default_rng(seed).normal(size=truth.shape)
    if column == "speaking":
        scores, truth = 1 / (1 + np.exp(-2 * scores)), truth > 0
    return {f"P{i}": np.c_[scores[i], truth[i]] for i in range(people)}


def write_run(folder, people, column="speaking", labels="v1", start=0, raters=None, rate=1):
    """A run folder, written by the real writer."""
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text("model:\n  note: <b>bold</b>\n")
    (folder / "labels.csv").write_text(labels)
    outcomes = [
        Outcome(
            Recording(id=f"take{number}", subject=name, group=name, files={}),
            None,
            {column: Stream(frames, Fraction(rate), Fraction(start), ("score", "label"))},
        )
        for number, (name, frames) in enumerate(people.items())
    ]
    file = SimpleNamespace(role="labels", path=folder / "labels.csv")
    facts = {"rater_agreement": {column: raters}} if raters else {}
    model = SimpleNamespace(
        target=SimpleNamespace(names=(column,), describe_labels=lambda *_: facts),
        every_source=lambda: [SimpleNamespace(files=lambda _: [file])],
    )
    metrics = summarise(outcomes, "auc" if column == "speaking" else "ccc")
    write_results(folder, model, outcomes, metrics, "5-fold cross-validation over groups", None)
    return folder


def write_sweep(folder, values, column="arousal"):
    points = []
    for number, value in enumerate(values):
        point = write_run(folder / str(number), simulate(1 + number, column=column), column)
        metrics = json.loads((point / "metrics.json").read_text())
        points.append({"value": value, "folder": str(number), "metrics": metrics})
    write_json(folder / "sweep.json", {"setting": "model.context_seconds", "points": points})
    return folder


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.rows, self.text = Counter(), set(), [[]], ""
        self.feed(path.read_text(encoding="utf-8"))
        self.rows = [[" ".join(cell.split()) for cell in row] for row in self.rows]

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes.update(attributes)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, data):
        self.text += data
        if self.rows[-1]:
            self.rows[-1][-1] += data

    def row(self, name):
        return next(row for row in self.rows if row[:1] == [name])


def report(*folders):
    run(["report", *map(str, folders)])
    return Page(folders[0] / "report.html")


def compare(first, second, column="speaking"):
    runs = [run for section in read_sections([first, second]) for run in section.runs]
    return difference(*(SystemResult(run, column) for run in runs))


def auc(frames):
    frames = np.concatenate(list(frames))
    return roc_auc_score(frames[:, 1], frames[:, 0])


def test_a_run_shows_its_metric_coverage_subjects_and_config(tmp_path, capsys):
    people = simulate(1)
    people["P1"][:100, 0] = np.nan
    page = report(write_run(tmp_path / "accel", people))
    assert str(tmp_path / "accel" / "report.html") in capsys.readouterr().out
    scored = {name: frames[np.isfinite(frames[:, 0])] for name, frames in people.items()}
    assert page.row("accel")[1].startswith(f"{auc(scored.values()):.3f} [")
    assert page.row("accel")[3] == "93.8%"
    assert page.row("P1") == ["P1", f"{auc([scored['P1']]):.3f} 50.0%"]
    assert "note: <b>bold</b>" in page.text
    assert "imulated" not in page.text and "perceive" not in page.text


def test_a_paper_shows_published_skipped_simulated_sweeps_and_raters(tmp_path):
    raters = {"FM1": 0.41, "FF2": -0.05}
    write_run(tmp_path / "systems/audio", simulate(1, column="arousal"), "arousal", raters=raters)
    write_sweep(tmp_path / "sweeps/context", ["0.04", "8"])
    published = {"arousal": {"RECOLA test": 0.595}}
    systems = [
        {"name": name, "title": title, "folder": f"systems/{name}", "published": published}
        | {"skipped": reason}
        for name, title, reason in (("audio", "Audio", None), ("ecg", "ECG", "it needs a heart"))
    ]
    sweeps = [{"title": "Figure 2", "folder": "sweeps/context"}]
    paper = {"title": "Emotion", "citation": "A paper", "simulated": True}
    write_json(tmp_path / "paper.json", paper | {"systems": systems, "sweeps": sweeps})
    page = report(tmp_path)
    assert page.row("Audio")[-1] == "0.595" and page.row("System")[-1] == "RECOLA test"
    assert page.row("FF2")[1] == "\N{MINUS SIGN}0.050"
    point = json.loads((tmp_path / "sweeps/context/1/metrics.json").read_text())["arousal"]
    assert page.row("8")[1] == "{value:.3f} [{low:.3f}, {high:.3f}]".format(**point["pooled"])
    for words in ("on another corpus", "ECG (ecg): it needs a heart", "Simulated data", "perceive"):
        assert words in page.text
    assert "Simulated data" in report(tmp_path / "systems/audio").text


def test_markup_in_names_stays_text_and_nothing_is_fetched(tmp_path):
    names = ["<script>", "$x^$", '"><img src=x>', "{{ 7 * 7 }}", "&amp;", "</svg><!--"]
    people = dict(zip(names, simulate(1).values(), strict=False))
    folder = write_run(tmp_path / '<script a="b">', people)
    page = report(folder, write_sweep(tmp_path / "sweep", ["<script>", "null"]))
    assert all(page.row(name) for name in [*names, folder.name])
    assert not page.tags.keys() & {"script", "img", "link", "iframe"}
    assert all(value.startswith("#") for key, value in page.attributes if key in ("src", "href"))


def test_paired_difference_matches_a_plain_jackknife_on_shared_frames(tmp_path):
    good, bad = simulate(0.5, frames=60), simulate(2, seed=1, frames=60)
    good["P0"][:30, 0] = bad["P3"][:, 0] = np.nan
    late = {name: frames[5:] for name, frames in bad.items()}
    found = compare(write_run(tmp_path / "a", good), write_run(tmp_path / "b", late, start=5))

    both = [np.isfinite(good[p][:, 0] + bad[p][:, 0]) & (np.arange(60) >= 5) for p in good]
    owner = np.arange(8).repeat([mask.sum() for mask in both])
    a, b = (
        np.concatenate([f[mask] for f, mask in zip(system.values(), both, strict=True)])
        for system in (good, bad)
    )
    without = [auc([a[owner != g]]) - auc([b[owner != g]]) for g in set(owner)]
    reach = scipy.stats.t.ppf(0.975, 6) * np.linalg.norm(np.array(without) - found.estimate.value)
    assert found.estimate.value == pytest.approx(auc([a]) - auc([b]))
    interval = [found.estimate.low, found.estimate.high]
    assert interval == pytest.approx(found.estimate.value + np.array([-reach, reach]))
    assert found.coverage == len(a) / 480
    assert found.verdict == "clearly better"


@pytest.mark.parametrize("column", ["speaking", "valence"])
@pytest.mark.parametrize(
    ("people", "noise", "verdict"),
    [
        (12, 1, "no clear difference"),
        (12, 0.3, "clearly worse"),
        (4, 0.3, "too few groups to tell"),
    ],
)
def test_verdicts(tmp_path, column, people, noise, verdict):
    first = write_run(tmp_path / "a", simulate(1, 1, people, column=column), column)
    second = write_run(tmp_path / "b", simulate(noise, 2, people, column=column), column)
    assert compare(first, second, column).verdict == verdict
    shown = [row for row in report(first, second).rows if row[-1:] == [verdict]]
    assert len(shown) == 1 and shown[0][1].startswith("\N{MINUS SIGN}")
    assert noise == 1 or shown[0][0] == "a"


def test_only_runs_on_the_same_recordings_and_labels_are_compared(tmp_path):
    flipped = {name: 1 - frames for name, frames in simulate(1).items()}
    base = write_run(tmp_path / "base", simulate(1))
    others = [
        write_run(tmp_path / "fewer", simulate(1, people=7)),
        write_run(tmp_path / "relabelled", simulate(1), labels="v2"),
        write_run(tmp_path / "rated", simulate(1, column="arousal"), "arousal"),
        write_run(tmp_path / "again/base", simulate(2)),
    ]
    sections = read_sections([base, *others, base])
    assert [len(section.runs) for section in sections] == [2, 1, 1, 1]
    assert sections[0].runs[1].title == "again/base"
    # The label file is the same, but was read differently, or at other times.
    assert compare(base, write_run(tmp_path / "flipped", flipped)).estimate.value is None
    between = write_run(tmp_path / "between", simulate(1), start=Fraction(1, 2))
    assert "no frame was scored by both" in report(base, between).text


@pytest.mark.parametrize("column", ["speaking", "arousal"])
def test_runs_with_almost_nothing_in_them(tmp_path, column):
    cases = {
        "unscored": [[np.nan, 1], [np.nan, 0]],
        "unlabelled": [[0.5, np.nan]] * 2,
        "constant": [[0.5, 1]] * 2,
        "single": [[0.5, 0]],
        "empty": np.empty((0, 2)),
    }
    page = report(*(write_run(tmp_path / n, {"P": np.array(f)}, column) for n, f in cases.items()))
    assert page.row("unscored")[1:4] == ["undefined", "", "0.0%"]
    assert not re.search(r"\b(nan|None|inf)\b", page.text + str(page.attributes))


@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_roc_curve_encloses_the_auc(decimals):
    frames = np.concatenate(list(simulate(1, frames=2000).values())).round(decimals)
    false, true = figures.roc_curve(frames)
    assert len(false) < 700 and (false[0], true[0], false[-1], true[-1]) == (0, 0, 1, 1)
    assert np.trapezoid(true, false) == pytest.approx(auc([frames]), abs=1e-3)


def test_calibration_curve_matches_scikit_learn():
    frames = np.concatenate(list(simulate(1).values()))
    shares, scores = calibration_curve(frames[:, 1], frames[:, 0], n_bins=10, strategy="quantile")
    np.testing.assert_allclose(figures.calibration_curve(frames), [scores, shares])


def test_a_timeline_is_small_and_hides_no_gap():
    track = np.c_[np.arange(100_000) / 25, simulate(1, people=1, frames=100_000)["P0"]]
    track[20_000:30_000, 1] = track[70_050, 1] = track[90_000:, 2] = np.nan
    marks = dict(figures.timeline(track, "ccc").marks)

    def shaded(style):
        return np.array(re.findall(r"M(\d+) 0H(\d+)", marks[style]), float) / SIDE

    np.testing.assert_allclose(shaded("area unscored"), [[0.2, 0.3], [0.7, 0.702]])
    np.testing.assert_allclose(shaded("area unlabelled"), [[0.9, 1]])
    assert marks["line score"].count("M") == 2
    assert sum(map(len, marks.values())) < 10_000


def test_ticks_are_round_and_in_their_places():
    assert [text for _, text in Axis(0, 1).ticks()] == ["0", "0.2", "0.4", "0.6", "0.8", "1"]
    assert Axis(-0.06, 0.14).ticks() == [(5, "-0.05"), (30, "0"), (55, "0.05"), (80, "0.1")]


def test_only_an_earlier_report_is_replaced(tmp_path):
    first, second = (write_run(tmp_path / name, simulate(1)) for name in "ab")
    report(first)
    assert report(first, second).row("b")
    config = (first / "config.yaml").read_text()
    for out in (first / "config.yaml", first / "frames.parquet", second):
        with pytest.raises(InputError, match="not an earlier report"):
            run(["report", str(first), "--out", str(out)])
    assert (first / "config.yaml").read_text() == config


@pytest.mark.parametrize("contents", [None, "", "[]", "{}", '{"speaking": 1}'])
@pytest.mark.parametrize("name", ["metrics.json", "run.json", "frames.parquet"])
def test_a_missing_or_damaged_file_is_named(tmp_path, name, contents):
    folder = write_run(tmp_path / "a", simulate(1, people=2))
    (folder / name).unlink()
    if contents is not None:
        (folder / name).write_text(contents)
    with pytest.raises(InputError, match=f"{name}|no finished results"):
        report(folder)
    assert not (folder / "report.html").exists()


def test_a_wrong_folder_points_to_the_right_one(tmp_path):
    write_run(tmp_path / "accel", simulate(1))
    with pytest.raises(InputError, match=r"Try .*accel"):
        report(tmp_path)
    with pytest.raises(InputError, match="no such folder"):
        report(tmp_path / "absent")


def test_the_report_needs_no_torch(tmp_path):
    folder = write_run(tmp_path / "a", simulate(1))
    code = "import sys; from framescore.commands.main import main; main(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, "report", folder], text=True)
    assert {"jinja2", "torch", "lightning"} & set(modules.split()) == {"jinja2"}
