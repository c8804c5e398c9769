"""CUDA graphs: on a GPU if there is one, and always on a simulation of what they record."""

import contextlib
from unittest import mock

import numpy as np
import pytest
import torch
from support import fit
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from emotion.demo.speech import write_phone_corpus
from framescore.commands.training import run
from framescore.training import graphs, steps

aten = torch.ops.aten
NEED_THE_HOST = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.lift_fresh}


class SimulatedGraph(TorchDispatchMode):
    """Like a CUDA graph, it keeps kernels with their addresses and constants, and no Python."""

    def __init__(self):
        super().__init__()
        self.kernels, self.overwritten = [], []

    def __torch_dispatch__(self, kernel, _types, args=(), kwargs=None):
        assert kernel.overloadpacket not in NEED_THE_HOST, kernel
        if kernel.namespace != "aten":
            return kernel(*args, **kwargs)
        formal = kernel._schema.arguments
        given = dict(zip((each.name for each in formal), args, strict=False)) | kwargs
        written = [given[each.name] for each in formal if each.is_write]
        self.overwritten += [(tensor, tensor.clone()) for tensor in tree_leaves(written)]
        result = kernel(*args, **kwargs)
        if not kernel.is_view:
            self.kernels.append((kernel, args, kwargs, None if written else result))
        return result

    @contextlib.contextmanager
    def capture(self, stream):
        with self:
            yield
        for tensor, before in reversed(self.overwritten):  # recording runs nothing
            tensor.data.copy_(before)

    @torch.no_grad()
    def replay(self):
        for kernel, args, kwargs, result in self.kernels:
            fresh = kernel(*args, **kwargs)
            for kept, new in zip(tree_leaves(result), tree_leaves(fresh), strict=False):
                if kept is not None:
                    kept.data.copy_(new)


@pytest.fixture(params=["cpu", "cuda"])
def device(request, monkeypatch):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    if request.param == "cpu":
        cuda = mock.MagicMock(CUDAGraph=SimulatedGraph, graph=SimulatedGraph.capture)
        monkeypatch.setattr(graphs, "torch", mock.Mock(wraps=torch, cuda=cuda))
    return request.param


def assert_replays_equal_plain_steps(device, monkeypatch, root, graph_count, *args):
    def train(graph_device):
        monkeypatch.setattr(steps, "_GRAPH_DEVICE", graph_device)
        common = [f"--trainer.default_root_dir={root}", f"--trainer.accelerator={device}"]
        folder = run("fit", [*args, *common, "--trainer.enable_progress_bar=false"]).run_folder
        return torch.load(folder / "checkpoints/last.ckpt", "cpu")

    step = graphs.StepGraph.step
    with mock.patch.object(graphs.StepGraph, "step", autospec=True, side_effect=step) as replays:
        plain, replayed = train("none"), train(device)
    assert len({call.args[0] for call in replays.mock_calls}) == graph_count
    assert replays.call_count > 0.8 * plain["global_step"]
    assert replayed["global_step"] == plain["global_step"]
    groups = [each["optimizer_states"][0]["param_groups"] for each in (replayed, plain)]
    assert groups[0] == groups[1]
    torch.testing.assert_close(replayed["state_dict"], plain["state_dict"], atol=1e-3, rtol=0)


def test_the_cnn_learns_the_same_from_replayed_steps(device, badges, tmp_path, monkeypatch):
    """Its last batch is short. A warm-up draws random numbers, so nothing here is random."""
    args = ["--config=speechdet/accel", f"--data.manifest={badges}", "--trainer.max_epochs=1"]
    args += ["--model.dropout=0", "--data.batch_size=16", "--model.learning_rate=5e-4"]
    assert_replays_equal_plain_steps(device, monkeypatch, tmp_path, 1, *args)


def test_each_phase_of_the_bottleneck_network_has_its_graph(device, tmp_path, monkeypatch):
    manifest = write_phone_corpus(tmp_path, np.random.default_rng(0), people=3, seconds=4)
    args = ["--config=emotion/bottleneck", f"--data.manifest={manifest}", "--data.batch_size=64"]
    args += ["--model.hidden_units=8", "--model.joint_share=0.3", "--trainer.max_epochs=3"]
    assert_replays_equal_plain_steps(device, monkeypatch, tmp_path, 3, *args)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_dropout_draws_anew_in_each_replay(device, badges, tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "_GRAPH_DEVICE", device)
    step, losses = graphs.StepGraph.step, []

    def twice_without_learning(graph, batch):
        graph._optimizer.param_groups[0]["lr"] = 0.0
        losses.extend(float(step(graph, batch)) for _ in range(2))
        return torch.tensor(0.0)

    monkeypatch.setattr(graphs.StepGraph, "step", twice_without_learning)
    fit("speechdet/accel", badges, tmp_path, "--trainer.max_epochs=1")
    assert len(set(losses)) == len(losses) > 4
