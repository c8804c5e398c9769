"""Beats and ECG features against reference beats, NeuroKit2 and planted rhythms."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, stats

from emotion.demo import ecg as demo
from emotion.features import ecg
from emotion.features.ecg import NAMES, EcgFeatures
from emotion.features.heartbeats import find_heartbeats
from framescore.errors import InputError
from framescore.recordings.recording import Recording
from framescore.stream import Stream


def simulate(beats, seconds, rate=250, seed=0):
    rng, times = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    samples = demo.draw_beats(beats, times, rng) + rng.normal(0, 0.01, len(times))
    return Stream((samples + 0.3 * np.sin(times))[:, None].astype(np.float32), rate)


def steady(seconds, bpm=70, **options):
    return simulate(np.arange(0.4, seconds - 0.2, 60 / bpm), seconds, **options)


def as_table(chunks):
    chunks = list(chunks)
    values, times = np.vstack([c.values for c in chunks]), np.hstack([c.times for c in chunks])
    return pd.DataFrame(values, times, NAMES)


def features(signal, **settings):
    return as_table(EcgFeatures(**settings).describe(signal))


def test_beats_match_the_mitbih_reference(shared_data):
    samples = pd.read_csv(shared_data / "mitbih/100_MLII_first300s.csv.gz").to_numpy()
    reference = pd.read_csv(shared_data / "mitbih/100_beats.csv")["sample"].to_numpy() / 360
    found = find_heartbeats(Stream(samples, 360)).seconds
    close = np.abs(reference[reference < 300, None] - found) < 0.01
    assert close.any(axis=1).mean() >= 0.995
    assert close.any(axis=0).mean() >= 0.995


@pytest.mark.parametrize("person", [1, 2, 3])
def test_heart_rate_matches_neurokit(shared_data, person):
    neurokit = pytest.importorskip("neurokit2")
    samples = pd.read_csv(shared_data / f"case/ecg/sub_{person}.csv.gz")["ecg"].to_numpy()
    peaks = neurokit.ecg_peaks(neurokit.ecg_clean(samples, 100), 100)[1]["ECG_R_Peaks"]
    theirs = pd.Series(neurokit.signal_rate(peaks, 100, len(samples)))
    ours = features(Stream(samples[:, None], 100))["heart_rate_bpm"]
    error = ours.groupby(ours.index // 10).mean() - theirs.groupby(theirs.index // 1000).mean()
    assert ours.notna().all()
    assert error.abs().median() < 0.5


@pytest.mark.parametrize(
    ("rate", "bpm"), [(64, 60), (100, 35), (128, 190), (250, 120), (499.7, 75), (2000, 50)]
)
def test_planted_beats_are_found_at_any_rate(rate, bpm):
    beats = np.arange(0.5, 39.7, 60 / bpm)
    signal = replace(simulate(beats, 40, rate), start=7)
    np.testing.assert_allclose(find_heartbeats(signal).seconds, beats + 7, atol=0.004)
    table = features(signal)
    assert table.shape[1] == 54
    assert table.notna().all(axis=None)
    np.testing.assert_allclose(table["heart_rate_bpm"], bpm, atol=0.5)


def test_an_irregular_rhythm_and_a_fading_lead_lose_no_beat():
    beats = np.cumsum(np.random.default_rng(3).uniform(0.45, 1.2, 100))
    signal = simulate(beats, beats[-1] + 0.5)
    fading = signal.values * np.linspace(1, 0.2, len(signal))[:, None]
    found = find_heartbeats(replace(signal, values=fading))
    np.testing.assert_allclose(found.seconds, beats, atol=0.004)


def bumps(signal, seconds, width):
    return np.exp(-0.5 * ((signal.times[:, None] - seconds) / width) ** 2).sum(1, keepdims=True)


@pytest.mark.parametrize("trouble", ["tall T waves", "ectopic beats", "dropped samples"])
def test_the_rate_holds_through(trouble):
    beats = np.arange(0.5, 59.7, 0.8)
    signal = simulate(np.delete(beats, np.s_[2::3]) if "ectopic" in trouble else beats, 60)
    extra = {
        "tall T waves": bumps(signal, beats + 0.3, 0.035),
        "ectopic beats": -1.8 * bumps(signal, beats[2::3] - 0.25, 0.03),
        "dropped samples": np.where(np.arange(len(signal))[:, None] % 97, 0, np.nan),
    }[trouble]
    table = features(replace(signal, values=signal.values + extra))
    np.testing.assert_allclose(table["heart_rate_bpm"], 75, atol=0.5)


@pytest.mark.parametrize(("gain", "offset"), [(-1, 0), (1e-6, 0), (-2000, 32768)])
def test_unit_and_polarity_do_not_matter(gain, offset):
    signal = steady(30)
    other = replace(signal, values=signal.values * gain + offset)
    np.testing.assert_allclose(features(other), features(signal), atol=2e-3)


@pytest.mark.parametrize(("hz", "strong", "weak"), [(0.08, "lf", "hf"), (0.25, "hf", "lf")])
def test_variability_of_a_planted_swing(hz, strong, weak):
    beats = [0.5]
    while beats[-1] < 178:
        beats.append(beats[-1] + 0.7 + 0.05 * np.sin(2 * np.pi * hz * beats[-1]))
    middle = np.exp(features(simulate(np.array(beats), 180)).loc[60:120].median())
    assert middle[f"log_{strong}"] == pytest.approx(50**2 / 2, rel=0.25)
    assert middle[f"log_{weak}"] < 0.03 * middle[f"log_{strong}"]
    rmssd_ms = 1000 * np.sqrt(np.mean(np.diff(beats, 2) ** 2))
    assert middle["log_rmssd"] == pytest.approx(rmssd_ms, rel=0.05)


def test_a_rising_heart_rate_is_on_time_with_the_right_slope():
    times = np.linspace(0, 60, 6000)
    beats = np.interp(np.arange(0.5, 89.5), times + times**2 / 120, times)  # 60 + t bpm
    table = features(simulate(beats, 60)).loc[6:54]
    np.testing.assert_allclose(table["heart_rate_bpm"], 60 + table.index, atol=0.2)
    np.testing.assert_allclose(table["heart_rate_bpm_delta"], 1, atol=0.05)


def test_waveform_statistics_match_scipy():
    signal = steady(20)
    window = find_heartbeats(signal).waveform.values[800:1201, 0]
    row = features(signal).loc[10.0]
    expected = [window.std(), stats.skew(window), stats.kurtosis(window)]
    np.testing.assert_allclose(row[["std", "skewness", "kurtosis"]], expected, rtol=1e-4)
    power = np.abs(np.fft.rfft(window[:-1] * np.hanning(400)))[12:108] ** 2  # 3 to 27 Hz
    shares = power.reshape(12, 8).sum(axis=1) / power.sum()
    np.testing.assert_allclose(np.exp(row.filter(regex=r"share.*hz$")), shares, rtol=1e-3)
    assert row["spectral_entropy"] == pytest.approx(stats.entropy(power, base=96), rel=1e-4)


DEAD = {
    "missing": lambda rng, n: np.full(n, np.nan),
    "flat": lambda rng, n: np.zeros(n),
    "railed": lambda rng, n: np.full(n, 20.0),
    "hiss": lambda rng, n: rng.normal(0, 0.5, n),
    "hum": lambda rng, n: 2 * np.sin(2 * np.pi * 60 * np.arange(n) / 250),
    "flicker": lambda rng, n: 0.005 * (rng.random(n) < 0.005),
}


@pytest.mark.parametrize("kind", DEAD)
def test_a_dead_sensor_is_masked_and_spoils_nothing(kind):
    rng, signal = np.random.default_rng(0), steady(90)
    clean = features(signal)
    signal.values[7500:15000, 0] = DEAD[kind](rng, 7500)
    table = features(replace(signal))
    assert table.loc[30.5:59.5].isna().all(axis=None)
    assert pd.concat([table.loc[:27], table.loc[63:]]).notna().all(axis=None)
    assert (table["heart_rate_bpm"] - 70).abs().max() < 1
    assert (table["std"] / clean["std"] - 1).abs().max() < 0.2
    assert features(Stream(DEAD[kind](rng, 15000)[:, None], 250)).isna().all(axis=None)


@pytest.mark.parametrize("kind", ["static", "a swinging lead"])
def test_noise_whose_peaks_look_alike_is_no_heartbeat(kind):
    noise = np.random.default_rng(0).normal(size=(30_000, 1))
    samples = noise > 2.6 if kind == "static" else ndimage.gaussian_filter1d(noise, 8, axis=0)
    (chunk,) = EcgFeatures().describe(Stream(samples.astype(np.float32), 250))
    assert chunk.valid.mean() < 0.05 and chunk.reason == ecg.NO_HEARTBEAT


def test_a_gap_in_the_file_needs_no_reason():
    (chunk,) = EcgFeatures().describe(Stream(np.full((2500, 1), np.nan, np.float32), 250))
    assert not chunk.valid.any() and not chunk.reason


@pytest.mark.parametrize("seconds", [0.01, 1, 2.6, 3.5, 5])
def test_a_short_recording_gives_the_right_rate_or_nothing(seconds):
    rates = features(steady(seconds))["heart_rate_bpm"]
    assert len(rates) == np.ceil(25 * (round(250 * seconds) - 0.5) / 250)
    assert rates.isna().all() if seconds < 2 else (rates - 70).abs().max(skipna=False) < 1


@pytest.mark.parametrize("rate_hz", [1, 25])
def test_chunks_give_the_same_result(monkeypatch, rate_hz):
    signal = steady(120)
    whole = features(signal, rate_hz=rate_hz)
    monkeypatch.setattr(ecg, "_CHUNK_FRAMES", 37)
    pd.testing.assert_frame_equal(features(signal, rate_hz=rate_hz), whole, atol=1e-4)


def test_the_simulated_heart_follows_arousal(tmp_path):
    arousal = np.sin(np.arange(1500) / 100)
    demo.write(tmp_path / "ecg.csv", arousal, 0 * arousal, 25, np.random.default_rng(0))
    table = as_table(EcgFeatures().read(Recording.of_files("a", ecg=tmp_path / "ecg.csv")))
    assert 0.7 < np.corrcoef(table["heart_rate_bpm"], arousal)[0, 1] < 0.99


def test_a_heart_rate_series_is_not_taken_for_an_ecg(tmp_path):
    pd.DataFrame({"time_s": range(60), "ecg": 70}).to_csv(tmp_path / "ecg.csv", index=False)
    with pytest.raises(InputError, match="expected a raw ECG"):
        list(EcgFeatures().read(Recording.of_files("a", ecg=tmp_path / "ecg.csv")))
