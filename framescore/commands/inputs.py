"""Recordings named on the command line, and the files that are written for them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from framescore.errors import InputError, listing
from framescore.names import stem_and_suffix
from framescore.recordings.recording import Recording
from framescore.registry import is_role
from framescore.role_files import Layout, RoleFile

TABLE_HELP = (
    "`--data.tables.ROLE.OPTION VALUE` describes a table as it does for `fit`, and `--ROLE_key "
    "NAME` picks one column, person or channel of each file."
)
_TABLE_OPTION = re.compile(r"--(?:data\.tables(?:\.[\w.]+)?|(?P<role>\w+)_key)")


@dataclass(frozen=True)
class TableOptions:
    """What a command line says about reading files: layouts and keys, by role."""

    layouts: dict[str, Layout]
    keys: dict[str, str]

    @classmethod
    def take(cls, args: Sequence[str]) -> "tuple[TableOptions, list[str]]":
        """These options, and the other arguments."""
        tables, keys, rest, remaining = [], {}, [], iter(args)
        for arg in remaining:
            option, equals, value = arg.partition("=")
            match = _TABLE_OPTION.fullmatch(option)
            if not match or (match["role"] and not is_role(match["role"])):
                rest.append(arg)
            elif not (value := value if equals else next(remaining, "")):
                raise InputError(f"`{option}` needs a value.")
            elif match["role"]:
                keys[match["role"]] = value
            else:
                tables.append(f"{option}={value}")
        return cls(_layouts(tables) if tables else {}, keys), rest

    def apply(self, recordings: Iterable[Recording]) -> list[Recording]:
        """Recordings with these options laid over their layouts, and keys where they had none."""
        return [
            replace(r, files={role: self._on(f) for role, f in r.files.items()}).with_layouts({})
            for r in recordings
        ]

    def _on(self, file: RoleFile) -> RoleFile:
        options = vars(self.layouts.get(file.role, Layout()))
        given = {name: value for name, value in options.items() if value is not None}
        return replace(
            file,
            key=file.key or self.keys.get(file.role),
            layout=replace(file.layout, **given),
            given_options=tuple(given) if file.layout_is_hint else (),
        )


def _layouts(args: list[str]) -> dict[str, Layout]:
    from jsonargparse import ArgumentError, ArgumentParser  # slow to import, and seldom needed

    parser = ArgumentParser(exit_on_error=False)
    parser.add_argument("--data.tables", type=dict[str, Layout], default={})
    try:
        layouts = parser.parse_args(args).as_dict()["data"]["tables"]
    except ArgumentError as error:
        raise InputError(str(error)) from None
    if unknown := [role for role in layouts if not is_role(role)]:
        raise InputError(f"`data.tables` names {listing(unknown)}, which is no manifest role.")
    return {role: Layout(**options) for role, options in layouts.items()}


def named_recordings(
    files: Sequence[str], manifest: str | None, role: str | None
) -> list[Recording]:
    """Recordings from ``FILE...``, ``ROLE=FILE...`` or a manifest.

    Args:
        files: Plain files are one recording each; those with roles make one together.
        manifest: Instead of files.
        role: What a plain file is. None if that cannot be told.
    """
    if bool(files) == bool(manifest):
        raise InputError("Give either files or `--manifest`.")
    if manifest:
        from framescore.recordings.manifest import read_manifest  # imports pandas

        return read_manifest(manifest)
    splits = [file.partition("=") for file in files]
    roles = [(name, path) for name, equals, path in splits if equals and is_role(name)]
    if not roles and role:
        return [Recording.of_files(_stem(file), **{role: file}) for file in files]
    if len(dict(roles)) < len(files):
        raise InputError(
            "Write each file of one recording as ROLE=FILE, such as `accel=a.csv video=a.mp4`, "
            "with each role once. For several such recordings, use `--manifest`."
        )
    return [Recording.of_files(_stem(dict(roles).get(role or "", roles[0][1])), **dict(roles))]


def _stem(file: str) -> str:
    return stem_and_suffix(Path(file))[0]


def require_distinct(recordings: Iterable[Recording]) -> None:
    counts = Counter(recording.id.casefold() for recording in recordings)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(
            f"Several inputs are called {listing(repeated)}, so their results would share a file. "
            "Rename them, or give them ids in a `--manifest`."
        )


def protect(outputs: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Never replace an input, and replace nothing else unasked."""
    existing = [path for path in outputs if path.exists()]
    reading = {path.resolve() for path in inputs} if existing else set()
    if clashes := [path for path in existing if path.resolve() in reading]:
        raise InputError(
            f"{listing(clashes)}: the result would replace this input. Change `--out`."
        )
    if existing and not overwrite:
        raise InputError(
            f"{listing(existing)}: already there. Change `--out` or add `--overwrite`."
        )
