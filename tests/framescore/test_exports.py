"""Devices' and programs' exports, as small simulated files in their layouts."""

import datetime
from dataclasses import replace

import edfio
import numpy as np
import pandas as pd
import pytest

from framescore.errors import InputError
from framescore.role_files import Layout, RoleFile
from framescore.tables import columns, reading
from framescore.tables.signals import read_signal

START, RATE = 1_709_546_400, 50  # 2024-03-04 10:00 UTC
AXES = (np.random.default_rng(0).normal(size=(100, 3)) / 10 + [0, 0, 1]).round(3)
SKIN = (5 + np.sin(np.arange(100) / 7)).round(3)


def rows(form, lost=()):
    """A line for each sample but the lost ones."""
    lines = []
    for i, ((x, y, z), skin) in enumerate(zip(AXES, SKIN, strict=True)):
        t = i / RATE
        date = pd.Timestamp(START * 1000 + 20 * i, unit="ms")
        cells = {"i": i, "t": t, "ms": 20 * i, "min": t / 60, "epoch": START + t, "d": date}
        cells |= {"iso": f"{date:%F %T.%f}"[:-3], "milli": f"{20 * i % 1000:03}", "any": i * 7 % 11}
        cells |= {"epoch_ms": START * 1000 + 20 * i, "days": 45_355 + (36_000 + t) / 86_400}
        cells |= {"fine": (2**32 - 10**6 + 20_000 * i) % 2**32, "ns": 7 * 10**17 + 2 * 10**7 * i}
        cells |= {"x": x, "y": y, "z": z, "xyz": f"{x},{y},{z}", "skin": skin, "kohm": 1000 / skin}
        lines += [] if i in lost else [form.format(**cells) + "\n"]
    return "".join(lines)


def read(tmp_path, content, role="accel", key=None, hint=False, **layout):
    path = tmp_path / "export.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    file = RoleFile(path, role, key, layout=Layout(**layout), layout_is_hint=hint)
    return read_signal(file, one_channel=role == "eda")


def actigraph(order="M/d/yyyy", date="3/4/2024", epoch="00:00:00"):
    return (
        f"--- Data File Created By ActiGraph date format {order} at 50 Hz  Filter Normal ---\n"
        f"Serial Number: A1\nStart Time 10:00:00\nStart Date {date}\n"
        f"Epoch Period (hh:mm:ss) {epoch}\nDownload Time 11:00:00\nDownload Date 1/1/2025\n"
        "Current Battery Voltage: 4.10     Mode = 12\n----------\n"
    )


