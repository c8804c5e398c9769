"""The entry point. It imports nothing slow until it knows the command."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Sequence
from pkgutil import resolve_name

from framescore import __version__
from framescore.errors import InputError

_COMMANDS = {
    "fit": ("training:run", "train a model"),
    "validate": ("training:run", "evaluate a checkpoint on its validation groups"),
    "test": ("training:run", "evaluate a checkpoint on people it has never seen"),
    "predict": ("training:run", "write a checkpoint's scores for a manifest"),
    "crossval": ("crossval:run", "train and test on group-disjoint folds"),
    "sweep": ("sweep:run", "compare values of one setting on the training groups"),
    "paper": ("paper:run", "run every system of a paper, and write the report"),
    "report": ("report:run", "show and compare results on one HTML page"),
    "score": ("score:run", "score raw files with a trained model"),
    "models": ("models:run", "list the trained models that are installed"),
    "extract": ("extract:run", "write features for use elsewhere"),
    "import": ("importing:run", "write a manifest for a corpus in a known layout"),
    "export": ("exporting:run", "write scores in a corpus's own label format"),
    "check": ("check:run", "say what is wrong with the data, before training"),
    "cache": ("cache:run", "show, fill or clear the feature cache"),
    "demo": ("demo:run", "simulate small corpora, then train and evaluate on them"),
}


def _usage() -> str:
    commands = "\n".join(f"  {name:10}{summary}" for name, (_, summary) in _COMMANDS.items())
    return (
        "usage: framescore COMMAND [options]\n       framescore --version\n\n"
        "Score who is speaking, and arousal and valence, moment by moment.\n\n"
        f"{commands}\n\n`framescore COMMAND --help` lists a command's options."
    )


def _load(command: str) -> Callable[[str, list[str]], object]:
    return resolve_name(f"framescore.commands.{_COMMANDS[command][0]}")


def _import_without_gc(command: str) -> None:
    """Imports make a million objects that never die. Searching them for garbage takes seconds."""
    gc.disable()
    try:
        _load(command)
        gc.freeze()
        gc.set_threshold(100_000)  # for the imports that a model brings
    finally:
        gc.enable()


def run(args: Sequence[str]) -> None:
    """Run one command, raising InputError for a fault in the user's files or settings."""
    if not args or args[0] in ("-h", "--help"):
        print(_usage())
    elif args[0] == "--version":
        print(f"framescore {__version__}")
    elif args[0] in _COMMANDS:
        _load(args[0])(args[0], list(args[1:]))
    else:
        raise InputError(f"{args[0]!r} is no command.\n\n{_usage()}")


def main(args: Sequence[str] | None = None) -> None:
    try:
        if args is None and sys.argv[1:] and sys.argv[1] in _COMMANDS:
            _import_without_gc(sys.argv[1])
            from framescore.processes import allow_workers

            allow_workers()
        run(sys.argv[1:] if args is None else args)
        if distributed := sys.modules.get("framescore.distributed"):  # only if it was needed
            distributed.destroy_process_group()
        if args is None:
            gc.freeze()  # or the interpreter would search for garbage as it exits
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    except (InputError, OSError) as fault:
        if os.environ.get("FRAMESCORE_TRACEBACK"):
            raise
        raise SystemExit(f"error: {fault}") from None


def program() -> None:
    """`main` for a process that does nothing else.

    A finished `score` ends after the other exit handlers, without unloading torch, which would
    take a tenth of a short file's time.
    """
    is_scored = False

    @atexit.register
    def end() -> None:
        if is_scored:
            sys.stdout.flush()
            os._exit(0)

    main()
    is_scored = sys.argv[1:2] == ["score"]
