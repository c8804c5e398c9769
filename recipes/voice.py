"""Rebuild `multilingual`, `voice-emotion-large` and `voice-emotion` from public corpora.

    python -m recipes.voice CORPORA --out WORK

CORPORA holds the folders `cremad`, `banglaser`, `commonvoice` and `emodb_sessions`, as
docs/models.md describes them. Run it again to go on after an interruption.
"""

import os
import shutil
import zlib
from argparse import ArgumentParser
from pathlib import Path

import pandas as pd

from framescore.commands.main import run as run_command
from framescore.commands.training import run
from framescore.files import write_text
from framescore.predictors.checkpoint import MODEL_FILE
from framescore.training.runs import RESUME_FILE

CONFIGS = Path(__file__).parent.absolute()
# Of each corpus's clips, those that the large model's linear head learns from. It needs few.
LARGE_MODEL_PERCENT = {"cremad": 25, "banglaser": 50, "commonvoice": 20, "emodb": 100}
HELD_OUT_EVERY = 7  # no model hears the CREMA-D actors whose number is a multiple of this
# These speakers' phones recorded two different microphones, of which the first is used.
TWO_MICROPHONES = [f"banglaser-{speaker:02}" for speaker in (1, 6, 14, 24, 27, 28)]


def list_clips(corpora: Path) -> pd.DataFrame:
    """A manifest of the clips that may be learned from. Subjects are numbers, never names."""
    rows = [
        ("cremad", file.stem[:4], file)
        for file in sorted(corpora.glob("cremad/AudioWAV/*.wav"))
        if int(file.stem[:4]) % HELD_OUT_EVERY
    ]
    rows += [("banglaser", f.stem[-2:], f) for f in sorted(corpora.glob("banglaser/dataset/*.wav"))]
    voices: dict[str, int] = {}
    for table in sorted(corpora.glob("commonvoice/*/validated.tsv")):
        listed = pd.read_csv(table, sep="\t", quoting=3, usecols=["client_id", "path"])
        for client, name in listed.drop_duplicates("path").to_numpy():
            if (file := table.parent / "clips" / name).is_file():
                rows.append(("commonvoice", str(voices.setdefault(client, len(voices))), file))
    clips = pd.DataFrame(rows, columns=["corpus", "subject", "audio"])
    if absent := sorted({"cremad", "banglaser", "commonvoice"} - set(clips.corpus)):
        raise SystemExit(f"{corpora}: no clips of {', '.join(absent)}. See docs/models.md.")
    clips["id"] = [file.stem for file in clips.audio]
    clips["subject"] = clips.corpus + "-" + clips.subject
    clips["audio_key"] = clips.subject.map(dict.fromkeys(TWO_MICROPHONES, "0"))
    return clips


def with_emotions(clips: pd.DataFrame, corpora: Path) -> pd.DataFrame:
    """The clips and EmoDB's sessions with an `emotion`. Read speech counts as neutral."""
    emotions = {}
    for name in ("cremad", "banglaser"):
        run_command(["import", name, str(corpora / name), f"--out={name}.csv", "--overwrite"])
        rows = pd.read_csv(f"{name}.csv", index_col="id")
        if "acted" in rows:  # it counts as much as the ten or so listeners together
            rows["emotion"] = rows.emotion.fillna("") + " " + rows.acted + ":10"
        emotions |= rows.emotion.to_dict()
    sessions = pd.read_csv((folder := corpora / "emodb_sessions") / "manifest.csv", dtype=str)
    emodb = {
        "id": "emodb-" + sessions.id,
        "corpus": "emodb",
        "subject": "emodb-" + sessions.subject,
        "audio": [folder / file for file in sessions.audio],
        "emotion": [folder / "categories" / f"{name}.csv" for name in sessions.id],
    }
    clips = clips.assign(emotion=clips.id.map(emotions).fillna("neutral"))
    return pd.concat([clips, pd.DataFrame(emodb)], ignore_index=True)


def with_scores(rows: pd.DataFrame, model: str) -> pd.DataFrame:
    """The rows with a model's mean score for each clip, which then comes before its `emotion`."""
    if not (table := Path(f"{model}-scores.csv")).exists():
        rows.to_csv(manifest := "rated.csv", index=False)
        args = [f"--ckpt_path={model}.ckpt", f"--data.manifest={manifest}"]
        folder = run("predict", [*args, f"--trainer.default_root_dir={model}"]) / "scores"
        means = {
            n: pd.read_csv(folder / f"{n}.csv").mean() for n in rows.id[rows.corpus != "emodb"]
        }
        write_text(table, pd.DataFrame(means).T[["arousal", "valence"]].round(4).to_csv())
    return rows.join(pd.read_csv(table, index_col=0), on="id")


def fit(name: str, config: Path | str, rows: pd.DataFrame, *options: str) -> None:
    """Train ``name``.ckpt in the current folder, unless that has been done."""
    if (model := Path(f"{name}.ckpt")).exists():
        return
    rows.to_csv(manifest := f"{name}.csv", index=False)
    args = [f"--config={config}", f"--data.manifest={manifest}", "--data.validation_share=0"]
    args += [f"--trainer.default_root_dir={name}", *options]
    args += ["--ckpt_path=last"] * any(Path(name).rglob(RESUME_FILE))
    shutil.move(run("fit", args) / MODEL_FILE, model)


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="the folder for runs and models")
    parser.add_argument("--ablation", action="store_true", help="also train without the extractor")
    options = parser.parse_args()
    corpora = options.corpora.absolute()
    clips = list_clips(corpora)
    options.out.mkdir(parents=True, exist_ok=True)
    os.chdir(options.out)  # so that the checkpoints hold no path of this machine
    fit("multilingual", "emotion/distilled", clips)
    rated = with_emotions(clips, corpora)
    percentile = rated.id.map(lambda name: zlib.crc32(name.encode()) % 100)
    some = rated[percentile < rated.corpus.map(LARGE_MODEL_PERCENT)]
    fit("voice-emotion-large", CONFIGS / "voice_large.yaml", some)
    rated = with_scores(rated, "voice-emotion-large")
    fit("voice-emotion", CONFIGS / "voice.yaml", rated)
    if options.ablation:
        fit("without-extractor", CONFIGS / "voice_without_extractor.yaml", rated)
    print(f"Copy the three models from {options.out} to emotion/models/.")


if __name__ == "__main__":
    main()
