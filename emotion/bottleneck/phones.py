"""Phone times from TextGrid, HTK or CTM files, as a label for each frame."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from emotion.frontend.waveform import FIRST_CENTRE_SECONDS, FRAME_RATE
from framescore.errors import InputError, listing
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.role_files import RoleFile
from framescore.stream import Grid, Stream, fraction
from framescore.tables.textgrid import Interval, read_tier

SILENCE = "sil"
_USUAL_TIERS = ("phones", "phone", "phonemes", "phoneme", "mau")
_LONGEST_HOURS = 48
_HTK_TICKS_A_SECOND = 10_000_000
# A CTM rounds starts and durations apart, so neighbours may overlap by a hundredth or two.
_OVERLAP_SECONDS = 0.021

Utterances = dict[str, list[Interval]]


@dataclass(frozen=True)
class Phones(Source):
    """The `class_code` of each front-end frame, missing where no interval holds its centre.

    Args:
        states: Classes for each phone. With 3, a phone is cut into equally long thirds.
    """

    states: Literal[1, 3] = 1

    roles = ("phones",)

    def read(self, recording: Recording) -> Iterator[Stream]:
        file = recording.files["phones"]
        yield label_frames(file.path, read_phones(file), self.states)

    def read_shared(self, recordings: Sequence[Recording]) -> Iterator[tuple[int, Stream]]:
        files = [recording.files["phones"] for recording in recordings]
        # One CTM often serves a whole corpus.
        ctm = _read_ctm(files[0].path) if files[0].path.suffix.lower() == ".ctm" else None
        for index, file in enumerate(files):
            phones = read_phones(file) if ctm is None else _utterance(file, ctm)
            yield index, label_frames(file.path, phones, self.states)


def class_code(label: str, state: int = 0) -> int:
    """A number for one state of a phone: the same in every file, and exact as a float64."""
    name = f"{label or SILENCE}\0{state}".encode()
    return int.from_bytes(hashlib.blake2b(name, digest_size=6).digest())


def read_phones(file: RoleFile) -> list[Interval]:
    """A file's phones. Its key picks a TextGrid's tier, or a CTM's utterance."""
    match file.path.suffix.lower():
        case ".textgrid":
            return read_tier(file, _USUAL_TIERS)
        case ".lab" | ".rec":
            return _read_htk(file.path)
        case ".ctm":
            return _utterance(file, _read_ctm(file.path))
    raise InputError(
        f"{file.path}: its ending names no format of phone times, expected .TextGrid, .lab or "
        ".rec (HTK), or .ctm. Rename or convert it."
    )


def label_frames(path: Path, phones: Sequence[Interval], states: int) -> Stream:
    """Class codes ``(frames, 1)`` on the front end's frame times. ``path`` is for messages."""
    phones = sorted(phone for phone in phones if phone.start_seconds != phone.end_seconds)
    starts, ends = np.array([phone[:2] for phone in phones]).reshape(-1, 2).T
    faulty = ~np.isfinite(ends - starts) | (ends < starts)
    faulty[1:] |= starts[1:] < ends[:-1] - _OVERLAP_SECONDS
    if faulty.any():
        start, end, label = phones[faulty.argmax()]
        raise InputError(
            f"{path}: {label!r} runs from {start:g} to {end:g} s, backwards or over the phone "
            "before it. Expected one speaker's phones, one after another."
        )
    if not phones or (ends - starts).max() < 1 / FRAME_RATE:
        raise InputError(
            f"{path}: it has no phone of 10 ms or more. HTK times are in units of 100 ns, and all "
            "others in seconds. Correct the file or leave it out."
        )
    if ends[-1] - starts[0] > _LONGEST_HOURS * 3600:
        raise InputError(
            f"{path}: times run from {starts[0]:g} to {ends[-1]:g} s, over the limit of "
            f"{_LONGEST_HOURS} hours. Look for a stray time, or for times that are not seconds."
        )
    extent = fraction(starts[0]), fraction(ends[-1])
    grid = Grid.within(extent, FRAME_RATE, FIRST_CENTRE_SECONDS)
    times = grid.times.round(9)  # a centre that lies on a boundary belongs to the later phone
    phone = np.searchsorted(starts, times, "right").clip(1) - 1
    elapsed = (times - starts[phone]) / (ends - starts)[phone]
    state = (elapsed * states).round(9).astype(np.int64).clip(0, states - 1)
    labels, kinds = np.unique([each.label for each in phones], return_inverse=True)
    codes = np.array([[class_code(label, s) for s in range(states)] for label in labels], float)
    values = np.where(elapsed < 1, codes[kinds[phone], state], np.nan)
    return Stream(values[:, None], grid.rate, grid.start, ("phone",))


def _read_htk(path: Path) -> list[Interval]:
    phones = []
    for number, fields in _lines(path):
        try:
            start, end = (int(ticks) / _HTK_TICKS_A_SECOND for ticks in fields[:2])
            phones.append(Interval(start, end, fields[2]))
        except (ValueError, IndexError, OverflowError):
            expected = "`start end phone` with times in whole units of 100 ns"
            raise _bad_line(path, number, fields, expected) from None
    return phones


def _read_ctm(path: Path) -> Utterances:
    """Phones by utterance, or by ``utterance:channel`` where one has several channels."""
    sides = defaultdict(list)
    for number, fields in _lines(path):
        if fields[0].startswith(";;"):
            continue
        try:
            utterance, channel, start, duration, label = fields[:5]
            end = round(float(start) + float(duration), 9)
            sides[utterance, channel].append(Interval(float(start), end, label))
        except ValueError:
            expected = "`utterance channel start duration phone` with times in seconds"
            raise _bad_line(path, number, fields, expected) from None
    channels = Counter(utterance for utterance, _ in sides)
    return {
        utterance if channels[utterance] == 1 else f"{utterance}:{channel}": phones
        for (utterance, channel), phones in sides.items()
    }


def _utterance(file: RoleFile, utterances: Utterances) -> list[Interval]:
    if file.key is None and len(utterances) <= 1:
        return next(iter(utterances.values()), [])
    if file.key not in utterances:
        raise InputError(
            f"{file.path}: it holds {listing(utterances, 6) or 'nothing'}, expected "
            f"{file.key or 'one utterance'}. Name one in the manifest's `phones_key` column."
        )
    return utterances[file.key]


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line that is not blank."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeError:
        raise InputError(f"{path}: not text in UTF-8. Save it in that encoding.") from None
    return ((number, line.split()) for number, line in enumerate(lines, 1) if line.strip())


def _bad_line(path: Path, number: int, fields: list[str], expected: str) -> InputError:
    return InputError(
        f"{path}: line {number} is {' '.join(fields)[:60]!r}, expected {expected}. "
        "Use an aligner's output, not a transcript."
    )
