"""Checkpoints of format 1, in which one class both trained and scored, rewritten as format 2."""

import inspect
from typing import Any

from torch import nn

from framescore.specs import find_class

_PREDICTORS = {
    "speechdet.AccelCNN": "speechdet.AccelPredictor",
    "speechdet.FisherVectorSVM": "speechdet.FisherPredictor",
    "emotion.ContextRegressor": "emotion.LinearPredictor",
    "emotion.StackedBottleneck": "emotion.BottleneckNetwork",
    "framescore.LateFusion": "framescore.FusionPredictor",
}
# The buffers that are now a `Calibrated` module's chosen values.
_PLAIN = {"fitted", "threshold", "share", "ridge", "context_frames", "delay_frames", "penalty"}
_PLAIN |= {"median_seconds", "middle", "reach", "gain", "shift"}
_PLAIN |= {"calibration", "usable", "gains", "shifts"}
_TENSORS = {"children_of", "columns", "values"}


def migrate(checkpoint: dict[str, Any]) -> None:
    """Rewrite a checkpoint in place, with its training state if it has one."""
    record = checkpoint["framescore"]
    module = record["module"] = record.pop("model")
    name, settings = module["class_path"], module["init_args"]
    predictor = _PREDICTORS.get(name)
    if name == "emotion.ContextRegressor" and settings["hidden_units"]:
        predictor, settings["trees"] = "emotion.NetworkPredictor", 0  # which was ignored
    elif name == "emotion.ContextRegressor":
        settings["learning_rate"] = 1e-3  # likewise
    record |= {"format_version": 2, "sources": {}, "needs_module": not predictor}
    if predictor:
        kinds = find_class(predictor, nn.Module).__mro__[:2]
        wanted = {key for kind in kinds for key in inspect.signature(kind.__init__).parameters}
        kept = {key: value for key, value in settings.items() if key in wanted}
        record["predictor"] = {"class_path": predictor, "init_args": kept}
    for member in record["structure"].get("members", {}).values():
        migrate(member)

    root = {"fitted": True} | ({"phase": checkpoint.pop("phase")} if "phase" in checkpoint else {})
    checkpoint["state_dict"] = _state(checkpoint["state_dict"], root, bool(predictor))
    if "loops" not in checkpoint:
        return
    callbacks = checkpoint["callbacks"]
    for key in [key for key in callbacks if key.startswith("_ResumePoint")]:
        del callbacks[key]
    if best := callbacks.get("StopAtBest", {}).get("weights"):
        callbacks["StopAtBest"]["weights"] = _state(best, root, bool(predictor))
    # Steps that were taken by hand had a counter of their own.
    loop = checkpoint["loops"]["fit_loop"]
    steps = loop["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"]
    steps["total"] = dict.fromkeys(steps["total"], checkpoint["global_step"])
    loop["epoch_loop.state_dict"]["_batches_that_stepped"] = checkpoint["global_step"]
    if name == "speechdet.AccelCNN":
        _move_convolution_moments(checkpoint["optimizer_states"][0])


def _state(old: dict[str, Any], root: dict[str, Any], is_ours: bool) -> dict[str, Any]:
    state: dict[str, Any] = {"predictor._extra_state": dict(root)}
    for key, tensor in old.items():
        owner, _, name = f"predictor.{key}".rpartition(".")
        if not is_ours and key != "threshold":
            state[f"{owner}.{name}"] = tensor
        elif name in _PLAIN | _TENSORS:
            owner = owner.removesuffix(".forest") if ".trees." in owner else owner
            chosen = state.setdefault(f"{owner}._extra_state", {})
            chosen[name] = tensor if name in _TENSORS else tensor.tolist()
        elif owner == "predictor.network.weights":
            state[f"predictor.network.convolutions.{name}.weight"] = tensor.permute(2, 1, 0)
        elif owner == "predictor.network.biases":
            state[f"predictor.network.convolutions.{name}.bias"] = tensor
        else:
            state[f"{owner}.{name}"] = tensor
    return state


def _move_convolution_moments(optimizer: dict[str, Any]) -> None:
    """Five ``(taps, inputs, outputs)`` weights and five biases were first, and now alternate."""
    old = dict(optimizer["state"])
    for layer in range(5 if old else 0):
        optimizer["state"][2 * layer] = {
            name: value.permute(2, 1, 0).contiguous() if value.ndim == 3 else value
            for name, value in old[layer].items()
        }
        optimizer["state"][2 * layer + 1] = old[5 + layer]
