"""``framescore extract turns``."""

from fractions import Fraction
from pathlib import Path
from typing import Literal

import numpy as np

from framescore.errors import InputError, listing
from framescore.media.sound import channel_index, decode, probe
from framescore.names import TURN_SUFFIXES
from framescore.progress import track
from framescore.recordings.recording import Recording
from framescore.stream import Grid, Stream, hull
from speechdet.microphones.crosstalk import FRAME_RATE, band_powers, hop, own_speech
from speechdet.turns import find_turns, write_tiers

_SAME_MICROPHONE_DB = 1.0


def extract_turns(
    recordings: list[Recording],
    out: Path,
    format: Literal["csv", "rttm", "textgrid", "elan"] = "csv",
    pause_seconds: float = 0.3,
) -> None:
    """Each wearer's speaking turns as a label file, from the microphones of one conversation.

    Args:
        recordings: Each with ``audio``: one wearer's, or a channel for each of several.
        out: The folder to write to.
        format: That of the label files.
        pause_seconds: Shorter pauses belong to the turn.
    """
    if not 0 <= pause_seconds <= 60:
        raise InputError(f"`--pause_seconds` is {pause_seconds}, expected 0 to 60.")
    wearers = _wearers(recordings)
    if len(wearers) < 2:
        raise InputError(
            f"{recordings[0].files['audio'].path}: one microphone, so there is nothing to compare "
            "it with. Give all of a conversation's together, or put them in one manifest `group`."
        )
    grid = Grid.within(hull(wearers.values()), Fraction(FRAME_RATE), Fraction(1, 2 * FRAME_RATE))
    bands = len(next(iter(wearers.values())).names)
    powers = np.zeros((len(grid), len(wearers), bands), np.float32)
    for index, stream in enumerate(wearers.values()):
        for band, column in enumerate(stream.values.T):
            powers[:, index, band] = np.interp(grid.times, stream.times, column, left=0, right=0)
    if not ((powers.any(axis=2).sum(axis=1)) > 1).any():
        raise InputError(
            f"{listing(wearers)}: no two of these hold sound at the same moment. Check that they "
            "are not silent, and that the manifest's `audio_offset` puts them on one clock."
        )
    speech = own_speech(powers, round(pause_seconds * FRAME_RATE))
    for name, own in zip(wearers, speech.T, strict=True):
        turns = find_turns(Stream(own[:, None], grid.rate, grid.start), 0.5)
        write_tiers(out / f"{name}{TURN_SUFFIXES[format]}", {"speaking": turns}, grid.extent)


def _wearers(recordings: list[Recording]) -> dict[str, Stream]:
    """Each wearer's band powers on the conversation's clock. A file is decoded once."""
    wearers, decoded = {}, {}
    for recording in recordings:
        file = recording.files["audio"]
        info = probe(file.path)
        channels = {recording.id: channel_index(file, info.channels)}
        if file.path not in decoded:
            chunks = track(decode(file.path), f"Listening to {file.path.name}")
            decoded[file.path] = band_powers(chunks, info.rate)
        powers = decoded[file.path]
        if file.key is None and not _is_one_microphone(powers):
            channels = {f"{recording.id}_{channel}": channel for channel in range(info.channels)}
        elif file.key is None:
            channels[recording.id] = int(powers.sum(axis=(0, 2)).argmax())
        for name, channel in channels.items():
            if name in wearers:
                raise InputError(f"{file.path}: two wearers would be called {name}. Rename a file.")
            stream = Stream(powers[:, channel], Fraction(info.rate, hop(info.rate)))
            wearers[name] = file.on_clock(stream)
    return wearers


def _is_one_microphone(powers: np.ndarray) -> bool:
    """Whether all channels that hold any sound rise and fall together, as mono saved as stereo."""
    totals = powers.sum(axis=2)
    totals = totals[:, totals.any(axis=0)]
    if totals.shape[1] < 2:
        return True
    levels = 10 * np.log10(totals[totals.sum(axis=1) >= np.median(totals.sum(axis=1))] + 1e-20)
    return bool((levels - levels[:, :1]).std(axis=0).max() < _SAME_MICROPHONE_DB)