NAMES = "Accelerometer X,Accelerometer Y,Accelerometer Z\n"
GENEACTIV = "Device Type,GENEActiv\0\0\n\n\nMeasurement Frequency,50.0 Hz\n" + "Gain,25548\n" * 96
ACCELEROMETERS = {
    "ActiGraph": (actigraph() + NAMES + rows("{xyz}"), START),
    "ActiGraph, no names": (actigraph("dd/MM/yyyy", "04/03/2024") + rows("{xyz}"), START),
    "ActiGraph, dated": (
        actigraph() + "Timestamp," + NAMES + rows("3/4/2024 {d:%T}.{milli},{xyz}"),
        START,
    ),
    "GENEActiv": (GENEACTIV + rows("{d:%F %T}:{milli},{xyz},{any},0,28.0"), START),
    "Axivity": (rows("{iso},{xyz}"), START),
    "Axivity with a gyroscope": (rows("{epoch:.4f},{xyz},{z},{any},{x}"), START),
    "mHealth": ("HEADER_TIME_STAMP,X_METERS,Y_METERS,Z_METERS\n" + rows("{iso},{xyz}"), START),
    "MetaWear": (
        "epoch (ms),time (01:00),elapsed (s),x-axis (g),y-axis (g),z-axis (g)\n"
        + rows("{epoch_ms},2024-03-04T11:{d:%M:%S}.{milli},{t},{xyz}"),
        START,
    ),
    "Shimmer": (
        '"sep=,"\nS_Timestamp_Unix_CAL,S_Gyro_X,S_Gyro_Y,S_Gyro_Z,S_Accel_X,S_Accel_Y,S_Accel_Z,\n'
        "ms,deg/s,deg/s,deg/s,m/(s^2),m/(s^2),m/(s^2),\n" + rows("{epoch_ms},{z},{x},{y},{xyz},"),
        START,
    ),
    "Xsens, whose counter runs over": (
        "sep=,\nOutputRate:,50Hz\n\nPacketCounter,SampleTimeFine,Euler_X,Euler_Y,Euler_Z,"
        "FreeAcc_X,FreeAcc_Y,FreeAcc_Z,Status\n" + rows("{i},{fine},{z},{x},{y},{xyz},0"),
        4293.967296,
    ),
    "phyphox": (
        '"Time (s)","Acceleration x (m/s^2)","Acceleration y (m/s^2)","Acceleration z (m/s^2)",'
        '"Absolute acceleration (m/s^2)"\n' + rows("{t:E},{x:E},{y:E},{z:E},{skin:E}"),
        0,
    ),
    "Physics Toolbox": ("time,gFx,gFy,gFz,TgF\n" + rows("{d:%T}:{milli},{xyz},{skin}"), 36_000),
    "SensorLog": (
        "loggingTime(txt),locationTimestamp_since1970(s),motionUserAccelerationX(G),"
        "motionUserAccelerationY(G),motionUserAccelerationZ(G),accelerometerAccelerationX(G),"
        "accelerometerAccelerationY(G),accelerometerAccelerationZ(G)\n"
        + rows("{iso} +0100,{epoch:.0f},{z},{x},{y},{xyz}"),
        START - 3600,
    ),
    "Empatica": (f"{START}.0, {START}.0, {START}.0\n32.0, 32.0, 32.0\n" + rows("{xyz}"), START),
    "names behind a tag": (";SampleRate, 50,Hz\n;Headers, time,Ax,Ay,Az\n" + rows("{t},{xyz}"), 0),
    "a battery": ("time,battery,z,y,x,temp\n" + rows("{t},{kohm},{z},{y},{x},{any}"), 0),
    "unnamed axes": ("time,a,b,c,Battery (V),light\n" + rows("{t},{xyz},{kohm},{any}"), 0),
    "a spreadsheet's days": ("Time,X,Y,Z\n" + rows("{days:.11f},{xyz}"), START),
    "a rate in a comment": ("# Sampling rate (Hz): 50\nx,y,z\n" + rows("{xyz}"), 0),
    "a month's name": ("when,x,y,z\n" + rows("{d:%d %b %Y %T}.{milli},{xyz}"), START),
}


@pytest.mark.parametrize("device", ACCELEROMETERS)
def test_an_accelerometers_export_gives_its_three_axes_on_its_clock(tmp_path, device):
    text, start = ACCELEROMETERS[device]
    stream = read(tmp_path, text)
    assert stream.rate == (32 if device == "Empatica" else RATE)
    assert float(stream.start) == pytest.approx(start, abs=1e-5)
    np.testing.assert_allclose(stream.values, AXES, atol=1e-6)


