"""Scoring samples as they arrive, with models trained on simulated badges and voices."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.signal import resample_poly
from support import fit, write_table

from emotion.demo.corpus import simulate
from framescore import InputError, LiveScorer, load_model
from framescore.commands.main import run
from framescore.recordings.feeds import joined


@dataclass
class Case:
    checkpoint: Path
    samples: np.ndarray
    rate: int

    def __post_init__(self):
        self.model = load_model(self.checkpoint)

    def scorer(self):
        return LiveScorer(self.model, self.rate)

    def scores(self, samples, cuts=()):
        scorer = self.scorer()
        return joined([*map(scorer.push, np.split(samples, cuts)), scorer.flush()])

    def with_gaps(self, rng, count=3):
        samples = self.samples.copy()
        for first in rng.integers(len(samples), size=count):
            samples[first : first + int(self.rate * rng.uniform(0.01, 1.3) ** 2) + 1] = np.nan
        return samples

    def file_scores(self, samples, folder):
        path = folder / ("a.csv" if samples.ndim > 1 else "a.wav")
        if samples.ndim > 1:
            write_table(path, self.rate, **dict(zip("xyz", samples.T, strict=True)))
        else:
            soundfile.write(path, samples, self.rate, "FLOAT")
        run(["score", str(self.checkpoint), str(path), f"--out={folder / 'out'}", "--overwrite"])
        return pd.read_csv(folder / "out/a.csv", index_col="time")


@pytest.fixture(scope="module")
def accel(badges, tmp_path_factory):
    options = "--trainer.max_epochs=1", "--model.median_seconds=3", "--model.context_seconds=2"
    checkpoint = fit("speechdet/accel_live", badges, tmp_path_factory.mktemp("accel"), *options)
    table = pd.read_csv(badges.parent / pd.read_csv(badges).accel[0])
    return Case(checkpoint, table.iloc[:1531, -3:].to_numpy(np.float32), 52)


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("voices"), people=3, seconds=14, modalities=["audio"])


@pytest.fixture(scope="module")
def audio(voices, tmp_path_factory):
    """No delay is the worst case, where half of the context lies ahead."""
    options = "--model.delay_seconds=0", "--model.context_seconds=2"
    checkpoint = fit("emotion/audio_live", voices, tmp_path_factory.mktemp("audio"), *options)
    samples, rate = soundfile.read(voices.parent / pd.read_csv(voices).audio[0])
    return Case(checkpoint, resample_poly(samples, 11025, rate)[:61_003].astype("f4"), 11025)


@pytest.fixture(params=["accel", "audio"])
def case(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("seed", range(4))
def test_the_chunks_do_not_matter_to_the_last_bit(case, seed):
    rng = np.random.default_rng(seed)
    samples = case.with_gaps(rng, count=seed)
    singly = rng.integers(len(samples) - 60) + np.arange(60)
    cuts = np.sort([0, *singly, *rng.integers(len(samples), size=10**seed)])
    whole, pieces = case.scores(samples), case.scores(samples, cuts)
    assert np.nanstd(whole.values) > 0 and whole.start == pieces.start
    np.testing.assert_array_equal(pieces.values, whole.values)


@pytest.mark.parametrize("seed", range(3))
def test_no_score_depends_on_samples_beyond_the_latency(case, seed):
    rng = np.random.default_rng(seed)
    samples = case.with_gaps(rng, count=seed)
    changed, first = samples.copy(), int(len(samples) * rng.uniform(0.5, 0.8))
    changed[first:] = rng.normal(0, 100, changed[first:].shape)
    before, after = case.scores(samples), case.scores(changed)
    settled = before.times + case.scorer().latency_seconds <= first / case.rate
    assert before.valid[settled].any()
    np.testing.assert_array_equal(after.values[settled], before.values[settled])
    assert not np.allclose(after.values[~settled], before.values[~settled], equal_nan=True)


def test_the_stated_latency_is_the_longest_wait(case):
    scorer, waits, size = case.scorer(), [], case.rate // 50
    for first in range(0, len(case.samples), size):
        times = scorer.push(case.samples[first : first + size]).times
        waits.extend((first + size) / case.rate - times)
    assert 0 <= max(waits) - scorer.latency_seconds + 1e-9 <= (size + 1) / case.rate


def test_what_a_model_looks_ahead_adds_to_the_latency(accel, audio):
    assert accel.scorer().latency_seconds == 2 + 1 + 1  # half the context, half the median
    assert 1.3 < audio.scorer().latency_seconds <= 1.5


def test_a_file_scores_as_its_samples_do_live(case, tmp_path):
    live, written = case.scores(case.samples), case.file_scores(case.samples, tmp_path)
    assert tuple(written) == live.names and live.valid.mean() > 0.8
    np.testing.assert_allclose(written.index, live.times, atol=1e-4)
    np.testing.assert_allclose(written, live.values, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_gaps_let_no_later_sample_into_the_scores_of_a_file(accel, seed, tmp_path):
    samples = accel.samples.copy()
    for first in np.random.default_rng(seed).integers(len(samples), size=4):
        samples[first : first + 40 * (seed + 1)] = np.nan
    written = accel.file_scores(samples, tmp_path)
    np.testing.assert_allclose(written, accel.scores(samples).values, atol=1e-5)


@pytest.mark.parametrize("missing", [np.nan, np.inf])
def test_a_gap_is_masked_and_scores_resume(case, missing):
    samples = case.samples.copy()
    samples[2 * case.rate : 4 * case.rate] = missing
    given = samples.copy()
    scores, usual = case.scores(samples), case.scores(case.samples)
    inside, outside = abs(scores.times - 3) < 0.9, abs(scores.times - 3) > 1.1
    assert not scores.valid[inside].any() and scores.valid[-1]
    assert (scores.valid == usual.valid)[outside].all()
    np.testing.assert_array_equal(samples, given)


@pytest.mark.parametrize("value", [0, 0.3, np.nan])
def test_a_dead_sensor_has_no_scores(case, value):
    scores = case.scores(np.full_like(case.samples[: 3 * case.rate], value))
    assert len(scores) and not scores.valid.any()


@pytest.mark.parametrize("count", [0, 1, 30, 400])
def test_a_recording_may_end_at_once(case, count):
    assert (case.scores(case.samples[:count]).times < count / case.rate + 0.05).all()


def test_gain_changes_nothing(case):
    usual, quiet = case.scores(case.samples), case.scores(case.samples / 128)
    np.testing.assert_allclose(quiet.values, usual.values, atol=1e-4)


def bytes_held(item):
    if isinstance(item, np.ndarray):
        return item.nbytes if item.base is None else bytes_held(item.base)
    if isinstance(item, list | tuple | deque):
        return sum(8 + bytes_held(part) for part in item)
    parts = item if isinstance(item, dict) else getattr(item, "__dict__", {})
    return sum(map(bytes_held, parts.values()))


def test_memory_stays_flat(case, monkeypatch):
    monkeypatch.setattr("emotion.acoustic.live.ACTIVITY_FRAMES", 200)
    scorer, held = case.scorer(), []
    for _ in range(3):
        scorer.push(case.samples[: len(case.samples) // case.rate * case.rate])
        held.append(bytes_held({**vars(scorer), "model": None}))
    assert 0 < held[2] <= held[1]


@pytest.mark.parametrize("chunk", [np.zeros((9, 2)), np.zeros((3, 9)), np.zeros((9, 3, 1)), 1.0])
def test_a_chunk_of_the_wrong_shape_is_refused(case, chunk):
    with pytest.raises(InputError, match=r"expected \(samples, [13]\)"):
        case.scorer().push(chunk)


def test_other_misuse_is_named(case):
    scorer = case.scorer()
    with pytest.raises(InputError, match="bytes, expected an array"):
        scorer.push(b"\x00\x01")
    scorer.flush()
    with pytest.raises(InputError, match="ended this recording"):
        scorer.push(case.samples)
    for rate in (0, -8000, np.nan, 1e9):
        with pytest.raises(InputError, match="Correct the rate"):
            LiveScorer(case.model, rate)


@pytest.mark.parametrize(
    ("config", "option", "message"),
    [
        ("emotion/audio", "--model.context_seconds=2", "expected a causal model"),
        ("emotion/audio_live", "--model.normalise_recordings=true", "expected a causal model"),
        ("emotion/audio_live", "--model.rate_hz=5", "resamples its features"),
    ],
)
def test_a_checkpoint_that_looks_ahead_is_refused(voices, tmp_path, config, option, message):
    checkpoint = fit(config, voices, tmp_path, option, "--model.delay_seconds=0")
    with pytest.raises(InputError, match=f"model.ckpt: .*{message}"):
        LiveScorer(checkpoint, 16000)
