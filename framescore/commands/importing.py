"""`import`: a manifest for a corpus in a known layout."""

import shutil
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path

from framescore.commands.inputs import protect
from framescore.corpora.corpus import Corpus
from framescore.corpora.draft import Draft
from framescore.errors import InputError
from framescore.files import atomic, write_text
from framescore.names import natural
from framescore.recordings.manifest import read_manifest
from framescore.registry import is_role, load_entries

_MARKER = "README.txt"
_MARKER_TEXT = "Written by `framescore import`, which replaces this folder if it is run again.\n"


def run(command: str, args: list[str]) -> None:
    layouts: dict[str, Corpus] = load_entries("corpora", Corpus)
    parser = ArgumentParser(
        prog=f"framescore {command}",
        description="Write a manifest for a corpus in a known layout. The corpus is only read.",
        epilog="\n".join(f"{name:14}{corpus.summary}" for name, corpus in layouts.items()),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("layout", type=str.lower, choices=layouts, metavar="LAYOUT")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="the corpus's top folder")
    parser.add_argument("--out", type=Path, required=True, help="the manifest, a CSV file")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier import")
    options = parser.parse_args(args)
    if not options.folder.is_dir():
        raise InputError(f"{options.folder}: no such folder.")
    out = options.out.parent.resolve() / options.out.name
    _check_out(out, options.overwrite)
    draft = _write(layouts[options.layout], options.folder.resolve(), out)
    print(f"{options.out} lists {len(draft.rows)} recordings.")
    for role in sorted({column for row in draft.rows.values() for column in row}):
        if is_role(role):
            print(f"  {role:36}{sum(role in row for row in draft.rows.values()):6}")
    print(*draft.notes, f"Next: framescore check --data.manifest {options.out}", sep="\n")


def _check_out(out: Path, overwrite: bool) -> None:
    """Only an earlier manifest and its tables are ever replaced, and only when asked."""
    if out.suffix.lower() != ".csv":
        raise InputError(f"{out}: `--out` names the manifest, so it ends in .csv.")
    tables = Draft.beside(out)
    if tables.exists() and not (tables / _MARKER).is_file():
        raise InputError(f"{tables}: this folder is not from an import. Change `--out`.")
    protect([out, tables], [], overwrite)
    if out.exists():
        try:
            read_manifest(out)
        except InputError:
            raise InputError(f"{out}: not a manifest, so it is kept. Change `--out`.") from None


def _write(corpus: Corpus, folder: Path, out: Path) -> Draft:
    with atomic(out) as manifest:
        scratch = Draft.beside(manifest)
        try:
            draft = Draft(out, scratch)
            corpus.read(folder, draft)
            if not draft.rows:
                raise InputError(f"{folder}: no recordings found. Expected {corpus.summary}.")
            draft.frame(sorted(draft.rows, key=natural)).to_csv(manifest, index=False)
            # The old manifest goes first, so that a kill never leaves it beside new tables.
            out.unlink(missing_ok=True)
            if draft.tables.exists():
                shutil.rmtree(draft.tables)
            if scratch.exists():
                write_text(scratch / _MARKER, _MARKER_TEXT)
                scratch.rename(draft.tables)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return draft
