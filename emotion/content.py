"""Hashes of sound and landmarks, by the rules of ``framescore.recordings.content``."""

import hashlib
from dataclasses import replace

import numpy as np

from framescore.recordings.content import hash_signal
from framescore.role_files import RoleFile


def audio(file: RoleFile) -> list[str]:
    """One for the channel that the key picks, or else for each, of its samples in 16 bits."""
    from emotion.audio.source import read_audio  # slow to import, and only for sound
    from framescore.media.sound import probe

    info, hashes = probe(file.path), []
    for key in [file.key] if file.key else map(str, range(info.channels)):
        state, extremes = hashlib.sha256(), set[float]()
        for chunk in read_audio(replace(file, key=key), info.rate):
            samples = (np.rint(chunk * 2**15) + 0.0).astype("<f4")
            state.update(samples.data)
            if len(samples) and len(extremes) < 2:
                extremes |= {samples.min(), samples.max()}
        if len(extremes) > 1:  # not silent
            hashes.append(state.hexdigest()[:32])
    return hashes


def landmarks(file: RoleFile) -> list[str]:
    from emotion.features.landmarks import read_landmarks

    points = read_landmarks(file).values
    return hash_signal(np.hstack([points.real, points.imag]))
