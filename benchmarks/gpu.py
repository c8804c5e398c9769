"""Checks and times every preset and shipped model on a GPU, against the CPU.

    python -m benchmarks.gpu [NAME...] [--device cpu] [--small]

Each preset is fitted to the demo's simulated corpora on the CPU and on the device, there with and
without mixed precision and `torch.compile`. Each model, fitted or shipped, scores a recording in
those ways too. With no names, the training steps are also timed against their peers. The exit
status is 1 if anything failed, or differs from the CPU.
"""

import contextlib
import io
import math
import time
import traceback
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import emotion.demo.corpus
import framescore
import speechdet.demo.corpus
from benchmarks import accel, bottleneck, fisher, regression
from benchmarks.timing import DATA, best_seconds, duration, seconds_of
from framescore.commands import training
from framescore.commands.main import run
from framescore.recordings.manifest import read_manifest
from framescore.registry import entries
from framescore.training.experiment import Experiment, as_arguments
from framescore.training.presets import preset_names

# Each is whether it uses the device, mixed precision and `torch.compile`. The first is the truth.
VARIANTS = {
    "CPU": (False, False, False),
    "device": (True, False, False),
    "bf16": (True, True, False),
    "compiled": (True, False, True),
    "both": (True, True, True),
}
# Fits draw other random numbers on each device, so their metrics agree only roughly.
_METRIC_TOLERANCE, _SCORE_TOLERANCE = 0.1, 2e-3
_METRICS = ("val/auc", "val/ccc", "val/stage_2_accuracy", "val/explained_variance")
_OPTIONS = {
    "emotion/features": {"model.source.role": "landmarks"},  # any table will do
    "emotion/paper/fusion_arousal": {
        "model.options": {"bottleneck_arousal": {"model.extractor": "multilingual"}}
    },
    "speechdet/faces": {"model.source.find_faces": False},
}

Measured = tuple[float, np.ndarray]  # seconds, and what is compared with the CPU's


