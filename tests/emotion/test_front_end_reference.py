"""The front end against the outputs of Kaldi, Snack, BUT's extractor and a second FFV."""

import numpy as np
import pytest
import soundfile
import torch

import emotion
from emotion.frontend import waveform
from emotion.frontend.stacking import stack_front_end


@pytest.fixture(scope="module")
def utterances(shared_data):
    found = []
    for path in sorted(shared_data.glob("frontend_reference/*/audio_8k.flac")):
        samples, rate = soundfile.read(path)
        references = {file.stem: np.load(file) for file in path.parent.glob("*.npy")}
        found.append(references | {"samples": samples, "ours": emotion.front_end(samples, rate)})
    assert len(found) == 4
    return found


def least_correlation(ours, theirs):
    return min(np.corrcoef(*pair)[0, 1] for pair in zip(ours.T, theirs.T, strict=True))


@pytest.mark.parametrize("name", ["kaldi_fbank", "but_fbank"])
def test_filter_bank(utterances, name):
    for utterance in utterances:
        np.testing.assert_allclose(utterance["ours"][:, :24], utterance[name], atol=1e-3, rtol=0)


def test_hamming_dct(utterances):
    (utterance,) = (one for one in utterances if "but_dct" in one)
    bank = utterance["ours"][:, :24]
    stacked = stack_front_end(torch.from_numpy(bank - bank.mean(axis=0)))
    np.testing.assert_allclose(stacked, utterance["but_dct"], atol=1e-3, rtol=0)
    assert stack_front_end(torch.from_numpy(utterance["ours"])).shape == (len(bank), 222)


def test_kaldi_pitch(utterances):
    for utterance in utterances:
        nccf, f0_hz = utterance["kaldi_pitch_raw"].T
        clear = nccf > 0.8
        ours = utterance["ours"][clear]
        assert np.mean(abs(ours[:, 24] / f0_hz[clear] - 1) < 0.01) >= 0.99
        theirs = utterance["kaldi_pitch_processed"][clear]
        assert least_correlation(ours[:, 27:30], theirs) >= 0.99
        assert np.median(abs(ours[:, 27:30] - theirs), axis=0).max() < 0.01


def test_rapt(utterances):
    snack = np.concatenate([one["snack_esps"][:, 0] for one in utterances])
    ours = np.concatenate([emotion.pitch(one["samples"], 8000)[:-2] for one in utterances])
    both = (ours > 0) & (snack > 0)
    assert np.mean((ours > 0) == (snack > 0)) >= 0.93
    assert np.mean(abs(ours[both] / snack[both] - 1) < 0.05) >= 0.97


def test_frequency_variation(utterances):
    for utterance in utterances:
        # The reference's frames are centred 28 samples later.
        ours = emotion.front_end(utterance["samples"][28:], 8000)[:, 30:]
        assert least_correlation(ours, utterance["ffv_derived"][: len(ours)]) >= 0.99


def test_real_speech_in_blocks_equals_one_piece(utterances, monkeypatch):
    samples = np.concatenate([one["samples"] for one in utterances])
    whole = emotion.front_end(samples, 8000)
    monkeypatch.setattr(waveform, "BLOCK_FRAMES", 333)
    np.testing.assert_allclose(emotion.front_end(samples, 8000), whole, atol=1e-4, rtol=1e-5)
