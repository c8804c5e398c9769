import json

import numpy as np
import pytest
import soundfile

import emotion
from emotion.acoustic.export import extract_acoustic
from emotion.acoustic.sliding import window_sums
from emotion.frontend import waveform
from framescore.chunks import with_margins
from framescore.errors import InputError
from framescore.recordings.recording import Recording

RATE = 8000


def voice(f0_hz, tilt=1.0):
    """Harmonics that fall by 6 `tilt` dB an octave, following a pitch for each sample."""
    phase = 2 * np.pi * np.cumsum(f0_hz) / RATE
    return 0.1 * sum(np.sin(k * phase) / k**tilt * (k * f0_hz < 3800) for k in range(1, 40))


def spoken(samples, on=0.6, off=0.4):
    """In bursts, over faint noise."""
    seconds = np.arange(len(samples)) / RATE
    noise = np.random.default_rng(0).normal(0, 1e-4, len(samples))
    return samples * (seconds % (on + off) < on) + noise


def steady(f0_hz, seconds=6, tilt=1.0):
    return voice(np.full(seconds * RATE, float(f0_hz)), tilt)


@pytest.fixture
def read(tmp_path):
    def statistics(samples, rate=RATE, **settings):
        soundfile.write(path := tmp_path / "sound.wav", samples, rate, "FLOAT")
        source = emotion.AcousticStatistics(**settings)
        chunks = list(source.read(Recording.of_files("sound", audio=path)))
        values = np.concatenate([chunk.values for chunk in chunks])
        columns = dict(zip(chunks[0].names, values.T, strict=True))
        return columns | {"time": np.concatenate([chunk.times for chunk in chunks])}

    return statistics


def at(columns, seconds):
    return {name: column[round(25 * seconds)] for name, column in columns.items()}


@pytest.mark.parametrize("f0_hz", [90, 220, 440])
def test_pitch_and_timing_of_a_known_voice(read, f0_hz):
    middle = at(read(spoken(steady(f0_hz))), 2.8)
    assert middle["voiced_pitch"] == pytest.approx(12 * np.log2(f0_hz / 27.5), abs=0.1)
    assert middle["all_speech"] == pytest.approx(0.6, abs=0.04)
    assert middle["all_speech_onsets"] == pytest.approx(1, abs=0.05)
    assert middle["speech_voicing"] > 0.9
    assert middle["voiced_periodicity_low"] == pytest.approx(1, abs=0.05)
    assert middle["gliding_jitter"] < 0.05


def test_a_glide_has_its_slope_and_spread(read):
    semitones = 10 * (np.arange(6 * RATE) / RATE % 1)  # 10 a second, 6 in each burst
    middle = at(read(spoken(voice(120 * 2 ** (semitones / 12)))), 2.8)
    assert middle["gliding_pitch_rise"] == pytest.approx(10, rel=0.1)
    assert middle["gliding_pitch_fall"] < 1
    assert middle["voiced_pitch_sd"] == pytest.approx(6 / np.sqrt(12), rel=0.15)


def test_syllables_are_counted(read):
    envelope = 1 - 0.7 * np.cos(2 * np.pi * 5 * np.arange(6 * RATE) / RATE)
    middle = at(read(spoken(steady(150) * envelope)), 2.8)
    assert middle["speech_syllables"] == pytest.approx(5, rel=0.1)


def test_changes_of_level_and_tilt_are_measured_in_decibels(read):
    louder = read(spoken(np.concatenate([steady(200), 2 * steady(200)])))
    assert at(louder, 9)["voiced_level"] - at(louder, 3)["voiced_level"] == pytest.approx(
        6, abs=0.5
    )
    duller = read(spoken(np.concatenate([steady(200), steady(200, tilt=2)])))
    before, after = at(duller, 3), at(duller, 9)
    assert after["voiced_h1_h2"] - before["voiced_h1_h2"] == pytest.approx(6, abs=0.5)
    assert after["voiced_alpha_ratio"] > before["voiced_alpha_ratio"] + 10


def test_harmonics_to_noise_ratio(read):
    clean = steady(200)
    noise = np.random.default_rng(1).normal(0, clean.std() / np.sqrt(10), len(clean))
    assert at(read(spoken(clean + noise)), 3)["voiced_hnr"] == pytest.approx(10, abs=1.5)