class Bench:
    """Runs on ``device``, with its corpora, cache and models under ``root``."""

    def __init__(self, device: str, small: bool, root: Path) -> None:
        self.device, self.small, self.root = device, small, root
        self.faults: list[str] = []
        self.fitted: dict[str, Path] = {}  # each preset's model from the device

    @cache  # noqa: B019
    def manifest(self, task: str) -> Path:
        if task == "phones":
            return self.manifest("emotion").parent / "phones/manifest.csv"
        corpus = {"speechdet": speechdet.demo.corpus, "emotion": emotion.demo.corpus}[task]
        return corpus.simulate(self.root / task, *((4, 14) if self.small else ()))

    def row(self, name: str, measure: Callable[..., Measured | None], tolerance: float) -> None:
        """Print each variant's time, and its largest difference from the CPU."""
        cells, truth = [], math.nan
        for variant, flags in VARIANTS.items():
            torch.compiler.reset()
            try:
                with contextlib.redirect_stdout(io.StringIO()):
                    measured = measure(name, *flags)
            except Exception:  # one run must show every fault, as a GPU may be lent only once
                traceback.print_exc()
                self.faults.append(f"{name}, {variant}: it failed")
                cells.append("FAILED")
                continue
            if measured is None:
                cells.append("")
                continue
            seconds, values = measured[0], np.nan_to_num(measured[1], nan=1e9)  # gaps must agree
            truth = truth if cells else values
            off = np.abs(values - truth).max()
            if not off <= tolerance or np.isnan(measured[1]).all():
                self.faults.append(f"{name}, {variant}: no result, or {off:.2g} from the CPU's")
            cells.append(duration(seconds) + f", {off:.0e}" * bool(cells))
        print("|", " | ".join([f"`{name}`", *cells]), "|", flush=True)

    def fit(self, preset: str, on_device: bool, mixed: bool, compiled: bool) -> Measured | None:
        """The whole fit from cached features, compiling included, and its validation metric."""
        task = "phones" if preset == "emotion/bottleneck" else preset.partition("/")[0]
        options = {"data.manifest": str(self.manifest(task)), "data.cache_dir": str(self.root)}
        options |= _OPTIONS.get(preset, {}) | ({"trainer.max_epochs": 2} if self.small else {})
        if "/paper/" in preset and any(word in preset for word in ("bottleneck", "task")):
            options["model.extractor"] = "multilingual"
        if not on_device:
            run(["cache", "--fill", f"--config={preset}", *as_arguments(options)])
        if compiled:
            if not (model := Experiment.from_config(preset, options).model).learning_rate:
                return None  # a closed form takes no steps, and a fusion's members have their rows
            generic = {"trainer.callbacks": "benchmarks.training.CompileStep"}
            options |= {"model.compile": True} if "compile" in model.settings() else generic
        options |= {
            "trainer.accelerator": self.device if on_device else "cpu",
            "trainer.precision": "bf16-mixed" if mixed else "32-true",
            "trainer.enable_progress_bar": False,
            "trainer.check_val_every_n_epoch": 1,
            # A folder of its own, or a fusion would find its members already trained.
            "trainer.default_root_dir": str(self.root / preset / f"{on_device}{mixed}{compiled}"),
        }
        began = time.perf_counter()
        folder = training.run("fit", [f"--config={preset}", *as_arguments(options)])
        seconds = time.perf_counter() - began
        if on_device:
            self.fitted.setdefault(preset, folder / "model.ckpt")
        events = EventAccumulator(str(folder)).Reload()
        tag = next(tag for tag in _METRICS if tag in events.Tags()["scalars"])
        return seconds, np.array(events.Scalars(tag)[-1].value)

    def score(self, name: str, on_device: bool, mixed: bool, compiled: bool) -> Measured | None:
        """One recording from its files, warm. Scoring must ignore mixed precision."""
        device = self.device if on_device else "cpu"
        model = framescore.load_model(self.fitted.get(name, name)).to(device)
        if compiled:
            if type(model).forward is torch.nn.Module.forward:
                return None
            model.run = torch.compile(model.run)
        for key, source in model.sources.items():
            source.use_device(device)
            if getattr(source, "find_faces", False):  # a simulated face is none to the detector
                model.sources[key] = replace(source, find_faces=False)
        is_scorer = isinstance(model, framescore.Predictor)
        task = "speechdet" if is_scorer and model.target.metric == "auc" else "emotion"
        recording = read_manifest(self.manifest(task))[0]
        sources = model.sources.values()
        files = {file.role: file.path for source in sources for file in source.files(recording)}

        def outputs() -> np.ndarray:
            if is_scorer:
                with torch.autocast(device, torch.bfloat16, enabled=mixed):
                    return framescore.score(model, **files).drop(columns="time").to_numpy(float)
            frames = torch.from_numpy(bottleneck.read(*sources, recording))
            return model.run(frames.to(device))[1].detach().cpu().numpy()

        if mixed and not is_scorer:
            return None  # an extractor is a plain network, which is fitted that way above
        values = outputs()
        return seconds_of(outputs), values


def compare_speeds(device: str, root: Path) -> None:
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
        work, began = job(scale, folder, device), time.perf_counter()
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


def main() -> None:
    presets, shipped = preset_names(), list(entries("models"))
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="presets and shipped models (default: all)")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--small", action="store_true", help="tiny corpora and two epochs")
    options = parser.parse_args()
    if unknown := set(names := options.names or [*presets, *shipped]) - {*presets, *shipped}:
        parser.error(f"no preset or shipped model: {', '.join(unknown)}")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("there is no GPU. `--device cpu` runs the same checks without one.")
    columns = f" | {' | '.join(VARIANTS)} |\n" + "|---" * (1 + len(VARIANTS)) + "|"
    with TemporaryDirectory() as root:
        bench = Bench(options.device, options.small, Path(root))
        print("| fit: time, and difference in the validation metric" + columns)
        for name in filter(presets.__contains__, names):
            bench.row(name, bench.fit, _METRIC_TOLERANCE)
        print("\n| scoring: time, and largest difference" + columns)
        for name in (name for name in names if name in {*bench.fitted, *shipped}):
            bench.row(name, bench.score, _SCORE_TOLERANCE)
        print("", *bench.faults or ["Everything agrees with the CPU."], "", sep="\n")
        if not options.names:
            compare_speeds(options.device, Path(root))
    raise SystemExit(bool(bench.faults))


if __name__ == "__main__":
    main()
