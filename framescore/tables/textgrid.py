"""Labelled intervals from Praat's TextGrid files, in the long or the short form."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from praatio.utilities.constants import INTERVAL_TIER
from praatio.utilities.errors import PraatioException
from praatio.utilities.textgrid_io import parseTextgridStr

from framescore.errors import InputError, listing
from framescore.role_files import RoleFile
from framescore.tables.text import open_text

_TEXT = r'"(?:[^"]|"")*"'
# What the two forms share: texts, flags and free-standing numbers.
_VALUE = re.compile(rf"{_TEXT}|<exists>|(?<![^\s=])-?\d[-+.\de]*")
# An interval tier's class, name, start and end, and then the count of intervals that it promises.
_PROMISED_SIZE = re.compile(rf'^"IntervalTier"\n{_TEXT}\n.*\n.*\n(\d+)$', re.MULTILINE)


class Interval(NamedTuple):
    start_seconds: float
    end_seconds: float
    label: str


def read_tiers(file: RoleFile) -> list[tuple[str, list[Interval]]]:
    """The name and intervals of each interval tier, the empty ones included."""
    with open_text(file.path) as text:
        values = _VALUE.findall(text.read())
    try:
        # praatio reads negative times and exponents only in the short form, so it is given that.
        short = "\n".join(["ooTextFile short", values[1], "", *values[2:], ""])
        tiers = parseTextgridStr(short, includeEmptyIntervals=True)["tiers"]
        found = [
            (tier["name"], [Interval(float(a), float(b), label) for a, b, label in tier["entries"]])
            for tier in tiers
            if tier["class"] == INTERVAL_TIER
        ]
    except (PraatioException, ValueError, LookupError):
        found = []
    if not found:
        raise InputError(f"{file.path}: no interval tier can be read. Save it in Praat as text.")
    for (name, intervals), promised in zip(found, _PROMISED_SIZE.findall(short), strict=False):
        if len(intervals) < int(promised):
            raise InputError(
                f"{file.path}: tier {name!r} has {len(intervals)} of its {promised} intervals. "
                "The file is cut short or damaged: copy it again."
            )
    return found


def read_tier(file: RoleFile, usual_names: Sequence[str] = ()) -> list[Interval]:
    """The intervals of the tier that the file's key names, the empty ones included.

    With no key it is the only interval tier, or the only one whose name is among ``usual_names``
    (given in lower case).
    """
    tiers = read_tiers(file)
    if file.key is not None:
        chosen = [intervals for name, intervals in tiers if name.strip() == file.key]
    else:
        usual = [intervals for name, intervals in tiers if name.strip().lower() in usual_names]
        chosen = usual or [intervals for _, intervals in tiers]
    if len(chosen) != 1:
        wanted = f"one tier named {file.key!r}" if file.key is not None else "one tier"
        raise InputError(
            f"{file.path}: its interval tiers are {listing(repr(name) for name, _ in tiers)}, "
            f"expected {wanted}. Name the right one {file.key_remedy}."
        )
    return chosen[0]
