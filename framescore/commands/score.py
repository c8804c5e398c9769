"""`score`: from a checkpoint and raw files to score files, with no config and no labels."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from framescore.commands.conversations import SharedOutputs, media_of
from framescore.commands.inputs import (
    TABLE_HELP,
    TableOptions,
    named_recordings,
    protect,
    require_distinct,
)
from framescore.errors import InputError
from framescore.evaluation.metrics import format_share
from framescore.evaluation.score_files import write_scores
from framescore.evaluation.segment_table import TABLE_FILE, add_scored
from framescore.predictors.scoring import as_predictor, require_roles, score_turns, turns_in
from framescore.predictors.turns import TurnFiles
from framescore.recordings.recording import Recording
from framescore.shipped import choices

_TURN_FORMATS = {"csv": ".csv", "rttm": ".rttm", "textgrid": ".TextGrid", "elan": ".eaf"}


def run(command: str, args: list[str]) -> None:
    parser = ArgumentParser(
        prog=f"framescore {command}", description=f"Score raw files. {choices()}", epilog=TABLE_HELP
    )
    parser.add_argument("model", nargs="?", help="a name from `framescore models`, or a model.ckpt")
    parser.add_argument("files", nargs="*", help="FILE... or, for one recording, ROLE=FILE...")
    parser.add_argument("--manifest", help="score every row of a manifest")
    parser.add_argument("--out", type=Path, help="the folder for the score files")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    parser.add_argument(
        "--segments",
        type=Path,
        help="rate segments or speakers' turns: a file, or a folder of them",
    )
    parser.add_argument("--tier", help="the only tier of the segments to read")
    parser.add_argument("--turns", choices=_TURN_FORMATS, help="also write speaking turns")
    parser.add_argument("--threshold", type=float, help="for turns (default: from validation)")
    parser.add_argument("--plot", action="store_true", help="also draw each score file as a PNG")
    parser.add_argument("--preview", action="store_true", help="also draw scores on each video")
    parser.add_argument("--device", default="cpu", help="such as cuda (default: cpu)")
    tables, args = TableOptions.take(args)
    options = parser.parse_intermixed_args(args)

    if not (options.model and (options.files or options.manifest) and options.out):
        raise InputError(f"Expected `score MODEL FILE... --out DIR`. {choices()}")
    model = as_predictor(options.model)
    if options.turns and model.target.metric != "auc":
        raise InputError(f"{options.model}: `--turns` needs a model of speaking.")
    if options.threshold is not None and not options.turns:
        raise InputError("`--threshold` applies to `--turns`.")
    if options.tier and not options.segments:
        raise InputError("`--tier` applies to `--segments`.")
    options.turns = _TURN_FORMATS.get(options.turns)
    if options.threshold is None and model.target.metric == "auc":
        options.threshold = model.threshold
    try:
        model.to(options.device)
    except (RuntimeError, AssertionError):
        raise InputError(f"`--device {options.device}` is not here. Use cpu.") from None
    for source in model.sources.values():
        source.use_device(options.device)
    role = model.main_roles[0] if len(model.main_roles) == 1 else None
    recordings = named_recordings(options.files, options.manifest, role)
    require_roles(model, [] if options.manifest else list(recordings[0].files))
    rows = tables.apply(r.with_layouts(model.layouts(), hints=True) for r in recordings)
    parts = turns_in(model, rows, options.segments and TurnFiles(options.segments, options.tier))
    require_distinct(recordings := [part.recording for part in parts])
    shared, kept = SharedOutputs(model, rows, recordings, options), {}
    outputs = [_outputs(recording, options) for recording in recordings]
    inputs = [file.path for recording in recordings for file in recording.files.values()]
    inputs.append(Path(options.manifest or options.model))
    if options.segments:
        inputs += [options.segments, *options.segments.glob("*")]
    table = options.out / "summary" / TABLE_FILE
    protect([table], inputs, overwrite=True)
    written = [path for paths in outputs for path in paths.values()]
    protect([*written, *shared.writers], inputs, options.overwrite)

    means: list[dict] = []
    for part, paths, scores in zip(parts, outputs, score_turns(model, parts), strict=True):
        recording = part.recording
        means += part.rows(scores, model.target.names)
        write_scores(paths["scores"], scores, model.target.names)
        if "turns" in paths:
            tier = {model.target.names[0]: scores}
            model.target.write_turns(paths["turns"], tier, options.threshold, media_of([recording]))
        if "plot" in paths and scores is not None:
            from framescore.evaluation.plots import save_score_plot  # a slow import

            save_score_plot(paths["plot"], recording.id, scores)
        share = scores.valid.mean() if scores else 0
        lack = "too little speech alone" if part.speaker else "its inputs are missing"
        reason = lack if scores is None else scores.reason
        print(
            f"{paths['scores']}: {format_share(share)} scored"
            + f" ({reason})" * bool(reason and share < 1)
        )
        if shared.writers:
            kept[recording.id] = scores
    if model.target.metric == "ccc" and means:
        add_scored(table, means, [recording.id for recording in recordings])
        print(f"{table}: the mean of each {'segment' if options.segments else 'recording'}")
    for path, write in shared.writers.items():
        write(path, kept)
        print(path)


def _outputs(recording: Recording, options: Namespace) -> dict[str, Path]:
    paths = {"scores": options.out / f"{recording.id}.csv"}
    if options.turns:
        paths["turns"] = options.out / "turns" / f"{recording.id}{options.turns}"
    if options.plot:
        paths["plot"] = options.out / f"{recording.id}.png"
    return paths
