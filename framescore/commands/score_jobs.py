"""What one process of `score` does with a few jobs: read them, score them, write the results."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

from framescore import __version__
from framescore.commands.archives import Job
from framescore.commands.conversations import SharedOutputs, media_of, row_of
from framescore.commands.inputs import protect, require_distinct
from framescore.commands.receipts import Receipt, Receipts
from framescore.errors import InputError
from framescore.evaluation.metrics import format_share
from framescore.evaluation.score_files import write_scores
from framescore.evaluation.segment_table import TABLE_FILE
from framescore.files import WriteError, content_hash, remove_partial_files
from framescore.predictors.base import Predictor
from framescore.predictors.scoring import examples_of, score_turns, turns_in
from framescore.predictors.turns import TurnFiles, Turns
from framescore.recordings.examples import Example, require_files
from framescore.recordings.recording import Recording
from framescore.recordings.scratch import Scratch
from framescore.shipped import checkpoint_file
from framescore.specs import digest
from framescore.stream import Stream

SUMMARY_FILE = Path("summary", TABLE_FILE)


@dataclass
class JobReport:
    """What came of one job.

    Attributes:
        lines: What to print about its results.
        fault: Why it was skipped, if it was.
        was_finished: Whether an earlier run left nothing to do.
    """

    lines: list[str] = field(default_factory=list)
    fault: str = ""
    was_finished: bool = False


@dataclass(frozen=True)
class _Read:
    """A job whose features have been computed."""

    job: Job
    inputs: str
    parts: list[Turns]
    examples: list[Example]
    report: JobReport


class JobScorer:
    """Scores jobs as `score`'s ``options`` say. Each worker process has a copy.

    Args:
        segments: The speakers' turns, if any were given.
        protected: The inputs that were named, which no result may replace.

    Attributes:
        method: A hash of all that the results depend on, besides each job's own files.
        run: If set, only this run's results count as finished.
    """

    def __init__(
        self, model: Predictor, options: Namespace, segments: TurnFiles | None, protected: set[Path]
    ) -> None:
        self.model, self.options, self.segments = model, options, segments
        self.protected = {path.resolve() for path in protected}
        self.receipts, self.scratch = Receipts(options.out), Scratch()
        self.run = ""
        chosen = [options.turns, options.threshold, options.plot, options.preview, bool(segments)]
        versions = [__version__, *(source.version for source in model.sources.values())]
        self.method = digest([content_hash(checkpoint_file(options.model)), versions, chosen])

    def check(self, job: Job) -> None:
        """Refuse, before any work, to mix this run's results with another's or replace an input."""
        for row in job.rows:
            # The receipt is read last, since another rank writes it first.
            existing = list(filter(Path.exists, [self.options.out / f"{row.id}.csv"]))
            receipt = self.receipts.read(row.id)
            if receipt and receipt.method != self.method and not self.options.overwrite:
                for kept in sorted(self.receipts.intact(receipt))[:1]:
                    raise InputError(
                        f"{kept}: already there, from another model, options or release. "
                        "Change `--out` or add `--overwrite`."
                    )
            self.protect(existing, self.options.overwrite or receipt is not None)

    def protect(self, paths: Sequence[Path], overwrite: bool) -> None:
        named = [path for path in paths if path.exists() and path.resolve() in self.protected]
        protect(paths, named, overwrite)

    def __call__(self, jobs: Sequence[Job]) -> list[JobReport]:
        """One job's fault leaves the others unharmed."""
        if self.options.device != str(self.model.device):
            self.model.to(self.options.device)
            for source in self.model.sources.values():
                source.use_device(self.options.device)
        reports, batch = [JobReport(fault=job.fault) for job in jobs], []
        try:
            for job, own in zip(jobs, reports, strict=True):
                with _noting_faults(job, own):
                    batch += [] if job.fault else self._read(job, own)
            self._score(batch)
        finally:
            self.scratch.clear()
        return reports

    def _read(self, job: Job, report: JobReport) -> list[_Read]:
        """The job with its features, or nothing if its results are there."""
        require_files(job.rows, list(self.model.sources.values()))
        inputs = self._inputs(job)
        report.was_finished = all(self._is_finished(row.id, inputs) for row in job.rows)
        if report.was_finished:
            return []
        self._replaceable(job, inputs, [self.options.out / f"{row.id}.csv" for row in job.rows])
        parts = turns_in(self.model, job.rows, self.segments)
        require_distinct(part.recording for part in parts)
        return [_Read(job, inputs, parts, examples_of(self.model, parts, self.scratch), report)]

    def _is_finished(self, name: str, inputs: str) -> bool:
        if not (receipt := self.receipts.read(name)) or self.run not in ("", receipt.run):
            return False
        is_same = (receipt.method, receipt.inputs) == (self.method, inputs)
        return is_same and self.receipts.is_finished(receipt)

    def _inputs(self, job: Job) -> str:
        described: list = []
        for row in job.rows:
            files = [file for source in self.model.sources.values() for file in source.files(row)]
            hashes = {path: self.receipts.hash(path) for path in {file.path for file in files}}
            speakers = self.segments.speakers(row.id) if self.segments else {}
            described += [row.id, {name: edges.tolist() for name, edges in speakers.items()}]
            described += [{**vars(file), "path": hashes[file.path]} for file in files]
        return digest(described)

    def _score(self, batch: Sequence[_Read]) -> None:
        parts = [part for read in batch for part in read.parts]
        examples = [example for read in batch for example in read.examples]
        try:
            scores = iter(score_turns(self.model, parts, examples)) if len(batch) > 1 else None
        except Exception:  # scoring them apart shows whose fault it is
            scores = None
        for read in batch:
            with _noting_faults(read.job, read.report):
                own = scores or iter(score_turns(self.model, read.parts, read.examples))
                self._write(read, list(islice(own, len(read.parts))))

    def _write(self, read: _Read, scores: Sequence[Stream | None]) -> None:
        job, out, names = read.job, self.options.out, self.model.target.names
        people = [part.recording for part in read.parts]
        by_id = {person.id: own for person, own in zip(people, scores, strict=True)}
        writers = {path: w for p in people for path, w in self._writers(p, by_id[p.id]).items()}
        shared = SharedOutputs(self.model, job.rows, people, self.options).writers
        writers |= {path: partial(write, scores=by_id) for path, write in shared.items()}
        files = {path.relative_to(out).as_posix(): path for path in writers}
        self._require_own_names(job, files)
        for path in {*self._replaceable(job, read.inputs, writers), *writers}:
            path.unlink(missing_ok=True)
        for row in job.rows:
            self.receipts.write(
                row.id, Receipt(self.method, read.inputs, self.run, dict.fromkeys(files))
            )
        for path, write in writers.items():
            write(path)
        hashes: dict = {name: self.receipts.hash(path) for name, path in files.items()}
        means: dict[str, list[dict]] = {row.id: [] for row in job.rows}
        for part, own in zip(read.parts, scores, strict=True):
            if self.model.target.metric == "ccc":
                means[row_of(part.recording.id, means)] += part.rows(own, names)
            read.report.lines.append(f"{out / part.recording.id}.csv: {_coverage(part, own)}")
        for name, rows in means.items():
            self.receipts.write(name, Receipt(self.method, read.inputs, self.run, hashes, rows))
        read.report.lines += map(str, shared)

    def _writers(self, person: Recording, scores: Stream | None) -> dict[Path, Callable]:
        """By path, what writes each of one person's files."""
        out, target, turns = self.options.out, self.model.target, self.options.turns
        writers: dict[Path, Callable] = {}
        writers[out / f"{person.id}.csv"] = partial(write_scores, scores=scores, names=target.names)
        if turns:
            tier = {target.names[0]: scores}, self.options.threshold, media_of([person])
            writers[out / "turns" / f"{person.id}{turns}"] = lambda p: target.write_turns(p, *tier)
        if self.options.plot and scores is not None:
            from framescore.evaluation.plots import save_score_plot  # a slow import

            writers[out / f"{person.id}.png"] = lambda p: save_score_plot(p, person.id, scores)
        return writers

    def _require_own_names(self, job: Job, files: Iterable[str]) -> None:
        """Refuse another job's name, such as `a_0.wav`'s for the first channel of `a.wav`."""
        in_turns = self.options.turns == ".csv" and job.rows[0].id.casefold().startswith("turns/")
        for file in files:
            stem = file.casefold().rpartition(".")[0]
            is_rivals = any(f"{stem}_".startswith(f"{rival}_") for rival in job.rivals)
            if is_rivals or in_turns or file.casefold() == SUMMARY_FILE.as_posix():
                raise InputError(
                    f"{job.name}: its results would be {self.options.out / file}, which others "
                    "may be called too. Rename it, or give it an id in a `--manifest`."
                )

    def _replaceable(self, job: Job, inputs: str, paths: Iterable[Path]) -> set[Path]:
        """Refuse to replace what an unfinished run of this very job did not write.

        Returns:
            The job's earlier results, which the new ones replace.
        """
        earlier, unfinished = set[Path](), set[Path]()
        for receipt in filter(None, (self.receipts.read(row.id) for row in job.rows)):
            earlier |= (intact := self.receipts.intact(receipt))
            if (receipt.method, receipt.inputs) == (self.method, inputs):
                unfinished |= intact
            for name in (name for name, stored in receipt.files.items() if stored is None):
                remove_partial_files(self.options.out / name)
        self.protect(sorted({*paths, *earlier} - unfinished), self.options.overwrite)
        return earlier


@contextmanager
def _noting_faults(job: Job, report: JobReport) -> Iterator[None]:
    try:
        yield
    except WriteError:  # every job after it would fail too
        raise
    except Exception as fault:
        if os.environ.get("FRAMESCORE_TRACEBACK"):
            raise
        is_expected = isinstance(fault, InputError | OSError)
        report.fault = str(fault) if is_expected else f"{job.name}: failed with {fault!r}."


def _coverage(part: Turns, scores: Stream | None) -> str:
    share = scores.valid.mean() if scores else 0
    lack = "too little speech alone" if part.speaker else "its inputs are missing"
    reason = lack if scores is None else scores.reason
    return f"{format_share(share)} scored" + f" ({reason})" * bool(reason and share < 1)
