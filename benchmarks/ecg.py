"""Beats, heart rate and speed against reference beats and NeuroKit2.

python -m benchmarks.ecg ../shared/data
"""

import argparse
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.timing import best_seconds, print_ratio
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


def compare_speed(signal: Stream, rate_hz: int) -> None:
    values = resample(signal, rate_hz).values.astype(np.float32)
    hour = Stream(np.resize(values, (3600 * rate_hz, 1)), rate_hz)
    seconds = best_seconds(
        {
            "beats": lambda: find_heartbeats(hour),
            "peer": lambda: neurokit_peaks(hour),
            "features": lambda: list(EcgFeatures().describe(hour)),
        }
    )
    print_ratio(f"Beats in an hour at {rate_hz} Hz", seconds["beats"], "NeuroKit2", seconds["peer"])
    print(f"  with all 54 features: {seconds['features']:.2g} s")


def main(data: Path) -> None:
    signal = Stream(pd.read_csv(data / "mitbih/100_MLII_first300s.csv.gz").to_numpy(), 360)
    reference = pd.read_csv(data / "mitbih/100_beats.csv")["sample"].to_numpy()
    compare_beats(signal, reference[reference < len(signal)] / 360)
    if not find_spec("neurokit2"):
        print("Skipped the comparisons with NeuroKit2: pip install neurokit2")
        return
    for path in sorted(data.glob("case/ecg/*.csv.gz")):
        compare_heart_rate(path)
    for rate_hz in (100, 250, 1000):
        compare_speed(signal, rate_hz)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds mitbih and case")
    with threadpool_limits(1):
        main(parser.parse_args().data)
