"""Every preset on a GPU: in full and mixed precision, compiled where it can be, and on the CPU.

    python -m benchmarks.gpu [PRESET...]

Each is fitted to the demo's simulated corpora, and its model scores on both devices. With no
presets named, the training steps are first timed against their peers.
"""

import contextlib
import io
import json
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import emotion.demo.corpus
import speechdet.demo.corpus
from benchmarks import accel, bottleneck, fisher, regression
from benchmarks.timing import DATA, best_seconds, duration
from framescore import Predictor, load_model
from framescore.commands import training
from framescore.commands.main import run
from framescore.recordings.cache import Cache
from framescore.recordings.examples import Example
from framescore.recordings.manifest import read_manifest
from framescore.training.presets import preset_names

EXTRACTOR = "emotion/bottleneck"
NEED_DOWNLOADS = ("emotion/audio_encoder", "speechdet/faces")
DEVICE = "cuda"
VARIANTS = {
    "GPU": [f"--trainer.accelerator={DEVICE}"],
    "bf16": [f"--trainer.accelerator={DEVICE}", "--trainer.precision=bf16-mixed"],
    "CPU": ["--trainer.accelerator=cpu"],
}


def arguments(preset: str, extractor: Path | None) -> list[str]:
    if preset == "emotion/paper/fusion_arousal":
        options = {"bottleneck_arousal": {"model.extractor": str(extractor)}}
        return [f"--model.options={json.dumps(options)}"]
    if "/paper/" in preset and any(word in preset for word in ("bottleneck", "task")):
        return [f"--model.extractor={extractor}"]
    if preset == "emotion/features":  # any table will do
        return ["--model.source.role=landmarks"]
    return []


def fit_presets(presets: list[str], root: Path) -> None:
    manifests = {
        "speechdet": speechdet.demo.corpus.simulate(root / "speechdet"),
        "emotion": emotion.demo.corpus.simulate(root / "emotion"),
    }
    extractor = None
    print(
        "preset", *(f"fit, {name} (s)" for name in VARIANTS), "scores, GPU against CPU", sep=" | "
    )
    for preset in presets:
        manifest = manifests[preset.partition("/")[0]]
        if preset == EXTRACTOR:
            manifest = manifest.parent / "phones" / "manifest.csv"
        args = [f"--config={preset}", f"--data.manifest={manifest}", f"--data.cache_dir={root}"]
        args += ["--trainer.enable_progress_bar=false", *arguments(preset, extractor)]
        cells, folders = [], []
        with contextlib.redirect_stdout(io.StringIO()):
            run(["cache", "--fill", *args])
            for variant in VARIANTS.values():
                began = time.perf_counter()
                folders.append(
                    training.run(
                        "fit", [*args, *variant, f"--trainer.default_root_dir={root / preset}"]
                    )
                )
                cells.append(f"{time.perf_counter() - began:.1f}")
        if isinstance(model := load_model(folders[0] / "model.ckpt"), Predictor):
            example = Example(read_manifest(manifest)[0], Cache(root), model.sources, {})
            on_cpu, on_gpu = model.score(example), model.to(DEVICE).score(example)
            cells.append(f"{np.nanmax(np.abs(on_cpu.values - on_gpu.values)):.0e}")
        else:
            extractor = folders[0] / "model.ckpt"
        print(preset, *cells, sep=" | ", flush=True)


def compare_speeds(root: Path) -> None:
    """The peers from scikit-learn run on the CPU. Compiling itself is not counted."""
    jobs = {
        "the paper's CNN": (accel.same_network, 5),
        "the default CNN": (accel.default, 5),
        "the default CNN, compiled": (partial(accel.default, compile=True), 5),
        "bottleneck": (bottleneck.training, 10),
        "bottleneck, compiled": (partial(bottleneck.training, compile=True), 10),
        "regressor": (regression.fit, 1),
    }
    jobs |= {"mixture": (fisher.em, 1), "SVMs": (fisher.svms, 1)} if DATA.is_dir() else {}
    print("job | size | first run | ours | peer | ratio")
    for number, (name, (job, scale)) in enumerate(jobs.items()):
        (folder := root / str(number)).mkdir()
        work, began = job(scale, folder, DEVICE), time.perf_counter()
        work.ours()
        first = time.perf_counter() - began
        ours, theirs = best_seconds({"ours": work.ours, "peer": work.theirs}, 2).values()
        cells = [
            name,
            work.size,
            duration(first),
            duration(ours),
            f"{work.peer}: {duration(theirs)}",
        ]
        print(*cells, f"{theirs / ours:.1f}x", sep=" | ", flush=True)


def main(presets: list[str]) -> None:
    others = [name for name in preset_names() if name not in (EXTRACTOR, *NEED_DOWNLOADS)]
    with TemporaryDirectory() as root:
        if not presets:
            compare_speeds(Path(root))
        fit_presets(presets or [EXTRACTOR, *others], Path(root))


if __name__ == "__main__":
    main(sys.argv[1:])
