import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import ROOT, fit, write_table

from emotion.features import eda
from emotion.features.eda import NAMES, EdaFeatures, excursions
from emotion.features.windows import window_moments
from framescore.commands.main import run
from framescore.recordings.feeds import joined
from framescore.recordings.recording import Recording


def test_window_moments_equal_scipy():
    signal = 100 + np.random.default_rng(0).gamma(2, size=300)
    window = signal[90:111]
    expected = [window.mean(), window.std(), stats.skew(window), stats.kurtosis(window)]
    assert [moment[100] for moment in window_moments(signal, 21)] == pytest.approx(expected)


def test_a_quiet_window_keeps_its_kurtosis_in_a_long_lively_recording():
    rng = np.random.default_rng(0)
    signal = np.r_[rng.normal(0, 3, 200_000), 20 + rng.normal(0, 0.01, 5000)]
    windows = np.lib.stride_tricks.sliding_window_view(signal[-2100:], 101)
    kurtosis = window_moments(signal, 101)[3][-2050:-50]
    np.testing.assert_allclose(kurtosis, stats.kurtosis(windows, axis=1), atol=1e-6)


def test_a_slow_rise_is_level_and_a_ripple_is_response(tmp_path, monkeypatch):
    monkeypatch.setattr(eda, "_CHUNK_FRAMES", 500)  # so that the frame examined begins a chunk
    times = np.arange(3000) / 25
    write_table(tmp_path / "a.csv", 25, eda=5 + 0.02 * times + 0.1 * np.sin(np.pi * times / 2))
    chunks = EdaFeatures().read(Recording.of_files("a", eda=tmp_path / "a.csv"))
    values = np.vstack([chunk.values for chunk in chunks])
    at = dict(zip(NAMES, values[1500], strict=True))
    assert len(NAMES) == 60
    assert (at["level_mean"], at["level_slope"]) == pytest.approx((6.2, 0.02), abs=1e-3)
    assert (at["level_share_rising"], at["level_mean_delta"]) == pytest.approx((1, 0.02), abs=1e-3)
    assert at["response_deviation"] == pytest.approx(0.1 / np.sqrt(2), rel=0.05)
    assert at["response_share_rising"] == pytest.approx(0.5, abs=0.02)


def test_excursions_measure_from_the_windows_extremes():
    ramp = np.arange(1000) / 10
    np.testing.assert_allclose(excursions(ramp, 10, 20)[500], [10, 10, 1 / 9, 1 / 11], rtol=1e-4)


def test_a_dead_sensor_is_masked(tmp_path):
    signal = 5 + np.random.default_rng(0).normal(0, 0.01, 4000)
    signal[1000:2400] = 0
    write_table(tmp_path / "a.csv", 20, eda=signal)
    (stream,) = EdaFeatures(rate_hz=5).read(Recording.of_files("a", eda=tmp_path / "a.csv"))
    np.testing.assert_array_equal(stream.valid, (stream.times < 50) | (stream.times >= 120))
    assert np.nanmin(stream.values[:, 0]) > 4.9


OPEN_CIRCUITS = {
    "noise above 0": lambda noise: 0.001 * noise.clip(0),
    "noise around 0": lambda noise: 0.001 * noise,
    "a flickering last bit": lambda noise: 0.001 * (noise > 1.2),
    "a leak": lambda noise: 0.02 + 0.003 * noise,
}


def skin(rate, seconds=120):
    times = np.arange(seconds * rate) / rate
    noise = np.random.default_rng(1).normal(0, 0.003, len(times))
    return 5 + np.sin(times / 20) + 0.3 * np.sin(times) + noise


def features_of(samples, rate, folder):
    write_table(folder / "a.csv", rate, eda=samples)
    return joined(list(EdaFeatures(rate_hz=5).read(Recording.of_files("a", eda=folder / "a.csv"))))


@pytest.mark.parametrize("kind", OPEN_CIRCUITS)
@pytest.mark.parametrize(("rate", "unit"), [(4, 1), (20, 1000)])
def test_no_contact_is_masked(kind, rate, unit, tmp_path):
    off = OPEN_CIRCUITS[kind](np.random.default_rng(0).normal(size=120 * rate))
    whole = features_of(unit * off, rate, tmp_path)
    assert not whole.valid.any() and "no contact" in whole.reason
    samples = skin(rate)
    samples[50 * rate : 70 * rate] = off[: 20 * rate]
    part = features_of(unit * samples, rate, tmp_path)
    away = abs(part.times - 60)
    assert not part.valid[away < 10].any() and part.valid[away > 13].all()
    assert np.nanmin(part.values[:, 0]) > 3 * unit


@pytest.mark.parametrize(
    "change",
    [lambda x: x - x.mean(), lambda x: x - x.min(), lambda x: np.round(x / 100, 3)],
    ids=["centred", "less its lowest", "dry skin"],
)
def test_contact_near_zero_is_kept(change, tmp_path):
    features = features_of(change(skin(4)), 4, tmp_path)
    assert features.valid.all() and not features.reason


def test_a_corpus_with_ratings_beside_the_signal_trains_through_its_overlay(tmp_path):
    """Simulated files in the CASE layout."""
    for person in range(3):
        wave = np.sin(np.arange(4000) / (200 + 30 * person))
        columns = {"gsr": 8 + wave, "video": 10, "valence": 5 - wave, "arousal": 5 + 2 * wave}
        table = pd.DataFrame({"time_ms": 50 * np.arange(4000), **columns})
        table.to_csv(tmp_path / f"{person}.csv", index=False)
    rows = "".join(f"{n},{n},{n}.csv,{n}.csv,{n}.csv\n" for n in range(2))
    (tmp_path / "m.csv").write_text("id,subject,eda,arousal,valence\n" + rows)
    model = fit(
        "emotion/eda", tmp_path / "m.csv", tmp_path, f"--config={ROOT / 'examples/case.yaml'}"
    )
    run(["score", str(model), str(tmp_path / "2.csv"), f"--out={tmp_path / 'out'}"])
    scores = pd.read_csv(tmp_path / "out/2.csv")
    assert (
        np.corrcoef(scores.arousal, np.interp(scores.time, table.time_ms / 1000, wave))[0, 1] > 0.9
    )
