import numpy as np
import pytest
import soundfile

import emotion.export
from framescore.commands.main import run
from framescore.errors import InputError


def test_extraction_resumes_and_replaces_nothing_unasked(tmp_path, monkeypatch):
    files, out, written = [tmp_path / "a.wav", tmp_path / "b.wav"], tmp_path / "out", []
    for seed, path in enumerate(files):
        soundfile.write(path, np.random.default_rng(seed).normal(0, 0.1, 8000), 8000)
    command = ["extract", "frontend", *map(str, files), f"--out={out}"]
    run(command)
    whole = (out / "b.npy").read_bytes()

    write = emotion.export.write_stream
    monkeypatch.setattr(
        emotion.export, "write_stream", lambda *a: written.append(a[1].name) or write(*a)
    )
    (out / "b.npy").unlink()
    run(command)
    assert written == ["b.npy"] and (out / "b.npy").read_bytes() == whole
    with pytest.raises(InputError, match=r"a\.npy: already there"):
        run([*command, "--subtract_mean=true"])
    run([*command, "--subtract_mean=true", "--overwrite"])
    assert (out / "b.npy").read_bytes() != whole
    run([*command, "--overwrite"])
    assert (out / "b.npy").read_bytes() == whole


def test_one_input_never_replaces_the_result_of_another(tmp_path):
    rng, files = np.random.default_rng(0), [tmp_path / "a.wav", tmp_path / "a_0.wav"]
    soundfile.write(files[0], rng.normal(0, 0.1, (8000, 2)), 8000)
    soundfile.write(files[1], rng.normal(0, 0.1, 4000), 8000)
    with pytest.raises(InputError, match=r"several inputs would be written as a_0\.npy"):
        run(["extract", "frontend", *map(str, files), f"--out={tmp_path / 'out'}", "--overwrite"])
    assert len(np.load(tmp_path / "out/a_0.npy")) == 98


def test_the_features_of_an_earlier_release_are_not_taken_for_finished(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).normal(0, 0.1, 8000), 8000)
    command = ["extract", "frontend", str(tmp_path / "a.wav"), f"--out={tmp_path}", "--overwrite"]
    with monkeypatch.context() as earlier:
        earlier.setattr("framescore.commands.extract.__version__", "0.0.1")
        earlier.setattr(emotion.export, "FrontEnd", lambda _: emotion.VoiceActivity())
        run(command)
    assert np.load(tmp_path / "a.npy").shape == (98, 1)
    run(command)
    assert np.load(tmp_path / "a.npy").shape == (98, 37)
