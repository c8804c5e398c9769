"""A simulated badge accelerometer."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

RATE_HZ = 50


def write(path: Path, speaking: np.ndarray, rate_hz: float, rng: np.random.Generator) -> None:
    """Write a ``time,x,y,z`` table in g, for the bool array ``speaking`` at ``rate_hz``.

    Speech shakes the badge a little at the rate of syllables. So does fidgeting, now and then,
    and each person sways, wears the badge at their own angle and moves by their own amount.
    """
    times = np.arange(round(len(speaking) / rate_hz * RATE_HZ)) / RATE_HZ

    def noise(seconds: float, axes: int = 3) -> np.ndarray:
        smooth = gaussian_filter1d(rng.normal(size=(len(times), axes)), seconds * RATE_HZ, axis=0)
        return smooth / smooth.std()

    turns = np.interp(times, np.arange(len(speaking)) / rate_hz, speaking)[:, None]
    liveliness = (turns + 0.5 * noise(0.5, 1) + 0.25).clip(0.05)
    syllables = np.sin(2 * np.pi * rng.uniform(3, 5) * times[:, None] + 2 * noise(0.5))
    movement = 0.03 * liveliness * (syllables + 0.5 * noise(0.04)) + 0.008 * noise(1.0)
    body = rng.uniform(0.6, 1.6) * movement + rng.normal(0, 0.004, movement.shape) + [0, 0, 1]
    worn = Rotation.from_rotvec(rng.normal(0, 0.4, 3)).apply(body)
    table = pd.DataFrame(worn, pd.Index(times, name="time"), ["x", "y", "z"])
    table.to_csv(path, float_format="%.4f")
