"""`extract turns` on real speech in simulated lapel microphones.

    python -m benchmarks.microphones PHONES

PHONES holds librispeech/SPEAKER/*.flac, each with a TextGrid whose `words` tier is the truth.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import soundfile
from praatio import textgrid
from scipy.ndimage import binary_closing
from scipy.signal import fftconvolve

from framescore.recordings.recording import Recording
from speechdet.microphones.export import extract_turns

RATE, FRAME = 16_000, 160
CONDITIONS = {
    "four wearers": {},
    "in a room with an RT60 of 0.5 s": {"echo_seconds": 0.5},
    "noise 20 dB below speech": {"noise_db": -20},
    "one of four never speaks": {"talkers": 3},
    "two wearers": {"wearers": 2, "talkers": 2},
    "one of two never speaks, in that room": {"wearers": 2, "talkers": 1, "echo_seconds": 0.5},
}


def utterances(speaker):
    """Pieces of up to 5 s that start and end at words, with a truth for each sample."""
    for path in sorted(speaker.glob("*.flac")):
        samples = soundfile.read(path)[0]
        grid = textgrid.openTextgrid(str(path.with_suffix(".TextGrid")), False)
        words = [
            w for w in grid.getTier("words").entries if w.label[0] not in "<[" and w.label != "sil"
        ]
        truth = np.zeros(len(samples), bool)
        for word in words:
            truth[int(word.start * RATE) : int(word.end * RATE)] = True
        for first in range(0, len(words), 12):
            piece = slice(
                int(words[first].start * RATE), int(words[first : first + 12][-1].end * RATE)
            )
            yield 0.05 * samples[piece] / samples[truth].std(), truth[piece]


def conversation(phones, rng, wearers=4, talkers=4, echo_seconds=0.0, noise_db=-40, seconds=90):
    """Microphones ``(samples, wearers)``, and who speaks in each 10 ms ``(frames, wearers)``.

    Cross-talk is at -10 to -20 dB, gains span 12 dB, and about a tenth of the speech overlaps.
    """
    speakers = rng.choice(sorted((phones / "librispeech").iterdir()), talkers, replace=False)
    pieces = [list(utterances(speaker)) for speaker in speakers]
    voices, truth = np.zeros((2, (seconds + 15) * RATE, wearers))
    at, who = RATE, 0
    while at < seconds * RATE:
        who = (who + rng.integers(1, max(2, talkers))) % talkers
        samples, is_speech = pieces[who][rng.integers(len(pieces[who]))]
        voices[at : at + len(samples), who] += samples
        truth[at : at + len(samples), who] += is_speech
        pause = (
            -rng.uniform(0.3, 1.3) if rng.random() < 0.55 and talkers > 1 else rng.uniform(0.2, 1.2)
        )
        at += max(RATE // 2, len(samples) + int(pause * RATE))
    microphones = voices + 0.05 * 10 ** (noise_db / 20) * rng.normal(size=voices.shape)
    for source, target in zip(*np.nonzero(1 - np.eye(wearers)[:talkers]), strict=True):
        response = np.zeros(int(max(echo_seconds, 0.02) * RATE))
        if echo_seconds:
            response = rng.normal(size=len(response)) * np.geomspace(1, 1e-3, len(response))
            response /= np.linalg.norm(response)
        response[rng.integers(30, 130)] += 1
        response *= 10 ** (rng.uniform(-20, -10) / 20) / np.linalg.norm(response)
        microphones[:, target] += fftconvolve(voices[:, source], response)[: len(voices)]
    gains = 10 ** (rng.permutation(np.linspace(-12, 0, wearers)) / 20)
    return microphones * gains, truth[FRAME // 2 :: FRAME] > 0


def found_speech(microphones):
    with TemporaryDirectory() as folder:
        soundfile.write(path := Path(folder, "talk.wav"), microphones, RATE)
        extract_turns([Recording.of_files("talk", audio=path)], Path(folder))
        found = np.zeros((len(microphones) // FRAME, microphones.shape[1]), bool)
        for wearer in range(microphones.shape[1]):
            for start, end in pd.read_csv(Path(folder, f"talk_{wearer}.csv")).to_numpy():
                found[round(100 * start) : round(100 * end), wearer] = True
    return found


def f1(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def main(phones, seeds=range(100, 104)):
    for name, condition in CONDITIONS.items():
        runs = [conversation(phones, np.random.default_rng(seed), **condition) for seed in seeds]
        found = np.vstack([found_speech(microphones) for microphones, _ in runs])
        words = np.vstack([truth for _, truth in runs])
        turns = binary_closing(words, np.ones((30, 1)))
        together = turns & (turns.sum(axis=1, keepdims=True) > 1)
        print(
            f"{name}: F1 {f1(found, words):.3f} against words, {f1(found, turns):.3f} turns; "
            f"{together.any(axis=1).sum() / turns.any(axis=1).sum():.0%} overlap, "
            f"{found[together].sum() / max(1, together.sum()):.0%} of it found"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
