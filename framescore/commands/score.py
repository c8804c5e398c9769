"""`score`: from a checkpoint and raw files to score files, with no config and no labels."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from framescore.commands.inputs import (
    TABLE_HELP,
    TableOptions,
    named_recordings,
    protect,
    require_distinct,
)
from framescore.errors import InputError, listing
from framescore.evaluation.score_files import write_scores
from framescore.predictors.checkpoint import load_model
from framescore.progress import track
from framescore.recordings.cache import Cache
from framescore.recordings.examples import prepare, require_files
from framescore.recordings.recording import Recording
from framescore.training.scorer import Scorer

_TURN_FORMATS = {"csv": ".csv", "rttm": ".rttm", "textgrid": ".TextGrid", "elan": ".eaf"}


def run(command: str, args: list[str]) -> None:
    parser = ArgumentParser(
        prog=f"framescore {command}", description="Score raw files.", epilog=TABLE_HELP
    )
    parser.add_argument("model", type=Path, help="a model.ckpt")
    parser.add_argument("files", nargs="*", help="FILE... or, for one recording, ROLE=FILE...")
    parser.add_argument("--manifest", help="score every row of a manifest")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the score files")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    parser.add_argument("--turns", choices=_TURN_FORMATS, help="also write speaking turns")
    parser.add_argument("--threshold", type=float, help="for turns (default: from validation)")
    parser.add_argument("--plot", action="store_true", help="also draw each score file as a PNG")
    parser.add_argument("--device", default="cpu", help="such as cuda (default: cpu)")
    tables, args = TableOptions.take(args)
    options = parser.parse_intermixed_args(args)

    model = load_model(options.model)
    if not isinstance(model, Scorer):
        raise InputError(f"{options.model}: {type(model).__name__} gives no scores. Use `extract`.")
    if options.turns and model.target.metric != "auc":
        raise InputError(f"{options.model}: `--turns` needs a model of speaking.")
    if options.threshold is not None and not options.turns:
        raise InputError("`--threshold` applies to `--turns`.")
    try:
        model.to(options.device)
    except (RuntimeError, AssertionError):
        raise InputError(f"`--device {options.device}` is not here. Use cpu.") from None
    for source in model.sources.values():
        source.use_device(options.device)
    recordings = _recordings(model, options.files, options.manifest, tables)
    outputs = [_outputs(recording, options) for recording in recordings]
    inputs = [file.path for recording in recordings for file in recording.files.values()]
    inputs.append(Path(options.manifest or options.model))
    protect([path for paths in outputs for path in paths.values()], inputs, options.overwrite)

    # A private cache: scoring leaves no copy of anyone's data behind.
    with TemporaryDirectory(prefix="framescore-") as scratch:
        examples = prepare(recordings, Cache(scratch), model.sources, {})
        for example, paths in zip(track(examples, "Scoring"), outputs, strict=True):
            scores = model.score(example)
            write_scores(paths["scores"], scores, model.target.names)
            if "turns" in paths:
                threshold = model.threshold if options.threshold is None else options.threshold
                model.target.write_turns(paths["turns"], scores, float(threshold))
            if "plot" in paths and scores is not None:
                from framescore.evaluation.plots import save_score_plot  # a slow import

                save_score_plot(paths["plot"], example.recording.id, scores)
            share = scores.valid.mean() if scores is not None and len(scores) else 0
            print(f"{paths['scores']}: {share:.1%} scored")


def _outputs(recording: Recording, options: Namespace) -> dict[str, Path]:
    paths = {"scores": options.out / f"{recording.id}.csv"}
    if options.turns:
        paths["turns"] = options.out / "turns" / f"{recording.id}{_TURN_FORMATS[options.turns]}"
    if options.plot:
        paths["plot"] = options.out / f"{recording.id}.png"
    return paths


def _recordings(
    model: Scorer, files: list[str], manifest: str | None, tables: TableOptions
) -> list[Recording]:
    sources = list(model.sources.values())
    role = model.main_roles[0] if len(model.main_roles) == 1 else None
    recordings = named_recordings(files, manifest, role)
    known = {role for source in sources for role in (*source.roles, *source.optional_roles)}
    unused = set() if manifest else set(recordings[0].files) - known
    if unused or not any(source.available(r) for r in recordings for source in sources):
        raise InputError(
            f"The model reads {listing(sorted(known))}, not {listing(unused) or 'these'}."
        )
    recordings = tables.apply(r.with_layouts(model.tables, hints=True) for r in recordings)
    require_files(recordings, sources)
    for source in sources:
        recordings = [
            part for r in recordings for part in (source.parts(r) if source.available(r) else [r])
        ]
    require_distinct(recordings)
    return recordings