BIOPAC = "a.acq\n20 msec/sample\n2 channels\nECG100C\nmV\nEDA100C\nmicrosiemens\n"
SKIN_SENSORS = {
    "BIOPAC": (BIOPAC + "min\tCH1\tCH2\t\n\t100\t100\t\n" + rows("{min:g}\t{x}\t{skin}\t"), 0),
    "BIOPAC, ms": (
        BIOPAC + "milliSec,CH1,CH2,\n,100 samples,100 samples\n" + rows("{ms},{x},{skin},"),
        0,
    ),
    "BIOPAC, no times": (BIOPAC + "CH1\tCH2\n100\t100\n" + rows("{x}\t{skin}"), 0),
    "OpenSignals": (
        '# OpenSignals Text File Format\n# {"a": {"sensor": ["ECG", "EDA"], "time": "10:0:0.0", '
        '"column": ["nSeq", "DI", "A1", "A2"], "sampling rate": 50, "date": "2024-3-4"}}\n'
        "# EndOfHeader\n" + rows("{any}\t0\t{x}\t{skin}\t"),
        START,
    ),
    "Shimmer": (
        "S_Timestamp_Unix,S_GSR_Range,S_GSR_Skin_Resistance,S_GSR_Skin_Conductance\n"
        "ms,no_units,kOhms,uS\n" + rows("{epoch_ms},1,{kohm},{skin}"),
        START,
    ),
    "BioTrace": (
        "RAW Data export\n\nOutput rate:\t50\tSamples/sec.\n\n50 SPS\t\nSensor-E:SC/GSR\t\n\n\n"
        + rows("{skin}")
        + "\n<end of exported RAW data>\n",
        0,
    ),
    "Embrace": (
        "timestamp_unix,who,eda_scl_usiemens,why\n" + rows("{epoch_ms},1-1,{skin},"),
        START,
    ),
    "kilohms": ("time,EDA (k\N{OHM SIGN})\n" + rows("{t},{kohm}"), 0),
    "ohms in a row of units": ("time,gsr\ns,Ohm\n" + rows("{t},{kohm}e3"), 0),
    "resistance with no unit": ("time,resistance\n" + rows("{t},{kohm}e3"), 0),
    "settings as wide as the rows": ("Interval=\t0.02 s\nTitle=\tGSR\n" + rows("{t}\t{skin}"), 0),
    "no header": (rows("{t:.2f} {skin}"), 0),
}


@pytest.mark.parametrize("device", SKIN_SENSORS)
def test_a_skin_sensors_export_gives_microsiemens(tmp_path, device):
    text, start = SKIN_SENSORS[device]
    stream = read(tmp_path, text, "eda")
    assert (stream.rate, stream.start) == (RATE, start)
    np.testing.assert_allclose(stream.values[:, 0], SKIN, rtol=1e-6)


def test_empatica_with_a_date(tmp_path):
    stream = read(tmp_path, "2024-03-04 10:00:00\n4.0\n" + rows("{skin}"), "eda")
    assert (stream.rate, stream.start, len(stream)) == (4, START, 100)


@pytest.mark.parametrize("layout", [{}, {"rate_hz": RATE}])
@pytest.mark.parametrize("stamp", ["{iso}", "{d:%FT%T}.000"])
def test_a_dropout_stays_a_gap_however_the_phone_stamps_its_packets(tmp_path, stamp, layout):
    text = "Phone timestamp;sensor timestamp [ns];X [mg];Y [mg];Z [mg]\n"
    stream = read(tmp_path, text + rows(stamp + ";{ns};{x};{y};{z}", range(40, 60)), **layout)
    assert (stream.rate, np.flatnonzero(~stream.valid).tolist()) == (RATE, [*range(40, 60)])
    assert abs(stream.start - START) < 1
    np.testing.assert_allclose(stream.values[60:], AXES[60:], atol=1e-6)


ASKED = {
    "eda.time_unit": ("time,eda\n" + rows("{i},{skin}"), {"time_unit": "ms"}),
    "accel.time_unit": (rows("{ms},{xyz}"), {"time_unit": "ms"}),
    "features.time_unit": ("time,a\n" + rows("500000{ms:04},{x}"), {"time_unit": "ms"}),
    "accel.time_column": ("daq,x,y,z\n" + rows("{t},{xyz}"), {"time_column": "daq"}),
    "accel.day_first": (rows("04/03/2024 {d:%T}.{milli},{xyz}"), {"day_first": True}),
}


@pytest.mark.parametrize("option", ASKED)
def test_a_doubtful_clock_is_asked_about_and_the_advice_works(tmp_path, option):
    (text, layout), role = ASKED[option], option.partition(".")[0]
    with pytest.raises(InputError, match=f"--data.tables.{option}") as refusal:
        read(tmp_path, text, role)
    assert "rate_hz" not in str(refusal.value)
    assert read(tmp_path, text, role, **layout).rate == (1000 if role == "eda" else RATE)


NO_TABLES = {
    "counts by epoch": actigraph(epoch="00:00:15") + rows("{any},{i},{any}"),
    "rate is unknown": "level - sampleRate = 5 seconds,imputed\n" + rows("{x},0"),
    "a workbook": b"PK\3\4" + bytes(99),
    "XML.*MOT": '<?xml version="1.0"?>\n<annotations/>',
    "JSON": '{"x": [1, 2]}',
    "a binary file": np.random.default_rng(0).bytes(5000),
}


