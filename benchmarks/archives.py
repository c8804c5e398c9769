"""`score voice-emotion` as whole processes: start-up, archives, kills, ranks and memory.

    python -m benchmarks.archives FOLDER [PART...]

FOLDER holds MP3 clips at any depth, as Common Voice does. The long recordings are joined from
them. It needs Linux and two idle cores.
"""

import os
import random
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Sequence
from itertools import accumulate, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import av
import numpy as np
import soundfile

from emotion.audio.source import read_audio
from framescore.media.sound import probe
from framescore.role_files import RoleFile

SCORE = ["-m", "framescore", "score", "voice-emotion"]
RATE = 48_000  # of Common Voice


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process
    status: int


def cost(args: Sequence[object], cores: int = 2, **environment: str) -> Cost:
    allowed, began = sorted(os.sched_getaffinity(0))[:cores], time.perf_counter()
    process = subprocess.Popen(
        ["taskset", "-c", ",".join(map(str, allowed)), sys.executable, *map(str, args)],
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    return Cost(time.perf_counter() - began, usage.ru_maxrss / 1024, status)


def scoring(path: Path, out: Path, cores: int = 2, **environment: str) -> Cost:
    shutil.rmtree(out, ignore_errors=True)
    result = cost([*SCORE, path, "--out", out], cores, **environment)
    if not (out / "summary").exists():
        raise SystemExit(f"Scoring {path} failed.")
    return result


def clips_of(folder: Path, seconds: float) -> list[Path]:
    clips = sorted(folder.rglob("*.mp3"))
    random.Random(0).shuffle(clips)
    ends = accumulate(probe(clip).seconds for clip in clips)
    return clips[: sum(1 for _ in takewhile(lambda end: end < seconds, ends)) + 1]


def sound_of(clip: Path, rate: int) -> np.ndarray:
    return np.concatenate(list(read_audio(RoleFile(clip, "audio", "0"), rate))).clip(-1, 1)


def five_minutes(folder: Path, work: Path) -> Path:
    sound = np.concatenate([sound_of(clip, 16_000) for clip in clips_of(folder, 310)])
    soundfile.write(path := work / "five.wav", sound[: 300 * 16_000], 16_000)
    return path


def start(folder: Path, work: Path) -> None:
    five, out = five_minutes(folder, work), work / "out"
    scoring(five, out)
    runs = [
        (
            cost(["-c", "import torch"]).seconds,
            scoring(five, out).seconds,
            scoring(five, out, NUMBA_CACHE_DIR=str(work / f"numba{turn}")).seconds,
        )
        for turn in range(5)
    ]
    torch, warm, first = np.median(runs, axis=0)
    print(f"import torch: {torch:.2f} s")
    print(f"five minutes: {warm:.2f} s, {warm / torch:.2f}x")
    print(f"on first use: {first:.2f} s, {first / torch:.2f}x")


def memory(folder: Path, work: Path) -> None:
    sound, rate = soundfile.read(five := five_minutes(folder, work), dtype="int16")
    with soundfile.SoundFile(long := work / "long.wav", "w", rate, 1) as file:
        for _ in range(24):
            file.write(sound)
    for title, path in (("five minutes", five), ("two hours", long)):
        seconds, megabytes, _ = scoring(path, work / "out")
        print(f"{title}: {seconds:.1f} s, {megabytes:.0f} MB")


def hour(folder: Path, work: Path) -> None:
    (clips := work / "hour").mkdir()
    with av.open(joined := work / "hour.mp3", "w") as container:
        options = {"compression_level": "9"}  # the quickest
        stream = container.add_stream("libmp3lame", RATE, options, layout="mono", bit_rate=64_000)
        for clip in clips_of(folder, 3600):
            shutil.copy(clip, clips)
            frame = av.AudioFrame.from_ndarray(sound_of(clip, RATE)[None], "fltp", "mono")
            frame.rate = RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    for cores in (1, 2):
        apart, whole = (scoring(path, work / "out", cores) for path in (clips, joined))
        print(
            f"an hour on {cores} core(s): {len(os.listdir(clips))} clips {apart.seconds:.1f} s and "
            f"{apart.megabytes:.0f} MB, one MP3 {whole.seconds:.1f} s, "
            f"{apart.seconds / whole.seconds:.2f}x"
        )


def results(out: Path) -> dict[Path, int]:
    files = (path for path in out.rglob("*") if path.is_file() and ".scored" not in path.parts)
    return {path.relative_to(out): hash(path.read_bytes()) for path in files}


def whole(folder: Path, work: Path) -> None:
    """Every clip and three broken files: on one core, on two, killed five times, on two ranks."""
    archive, out = Path(shutil.copytree(folder, work / "archive")), work / "out"
    clips, rng = sorted(archive.rglob("*.mp3")), random.Random(0)
    for clip, content in zip(rng.sample(clips, 3), (b"", b"no sound", bytes(5000)), strict=True):
        clip.with_stem(clip.stem + "-broken").write_bytes(content)
    one, expected = scoring(archive, out, 1), results(out)
    two = scoring(archive, out, 2)
    print(
        f"{len(clips)} clips, {len(expected)} results: one core {one.seconds:.1f} s and "
        f"{one.megabytes:.0f} MB, two {two.seconds:.1f} s, {one.seconds / two.seconds:.2f}x; "
        f"the same: {results(out) == expected}, failing status: {bool(two.status)}"
    )
    shutil.rmtree(out)
    command, done = [*SCORE, archive, "--out", out], []
    for _ in range(5):
        quiet = subprocess.DEVNULL
        process = subprocess.Popen([sys.executable, *command], stdout=quiet, stderr=quiet)
        time.sleep(rng.uniform(0.05, 0.25) * two.seconds)
        process.kill()
        process.wait()
        done.append(len(results(out)))
    cost(command)
    print(f"killed at {done} results; the same: {results(out) == expected}")
    shutil.rmtree(out)
    ranks = cost(["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", *command])
    print(f"two ranks: {ranks.seconds:.1f} s; the same: {results(out) == expected}")


PARTS = {part.__name__: part for part in (start, memory, hour, whole)}

if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    options = parser.parse_args()
    for name in options.parts:
        with TemporaryDirectory() as scratch:
            PARTS[name](options.folder, Path(scratch))
