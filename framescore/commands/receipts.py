"""Which model and inputs made each recording's results, so that `score` can go on after a kill.

A receipt is written before the results, to claim their names, and again after them with their
hashes. So a kill at any moment leaves no file whose origin is unknown.
"""

import json
import os
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from framescore.files import HASH_NOTES, PARTIAL_PREFIX, read_hash, write_text
from framescore.names import natural

FOLDER = ".scored"


@dataclass(frozen=True)
class Receipt:
    """What `score` did for one recording.

    Attributes:
        method: A hash of the model, the options and the release.
        inputs: A hash of the content of its files, and of how they are read.
        run: With `--overwrite`, the run that wrote it, which a repeat after a kill continues.
        files: The results' paths within the folder, with their hashes, or None until written.
        means: Its rows of the summary table.
    """

    method: str
    inputs: str
    run: str
    files: dict[str, str | None]
    means: list[dict] = field(default_factory=list)


class Receipts:
    """Those of one folder of results."""

    def __init__(self, out: Path) -> None:
        self.out, self.folder = out, out / FOLDER

    def hash(self, path: Path) -> str:
        return read_hash(path, self.folder / HASH_NOTES)

    def read(self, name: str) -> Receipt | None:
        return _read(self.folder / f"{name}.json")

    def write(self, name: str, receipt: Receipt) -> None:
        write_text(self.folder / f"{name}.json", json.dumps(vars(receipt)))

    def begin_run(self, command: str) -> str:
        """A new id, or that of this command's last run if it never reached `end_run`."""
        if not (marker := self.folder / f"{PARTIAL_PREFIX}{command}").exists():
            write_text(marker, uuid.uuid4().hex)
        return marker.read_text()

    def end_run(self, command: str) -> None:
        (self.folder / f"{PARTIAL_PREFIX}{command}").unlink(missing_ok=True)

    def intact(self, receipt: Receipt) -> set[Path]:
        """Its results that are there, and that nobody else has changed."""
        paths = {self.out / name: stored for name, stored in receipt.files.items()}
        return {p for p, stored in paths.items() if p.is_file() and stored in (None, self.hash(p))}

    def is_finished(self, receipt: Receipt) -> bool:
        return all(receipt.files.values()) and len(self.intact(receipt)) == len(receipt.files)

    def means(self) -> Iterator[dict]:
        """The summary rows of every recording whose results are there, whoever scored it."""
        for folder, subfolders, names in os.walk(self.folder):
            subfolders[:] = _in_order(name for name in subfolders if name != HASH_NOTES)
            for name in _in_order(names):
                receipt = _read(Path(folder, name))
                if receipt and any((self.out / file).exists() for file in receipt.files):
                    yield from receipt.means


def _in_order(names: Iterable[str]) -> list[str]:
    return sorted((name for name in names if not name.startswith(PARTIAL_PREFIX)), key=natural)


def _read(path: Path) -> Receipt | None:
    try:
        return Receipt(**json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError):  # a power cut can leave it empty
        return None
