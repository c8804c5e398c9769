"""`score` on folders: their structure, bad files, going on after a kill, ranks and workers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch

import framescore
from emotion.audio import source
from framescore import processes
from framescore.commands import score, score_jobs
from framescore.commands.main import run
from framescore.distributed import Launch
from framescore.errors import InputError
from framescore.predictors.checkpoint import read_checkpoint
from framescore.predictors.scoring import examples_of, turns_in
from framescore.recordings.recording import Recording
from framescore.recordings.scratch import Scratch

NAMES = ["a", "2024/b", "2024/may/a", "2024/may/c.d", "2025/e"]
RATE = 8000


def voice(seed, seconds=1.5):
    """A simulated vowel whose pitch glides."""
    rng, times = np.random.default_rng(seed), np.arange(int(seconds * RATE)) / RATE
    phase = np.cumsum(rng.uniform(100, 220) * (1 + 0.1 * np.sin(7 * times))) * 2 * np.pi / RATE
    sound = sum(np.sin(k * phase) / k for k in range(1, 14)) * (1.2 + np.sin(20 * times))
    return 0.1 * sound + rng.normal(0, 1e-3, len(times))


def save(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, RATE)


def results(out):
    files = (path for path in out.rglob("*") if path.is_file() and ".scored" not in path.parts)
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in files}


def score_into(out, *args, model="voice-emotion"):
    run(["score", str(model), *map(str, args), f"--out={out}"])
    return results(out)


@pytest.fixture
def calls(tmp_path):
    for seed, name in enumerate(NAMES):
        save(tmp_path / f"calls/{name}.{'WAV' if seed % 2 else 'flac'}", voice(seed))
    return tmp_path / "calls"


@pytest.fixture
def expected(calls, tmp_path):
    return score_into(tmp_path / "expected", calls)


@pytest.fixture
def in_workers(monkeypatch):
    monkeypatch.setattr(score, "_BATCH_JOBS", 2)
    monkeypatch.setattr(processes, "cores", lambda: 4)
    monkeypatch.setattr(processes, "_are_allowed", True)
    monkeypatch.delitem(sys.modules, "cv2", raising=False)  # other tests may have used its pool


def test_a_folder_keeps_its_structure_and_each_file_scores_as_alone(calls, tmp_path, capsys):
    (calls / "notes.txt").write_text("not sound")
    (calls / "2024/._b.WAV").write_text("what macOS leaves on a memory stick")
    (calls / "2025/loop").symlink_to(calls)
    found = score_into(out := calls / "scores", calls)
    assert set(found) == {f"{name}.csv" for name in [*NAMES, "summary/segments"]}
    assert "1 .txt" in capsys.readouterr().out
    means = pd.read_csv(out / "summary/segments.csv", index_col="id")
    for name in NAMES:
        alone = framescore.score("voice-emotion", audio=next(calls.glob(f"{name}.*")))
        assert alone.arousal.notna().all()
        np.testing.assert_allclose(pd.read_csv(out / f"{name}.csv"), alone)
        assert means.arousal[name] == pytest.approx(alone.arousal.mean(), abs=1e-6)


def test_several_paths_give_what_their_parent_does(calls, expected, tmp_path):
    assert score_into(tmp_path / "out", *calls.iterdir()) == expected
    shutil.copytree(calls / "2024", tmp_path / "2024")
    with pytest.raises(InputError, match="Several folders are called 2024"):
        score_into(tmp_path / "out", calls / "2024", tmp_path / "2024")


@pytest.mark.usefixtures("in_workers")
def test_bad_files_are_named_and_the_workers_score_the_rest(calls, expected, tmp_path, capsys):
    (calls / "empty.mp3").touch()
    (calls / "2024/text.wav").write_text("no sound")
    (calls / "2025/gone.wav").symlink_to(tmp_path / "nowhere.wav")
    with pytest.raises(InputError, match="3 of 8 inputs"):
        score_into(tmp_path / "out", calls)
    assert results(tmp_path / "out") == expected
    said = capsys.readouterr().err
    assert all(name in said for name in ("empty.mp3", "text.wav", "gone.wav"))


@pytest.mark.skipif(sys.platform != "linux", reason="only a forked worker has the patch")
@pytest.mark.usefixtures("in_workers")
def test_a_file_that_kills_its_worker_is_skipped(calls, expected, tmp_path, monkeypatch):
    def crashing(model, rows, segments):
        return os._exit(1) if rows[0].id == "2024/crash" else turns_in(model, rows, segments)

    save(calls / "2024/crash.wav", voice(9))
    monkeypatch.setattr(score_jobs, "turns_in", crashing)
    with pytest.raises(InputError, match=r"1 of 6 .*\n.*crash\.wav: its process died"):
        score_into(tmp_path / "out", calls)
    assert results(tmp_path / "out") == expected


@pytest.mark.parametrize("overwrite", [[], ["--overwrite"]])
def test_it_goes_on_after_a_kill_before_any_rename(
    calls, expected, tmp_path, monkeypatch, overwrite
):
    """Each attempt gets one rename further, and leaves its temporary file as a kill would."""
    out, replace, scored = tmp_path / "out", Path.replace, []
    if overwrite:
        (out / "2024").mkdir(parents=True)
        (out / "2024/b.csv").write_text("another model's")

    def dying(path, target):
        if next(allowed, None) is None:
            shutil.copy(path, path.with_stem(path.stem + "0"))
            raise KeyboardInterrupt
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", dying)
    monkeypatch.setattr(score_jobs, "write_scores", counting(score_jobs.write_scores, scored))
    for renames in (0, 1, 2, 4, 5, 3, 6):
        allowed = iter(range(renames))
        with pytest.raises(KeyboardInterrupt):
            score_into(out, calls, *overwrite)
    allowed = iter(range(99))
    scored.clear()
    assert score_into(out, calls, *overwrite) == expected
    assert len(scored) <= 1
    score_into(out, calls, *overwrite)
    assert len(scored) >= 5 if overwrite else len(scored) <= 1


def counting(function, calls):
    return lambda *args, **kwargs: calls.append(args) or function(*args, **kwargs)


def test_another_models_results_are_never_taken_for_finished(calls, expected, tmp_path):
    checkpoint = read_checkpoint("voice-emotion")
    checkpoint["state_dict"]["predictor.head.output.bias"] -= 0.1
    torch.save(checkpoint, other := tmp_path / "other.ckpt")
    theirs = score_into(out := tmp_path / "out", calls, model=other)
    save(calls / "0.wav", voice(7))
    with pytest.raises(InputError, match="already there, from another model"):
        score_into(out, calls)
    assert results(out) == theirs != expected
    (calls / "0.wav").unlink()
    assert score_into(out, calls, "--overwrite") == expected


def test_a_changed_input_or_result_is_replaced_only_if_asked(calls, expected, tmp_path):
    out = tmp_path / "expected"
    save(calls / "a.flac", np.column_stack([voice(20), 0 * voice(21)]))
    (out / "2024/b.csv").write_text("corrected by its owner")
    (out / "2025/e.csv").unlink()
    with pytest.raises(InputError, match=r"2 of 5 .*\n.*a\.csv: already there.*\n.*b\.csv: alr"):
        score_into(out, calls)
    assert results(out) == expected | {"2024/b.csv": b"corrected by its owner"}
    assert score_into(out, calls, "--overwrite") == score_into(tmp_path / "new", calls)


def test_no_two_inputs_share_a_result(tmp_path):
    save(tmp_path / "in/call.wav", np.column_stack([voice(0), 0 * voice(1)]))
    for seed, name in enumerate(
        ["call_0.wav", "x.wav", "x.flac", "summary/segments.wav", "=1.wav"]
    ):
        save(tmp_path / "in" / name, voice(seed))
    with pytest.raises(InputError, match=r"2 of 6 .*\n.*call\.wav: .*\n.*segments\.wav: "):
        score_into(out := tmp_path / "out", tmp_path / "in", "--overwrite")
    listed = pd.read_csv(out / "summary/segments.csv").id
    assert sorted(listed) == ["'=1", "call_0", "x.flac", "x.wav"]
    assert len(set(results(out).values())) == 5


def test_segments_are_found_by_path_or_by_a_stem_that_is_unique(calls, tmp_path):
    for end, name in enumerate(["a", "b", "2024/may/a", "c.d", "2025/e"], 5):
        (path := tmp_path / f"turns/{name}.csv").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"start,end\n0.1,{end / 10}\n")
    score_into(tmp_path / "out", calls, f"--segments={tmp_path / 'turns'}")
    table = pd.read_csv(tmp_path / "out/summary/segments.csv", index_col="id")
    assert table.end[NAMES].tolist() == [0.5, 0.6, 0.7, 0.8, 0.9]


def test_a_fault_of_every_file_ends_the_run_at_once(calls, tmp_path, monkeypatch):
    def lacking(*_):
        raise InputError("Install the extra.")

    save(calls / "z/f.wav", voice(6))
    monkeypatch.setattr(score, "_BATCH_JOBS", 1)
    monkeypatch.setattr(score_jobs, "turns_in", counting(lacking, tried := []))
    with pytest.raises(InputError, match=r"^Install the extra\.$"):
        score_into(tmp_path / "out", calls)
    assert len(tried) == 5


def test_slurm_ranks_divide_the_files(calls, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "0")
    monkeypatch.setenv("SLURM_NTASKS", "2")
    assert Launch.from_environment().world_size == 1  # a batch script with no `srun`
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    assert len(score_into(tmp_path / "out", calls)) == 3 + 1
    monkeypatch.setenv("SLURM_PROCID", "1")
    assert score_into(tmp_path / "out", calls) == expected


def test_a_torchrun_rank_with_a_bad_file_does_not_stop_the_other(calls, expected, tmp_path):
    (calls / "0.wav").touch()
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command = ["-m", "framescore", "score", "voice-emotion", calls, "--out", tmp_path / "out"]
    done = subprocess.run([*launcher, *command], capture_output=True, text=True, timeout=300)
    assert done.returncode and "0.wav" in done.stderr
    assert results(tmp_path / "out") == expected


def test_a_batch_scores_as_its_recordings_do_alone(tmp_path):
    model = framescore.load_model("voice-emotion")
    for seed, seconds in enumerate([0.7, 25, 2]):
        save(tmp_path / f"{seed}.wav", voice(seed, seconds))
    rows = [Recording.of_files(file.stem, audio=file) for file in sorted(tmp_path.glob("*.wav"))]
    rows.insert(1, Recording.of_files("nothing"))
    examples = examples_of(model, turns_in(model, rows), Scratch())
    together = model.score_batch(examples)
    assert together.pop(1) is None
    for example, scores in zip(examples[:1] + examples[2:], together, strict=True):
        np.testing.assert_allclose(scores.values, model.score(example).values, atol=1e-5)


def test_sound_is_decoded_once_and_nothing_is_left_in_scratch(calls, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setattr("framescore.recordings.scratch._MOST_HELD_BYTES", 1000)
    decoded, left = [], []
    monkeypatch.setattr(source, "decode", counting(source.decode, decoded))
    write = score_jobs.write_scores
    monkeypatch.setattr(
        score_jobs, "write_scores", lambda *a, **k: left.extend(scratch.iterdir()) or write(*a, **k)
    )
    assert len(score_into(tmp_path / "out", calls)) == 6
    assert len(decoded) == 5 and not left
