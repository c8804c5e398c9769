"""The front end's speed, and its agreement with other programs, which running this file prints.

Kaldi's programs are taken from PATH (conda-forge's `kaldi=*=cpu*`) and RAPT from `pysptk` (which
needs `setuptools<81`).
"""

import shutil
import subprocess
from collections import deque
from functools import partial
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.timing import DATA, Run, Seconds, Work, seconds_of
from emotion.audio.source import read_audio
from emotion.frontend.features import NAMES, front_end
from emotion.frontend.source import FrontEnd
from framescore.recordings.recording import Recording
from framescore.role_files import RoleFile

# About: three FFTs, 69 dilations of 129 bins, and the two trackers' correlations and searches.
OPERATIONS_A_FRAME = 15_000 + 62_000 + 28_000 + 23_000
KALDI_PITCH, KALDI_BANK = "compute-kaldi-pitch-feats", "compute-fbank-feats"
KALDI_OPTIONS = {
    KALDI_PITCH: [],
    KALDI_BANK: [
        *("--num-mel-bins=24", "--low-freq=64", "--high-freq=3800", "--window-type=hamming"),
        *("--dither=0", "--preemphasis-coefficient=0", "--remove-dc-offset=false"),
    ],
}


def write_speech(path: Path, rate: int, seconds: int) -> Recording:
    """A 16-bit WAV of real speech from LibriSpeech, repeated as often as needed."""
    files = cycle(sorted((DATA / "phones/librispeech").rglob("*.flac")))
    with soundfile.SoundFile(path, "w", rate, 1, "PCM_16") as out:
        while out.frames < seconds * rate:
            for chunk in read_audio(RoleFile(next(files), "audio"), rate):
                out.write(chunk[: seconds * rate - out.frames])
    return Recording.of_files(path.stem, audio=path)


def kaldi_run(program: str, path: Path) -> Run:
    command = [program, "--sample-frequency=8000", *KALDI_OPTIONS[program], "scp:-", "ark:-"]
    script = f"speech {path}\n".encode()
    return partial(subprocess.run, command, input=script, capture_output=True, check=True)


def speed(scale: int, folder: Path) -> Work:
    path, short, seconds = folder / "speech.wav", folder / "short.wav", 300 * scale
    recording = write_speech(path, 8000, seconds)
    write_speech(short, 8000, 1)

    def peers() -> Seconds:
        import pysptk

        samples = soundfile.read(path, dtype="int16")[0].astype(np.float32)
        rapt = seconds_of(partial(pysptk.rapt, samples, 8000, 80, min=50, max=550))
        kaldi = sum(seconds_of(kaldi_run(program, path)) for program in KALDI_OPTIONS)
        return Seconds(2 * rapt + kaldi - 2 * seconds_of(kaldi_run(KALDI_BANK, short)))

    return Work(
        f"{seconds // 60} min at 8 kHz",
        lambda: deque(FrontEnd().read(recording), 0),
        "Kaldi's filter bank and pitch, less start-up, and RAPT twice",
        peers if shutil.which(KALDI_PITCH) and find_spec("pysptk") else None,
        100 * seconds * OPERATIONS_A_FRAME,
    )


def agreement() -> None:
    """The worst file for each comparison, except RAPT's, which pools them."""
    bank, kaldi_f0, kaldi, ffv, rapt = [], [], [], [], []
    for path in sorted(DATA.glob("frontend_reference/*/audio_8k.flac")):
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


if __name__ == "__main__":
    agreement()
