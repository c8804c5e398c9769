"""Bytes to text. A file that is not text is named for what it is."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

from framescore.errors import InputError

MAX_COLUMNS, MAX_CELLS = 20_000, 2**31
TOO_WIDE = f"wider than the limit of {MAX_COLUMNS:,} columns. Is it transposed?"
_WESTERN = ["cp1252", "utf_16", "utf_16_le", "utf_16_be"]
_CODE_PAGES = [*_WESTERN, "cp1250", "cp1251", "cp1253", "cp932", "gb18030", "cp949", "cp950"]
_NOT_TABLES = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a workbook or an archive, as .xlsx and .gt3x are",
    rb"MD\xfc[\x03\xff]": "Axivity's binary .cwa",
    rb"Device Identity\s+Device Unique Serial Code:": "GENEActiv's raw .bin",
    rb"MATLAB \d|\x89HDF|\x93NUMPY|PAR1|Obj\x01": "a MATLAB, HDF5, NumPy, Parquet or Avro file",
    rb"RIFF|fLaC|OggS|ID3[\x02-\x04]|\0...ftyp": "sound or video",
    rb"(\xef\xbb\xbf)?\s*<(\?xml|!DOCTYPE|html|annotations)": "XML",
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"': "JSON",
}


def _encoding(path: Path, start: bytes) -> str:
    kind = next((name for magic, name in _NOT_TABLES.items() if re.match(magic, start)), None)
    if not kind and b"\0" not in start[:16] and "\ufffd" not in start.decode(errors="replace")[:-1]:
        return "utf-8-sig"
    # A lone accent or µ fits any code page, and a Western one is the likeliest.
    pages = _CODE_PAGES if re.search(rb"[\x80-\xff]{3}", start) else _WESTERN
    if not kind and (guess := from_bytes(start, cp_isolation=pages, threshold=0.5).best()):
        return guess.encoding
    raise InputError(
        f"{path}: it is {kind or 'a binary file'}, not a table. Export it as CSV from the program "
        "that made it, or boxes as MOT text."
    )


@contextmanager
def open_text(path: Path, newline: str | None = None) -> Iterator[IO[str]]:
    """Open text in any common encoding, gzipped or not."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            encoding = _encoding(path, file.read(2**20))
        with opener(path, "rt", encoding=encoding, errors="replace", newline=newline) as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read as a table: {str(error).strip()}") from None


def text_blocks(path: Path, size: int) -> Iterator[str]:
    """Whole lines, about ``size`` characters at a time, each ended by a plain line feed."""
    with open_text(path, newline="") as file:
        text = file.read(size)
        while text:
            more = file.read(size)
            end = (text.rfind("\n") + 1 or text.rfind("\r", 0, -2) + 1) if more else len(text)
            if len(text) - end > 100 * MAX_COLUMNS:
                raise InputError(f"{path}: {TOO_WIDE}")
            if more and '"' in text and len(text) < 2**22 and text.count('"', 0, end) % 2:
                end = 0  # a quoted cell goes on
            block, text = text[:end], text[end:] + more
            for old, new in ("\0", ""), ("\r\r\n", "\n"), ("\r\n", "\n"), ("\r", "\n"):
                block = block.replace(old, new) if old[0] in block else block
            if block:
                yield block if block.endswith("\n") else block + "\n"
