"""Heartbeats against NeuroKit2: their speed, and their accuracy, which running this file prints."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import DATA, Work
from emotion.features.ecg import EcgFeatures
from emotion.features.heartbeats import find_heartbeats
from framescore.resample import resample
from framescore.stream import Stream


def neurokit_peaks(signal: Stream) -> np.ndarray:
    import neurokit2

    rate = int(signal.rate)
    cleaned = neurokit2.ecg_clean(signal.values[:, 0], rate)
    return neurokit2.ecg_findpeaks(cleaned, rate)["ECG_R_Peaks"]


def compare_beats(signal: Stream, reference_seconds: np.ndarray) -> None:
    errors = np.abs(reference_seconds[:, None] - find_heartbeats(signal).seconds)
    misses, extras = errors.min(axis=1), errors.min(axis=0)
    print(
        f"MIT-BIH 100, {len(misses)} beats: sensitivity {(misses < 0.05).mean():.1%}, precision "
        f"{(extras < 0.05).mean():.1%}, furthest {1000 * misses.max():.1f} ms"
    )


def compare_heart_rate(path: Path) -> None:
    import neurokit2

    signal = Stream(pd.read_csv(path)[["ecg"]].to_numpy(), 100)
    ours = np.hstack([chunk.values[:, 0] for chunk in EcgFeatures(rate_hz=100).describe(signal)])
    difference = ours - neurokit2.signal_rate(neurokit_peaks(signal), 100, len(signal))
    windows = difference[: len(signal) // 1000 * 1000].reshape(-1, 1000).mean(axis=1)
    print(
        f"{path.name}: {np.median(np.abs(windows)):.2f} bpm from NeuroKit2 (median over 10 s "
        f"windows), coverage {np.isfinite(ours).mean():.1%}"
    )


def _mit_bih() -> Stream:
    return Stream(pd.read_csv(DATA / "mitbih/100_MLII_first300s.csv.gz").to_numpy(), 360)


def beats(scale: int, _folder: Path, rate_hz: int = 250) -> Work:
    values = resample(_mit_bih(), rate_hz).values.astype(np.float32)
    signal = Stream(np.resize(values, (scale * 3600 * rate_hz, 1)), rate_hz)
    return Work(
        f"{scale} h at {rate_hz} Hz",
        lambda: find_heartbeats(signal),
        "NeuroKit2",
        (lambda: neurokit_peaks(signal)) if find_spec("neurokit2") else None,
        bytes=signal.values.nbytes * (1 + 100 / rate_hz),
    )


if __name__ == "__main__":
    reference = pd.read_csv(DATA / "mitbih/100_beats.csv")["sample"].to_numpy()
    compare_beats(_mit_bih(), reference[reference < len(_mit_bih())] / 360)
    for path in sorted(DATA.glob("case/ecg/*.csv.gz")):
        compare_heart_rate(path)
