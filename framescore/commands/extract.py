"""`extract`: features for use elsewhere."""

import inspect
from importlib import import_module
from pathlib import Path

from jsonargparse import ArgumentParser

from framescore import TASK_PACKAGES
from framescore.commands.inputs import named_recordings, require_distinct
from framescore.errors import InputError, listing
from framescore.lazy import resolve


def run(command: str, args: list[str]) -> None:
    kinds = {k: v for name in TASK_PACKAGES for k, v in import_module(name).EXTRACTORS.items()}
    if not args or args[0] not in kinds:
        usage = f"usage: framescore {command} KIND FILE... --out DIR\nKIND is {listing(kinds)}."
        if args[:1] in (["-h"], ["--help"]):
            return print(usage)
        raise InputError(usage)
    target, role = kinds[args[0]]
    extractor = resolve(target)
    summary = (inspect.getdoc(extractor) or "").partition("\n")[0]
    parser = ArgumentParser(prog=f"framescore {command} {args[0]}", description=summary)
    parser.add_argument("files", nargs="*", help="FILE... or, for one recording, ROLE=FILE...")
    parser.add_argument("--manifest", help="every row of a manifest")
    parser.add_argument("--out", required=True, help="the folder for the features")
    names = parser.add_function_arguments(extractor, skip={"recordings", "out"})
    options = parser.parse_args(args[1:])
    recordings = named_recordings(options.files, options.manifest, role)
    require_distinct(recordings)
    for recording in recordings:
        if role in recording.files and not recording.files[role].path.is_file():
            raise InputError(f"{recording.files[role].path}: no such file.")
    if not (recordings := [recording for recording in recordings if role in recording.files]):
        raise InputError(f"`{command} {args[0]}` needs {role} files.")
    settings = parser.instantiate_classes(options)
    extractor(recordings, Path(options.out), **{name: settings[name] for name in names})
    print(f"The features are in {options.out}")
