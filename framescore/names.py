"""The names of files, recordings and people."""

import re
from pathlib import Path

AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".sph", ".mp3", ".m4a", ".ogg", ".opus", ".aiff", ".aac"),
    *(".aif", ".amr", ".au", ".caf", ".m4b", ".mka", ".mp2", ".oga", ".w64", ".wma"),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".avi", ".mov", ".mkv", ".webm", ".mpg", ".m4v"),
    *(".3gp", ".flv", ".m2ts", ".mpeg", ".mts", ".mxf", ".ogv", ".wmv"),
)
TURN_SUFFIXES = {"csv": ".csv", "rttm": ".rttm", "textgrid": ".TextGrid", "elan": ".eaf"}
TABLE_SUFFIXES = (".csv", ".tsv", ".arff")


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key that puts ``subject2`` before ``subject10``."""
    return [(int(p), p) if p.isdecimal() else (-1, p) for p in re.split(r"(\d+)", name)]


def stem_and_suffix(path: Path) -> tuple[str, str]:
    """A file's name in two parts, without a last ``.gz``. The suffix is in lower case."""
    plain = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    return plain.stem, plain.suffix.lower()
