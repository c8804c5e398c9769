"""`extract`: features for use elsewhere."""

import inspect
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

from jsonargparse import ArgumentParser

from framescore import __version__
from framescore.commands.inputs import (
    TABLE_HELP,
    TableOptions,
    named_recordings,
    protect,
    require_distinct,
)
from framescore.errors import InputError, listing
from framescore.files import PARTIAL_PREFIX, content_hash, write_text
from framescore.progress import track
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.registry import entries, is_label_role
from framescore.specs import digest
from framescore.threads import in_threads

_RECEIPTS = ".extracted"  # for each finished job, the names and hashes of its files


def run(command: str, args: list[str]) -> None:
    kinds = entries("extractors")
    if not args or args[0] not in kinds:
        usage = f"usage: framescore {command} KIND FILE... --out DIR\nKIND is {listing(kinds)}."
        if args[:1] in (["-h"], ["--help"]):
            return print(usage)
        raise InputError(usage)
    target, role, threaded, by_group = kinds[args[0]]
    extractor = resolve_name(target)
    summary = (inspect.getdoc(extractor) or "").partition("\n")[0]
    parser = ArgumentParser(
        prog=f"framescore {command} {args[0]}", description=summary, epilog=TABLE_HELP
    )
    parser.add_argument("files", nargs="*", help="FILE... or, for one recording, ROLE=FILE...")
    parser.add_argument("--manifest", help="every row of a manifest")
    parser.add_argument("--out", required=True, help="the folder for the features")
    parser.add_argument("--overwrite", action="store_true", help="replace other results")
    names = parser.add_function_arguments(extractor, skip={"recordings", "out"})
    tables, rest = TableOptions.take(args[1:])
    options = parser.parse_args(rest)
    recordings = tables.apply(named_recordings(options.files, options.manifest, role))
    require_distinct(recordings)
    paths = {r.id: r.files[role].path for r in recordings if role in r.files}
    sharing = defaultdict(list)  # a crowd's video is decoded once
    for recording in (r for r in recordings if r.id in paths):
        group = recording.group if options.manifest else ""
        sharing[group if by_group else paths[recording.id]].append(recording)
    if not sharing:
        raise InputError(f"`{command} {args[0]}` needs {role} files.")
    if absent := [path for path in dict.fromkeys(paths.values()) if not path.is_file()]:
        raise InputError(f"{listing(absent)}: no such file.")

    instantiated = parser.instantiate(options)
    settings, out = {name: instantiated[name] for name in names}, Path(options.out)
    inputs = [file.path for recording in recordings for file in recording.files.values()]
    threaded &= all(s.reads_in_threads for s in settings.values() if isinstance(s, Source))
    groups, written = list(sharing.values()), set[str]()
    out.mkdir(parents=True, exist_ok=True)

    def extract_to_scratch(group: list[Recording]) -> tuple[Path, Path | None]:
        receipt = out / _RECEIPTS / _identity(target, settings, group)
        if _is_done(receipt, out):
            return receipt, None
        (staged := Path(scratch, receipt.name)).mkdir()
        extractor(group, staged, **settings)
        return receipt, staged

    with (
        TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=out) as scratch,
        in_threads(extract_to_scratch, groups, threaded) as results,
    ):
        for receipt, staged in track(results, "Extracting", len(groups)):
            if staged:
                hashes = _move_in(staged, out, inputs, written, options.overwrite)
                write_text(receipt, json.dumps(hashes))
            written.update(json.loads(receipt.read_text()))
    print(f"The features are in {out}")


def _identity(target: str, settings: dict[str, Any], recordings: Sequence[Recording]) -> str:
    """A hash of all that decides the features. Another release may compute other ones."""

    def known_by_content(value: Any) -> Any:
        is_file = isinstance(value, str | Path) and Path(value).is_file()
        return content_hash(Path(value)) if is_file else value

    rows = [
        [recording.id, {**vars(file), "path": known_by_content(file.path)}]
        for recording in recordings
        for role, file in recording.files.items()
        if not is_label_role(role)
    ]
    options = {name: known_by_content(value) for name, value in settings.items()}
    return digest([__version__, target, options, rows])


def _is_done(receipt: Path, out: Path) -> bool:
    """Whether an earlier run wrote these very files, and they are still whole."""
    return receipt.exists() and all(
        _holds(out / name, stored) for name, stored in json.loads(receipt.read_text()).items()
    )


def _holds(path: Path, expected_hash: str) -> bool:
    return path.is_file() and content_hash(path) == expected_hash


def _move_in(
    staged: Path, out: Path, inputs: Sequence[Path], written: set[str], overwrite: bool
) -> dict[str, str]:
    """Move a folder's files into ``out`` if they harm nothing there, and give their hashes."""
    hashes = {path.name: content_hash(path) for path in staged.iterdir()}
    changed = [name for name in hashes if not _holds(out / name, hashes[name])]
    if clashes := written.intersection(changed):
        raise InputError(
            f"{out}: several inputs would be written as {listing(sorted(clashes))}. "
            "Rename them, or extract them to different folders."
        )
    protect([out / name for name in changed], inputs, overwrite)
    for name in changed:
        (staged / name).replace(out / name)
    return hashes
