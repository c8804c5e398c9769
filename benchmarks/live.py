"""What a push costs on one core, and whether memory grows, for the model of a live config.

    python -m benchmarks.live MODEL.ckpt [--minutes 2]

The samples are a real recording from ../shared/data, repeated, in chunks of 20 ms.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from threadpoolctl import threadpool_limits

from benchmarks.timing import peak_memory_mb
from framescore import LiveScorer, load_model

CHUNK_SECONDS = 0.02


def recording(data: Path, role: str) -> tuple[np.ndarray, int]:
    if role == "audio":
        return soundfile.read(data / "emodb_sessions/recordings_audio/dev_1.flac", dtype="float32")
    return pd.read_csv(data / "uci_chest/1.csv.gz", usecols=[1, 2, 3]).to_numpy(np.float32), 52


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    samples, rate = recording(arguments.data, model.main_roles[0])
    scorer, size = LiveScorer(model, rate), round(CHUNK_SECONDS * rate)
    pushes = int(arguments.minutes * 60 * rate / size)
    seconds, scored, memory_mb = np.full(pushes, np.nan), np.full(pushes, False), []
    with threadpool_limits(1):
        for push in range(pushes):
            chunk = samples[push * size % (len(samples) - size) :][:size]
            began = time.perf_counter()
            scored[push] = len(scorer.push(chunk))
            seconds[push] = time.perf_counter() - began
            if push in (pushes // 2, pushes - 1):
                memory_mb.append(peak_memory_mb())
    print(f"Latency: {scorer.latency_seconds:.2f} s")
    print(
        f"Any push: median {1e3 * np.median(seconds):.3f} ms, longest {1e3 * max(seconds):.1f} ms"
    )
    print(f"A push that returns scores: median {1e3 * np.median(seconds[scored]):.1f} ms")
    print(f"{60 * arguments.minutes / seconds.sum():.0f}x real time")
    print(f"Peak memory: {memory_mb[0]:.0f} MB half-way, {memory_mb[1]:.0f} MB at the end")


if __name__ == "__main__":
    main()