@pytest.mark.parametrize("cause", NO_TABLES)
def test_other_files_are_named_for_what_they_are(tmp_path, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, NO_TABLES[cause])


def test_what_is_left_out_is_said_once_for_a_kind_of_file(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(columns, "_said", set())
    for _ in range(3):
        read(tmp_path, ACCELEROMETERS["a battery"][0])
    assert caplog.text.count("left out column battery, temp") == 1


def test_keypoints_and_named_channels_are_kept(tmp_path):
    names = [f"{part}_{axis}" for part in ("nose", "wrist") for axis in "xyz"]
    text = f"time,{','.join(names)}\n" + rows("{t},{xyz},{xyz}")
    assert read(tmp_path, text).names == tuple(names)
    text, trained = ACCELEROMETERS["a battery"][0], ["x", "y", "z", "temp"]
    assert read(tmp_path, text, columns=trained, hint=True).names == tuple(trained)
    assert read(tmp_path, text, columns=["ax", "temp"], hint=True).names == ("x", "y", "z")


@pytest.mark.parametrize("device", ["Axivity", "ActiGraph", "phyphox", "GENEActiv"])
@pytest.mark.parametrize("trained", [{"columns": [0, 1, 2], "rate_hz": 52}, {"time_unit": "ms"}])
def test_a_layout_from_training_never_bends_another_devices_file(tmp_path, device, trained):
    stream = read(tmp_path, ACCELEROMETERS[device][0], hint=True, **trained)
    assert stream.rate == RATE
    np.testing.assert_allclose(stream.values, AXES, atol=1e-6)


def test_summaries_are_not_raters(tmp_path):
    text = "time,r1,r2,mean,Rating_SD\n" + rows("{t},{xyz},{skin}")
    assert read(tmp_path, text, "arousal_raters").names == ("r1", "r2")


@pytest.mark.parametrize(
    "form", ["{d:%F %T.%f}", "{d}", "{d:%d.%m.%Y %T}.{milli}", "{d:%T}:{milli}"]
)
def test_blocks_give_the_same_as_one_piece(tmp_path, monkeypatch, form):
    text = (
        "time,a,late\n" + rows(form + ",{x},", range(70, 100)) + rows(form + ",{x},{y}", range(80))
    )
    whole = read(tmp_path, text, "features")
    monkeypatch.setattr(reading, "_BLOCK_SIZE", 300)
    monkeypatch.setattr(reading, "_BLOCK_SIZE_A_COLUMN", 0)
    parts = read(tmp_path, text, "features")
    assert (parts.names, parts.rate, parts.start % 86_400) == (("a", "late"), RATE, 36_000)
    np.testing.assert_array_equal(parts.values, whole.values)
    np.testing.assert_allclose(parts.values[80:], AXES[80:, :2], atol=1e-6)


def test_edf(tmp_path):
    signals = [edfio.EdfSignal(1000 / SKIN, RATE, label="GSR", physical_dimension="kOhm")]
    signals += [edfio.EdfSignal(AXES[::2, i], 25, label=f"Accel {a}") for i, a in enumerate("XYZ")]
    recording = edfio.Recording(startdate=datetime.date(2024, 3, 4))
    file = RoleFile(tmp_path / "a.EDF", "eda")
    edfio.Edf(signals, recording=recording, starttime=datetime.time(10)).write(file.path)
    skin, axes = read_signal(file, one_channel=True), read_signal(replace(file, role="accel"))
    assert (skin.rate, axes.rate, skin.start) == (RATE, 25, START)
    np.testing.assert_allclose(skin.values[:, 0], SKIN, atol=1e-3)
    np.testing.assert_allclose(axes.values, AXES[::2], atol=1e-3)
    with pytest.raises(InputError, match="several rates"):
        read_signal(replace(file, role="features"))
    file.path.write_bytes(file.path.read_bytes()[:300])
    with pytest.raises(InputError, match="not a whole EDF"):
        read_signal(file)
