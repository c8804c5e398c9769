import json
import shutil
import struct
import subprocess

import numpy as np
import pytest
import soundfile

import emotion
from emotion.export import extract_front_end, write_stream
from framescore.errors import InputError
from framescore.recordings.recording import Recording
from framescore.stream import Stream

VALUES = np.random.default_rng(0).normal(size=(1234, 3)).astype(np.float32)


def written(path, format):
    write_stream((Stream(piece, 25) for piece in np.split(VALUES, [5, 5, 900])), path, format)
    return path


def test_npy(tmp_path):
    np.testing.assert_array_equal(np.load(written(tmp_path / "a.npy", "npy")), VALUES)


def test_htk(tmp_path):
    content = written(tmp_path / "a.htk", "htk").read_bytes()
    assert struct.unpack(">iihh", content[:12]) == (1234, 400_000, 12, 9)
    np.testing.assert_array_equal(np.frombuffer(content[12:], ">f4").reshape(-1, 3), VALUES)


def test_ark(tmp_path):
    content = written(tmp_path / "a b.ark", "ark").read_bytes()
    assert content == b"a_b \0BFM \4\xd2\4\0\0\4\3\0\0\0" + VALUES.tobytes()


@pytest.mark.skipif(not shutil.which("copy-feats"), reason="Kaldi is not on PATH")
@pytest.mark.parametrize("format", ["ark", "htk"])
def test_kaldi_reads_what_we_write(tmp_path, format):
    path = written(tmp_path / f"a.{format}", format)
    source = [f"ark:{path}"] if format == "ark" else ["--htk-in", f"scp:echo a {path} |"]
    text = subprocess.check_output(["copy-feats", *source, "ark,t:-"], text=True)
    key, _, *numbers, _ = text.split()
    assert key == "a"
    np.testing.assert_allclose(np.array(numbers, float).reshape(-1, 3), VALUES, rtol=1e-5)


def test_a_failure_leaves_no_file(tmp_path):
    def chunks():
        yield Stream(VALUES, 25)
        raise InputError("the rest is damaged")

    with pytest.raises(InputError):
        write_stream(chunks(), tmp_path / "a.npy", "npy")
    assert not list(tmp_path.iterdir())


def test_each_side_of_a_call_is_extracted_with_its_clock(tmp_path):
    sides = np.random.default_rng(0).uniform(-0.5, 0.5, (16000, 2)).astype(np.float32)
    soundfile.write(tmp_path / "call.wav", sides, 16000, "FLOAT")
    extract_front_end([Recording.of_files("call", audio=tmp_path / "call.wav")], tmp_path / "out")
    for side in (0, 1):
        features = np.load(tmp_path / "out" / f"call_{side}.npy")
        np.testing.assert_array_equal(features, emotion.front_end(sides[:, side], 16000))
    description = json.loads((tmp_path / "out" / "features.json").read_text())
    assert (description["rate_hz"], description["first_frame_seconds"]) == (100, 0.0125)
    assert len(description["columns"]) == 37


def test_one_output_never_overwrites_another(tmp_path):
    soundfile.write(tmp_path / "call.wav", np.random.default_rng(0).normal(0, 0.1, (800, 2)), 8000)
    soundfile.write(tmp_path / "call_1.wav", np.zeros(800), 8000)
    recordings = [Recording.of_files(path.stem, audio=path) for path in tmp_path.glob("*.wav")]
    with pytest.raises(InputError, match="written as call_1"):
        extract_front_end(recordings, tmp_path / "out")
