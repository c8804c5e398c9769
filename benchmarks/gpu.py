"""The GPU tables: training against its peers on the same card, and then every preset.

    python -m benchmarks.gpu [PRESET...]

Each preset is fitted to the demo's simulated corpora, and scored on the GPU and on the CPU.
"""

import contextlib
import io
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import emotion.demo.corpus
import speechdet.demo.corpus
from benchmarks import accel, bottleneck, fisher, regression
from benchmarks.timing import DATA, best_seconds, duration
from framescore import Predictor, load_model
from framescore.commands import training
from framescore.recordings.cache import Cache
from framescore.recordings.examples import Example
from framescore.recordings.manifest import read_manifest
from framescore.training.presets import preset_names

EXTRACTOR = "emotion/bottleneck"
NEEDS_DOWNLOAD = "emotion/audio_encoder"
DEVICE = "cuda"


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
    print("preset | fit, with features not yet cached (s) | scores, GPU against CPU")
    for preset in presets:
        manifest = manifests[preset.partition("/")[0]]
        if preset == EXTRACTOR:
            manifest = manifest.parent / "phones" / "manifest.csv"
        args = [f"--config={preset}", f"--data.manifest={manifest}", f"--data.cache_dir={root}"]
        args += [f"--trainer.default_root_dir={root}", f"--trainer.accelerator={DEVICE}"]
        args += ["--trainer.enable_progress_bar=false", *arguments(preset, extractor)]
        began = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            checkpoint = training.run("fit", args) / "model.ckpt"
        seconds, model, difference = time.perf_counter() - began, load_model(checkpoint), ""
        if isinstance(model, Predictor):
            example = Example(read_manifest(manifest)[0], Cache(root), model.sources, {})
            on_cpu, on_gpu = model.score(example), model.to(DEVICE).score(example)
            difference = f"{np.nanmax(np.abs(on_cpu.values - on_gpu.values)):.0e}"
        else:
            extractor = checkpoint
        print(f"{preset} | {seconds:.1f} | {difference}", flush=True)


def compare_speeds(root: Path) -> None:
    """The peers from scikit-learn run on the CPU."""
    jobs = [(accel.same_network, 5), (accel.default, 5), (bottleneck.training, 10)]
    jobs += [(regression.fit, 1)] + [(fisher.em, 1), (fisher.svms, 1)] * DATA.is_dir()
    print("job | size | ours | peer | ratio")
    for number, (job, scale) in enumerate(jobs):
        (folder := root / str(number)).mkdir()
        work = job(scale, folder, DEVICE)
        ours, theirs = best_seconds({"ours": work.ours, "peer": work.theirs}, 2).values()
        cells = [f"{job.__module__}:{job.__name__}", work.size, duration(ours)]
        print(*cells, f"{work.peer}: {duration(theirs)}", f"{theirs / ours:.1f}x", sep=" | ")


def main(presets: list[str]) -> None:
    others = [name for name in preset_names() if name not in (EXTRACTOR, NEEDS_DOWNLOAD)]
    with TemporaryDirectory() as root:
        if not presets:
            compare_speeds(Path(root))
        fit_presets(presets or [EXTRACTOR, *others], Path(root))


if __name__ == "__main__":
    main(sys.argv[1:])
