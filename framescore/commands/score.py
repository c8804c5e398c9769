"""`score`: from a checkpoint and raw files to score files, with no config and no labels."""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from framescore.commands.inputs import named_recordings, protect, require_distinct
from framescore.data.cache import Cache
from framescore.data.examples import prepare, require_files
from framescore.data.recording import Recording
from framescore.errors import InputError, listing
from framescore.evaluation.score_files import write_scores
from framescore.models.checkpoint import load_model
from framescore.models.scorer import Scorer
from framescore.progress import track


def run(command: str, args: list[str]) -> None:
    parser = ArgumentParser(prog=f"framescore {command}", description="Score raw files.")
    parser.add_argument("model", type=Path, help="a model.ckpt")
    parser.add_argument("files", nargs="*", help="FILE... or, for one recording, ROLE=FILE...")
    parser.add_argument("--manifest", help="score every row of a manifest")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the score files")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    parser.add_argument("--device", default="cpu", help="such as cuda (default: cpu)")
    options = parser.parse_intermixed_args(args)

    model = load_model(options.model)
    if not isinstance(model, Scorer):
        raise InputError(f"{options.model}: {type(model).__name__} gives no scores. Use `extract`.")
    model.to(options.device)
    recordings = _recordings(model, options.files, options.manifest)
    paths = [options.out / f"{recording.id}.csv" for recording in recordings]
    inputs = [file.path for recording in recordings for file in recording.files.values()]
    protect(paths, [*inputs, Path(options.manifest or options.model)], options.overwrite)

    # A private cache: scoring leaves no copy of anyone's data behind.
    with TemporaryDirectory(prefix="framescore-") as scratch:
        examples = prepare(recordings, Cache(scratch), model.sources, {})
        for example, path in zip(track(examples, "Scoring"), paths, strict=True):
            scores = model.score(example)
            write_scores(path, scores, model.target.names)
            share = scores.valid.mean() if scores is not None and len(scores) else 0
            print(f"{path}: {share:.1%} scored")


def _recordings(model: Scorer, files: list[str], manifest: str | None) -> list[Recording]:
    sources = list(model.sources.values())
    main_roles = list(dict.fromkeys((*s.roles, *s.optional_roles)[0] for s in sources))
    recordings = named_recordings(files, manifest, main_roles[0] if len(main_roles) == 1 else None)
    known = {role for source in sources for role in (*source.roles, *source.optional_roles)}
    unused = set() if manifest else set(recordings[0].files) - known
    if unused or not any(source.available(r) for r in recordings for source in sources):
        raise InputError(
            f"The model reads {listing(sorted(known))}, not {listing(unused) or 'these'}."
        )
    recordings = [recording.with_layouts(model.tables, hints=True) for recording in recordings]
    require_files(recordings, sources)
    for source in sources:
        recordings = [
            part for r in recordings for part in (source.parts(r) if source.available(r) else [r])
        ]
    require_distinct(recordings)
    return recordings
