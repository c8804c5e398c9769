"""Every shipped config, on tiny simulated corpora in real file formats."""

import json
import shutil
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from support import QUIET, SMALL_EXTRACTOR, SMALL_MIXTURE, SMALLER, edited, fit, read_metrics

from emotion.acoustic.pretrained import PretrainedEncoder
from framescore.commands.main import run
from framescore.errors import InputError
from framescore.training.experiment import as_arguments
from framescore.training.presets import preset_names

encode = PretrainedEncoder.frames
PAPER_PRESETS = [name for name in preset_names() if "/paper/" in name]
DEFAULT_PRESETS = [name for name in preset_names() if name not in PAPER_PRESETS]


def tiny_encoder(folder):
    transformers = pytest.importorskip("transformers", reason="the transformers extra is absent")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.Wav2Vec2Config(conv_dim=[8] * 7, **sizes)
    transformers.Wav2Vec2Model(config).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("preset", DEFAULT_PRESETS)
def test_a_default_config_trains_and_its_checkpoint_scores_raw_files(preset, corpora, tmp_path):
    options = dict(SMALLER.get(preset, {}))
    if preset == "emotion/audio_encoder":
        options["model.source.name"] = tiny_encoder(tmp_path / "encoder")
    manifest = corpora["phones" if preset == "emotion/bottleneck" else preset.partition("/")[0]]
    args = as_arguments(options)
    model = shutil.move(fit(preset, manifest, tmp_path / "runs", *args), tmp_path)
    shutil.rmtree(tmp_path / "runs")
    one = edited(manifest, tmp_path / "one.csv", lambda rows: rows[:1].assign(id="a"))
    if preset in ("emotion/bottleneck", "emotion/distilled"):
        run(
            [
                "extract",
                "bottleneck",
                f"--extractor={model}",
                f"--manifest={one}",
                f"--out={tmp_path}",
            ]
        )
        assert np.isfinite(np.load(tmp_path / "a.npy")).all()
        return
    with mock.patch.object(PretrainedEncoder, "frames", autospec=True, side_effect=encode) as calls:
        run(["score", model, f"--manifest={one}", f"--out={tmp_path}", "--device=cpu:0"])
    assert [call.args[2] for call in calls.mock_calls] == ["cpu:0"] * ("encoder" in preset)
    scores = pd.read_csv(tmp_path / "a.csv", index_col="time")
    assert list(scores) == (["speaking"] if "speechdet" in preset else ["arousal", "valence"])
    assert scores.index[0] <= 0.5 and 13.4 < scores.index[-1] < 14.1
    assert scores.notna().all(axis=1).mean() > 0.85  # the face is lost for a tenth of the time


def run_paper(task, manifest, out, options, *args):
    common = [f"--data.manifest={manifest}", f"--out={out}", f"--options={json.dumps(options)}"]
    run(["paper", task, *common, *QUIET, *args])
    return json.loads((out / "paper.json").read_text())


@pytest.mark.parametrize("task", ["speechdet", "emotion"])
def test_a_paper_runs_every_one_of_its_configs(task, corpora, tmp_path):
    def last_group_validates(rows):
        groups = rows.get("group", rows.subject)
        return rows.assign(split=np.where(groups == groups.iloc[-1], "val", "train"))

    manifest = edited(corpora[task], tmp_path / "m.csv", last_group_validates)
    options = {"accel": {"trainer.max_epochs": 1}, "video": SMALL_MIXTURE}
    args = []
    if task == "emotion":
        options, args = (
            {"extractor": SMALL_EXTRACTOR},
            [f"--phones={corpora['phones']}", "--no_sweeps"],
        )
    systems = run_paper(task, manifest, tmp_path / "out", options, *args)["systems"]
    assert sorted(s["config"] for s in systems) == [p for p in PAPER_PRESETS if p.startswith(task)]
    for system in systems:
        metrics = read_metrics(tmp_path / "out" / system["folder"])
        assert set(metrics) == set(system["published"])
        assert all(m["groups"] == 1 and m["coverage"] > 0.85 for m in metrics.values())
    assert systems[-1]["title"] in (tmp_path / "out/report.html").read_text()


def test_a_system_without_its_input_is_skipped_by_name(skin, tmp_path, capsys):
    systems = run_paper("emotion", skin, tmp_path / "out", {}, "--folds=2")["systems"]
    assert [s["name"] for s in systems if not s["skipped"]] == ["eda_arousal", "eda_valence"]
    assert (
        "Skipping fusion_arousal: it needs audio_arousal, bottleneck_arousal"
        in capsys.readouterr().out
    )
    with pytest.raises(InputError, match="none of this paper's systems"):
        run_paper("speechdet", skin, tmp_path / "other", {})


def test_paper_configs_read_supplied_features_and_keep_them_apart_from_ours(corpora, tmp_path):
    supplied = edited(
        corpora["emotion"], tmp_path / "m.csv", lambda r: r.assign(features_eda=r.features)
    )
    model = fit("emotion/paper/eda_arousal", supplied, tmp_path)
    table, raw = (corpora["emotion"].parent / name for name in ("person01.csv", "person01/eda.csv"))
    run(["score", str(model), str(table), f"--out={tmp_path}"])
    assert pd.read_csv(tmp_path / "person01.csv").arousal.notna().all()
    with pytest.raises(InputError, match=r"the model takes 2 \(a, b\)"):
        run(["score", str(model), f"eda={raw}", f"--out={tmp_path}"])
