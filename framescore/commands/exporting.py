"""`export`: scores in a corpus's own label format."""

from argparse import ArgumentParser
from pathlib import Path

from framescore.commands.inputs import protect
from framescore.corpora.corpus import Corpus
from framescore.corpora.scores import ScoreFile
from framescore.errors import InputError
from framescore.files import write_text
from framescore.progress import track
from framescore.recordings.manifest import read_manifest
from framescore.registry import load_entries


def run(command: str, args: list[str]) -> None:
    layouts = {name: c for name, c in load_entries("corpora", Corpus).items() if c.export}
    parser = ArgumentParser(
        prog=f"framescore {command}", description="Write scores in a corpus's own label format."
    )
    parser.add_argument("layout", type=str.lower, choices=layouts)
    parser.add_argument("scores", type=Path, help="what `crossval`, `predict` or `score` wrote")
    parser.add_argument("--manifest", type=Path, required=True, help="from `framescore import`")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the files")
    parser.add_argument("--fill", action="store_true", help="give gaps the nearest score")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier files")
    options = parser.parse_args(args)
    folder = options.scores / "scores" if (options.scores / "scores").is_dir() else options.scores
    recordings = read_manifest(options.manifest)
    paths = [(recording, folder / f"{recording.id}.csv") for recording in recordings]
    scores = [
        ScoreFile.read(recording, path, options.fill)
        for recording, path in track(paths, "Reading scores")
        if path.is_file()
    ]
    if not scores:
        raise InputError(
            f"{folder}: no score file is named after an id of {options.manifest}, such as "
            f"{paths[0][1].name}. Give the folder of scores that was written for this manifest."
        )
    files = {options.out / name: text for name, text in layouts[options.layout].export(scores)}
    inputs = [file.path for recording in recordings for file in recording.files.values()]
    protect(files, [*inputs, *(path for _, path in paths), options.manifest], options.overwrite)
    for path, text in files.items():
        write_text(path, text)
    print(f"{options.out} has the scores of {len(scores)} of {len(recordings)} recordings.")
