from dataclasses import replace

import numpy as np
import pytest

from framescore.commands.inputs import TableOptions
from framescore.commands.main import run
from framescore.errors import InputError
from framescore.recordings.recording import Recording
from framescore.role_files import Layout, RoleFile
from framescore.stream import Stream
from framescore.tables.signals import read_signal

ROWS = "".join(f"{50 * i},{i % 3},{i % 5},{i % 7}\n" for i in range(40))


def test_options_are_taken_from_among_the_other_arguments():
    args = "m.ckpt --data.tables.accel.time_column 0 a.csv --eda_key=CH1 --out o --api_key k"
    options, rest = TableOptions.take([*args.split(), "--data.tables.accel.columns=[a, 2]"])
    assert options == TableOptions({"accel": Layout(["a", 2], time_column=0)}, {"eda": "CH1"})
    assert rest == ["m.ckpt", "a.csv", "--out", "o", "--api_key", "k"]


@pytest.mark.parametrize(
    "args", ["--data.tables.acel.rate_hz 5", "--data.tables.accel.rate 5", "--eda_key"]
)
def test_a_slip_in_an_option_is_refused(args):
    with pytest.raises(InputError):
        TableOptions.take(args.split())


@pytest.mark.parametrize(("trained", "names"), [(["b", "a"], "ba"), (["p", "q"], "abc")])
def test_given_options_hold_whether_or_not_the_trained_layout_fits(tmp_path, trained, names):
    (path := tmp_path / "a.csv").write_text("daq,a,b,c\n" + ROWS)
    hinted = Recording.of_files("a", features=path).with_layouts(
        {"features": Layout(trained, time_column="time", time_unit="us")}, hints=True
    )
    options, _ = TableOptions.take(["--data.tables.features={time_column: daq, time_unit: ms}"])
    stream = read_signal(options.apply([hinted])[0].files["features"])
    assert (stream.names, stream.rate) == (tuple(names), 20)


def test_check_takes_table_options_with_no_config(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("FRAMESCORE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "a.csv").write_text("daq,x,y,z\n" + ROWS)
    (manifest := tmp_path / "m.csv").write_text("id,subject,accel\na,a,a.csv\n")
    args = ["check", f"--data.manifest={manifest}"]
    with pytest.raises(InputError):
        run(args)
    assert "time_column" in capsys.readouterr().out
    run([*args, "--data.tables.accel.time_column=daq", "--data.tables.accel.time_unit", "ms"])


def test_samples_in_memory_are_read_in_place_of_the_path(tmp_path):
    samples = Stream(np.array([[1.0], [-999], [np.inf], [2]]), 4)
    file = RoleFile(tmp_path / "absent", "eda", layout=Layout(missing=[-999]), samples=samples)
    stream = read_signal(file, one_channel=True)
    assert (stream.rate, stream.valid.tolist()) == (4, [True, False, False, True])
    assert samples.values[1] == -999
    with pytest.raises(InputError, match=r"shape \(4, 2\)"):
        read_signal(replace(file, samples=Stream(np.ones((4, 2)), 4)), one_channel=True)
