"""The front end's speed on one core, its memory on long audio, and its agreement with others.

    python -m benchmarks.front_end [speed] [memory] [agreement] [--data ../shared/data]

Kaldi's programs are taken from PATH (conda-forge's `kaldi=*=cpu*`) and RAPT from `pysptk` (which
needs `setuptools<81`). A peer that is absent is skipped.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.timing import best_seconds, peak_memory_mb, print_ratio
from emotion.audio.source import read_audio
from emotion.export import extract_front_end
from emotion.frontend.features import NAMES, front_end
from emotion.frontend.source import FrontEnd
from framescore.data.recording import Recording, RoleFile

SPEED_SECONDS = 300
MEMORY_SECONDS = 7200
KALDI_PITCH, KALDI_BANK = "compute-kaldi-pitch-feats", "compute-fbank-feats"
KALDI_OPTIONS = {
    KALDI_PITCH: [],
    KALDI_BANK: [
        *("--num-mel-bins=24", "--low-freq=64", "--high-freq=3800", "--window-type=hamming"),
        *("--dither=0", "--preemphasis-coefficient=0", "--remove-dc-offset=false"),
    ],
}


def write_speech(data: Path, path: Path, rate: int, seconds: int) -> Recording:
    """A 16-bit WAV of real speech, repeated as often as needed."""
    files = sorted((data / "emodb_sessions").rglob("*.flac"))
    if not files:
        raise SystemExit(f"{data}: no emodb_sessions folder. Give its parent with --data.")
    with soundfile.SoundFile(path, "w", rate, 1, "PCM_16") as out:
        while out.frames < seconds * rate:
            for chunk in read_audio(RoleFile(files[0], "audio"), rate):
                out.write(chunk[: seconds * rate - out.frames])
            files.append(files.pop(0))
    return Recording.of_files(path.stem, audio=path)


def kaldi_job(program: str, path: Path) -> Callable[[], object]:
    command = [program, "--sample-frequency=8000", *KALDI_OPTIONS[program], "scp:-", "ark:-"]
    script = f"speech {path}\n".encode()
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return partial(
        subprocess.run, command, input=script, env=one_thread, capture_output=True, check=True
    )


def speed(data: Path, folder: Path) -> None:
    def ours(recording: Recording) -> None:
        list(FrontEnd().read(recording))

    path, short_path = folder / "speech.wav", folder / "short.wav"
    jobs = {
        "8 kHz": partial(ours, write_speech(data, path, 8000, SPEED_SECONDS)),
        "44.1 kHz": partial(ours, write_speech(data, folder / "cd.wav", 44100, SPEED_SECONDS)),
    }
    ours(write_speech(data, short_path, 8000, 1))
    if shutil.which(KALDI_PITCH):
        jobs |= {program: kaldi_job(program, path) for program in KALDI_OPTIONS}
        jobs["start-up"] = kaldi_job(KALDI_BANK, short_path)
    try:
        import pysptk

        samples = soundfile.read(path, dtype="int16")[0].astype(np.float32)
        jobs["rapt"] = partial(pysptk.rapt, samples, 8000, 80, min=50, max=550)
    except ImportError:
        print("pysptk is absent, so RAPT is skipped")
    seconds = best_seconds(jobs, repeats=5)
    for rate in ("8 kHz", "44.1 kHz"):
        print(f"37 values from a WAV at {rate}: {SPEED_SECONDS / seconds[rate]:.0f}x real time")
    if KALDI_PITCH not in seconds:
        print(f"{KALDI_PITCH} is not on PATH, so Kaldi is skipped")
        return
    pitch, bank = (seconds[program] - seconds["start-up"] for program in KALDI_OPTIONS)
    print_ratio("37 values", seconds["8 kHz"], f"{KALDI_PITCH} less start-up", pitch)
    if "rapt" in seconds:
        together = bank + pitch + 2 * seconds["rapt"]
        print_ratio("37 values", seconds["8 kHz"], "filter bank, pitch and RAPT twice", together)


def memory(data: Path, folder: Path) -> None:
    short = write_speech(data, folder / "short.wav", 16000, 1)
    extract_front_end([short], folder, subtract_mean=True)
    before = peak_memory_mb()
    long = write_speech(data, folder / "long.wav", 16000, MEMORY_SECONDS)
    extract_front_end([long], folder, subtract_mean=True)
    print(f"Two hours at 16 kHz: {peak_memory_mb() - before:.0f} MB above start-up")


def agreement(data: Path, _folder: Path) -> None:
    """The worst file for each comparison, except RAPT's, which pools them."""
    bank, kaldi_f0, kaldi, ffv, rapt = [], [], [], [], []
    for path in sorted(data.glob("frontend_reference/*/audio_8k.flac")):
        theirs = {file.stem: np.load(file) for file in path.parent.glob("*.npy")}
        samples, rate = soundfile.read(path)
        ours = front_end(samples, rate)
        bank += [np.abs(ours[:, :24] - theirs[name]).max() for name in ("kaldi_fbank", "but_fbank")]
        nccf, f0_hz = theirs["kaldi_pitch_raw"].T
        clear = ours[nccf > 0.8]
        kaldi_f0.append(np.mean(abs(clear[:, NAMES.index("f0_hz")] / f0_hz[nccf > 0.8] - 1) < 0.01))
        kaldi += correlations(clear[:, 27:30], theirs["kaldi_pitch_processed"][nccf > 0.8])
        # The second implementation's frames are centred 28 samples later.
        ffv += correlations(front_end(samples[28:], rate)[:, 30:], theirs["ffv_derived"])
        snack = theirs["snack_esps"][:, 0]
        rapt.append([ours[: len(snack), NAMES.index("rapt_f0_hz")], snack])
    mine, snack = np.concatenate(rapt, axis=1)
    both = (mine > 0) & (snack > 0)
    print(f"Filter bank, largest difference: {max(bank):.1e}")
    print(f"Kaldi F0 within 1%: {min(kaldi_f0):.2%}; features correlate at {min(kaldi):.4f}")
    print(f"RAPT voicing: {np.mean((mine > 0) == (snack > 0)):.1%}")
    print(f"RAPT F0 within 5%: {np.mean(abs(mine[both] / snack[both] - 1) < 0.05):.1%}")
    print(f"FFV correlates at {min(ffv):.4f}")


def correlations(ours: np.ndarray, theirs: np.ndarray) -> list[float]:
    frames = min(len(ours), len(theirs))
    return [
        np.corrcoef(*pair)[0, 1] for pair in zip(ours[:frames].T, theirs[:frames].T, strict=True)
    ]


def main() -> None:
    # Memory comes first, because a process's peak never falls.
    parts = {"memory": memory, "speed": speed, "agreement": agreement}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="memory, speed or agreement; all by default")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, part in parts.items():
            if name in (arguments.parts or parts):
                part(arguments.data, Path(folder))


if __name__ == "__main__":
    main()
