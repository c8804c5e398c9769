"""The figures of docs/results.md.

    python -m benchmarks.voice MODEL CORPORA [PART...] [--percent 16]

CORPORA holds the folders `nemo`, `emovo`, `librispeech` and `cremad`. Each clip is scored alone,
and its score is the mean of its curve.
"""

import time
import zlib
from argparse import ArgumentParser
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import soundfile
from scipy.signal import resample_poly
from sklearn.metrics import roc_auc_score

import emotion
import framescore
from emotion.audio.degradation import add_noise, add_room
from framescore.evaluation.statistics import measure
from framescore.predictors.base import Predictor
from framescore.predictors.scoring import examples_of, parts_of, score_turns, turns_in
from framescore.recordings.cache import Cache
from framescore.recordings.examples import prepare
from framescore.recordings.recording import Recording
from framescore.recordings.scratch import Scratch
from recipes.voice import HELD_OUT_EVERY

# Each corpus's files, where their names hold the emotion, and its codes for the four below.
EMOTIONS = ("anger", "happiness", "sadness", "neutral")
CORPORA = {
    "nemo": ("samples/*.wav", r"_([a-z]+)_", EMOTIONS),
    "emovo": ("*/*.wav", r"^(\w+)-", ("rab", "gio", "tri", "neu")),
    "cremad": ("AudioWAV/*.wav", r"^.{9}(...)", ("ANG", "HAP", "SAD", "NEU")),
}


def sample(files: Sequence[Path], percent: float) -> list[Path]:
    return [file for file in sorted(files) if zlib.crc32(file.stem.encode()) % 100 < percent]


def clips(corpora: Path, name: str, percent: float = 100) -> pd.DataFrame:
    """The ``file`` and ``emotion`` of a corpus's clips in the four emotions."""
    pattern, where, codes = CORPORA[name]
    files = sample(list((corpora / name).glob(pattern)), percent)
    found = pd.Series([file.stem for file in files]).str.extract(where)[0]
    emotions = found.map(dict(zip(codes, EMOTIONS, strict=True)))
    return pd.DataFrame({"file": files, "emotion": emotions}).dropna(ignore_index=True)


def recordings_of(files: Sequence[Path]) -> list[Recording]:
    return [Recording.of_files(file.stem, audio=file) for file in files]


def clip_scores(model: Predictor, files: Sequence[Path], cache: Cache | None = None) -> np.ndarray:
    """``(clips, 2)``, NaN for a clip with no score. Of two different channels, the first."""
    recordings = [parts_of(model, [recording])[0] for recording in recordings_of(files)]
    examples = prepare(recordings, cache or Cache(), model.sources, {})
    return np.array([pd.DataFrame(model.score(e).values).mean() for e in examples])


def aucs(scores: np.ndarray, emotions: pd.Series) -> tuple[float, float]:
    """Anger and happiness against the others; happiness against anger and sadness.

    A clip with no score counts as 0.
    """
    scores, charged = np.nan_to_num(scores), (emotions != "neutral").to_numpy()
    return (
        roc_auc_score(emotions.isin(EMOTIONS[:2]), scores[:, 0]),
        roc_auc_score(emotions[charged] == "happiness", scores[charged, 1]),
    )


def show(title: str, pair: Sequence[float]) -> None:
    print(f"{title}: {pair[0]:.3f} / {pair[1]:.3f}", flush=True)


def accuracy(model: Predictor, corpora: Path, percent: float) -> None:
    for name, share in (("nemo", percent), ("emovo", 100)):
        rows = clips(corpora, name, share)
        scores = clip_scores(model, rows.file)
        unscored = np.isnan(scores[:, 0]).sum()
        show(f"{name}, AUC, {len(rows)} clips, {unscored} unscored", aucs(scores, rows.emotion))
        print(
            pd.DataFrame(scores, columns=model.target.names).groupby(rows.emotion).mean().round(2)
        )


def groups(model: Predictor, corpora: Path, percent: float) -> None:
    """By sex and age, on the CREMA-D actors whom no model has heard."""
    rows = clips(corpora, "cremad", percent)
    rows["ActorID"] = [int(file.stem[:4]) for file in rows.file]
    rows = rows[rows.ActorID % HELD_OUT_EVERY == 0]
    rows = rows.merge(pd.read_csv(corpora / "cremad/VideoDemographics.csv"))
    scores = clip_scores(model, rows.file)
    for key in (np.full(len(rows), "all"), rows.Sex, np.where(rows.Age < 40, "under 40", "40+")):
        for name, some in rows.groupby(key):
            own = scores[some.index]
            show(f"{name}, {some.ActorID.nunique()} actors, AUC", aucs(own, some.emotion))
            show("  mean of neutral clips", np.nanmean(own[some.emotion == "neutral"], axis=0))