@pytest.mark.parametrize("window_seconds", [1, 3])
def test_windows_are_centred(read, window_seconds):
    samples = spoken(steady(150, 12), on=12)
    samples[: 5 * RATE] *= 1e-3
    samples[7 * RATE :] *= 1e-3
    columns = read(samples, window_seconds=window_seconds)
    share = columns["all_speech"] - columns["all_speech"][len(columns["time"]) // 12 * 2]
    inside = abs(columns["time"] - 6) < 3
    assert np.average(columns["time"][inside], weights=share[inside]) == pytest.approx(6, abs=0.01)
    assert (share[inside] > 0.005).sum() / 25 == pytest.approx(2 + window_seconds, abs=0.15)


@pytest.fixture(scope="module")
def varied():
    random = np.random.default_rng(2)
    f0_hz = np.interp(np.arange(14 * RATE), np.arange(57) * RATE / 4, random.uniform(120, 200, 57))
    return spoken(voice(f0_hz) + random.normal(0, 0.005, len(f0_hz)), on=0.7, off=0.25)


def assert_alike(ours, theirs, share_of_spread):
    for name, column in theirs.items():
        tolerance = share_of_spread * column.std() + 1e-3
        np.testing.assert_allclose(ours[name], column, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(("gain", "offset"), [(1e-3, 0), (30, 0), (1, 0.5)])
def test_gain_and_dc_offset_change_nothing(read, varied, gain, offset):
    assert_alike(read(gain * varied + offset), read(varied), 0.05)


def test_chunked_equals_whole(read, varied, monkeypatch):
    whole = read(varied)
    monkeypatch.setattr(waveform, "BLOCK_FRAMES", 333)
    monkeypatch.setattr("emotion.acoustic.statistics._CHUNK_ROWS", 29)
    monkeypatch.setattr("emotion.acoustic.sliding._SUMMED_ROWS", 17)
    assert_alike(read(varied), whole, 1e-3)


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(RATE),
        np.full(RATE, 0.5),
        np.sign(spoken(steady(150, 2))),
        (50 * spoken(steady(150, 2))).clip(-1, 1),
        steady(150)[:200],
        np.concatenate([spoken(steady(150, 2)), np.zeros(8 * RATE)]),
        np.eye(1, RATE, 4000)[0],
    ],
    ids=["silence", "dc", "square", "clipped", "25 ms", "digital silence after", "click"],
)
@pytest.mark.filterwarnings("error")
def test_degenerate_audio_gives_finite_values(read, samples):
    assert np.isfinite(list(read(samples).values())).all()


def test_bad_input_is_explained(read):
    with pytest.raises(InputError, match="20 ms of audio"):
        read(steady(150)[:160])
    for seconds in (0, 1e9, float("nan")):
        with pytest.raises(InputError, match="window_seconds"):
            emotion.AcousticStatistics(seconds)


def test_extract_writes_each_channel(read, varied, tmp_path):
    other = np.roll(varied, RATE // 2)  # it speaks in the pauses
    soundfile.write(path := tmp_path / "call.wav", np.c_[other, varied], RATE, "FLOAT")
    extract_acoustic([Recording.of_files("call", audio=path)], tmp_path / "out")
    description = json.loads((tmp_path / "out" / "features.json").read_text())
    columns = read(varied)
    assert description["rate_hz"] == 25
    expected = np.column_stack([columns[name] for name in description["columns"]])
    np.testing.assert_array_equal(np.load(tmp_path / "out" / "call_1.npy"), expected)


@pytest.mark.parametrize("seed", range(30))
def test_spans_and_sums_do_not_depend_on_the_chunks(seed, monkeypatch):
    random = np.random.default_rng(seed)
    length, step, margin = random.integers([1, 1, 0], [60, 12, 15])
    rows = random.normal(size=(length, 1))
    chunks = np.split(rows, np.sort(random.integers(0, length + 1, 4)))
    for first, (span, kept) in zip(
        range(0, length, step), with_margins(chunks, step, margin), strict=True
    ):
        np.testing.assert_array_equal(span, rows[max(0, first - margin) : first + step + margin])
        np.testing.assert_array_equal(span[kept], rows[first : first + step])
    monkeypatch.setattr("emotion.acoustic.sliding._SUMMED_ROWS", step)
    expected = [rows[max(0, row - margin) : row + margin + 1].sum(0) for row in range(length)]
    sums = np.concatenate(list(window_sums(chunks, 2 * margin + 1)))
    np.testing.assert_allclose(sums, expected, atol=1e-9)
