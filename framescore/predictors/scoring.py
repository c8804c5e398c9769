"""From a model and raw files or arrays to scores, with no config, labels or Lightning."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from framescore.errors import InputError, listing
from framescore.predictors.base import Predictor
from framescore.predictors.checkpoint import load_model
from framescore.predictors.turns import TurnFiles, Turns
from framescore.recordings.examples import Example, prepare, require_files
from framescore.recordings.recording import Recording
from framescore.recordings.scratch import Scratch
from framescore.registry import role_of
from framescore.role_files import RoleFile
from framescore.stream import Stream, fraction

if TYPE_CHECKING:
    import pandas as pd


def score(model: Any, segments: Path | str | None = None, **inputs: Any) -> "pd.DataFrame":
    """One recording's scores, as the table that `framescore score` writes.

    Args:
        model: A shipped model's name, a checkpoint's path, or a loaded or trained model.
        segments: A file of speakers' turns. Each speaker is then scored from their own speech.
        inputs: By role, a path or ``(values, rate_hz)``. ``ROLE_key`` picks one column, person or
            channel of a shared file.

    Returns:
        ``time`` and a column for each score, NaN where there is none; ``attrs["reason"]`` says
        why. If the input holds several people, a first column has each one's ``key``.
    """
    import pandas as pd  # the command does without it

    predictor = as_predictor(model)
    keys = {n.removesuffix("_key"): str(inputs.pop(n)) for n in list(inputs) if n.endswith("_key")}
    require_roles(predictor, [*inputs, *keys])
    with TemporaryDirectory(prefix="framescore-") as scratch:
        try:
            files = {r: _file(r, given, keys.get(r), Path(scratch)) for r, given in inputs.items()}
            whole = Recording("", "", "", files).with_layouts(predictor.layouts(), hints=True)
            require_inputs(predictor, [whole])
            parts = turns_in(predictor, [whole], TurnFiles(Path(segments)) if segments else None)
            results = score_turns(predictor, parts, examples_of(predictor, parts, Scratch()))
        except InputError as fault:
            raise InputError(str(fault).replace(scratch + os.sep, "")) from None
    tables = []
    for part, scores in zip(parts, results, strict=True):
        scores = scores or Stream(np.empty((0, len(predictor.target.names))), fraction(1))
        key = {"key": part.recording.id.removeprefix("_")} if len(parts) > 1 else {}
        columns = dict(zip(predictor.target.names, scores.values.T, strict=True))
        tables.append(pd.DataFrame(key | {"time": scores.times.round(6)} | columns))
    table = pd.concat(tables, ignore_index=True)
    table.attrs["reason"] = "; ".join(dict.fromkeys(s.reason for s in results if s and s.reason))
    return table


def as_predictor(model: Any) -> Predictor:
    """The predictor of a name, a path or a LightningModule, ready to score."""
    found, origin = getattr(model, "predictor", model), ""
    if isinstance(model, str | os.PathLike):
        found, origin = load_model(os.fspath(model)), f"{model}: "
    if not isinstance(found, Predictor):
        raise InputError(f"{origin}{type(found).__name__} gives no scores. Use `extract`.")
    if not found.fitted:
        raise InputError(f"{origin}{type(found).__name__} is untrained. Fit it first.")
    return found


def require_roles(predictor: Predictor, roles: Sequence[str]) -> None:
    known = {
        r for source in predictor.sources.values() for r in (*source.roles, *source.optional_roles)
    }
    if unused := set(roles) - known:
        raise InputError(
            f"The model reads {listing(sorted(known))}, not {listing(sorted(unused))}."
        )


def require_inputs(predictor: Predictor, recordings: Sequence[Recording]) -> None:
    """Refuse recordings of which the model can read none."""
    sources = list(predictor.sources.values())
    if not any(source.available(r) for r in recordings for source in sources):
        needs = dict.fromkeys(" and ".join(s.roles or s.optional_roles[:1]) for s in sources)
        raise InputError(f"The model reads {listing(needs)}, not these.")
    with suppress(InputError):  # a bad file is named when its turn comes
        rates = [[getattr(s, "rate_hz", 0) for s in (o, o.settled(recordings))] for o in sources]
        if any(trained != found for trained, found in rates):
            print(
                "This checkpoint is too old to know its training videos' frame rate, so its scores "
                "are right only for video at that rate. Fit it again to score any other.",
                file=sys.stderr,
            )


def parts_of(predictor: Predictor, recordings: Sequence[Recording]) -> list[Recording]:
    """A recording for each person or channel of those that have a shared file with no key."""
    require_files(recordings, sources := list(predictor.sources.values()))
    for source in sources:
        recordings = [
            p for r in recordings for p in (source.parts(r) if source.available(r) else [r])
        ]
    return list(recordings)


def turns_in(
    predictor: Predictor, rows: Sequence[Recording], given: TurnFiles | None = None
) -> list[Turns]:
    """``parts_of`` the rows, and each speaker of theirs if their turns are ``given``."""
    if not given:
        return list(map(Turns, parts_of(predictor, rows)))
    if predictor.target.metric != "ccc":
        raise InputError("Segments can be given only to a model of ratings.")
    parts = [(part, row.id) for row in rows for part in parts_of(predictor, [row])]
    return [turns for part, name in parts for turns in given.divide(predictor, part, name)]


def examples_of(predictor: Predictor, parts: Sequence[Turns], scratch: Scratch) -> list[Example]:
    """Read the files and compute the model's inputs."""
    return prepare([part.recording for part in parts], scratch, predictor.sources, {})


def score_turns(
    predictor: Predictor, parts: Sequence[Turns], examples: Sequence[Example]
) -> list[Stream | None]:
    """Each one's scores. Those of segments lie where the speech is, with no raters' delay."""
    with nullcontext() if all(part.is_whole for part in parts) else predictor.without_delay():
        # Batches gain nothing on a CPU, and would change the last digits with their company.
        on_cpu = predictor.device.type == "cpu"
        scores = list(map(predictor.score, examples)) if on_cpu else predictor.score_batch(examples)
    return [part.placed(own) for part, own in zip(parts, scores, strict=True)]


def _file(role: str, given: Any, key: str | None, scratch: Path) -> RoleFile:
    if isinstance(given, str | os.PathLike):
        return RoleFile(Path(given), role, key)
    try:
        table, rate_hz = given if isinstance(given, tuple) else ()
        values, rate = np.asarray(table), fraction(rate_hz)
        if values.dtype.kind not in "fiu" or not values.size or not values.ndim or rate <= 0:
            raise ValueError
    except (TypeError, ValueError):
        raise InputError(f"Give `{role}` as a path, or as (array of numbers, rate_hz).") from None
    stem = scratch / f"the {role} array"
    if write := role_of(role).write:
        return RoleFile(resolve_name(write)(stem, values, rate), role, key)
    stem.touch()  # the cache is private, so the name is enough to key on
    names = tuple(str(name).lower() for name in getattr(table, "columns", ()))
    samples = Stream(values.reshape(len(values), -1), rate, names=names)
    if key and key.lower() not in samples.names:
        raise InputError(f"{stem}: no column {key}. It has {listing(samples.names)}.")
    return RoleFile(stem, role, samples=samples.select((key.lower(),)) if key else samples)
