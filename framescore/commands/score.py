"""`score`: from a checkpoint and raw files to score files, with no config and no labels."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import torch
from filelock import FileLock

from framescore.commands.archives import Archive, Job, as_jobs
from framescore.commands.conversations import scored_together
from framescore.commands.inputs import (
    TABLE_HELP,
    TableOptions,
    named_recordings,
    require_distinct,
)
from framescore.commands.score_jobs import SUMMARY_FILE, JobReport, JobScorer
from framescore.distributed import Launch
from framescore.errors import InputError, first_faults, listing
from framescore.evaluation.segment_table import write_rows
from framescore.files import PARTIAL_PREFIX, remove_partial_files
from framescore.names import TURN_SUFFIXES
from framescore.predictors.base import Predictor
from framescore.predictors.scoring import as_predictor, require_inputs, require_roles
from framescore.predictors.turns import TurnFiles
from framescore.processes import in_processes, most_workers
from framescore.progress import track
from framescore.shipped import choices
from framescore.threads import cores, limit_cores

# Short files go to a worker, and through a GPU, in batches of up to this many and this size.
_BATCH_JOBS, _BATCH_BYTES = 32, 2**20
_MOST_GPU_WORKERS = 8  # each holds its own copy of the model there
_FAULTS_SHOWN = 5


def _parser(command: str) -> ArgumentParser:
    parser = ArgumentParser(
        prog=f"framescore {command}", description=f"Score raw files. {choices()}", epilog=TABLE_HELP
    )
    parser.add_argument("model", nargs="?", help="a name from `framescore models`, or a model.ckpt")
    parser.add_argument("files", nargs="*", help="FILE|FOLDER..., or one recording's ROLE=FILE...")
    parser.add_argument("--manifest", help="score every row of a manifest")
    parser.add_argument("--out", type=Path, help="the folder for the score files")
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    parser.add_argument(
        "--segments",
        type=Path,
        help="rate segments or speakers' turns: a file, or a folder of them",
    )
    parser.add_argument("--tier", help="the only tier of the segments to read")
    parser.add_argument("--turns", choices=TURN_SUFFIXES, help="also write speaking turns")
    parser.add_argument("--threshold", type=float, help="for turns (default: from validation)")
    parser.add_argument("--plot", action="store_true", help="also draw each score file as a PNG")
    parser.add_argument("--preview", action="store_true", help="also draw scores on each video")
    parser.add_argument("--device", default="cpu", help="such as cuda (default: cpu)")
    return parser


def run(command: str, args: list[str]) -> None:
    tables, args = TableOptions.take(args)
    options = _parser(command).parse_intermixed_args(args)
    if not (options.model and (options.files or options.manifest) and options.out):
        raise InputError(f"Expected `score MODEL FILE|FOLDER... --out DIR`. {choices()}")
    model, launch = as_predictor(options.model), Launch.from_environment()
    _settle(options, model, launch)
    found, protected = _find_jobs(options, model)

    def jobs() -> Iterator[Job]:
        for job in found:
            rows = (row.with_layouts(model.layouts(), hints=True) for row in job.rows)
            yield replace(job, rows=tables.apply(rows))

    names = (row.id for job in found for row in job.rows)
    segments = options.segments and TurnFiles(options.segments, options.tier, names)
    scorer, total = JobScorer(model, options, segments, protected), 0
    scorer.protect([options.out / SUMMARY_FILE], overwrite=True)
    for job in track(found, "Listing"):
        scorer.check(job)
        total += 1
    if launch.sharing_cores > 1:
        limit_cores(max(1, cores() // launch.sharing_cores))
    own = range(launch.rank, total, launch.world_size)
    if options.overwrite:
        scorer.run = scorer.receipts.begin_run(f"{scorer.method}-{launch.rank}")
    with closing(_score_all(scorer, islice(jobs(), own.start, None, own.step))) as reports:
        faults = _show(reports, len(own))
    if isinstance(found, Archive) and found.ignored and not launch.rank:
        kinds = listing(f"{count:,} {suffix}" for suffix, count in found.ignored.most_common())
        print(f"Left out, as no {found.role} files: {kinds}")
    if model.target.metric == "ccc":
        _write_summary(scorer)
    launch.wait_for_all()
    scorer.receipts.end_run(f"{scorer.method}-{launch.rank}")
    if faults:
        count = f"{len(faults):,} of {len(own):,} inputs could not be scored:"
        lines = [count, *first_faults(faults, _FAULTS_SHOWN)] if len(own) > 1 else faults
        raise InputError("\n".join(lines))


def _settle(options: Namespace, model: Predictor, launch: Launch) -> None:
    """Refuse options that do not suit the model, and fill in what they leave open."""
    if options.turns and model.target.metric != "auc":
        raise InputError(f"{options.model}: `--turns` needs a model of speaking.")
    if options.segments and model.target.metric != "ccc":
        raise InputError("Segments can be given only to a model of ratings.")
    if options.threshold is not None and not options.turns:
        raise InputError("`--threshold` applies to `--turns`.")
    if options.tier and not options.segments:
        raise InputError("`--tier` applies to `--segments`.")
    options.turns = TURN_SUFFIXES.get(options.turns)
    if options.threshold is None and model.target.metric == "auc":
        options.threshold = model.threshold
    if options.device == "cuda" and (gpus := torch.cuda.device_count()):
        options.device = f"cuda:{launch.local_rank % gpus}"
    try:
        torch.empty(0, device=options.device)
    except (RuntimeError, AssertionError):
        raise InputError(f"`--device {options.device}` is not here. Use cpu.") from None


def _find_jobs(options: Namespace, model: Predictor) -> tuple[Iterable[Job], set[Path]]:
    """The jobs, which can be gone through again, and the inputs that results must not replace."""
    role = model.main_roles[0] if len(model.main_roles) == 1 else None
    paths = list(map(Path, options.files))
    protected = {*paths, Path(options.manifest or options.model)}
    if options.segments:
        protected |= {options.segments, *options.segments.rglob("*")}
    jobs: Iterable[Job]
    if role and not options.manifest and any(map(Path.is_dir, paths)):
        jobs = Archive(paths, role, options.out)
        if not (rows := list(next((job.rows for job in jobs if job.rows), ()))):
            raise InputError(f"{listing(paths)}: no {role} files ({listing(jobs.suffixes)}).")
    else:
        rows = named_recordings(options.files, options.manifest, role)
        require_roles(model, [] if options.manifest else list(rows[0].files))
        require_distinct(rows)
        protected |= {file.path for row in rows for file in row.files.values()}
        joint = bool(options.turns or options.plot or options.preview)
        jobs = list(
            as_jobs(scored_together(rows, joint) if options.manifest else [[r] for r in rows])
        )
    require_inputs(model, rows)
    if options.preview and not any("video" in row.files for row in rows):
        raise InputError("`--preview` needs a video to draw on.")
    return jobs, protected


def _batches(jobs: Iterable[Job]) -> Iterator[list[Job]]:
    batch, size = list[Job](), 0
    for job in jobs:
        own = job.size_bytes
        if batch and (size + own > _BATCH_BYTES or len(batch) == _BATCH_JOBS):
            yield batch
            batch, size = [], 0
        batch.append(job)
        size += own
    yield from filter(None, [batch])


def _score_all(scorer: JobScorer, jobs: Iterable[Job]) -> Generator[JobReport, None, None]:
    """Each job's report, from a worker process on each core if there is work for several."""
    on_cpu, batches = scorer.options.device == "cpu", _batches(jobs)
    most = most_workers() if on_cpu else min(most_workers(), _MOST_GPU_WORKERS)
    first = list(islice(batches, most))
    if len(first) < 2:
        yield from chain.from_iterable(map(scorer, chain(first, batches)))
        return
    from joblib import cpu_count  # it knows a container's limit

    count, crashed = min(len(first), cpu_count()), []
    with closing(in_processes(scorer, chain(first, batches), count, on_cpu)) as results:
        for batch, reports in results:
            crashed += [[job] for job in batch if reports is None]
            yield from reports or []
    with closing(in_processes(scorer, crashed, 1, on_cpu)) as results:
        for (job,), reports in results:
            fault = "its process died, as from a decoder's crash or for lack of memory."
            yield from reports or [JobReport(fault=f"{job.name}: {fault}")]


def _show(reports: Iterable[JobReport], total: int) -> list[str]:
    """Print each report as it comes, and return the faults."""
    faults, finished = [], 0
    for number, report in enumerate(track(reports, "Scoring", total), 1):
        finished += report.was_finished
        for line in report.lines:
            print(line.encode(errors="backslashreplace").decode())  # a name in another encoding
        if not report.fault:
            continue
        faults.append(report.fault)
        if number == _FAULTS_SHOWN and faults == [report.fault] * number:
            raise InputError(report.fault)  # it names no file, so every job would meet it
        if total > 1:
            print(f"skipped: {report.fault}", file=sys.stderr)
    if finished:
        print(f"{finished:,} of {total:,} inputs had been scored already")
    return faults


def _write_summary(scorer: JobScorer) -> None:
    """Write the means of all that the folder holds. Of several ranks, the last has them all."""
    if not scorer.receipts.folder.exists():
        return
    table = scorer.options.out / SUMMARY_FILE
    with FileLock(scorer.receipts.folder / f"{PARTIAL_PREFIX}lock"):
        remove_partial_files(table)
        write_rows(table, scorer.receipts.means)
    print(f"{table}: the mean of each {'segment' if scorer.segments else 'recording'}")