def write_altered(file: Path, path: Path, change: str) -> Path:
    (samples, rate), rng = (
        soundfile.read(file),
        np.random.default_rng(zlib.crc32(file.read_bytes())),
    )
    if change == "8 kHz mu-law":
        soundfile.write(path, resample_poly(samples, 8000, rate).clip(-1, 1), 8000, "ULAW")
    elif change == "MP3 at 32 kbit/s":
        import av

        with av.open(path := path.with_suffix(".mp3"), "w") as container:
            stream = container.add_stream("libmp3lame", rate, layout="mono", bit_rate=32_000)
            frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "fltp", "mono")
            frame.rate = rate
            container.mux([*stream.encode(frame), *stream.encode(None)])
    elif change == "20 dB quieter":
        soundfile.write(path, samples / 10, rate)
    else:  # an echo of 0.5 s that is as strong as the direct sound, and pink noise
        heard = add_noise(add_room(samples, rate, 0.5, 0, rng), 15, 1, rng)
        soundfile.write(path, 0.9 * heard / abs(heard).max(), rate)
    return path


def robustness(model: Predictor, corpora: Path, percent: float) -> None:
    files = clips(corpora, "nemo", percent).file
    original = clip_scores(model, files)
    for change in ("8 kHz mu-law", "MP3 at 32 kbit/s", "20 dB quieter", "room and noise at 15 dB"):
        with TemporaryDirectory() as folder:
            copies = [write_altered(file, Path(folder, file.name), change) for file in files]
            scores = clip_scores(model, copies, Cache(folder))
        title = f"{change}, CCC, {len(files)} clips, {np.isnan(scores[:, 0]).sum()} unscored"
        show(title, [measure("ccc", scores[:, n], original[:, n]) for n in (0, 1)])


def crossing_error(model: Predictor, sad: Sequence[Path], angry: Sequence[Path]) -> float:
    """How many seconds from the join arousal passes the middle between its two levels."""
    halves = [np.concatenate([soundfile.read(file)[0] for file in half]) for half in (sad, angry)]
    rate = soundfile.info(sad[0]).samplerate
    curve, join = (
        framescore.score(model, audio=(np.concatenate(halves), rate)),
        len(halves[0]) / rate,
    )
    curve = curve.dropna()
    middle = curve.arousal.groupby(curve.time > join).mean().mean()
    # The one change that leaves the fewest frames on the wrong side of the middle.
    return curve.time.iloc[np.sign(curve.arousal - middle).cumsum().argmin()] - join


def change(model: Predictor, corpora: Path, _percent: float) -> None:
    rows = clips(corpora, "nemo")
    for actor, own in rows.groupby(rows.file.map(lambda file: file.stem[:3])):
        sad, angry = (own.file[own.emotion == name][:6].tolist() for name in ("sadness", "anger"))
        print(f"{actor}: arousal crosses {crossing_error(model, sad, angry):+.2f} s from the join")


def reading(model: Predictor, corpora: Path, percent: float) -> None:
    files = sample(list((corpora / "librispeech").rglob("*.flac")), percent)
    scores = clip_scores(model, files)
    for level in (10, 50, 90):
        pair = np.percentile(scores, level, axis=0)
        show(f"LibriSpeech, {len(files)} clips, {level}th percentile", pair)


def score_file(model: Predictor, recording: Recording) -> None:
    parts = turns_in(model, [recording])
    score_turns(model, parts, examples_of(model, parts, Scratch()))


def speed(model: Predictor, corpora: Path, percent: float) -> None:
    """Times real time, in CPU time, from the files. The peer's features are not even stored."""
    peer = emotion.SpeechEncoder("openai/whisper-tiny", 2)
    files = clips(corpora, "nemo", percent).file.tolist()
    sound = np.concatenate([soundfile.read(file)[0] for file in files])
    with TemporaryDirectory() as folder:
        soundfile.write(joined := Path(folder, "joined.wav"), sound, rate := 24_000)
        for title, some in ((f"{len(files)} clips", files), ("the same, joined", [joined])):
            speeds = []
            for work in (
                lambda recordings: [score_file(model, each) for each in recordings],
                lambda recordings: [deque(peer.read(each), 0) for each in recordings],
            ):
                work(recordings_of(files[:2]))
                began = time.process_time()
                work(recordings_of(some))
                speeds.append(len(sound) / rate / (time.process_time() - began))
            ours, theirs = speeds
            print(f"{title}: {ours:.0f}x, whisper-tiny {theirs:.0f}x, ratio {ours / theirs:.2f}")


PARTS = {part.__name__: part for part in (accuracy, groups, robustness, change, reading, speed)}

if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("corpora", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--percent", type=float, default=100, help="of each corpus's clips")
    options = parser.parse_args()
    loaded = framescore.load_model(options.model)
    for name in options.parts:
        PARTS[name](loaded, options.corpora, options.percent)
