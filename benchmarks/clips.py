"""Rated clips: against eGeMAPS, against the same labels as segments, and by the thousand.

python -m benchmarks.clips egemaps MANIFEST RUN   # RUN is a `crossval` on these clips
python -m benchmarks.clips emodb
python -m benchmarks.clips many 2000 20000
"""

import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import soundfile

from benchmarks.timing import DATA
from emotion.ratings import DIMENSIONS
from framescore.commands.main import run
from framescore.evaluation.metrics import format_estimate
from framescore.evaluation.statistics import estimate, jackknife_ccc
from framescore.progress import track
from framescore.recordings.manifest import read_manifest
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.registry import Role, declare_roles
from framescore.stream import Stream

QUIET = "--trainer.enable_progress_bar=false"


def functionals(manifest: str) -> pd.DataFrame:
    """openSMILE's eGeMAPSv02 of each clip, which are kept beside the manifest."""
    if not (kept := Path(manifest).with_suffix(".egemaps.parquet")).exists():
        import opensmile

        smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel.Functionals)
        rows = read_manifest(manifest)
        sounds = (
            soundfile.read(r.files["audio"].path, dtype="float32") for r in track(rows, "eGeMAPS")
        )
        values = [smile(samples, rate).ravel() for samples, rate in sounds]
        pd.DataFrame(values, [row.id for row in rows], smile.feature_names).to_parquet(kept)
    return pd.read_parquet(kept)


def egemaps(manifest: str, folder: str) -> None:
    """Each clip's 88 functionals and a rescaled ridge, on the run's own folds and clips."""
    rows = pd.read_csv(Path(folder, "segments.csv"), dtype={"id": str}).dropna(subset=[*DIMENSIONS])
    features, speakers = (
        functionals(manifest).loc[rows.id].fillna(0).to_numpy(),
        rows.subject.to_numpy(),
    )
    for name in DIMENSIONS:
        ratings, baseline = rows[f"{name}_rating"].to_numpy(), np.zeros(len(rows))
        for test in (rows.fold.to_numpy() == fold for fold in rows.fold.unique()):
            train = features[~test], ratings[~test], speakers[~test]
            baseline[test] = _rescaled_ridge(*train, features[test])
        ours, theirs = (
            jackknife_ccc([np.c_[scores, ratings][speakers == one] for one in np.unique(speakers)])
            for scores in (rows[name].to_numpy(), baseline)
        )
        figures = estimate(ours, "ccc"), estimate(theirs, "ccc"), estimate(ours - theirs)
        print("{}: ours {}, eGeMAPS {}, difference {}".format(name, *map(format_estimate, figures)))


def _rescaled_ridge(
    features: np.ndarray, ratings: np.ndarray, speakers: np.ndarray, unseen: np.ndarray
) -> np.ndarray:
    """The penalty and the rescaling come from five folds of the training speakers."""
    from sklearn import linear_model, model_selection, pipeline, preprocessing

    tried = []
    for penalty in 10.0 ** np.arange(-1, 4.5, 0.5):
        model = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge(penalty))
        folds = model_selection.GroupKFold(5)
        scores = model_selection.cross_val_predict(
            model, features, ratings, groups=speakers, cv=folds
        )
        tried.append((np.corrcoef(scores, ratings)[0, 1], model, scores))
    _, model, scores = max(tried, key=lambda each: each[0])
    standard = (model.fit(features, ratings).predict(unseen) - scores.mean()) / scores.std()
    return np.clip(ratings.mean() + ratings.std() * standard, ratings.min(), ratings.max())


def emodb(*forms: str) -> None:
    """emodb_sessions' categories as segments, as clips, and as segments in a random order."""
    corpus, rng, manifests = DATA / "emodb_sessions", np.random.default_rng(0), defaultdict(list)
    with TemporaryDirectory() as scratch:
        for row in pd.read_csv(corpus / "manifest.csv", dtype=str).itertuples():
            table, who = (
                corpus / f"categories/{row.id}.csv",
                {"speaker": row.subject, "fold": row.fold},
            )
            manifests["segments"].append(who | {"file": corpus / row.audio, "emotion": table})
            (samples, rate), clips = soundfile.read(corpus / row.audio), []
            for number, start, end, word in pd.read_csv(table).itertuples():
                clips.append((samples[round(start * rate) : round(end * rate)], word))
                soundfile.write(path := Path(scratch, f"{row.id}_{number}.wav"), clips[-1][0], rate)
                manifests["clips"].append(who | {"file": path, "emotion": word})
            sounds, words = zip(*(clips[i] for i in rng.permutation(len(clips))), strict=True)
            soundfile.write(path := Path(scratch, f"{row.id}.wav"), np.concatenate(sounds), rate)
            edges = pairwise(np.cumsum([0, *map(len, sounds)]) / rate)
            for (start, end), word in zip(edges, words, strict=True):
                manifests["shuffled"].append(
                    who | {"file": path, "start": start, "end": end, "emotion": word}
                )
        for name in forms or manifests:
            pd.DataFrame(manifests[name]).to_csv(path := Path(scratch, f"{name}.csv"), index=False)
            print(f"As {name}:")
            options = [f"--data.manifest={path}", f"--out={scratch}/{name}", QUIET]
            run(["crossval", "--config=emotion/audio", *options])


@dataclass(frozen=True)
class Arrays(Source):
    """Features from .npy files, so that the time is the framework's and not a parser's."""

    roles = ("array",)

    def read(self, recording: Recording) -> Iterator[Stream]:
        yield Stream(np.load(recording.files["array"].path), Fraction(10))


declare_roles(Arrays.roles, like=Role(is_slow=True))


def many(*counts: str) -> None:
    """Simulated clips of 3 s with 24 features, each its own subject: half to fit, half to test."""
    for count in map(int, counts):
        with TemporaryDirectory() as scratch:
            rng, rows = np.random.default_rng(0), []
            for number in range(count):
                level, path = rng.normal(size=24), Path(scratch, f"{number}.npy")
                np.save(path, np.float32(level + rng.normal(size=(30, 24))))
                rows.append([path, number, ("train", "test")[number % 2], *level[:2]])
            columns = ["array", "speaker", "split", *DIMENSIONS]
            pd.DataFrame(rows, columns=columns).to_csv(f"{scratch}/clips.txt", index=False)
            common = [f"--data.manifest={scratch}/clips.txt", f"--data.cache_dir={scratch}/cache"]
            common += ["--config=emotion/features", f"--trainer.default_root_dir={scratch}", QUIET]
            common.append("--model.source=benchmarks.clips.Arrays")
            for command in (["fit"], ["test", "--ckpt_path=last"]):
                child = subprocess.Popen([sys.executable, "-m", "framescore", *command, *common])
                _, status, used = os.wait4(child.pid, 0)
                cost = (
                    f"{used.ru_utime + used.ru_stime:.0f} s of CPU, {used.ru_maxrss / 1e6:.2f} GB"
                )
                print(f"{count} clips, {command[0]}: {'failed' if status else cost}", flush=True)


if __name__ == "__main__":
    {"egemaps": egemaps, "emodb": emodb, "many": many}[sys.argv[1]](*sys.argv[2:])
