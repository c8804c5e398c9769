"""Emotion words, and listeners' votes for them, as ratings."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from framescore.errors import InputError

Categories = Mapping[str, Mapping[str, float] | None]  # by word, then by dimension

# Arousal and valence from -1 to 1: a convention that follows the circumplex, not a measurement.
_USUAL = {
    "anger angry ang": (0.8, -0.7),
    "fear fearful afraid scared fea": (0.6, -0.6),
    "anxiety anxious": (0.5, -0.5),
    "frustration frustrated fru": (0.3, -0.5),
    "disgust disgusted dis": (0.2, -0.6),
    "contempt": (0.1, -0.5),
    "sadness sad": (-0.6, -0.7),
    "boredom bored": (-0.7, -0.3),
    "sleepiness sleepy tired": (-0.9, 0.0),
    "neutral neu": (-0.2, 0.0),
    "calm relaxed": (-0.6, 0.4),
    "happiness happy joy hap": (0.5, 0.8),
    "amusement amused": (0.4, 0.7),
    "excitement excited exc": (0.8, 0.7),
    "surprise surprised sur": (0.7, 0.2),
}
_USUAL_DIMENSIONS = ("arousal", "valence")
_UNRATED = ("other", "oth", "xxx", "unknown", "none", "na", "n/a", "nan", "?", "-")
_MAIN_WORD = {word: words.split()[0] for words in _USUAL for word in words.split()}
_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?"


@dataclass(frozen=True)
class Scale:
    """Where words lie on one dimension. ``places`` has None for a word that rates nothing."""

    dimension: str
    places: tuple[tuple[str, float | None], ...]

    @classmethod
    def of(cls, dimension: str, categories: Categories | None = None) -> "Scale":
        """The user's words, over the usual ones unless they are on another scale than those."""
        own = {
            _main_word(str(word)): (place or {}).get(dimension)
            for word, place in (categories or {}).items()
            if not place or dimension in place
        }
        usual = {}
        if dimension in _USUAL_DIMENSIONS and all(abs(v or 0) <= 1 for v in own.values()):
            column = _USUAL_DIMENSIONS.index(dimension)
            usual = {words.split()[0]: place[column] for words, place in _USUAL.items()}
        return cls(dimension, tuple((dict.fromkeys(_UNRATED) | usual | own).items()))

    @cached_property
    def _by_word(self) -> dict[str, float | None]:
        return dict(self.places)

    @cached_property
    def _parsed(self) -> dict[tuple[str, bool], float]:
        """The ratings of the cells seen so far, since most cells recur."""
        return {}

    @cached_property
    def has_words(self) -> bool:
        return any(place is not None for _, place in self.places)

    def rating(self, cell: str, takes_numbers: bool = True) -> float:
        """The mean of a cell such as ``0.5``, ``anger``, ``3 4 4`` or ``anger:7 neutral:2``.

        It is NaN if nothing in the cell is rated. Without ``takes_numbers`` a number is a code.
        """
        if (key := (cell, takes_numbers)) not in self._parsed:
            self._parsed[key] = self._parse(*key)
        return self._parsed[key]

    def _parse(self, cell: str, takes_numbers: bool) -> float:
        text = re.sub(r"\s*([:=])\s*", r"\1", cell.strip().lower().replace("\N{MINUS SIGN}", "-"))
        is_one = _main_word(text) in self._by_word or re.fullmatch(_NUMBER, text)
        marks = next((m for m in (r"[;|]", r",\s", r"\s", ",") if re.search(m, text)), "$")
        total = count = 0.0
        for vote in [text] if is_one else filter(None, map(str.strip, re.split(marks, text))):
            counted = re.fullmatch(r"(.+)[:=](\d+\.?\d*|\.\d+)", vote)
            word, votes = (counted[1], float(counted[2])) if counted else (vote, 1.0)
            if takes_numbers and re.fullmatch(_NUMBER, word):
                place: float | None = float(word.replace(",", "."))
            elif _main_word(word) in self._by_word:
                place = self._by_word[_main_word(word)]
            else:
                raise InputError(
                    f"{word!r} is no {'number or ' * takes_numbers}category with a known "
                    f"{self.dimension}. Correct it, or place it in the config: `--model.categories "
                    f"'{{\"{word}\": {{{self.dimension}: 0.5}}}}'`, or null to leave it unrated."
                )
            if place is not None:
                total, count = total + votes * place, count + votes
        return total / count if count else math.nan


def _main_word(word: str) -> str:
    word = word.strip().lower()
    return _MAIN_WORD.get(word, word)
