"""Packages that are not ours, met through their entry points."""

import sys
from importlib import import_module, invalidate_caches

import numpy as np
import pandas as pd
import pytest
from support import feature_corpus, fit, smooth_noise

from framescore import InputError, Source, registry
from framescore.commands.main import run
from framescore.recordings.manifest import read_manifest
from framescore.recordings.source import declare_source_roles
from framescore.specs import class_path, find_class, public_name

PLUGIN = """
from framescore import Plugin, Role

PLUGIN = Plugin(__name__, exports=["pulse_source:Pulse"], roles={"ppg": Role()})
"""
SOURCE = """
from dataclasses import dataclass

import numpy as np

from framescore import Source, Stream
from framescore.tables.signals import read_signal


@dataclass(frozen=True)
class Pulse(Source):
    roles = ("ppg",)

    def read(self, recording):
        file = recording.files["ppg"]
        yield Stream(np.load(file.path), 10) if file.path.suffix == ".npy" else read_signal(file)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Write modules into a folder on the path, with a distribution for their entry points."""
    site = tmp_path / "site"
    (info := site / "pulse-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: pulse\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(registry, "_source_roles", {})

    def forget():
        for path in site.glob("*.py"):
            sys.modules.pop(path.stem, None)
        invalidate_caches()
        registry.plugins.cache_clear()
        registry._plugin_role.cache_clear()

    def installed(*plugins, **modules):
        for name, text in modules.items():
            (site / f"{name}.py").write_text(text)
        lines = "".join(f"{name} = {name}:PLUGIN\n" for name in plugins)
        (info / "entry_points.txt").write_text(f"[framescore]\n{lines}")
        forget()

    yield installed
    forget()


@pytest.fixture
def pulses(tmp_path):
    def make(rng, frames, _person):
        signal = smooth_noise(rng, frames)
        return {"ppg": signal, "arousal": signal / 4}

    return feature_corpus(tmp_path / "data", make)


def fit_pulse(manifest, root, source):
    options = [f"--model.source={source}", "--model.dimensions=[arousal]"]
    config = root / "config.yaml"
    config.write_text("model: {class_path: emotion.ContextRegressor}")
    return fit(config, manifest, root, *options, "--data.tables={ppg: {time_unit: s}}")


def test_an_installed_role_is_a_column_and_imports_no_source(install, pulses, capsys):
    assert "ppg" not in read_manifest(pulses)[0].files
    install("pulse", pulse=PLUGIN, pulse_source=SOURCE)
    pd.read_csv(pulses).assign(ppg_key="c0", ppg_offset=1).to_csv(pulses, index=False)
    file = read_manifest(pulses)[0].files["ppg"]
    assert (file.key, file.offset) == ("c0", 1)
    run(["check", f"--data.manifest={pulses}"])
    assert capsys.readouterr().out.split()[:3] == ["ppg", "start", "s"]
    assert "pulse_source" not in sys.modules


@pytest.mark.parametrize("plugins", [["pulse"], []])
def test_a_source_with_a_role_of_its_own_fits_and_scores(plugins, install, pulses, tmp_path):
    install(*plugins, pulse=PLUGIN, pulse_source=SOURCE)
    model = fit_pulse(pulses, tmp_path, "pulse_source.Pulse")
    if plugins:
        del sys.modules["pulse_source"]  # `score` must find it by the registry alone
    run(["score", str(model), f"ppg={pulses.parent / 'ppg_0.csv'}", f"--out={tmp_path / 'out'}"])
    scores, truth = (
        pd.read_csv(p) for p in (tmp_path / "out/ppg_0.csv", pulses.parent / "arousal_0.csv")
    )
    assert np.corrcoef(np.interp(truth.time, scores.time, scores.arousal), truth.c0)[0, 1] > 0.9


def test_check_describes_a_format_that_only_its_source_reads(install, pulses, capsys):
    install(pulse_source=SOURCE)
    rows = pd.read_csv(pulses)
    for name in rows.ppg:
        np.save(pulses.parent / name, pd.read_csv(pulses.parent / name)[["c0"]].to_numpy())
    rows.assign(ppg=rows.ppg + ".npy").to_csv(pulses, index=False)
    options = ["--model=emotion.ContextRegressor", "--model.source=pulse_source.Pulse"]
    run(["check", f"--data.manifest={pulses}", *options])
    output = capsys.readouterr().out
    assert output.split()[0] == "ppg" and output.endswith("Nothing wrong was found.\n")


def test_a_name_in_a_file_imports_only_what_a_plugin_exports(install):
    install("pulse", pulse=PLUGIN, pulse_source=SOURCE, unlisted=SOURCE)
    for name in ("unlisted.Pulse", "pulse.PLUGIN", "framescore.InputError", "emotion.pitch"):
        with pytest.raises(InputError, match="`exports` of a framescore"):
            find_class(name, Source)
    assert not {"unlisted", "pulse_source"} & set(sys.modules)
    assert find_class("pulse.Pulse", Source) is sys.modules["pulse_source"].Pulse
    assert class_path(find_class("pulse_source.Pulse", Source)) == "pulse.Pulse"
    assert public_name("pulse_source.Pulse") == "pulse.Pulse"
    assert import_module("unlisted").Pulse is find_class("unlisted.Pulse", Source)


def test_a_broken_plugin_is_named_and_breaks_nothing_else(install, pulses, tmp_path, capsys):
    partly = PLUGIN.replace("roles=", "corpora={'lost': 'absent:LOST'}, roles=")
    install("crash", "wrong", "pulse", crash="1 / 0", wrong="PLUGIN = {}", pulse=partly)
    (tmp_path / "plain").mkdir()
    (tmp_path / "plain/a_eda.csv").write_text("time,eda\n0,1\n1,2\n")
    run(["import", "folder", str(tmp_path / "plain"), f"--out={tmp_path / 'm.csv'}"])
    assert [r.id for r in read_manifest(tmp_path / "m.csv")] == ["a"]
    errors = capsys.readouterr().err
    assert all(errors.count(name) == 1 for name in ("crash:PLUGIN", "wrong:PLUGIN", "absent:LOST"))
    with pytest.raises(InputError, match=r"pulse\.Pulse, which failed to load"):
        find_class("pulse.Pulse", Source)


def test_a_setting_can_name_a_role_but_not_change_a_known_one(install):
    from emotion.ratings import GoldStandard

    declare_source_roles([GoldStandard("dominance"), GoldStandard("audio")], is_label=True)
    assert registry.is_label_role("dominance") and registry.is_label_role("dominance_raters")
    assert not registry.is_label_role("audio")


def test_check_describes_a_new_label_role_as_a_curve(install, tmp_path, capsys):
    install("rated", rated=PLUGIN.replace('"ppg": Role()', '"engagement": Role(is_label=True)'))

    def make(rng, frames, person):
        return {"features": rng.random(frames), "engagement": rng.random(frames) * (person or 90)}

    run(["check", f"--data.manifest={feature_corpus(tmp_path / 'data', make)}"])
    output = capsys.readouterr().out
    assert "deviation" in output and "  - engagement of p0: " in output
