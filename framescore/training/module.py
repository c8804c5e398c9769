"""The base of every LightningModule here. It trains one predictor, which its checkpoints hold."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from multiprocessing import parent_process
from pathlib import Path
from typing import Any, Self

import lightning
import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from framescore.errors import InputError, listing
from framescore.files import content_hash
from framescore.predictors.checkpoint import (
    FORMAT_VERSION,
    KEY,
    current_record,
    read_checkpoint,
    write_checkpoint,
)
from framescore.predictors.stored import StoredModel
from framescore.recordings.examples import Example
from framescore.recordings.provenance import record, refuse_overlap
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source, declare_source_roles
from framescore.specs import (
    KeepsSettings,
    describe,
    differences,
    public_name,
    rebuild,
    with_objects,
)
from framescore.training.batches import Batchable
from framescore.training.data import RecordingData

_EACH_EPOCH: dict[str, Any] = {"on_step": False, "on_epoch": True, "sync_dist": True}
_WARM_UP_SHARE, _FIRST_RATE_SHARE = 0.15, 0.04  # of the steps, and of the peak learning rate


class TrainingModule(KeepsSettings, LightningModule):
    """The model to train.

    A subclass gives ``training_items`` and their ``loss``, or fits everything in ``solve``.

    Args:
        predictor: What it trains.
        label_sources: What it learns from and is judged by, by name.
        learning_rate: The peak of the default optimiser. 0 for a model that is only solved.
        weight_decay: Of that optimiser.

    Attributes:
        solved_loss: What a model that is only solved logs as its training loss.
    """

    predictor: Any
    trains_forward = True  # whether ``loss`` and scoring both call ``forward``
    uses_weights = False  # whether it learns by each recording's ``weight``
    required_labels: Sequence[str] = ()  # of ``label_sources``, those that some row must have
    labels_remedy = ""  # for a manifest with none of them

    def __init__(
        self,
        predictor: StoredModel,
        label_sources: Mapping[str, Source],
        learning_rate: float = 0.0,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__()
        if not 0 <= learning_rate < math.inf:
            raise InputError(f"`learning_rate` is {learning_rate}, and must be 0 or more.")
        self.predictor, self.label_sources = predictor, dict(label_sources)
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.solved_loss = math.nan
        self.config_data: RecordingData | None = None
        self._stage: str | None = None
        self._is_solved = False
        self._loss: Callable[[Any], Tensor] = self.loss
        declare_source_roles(self.label_sources.values(), is_label=True)
        self.save_hyperparameters(_for_logger(describe(predictor.settings() | self.settings())))
        if type(self).forward is not TrainingModule.forward:
            if not (self.trains_forward and learning_rate):
                raise InputError(
                    f"{type(self).__name__} overrides `forward`, which this model does not train."
                )
            predictor.run = self._run_for_predictor

    def forward(self, *inputs: Any) -> Any:
        """The predictor's network on one batch. An override is both trained and scored."""
        return self.predictor(*inputs)

    def _run_for_predictor(self, *inputs: Any) -> Any:
        return self.to(self.predictor.device)(*inputs)

    def loss(self, batch: Any) -> Tensor:
        raise NotImplementedError

    def training_items(self, examples: Sequence[Example]) -> Batchable:
        """What WindowData shuffles into the batches of ``loss``. It is asked after ``solve``."""
        raise NotImplementedError

    def solve(self) -> None:
        """Fit what needs no gradient, from ``data.train``. A resumed fit skips it."""

    def measure(self, examples: Sequence[Example]) -> dict[str, Any]:
        """The predictor's ``structure``, from all the training recordings."""
        return {}

    # What a DataModule asks.

    @property
    def data(self) -> RecordingData:
        if not isinstance(data := self.trainer.datamodule, RecordingData):  # type: ignore[attr-defined]
            raise InputError(
                f"This {type(self).__name__} is fitted to whole recordings, so a DataLoader is not "
                "enough. Give the Trainer a framescore.WindowData."
            )
        return data

    def known_recordings(self) -> list[Recording]:
        """Those of its data. A config's model knows them before any Trainer does."""
        data = self.config_data or self.data
        return data.recordings if data.has_recordings else []

    @property
    def sources(self) -> dict[str, Source]:
        return self.predictor.sources

    def every_source(self) -> list[Source]:
        """Those of the labels, which are quick to read, and then those of the inputs."""
        return [*self.label_sources.values(), *self.sources.values()]

    def leaves(self) -> list["TrainingModule"]:
        """The models that read files: this one, or a fusion's members and theirs."""
        return [self]

    def has_labels(self, recording: Recording) -> bool:
        return any(source.available(recording) for source in self.label_sources.values())

    def can_learn_from(self, recording: Recording) -> bool:
        sources = self.sources.values()
        return all(s.available(recording) for s in sources) and self.has_labels(recording)

    def identity(self, recordings: Sequence[Recording]) -> list[Any]:
        """The settings and files that decide what is learned from these recordings."""
        sources = self.every_source()
        rows = [
            [r.id, r.subject, r.group, r.weight]
            + [{**vars(f), "path": content_hash(f.path)} for s in sources for f in s.files(r)]
            for r in recordings
        ]
        return [self, [source.version for source in sources], rows]

    def settle(self, train: Sequence[Recording]) -> None:
        """Fix what the sources would take from each file, before any is read."""
        if not self.predictor.fitted:
            self.sources.update({name: s.settled(train) for name, s in self.sources.items()})

    def prepare(self, data: RecordingData) -> None:
        """Create the layers and note who trains them. It precedes every callback's ``setup``."""
        predictor, sources = self.predictor, self.sources.values()
        train, val = ([e.recording for e in part] for part in (data.train, data.val))
        predictor.tables |= data.tables
        roles = {s.files(r)[0].role for s in sources for r in train if s.available(r)}
        predictor.main_roles = sorted({*predictor.main_roles, *roles})
        predictor.remember(entry for source in sources for entry in source.seen())
        predictor.remember(record(train, sources, "train", data.cache))
        refuse_overlap(predictor.seen, val, sources, {"train"}, data.cache)
        predictor.remember(record(val, sources, "val", data.cache))
        if not predictor.structure:
            predictor.structure = self.measure(data.train)
            predictor.build()

    # Lightning's hooks.

    def setup(self, stage: str) -> None:
        self._stage, self._is_solved = stage, False
        if stage == "fit" and self.trainer.world_size > 1 and parent_process():
            raise InputError("A spawned process cannot hand its model back. Use `ddp` in a script.")
        if self.trainer.strategy.root_device.type == "mps":
            raise InputError("Apple's MPS has no float64. Set the Trainer's `accelerator` to cpu.")
        if self.trainer.precision in ("16-true", "bf16-true"):
            raise InputError("Statistics need more than 16 bits. Use a `-mixed` precision.")
        if stage == "fit" and not next(self.predictor.parameters(), torch.empty(0)).numel():
            self.prepare(self.data)  # no DataModule of ours made the layers, so `data` raises
        if self.settings().get("compile"):
            self._loss = torch.compile(self.loss, mode="reduce-overhead", dynamic=False)

    def teardown(self, stage: str) -> None:
        self._stage, self._loss = None, self.loss

    def on_fit_start(self) -> None:
        self.solve_once()

    def solve_once(self) -> None:
        if not (self._is_solved or self.trainer.ckpt_path or self.global_step):
            with torch.no_grad():
                self.solve()
        self._is_solved = True

    def on_train_start(self) -> None:
        self.predictor.fitted = True

    def training_step(self, batch: Any, _index: int) -> Tensor:
        if self.learning_rate:
            self.log("train/loss", loss := self._loss(batch), prog_bar=True)
            self.log("train/epoch_loss", loss, batch_size=1, **_EACH_EPOCH)
            return loss
        # One step that changes nothing, since Lightning saves and validates only after a step.
        self.log("train/loss", self.solved_loss, **_EACH_EPOCH)
        self.trainer.should_stop = True
        return 0 * sum(w.sum() for w in self.parameters() if w.requires_grad)  # type: ignore[return-value]

    def configure_optimizers(self) -> Any:
        """AdamW, with a warm-up and a cosine decay over the fit."""
        if not self.learning_rate:
            return torch.optim.SGD(self.parameters(), lr=0)
        optimizer = self.adamw(
            self.parameters(), self.learning_rate, weight_decay=self.weight_decay
        )
        # Read only once training runs: reading it sooner loses a resumed epoch's place.
        steps = cache(lambda: self.trainer.estimated_stepping_batches)

        def factor(step: int) -> float:
            if not step:
                return _FIRST_RATE_SHARE
            done = step / steps() if steps() > 0 else _WARM_UP_SHARE  # an endless fit has no decay
            return min(done / _WARM_UP_SHARE, 0.5 + 0.5 * math.cos(math.pi * min(done, 1)))

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    def adamw(self, *args: Any, **kwargs: Any) -> torch.optim.AdamW:
        # Under mixed precision, Lightning cannot clip a fused optimiser's gradients.
        return torch.optim.AdamW(*args, **kwargs, fused=not self.trainer.gradient_clip_val)

    # Checkpoints.

    def save(self, path: Path | str) -> None:
        """Write the finished model, without its training state."""
        state = {k: v.cpu() if torch.is_tensor(v) else v for k, v in self.state_dict().items()}
        checkpoint = {"state_dict": state, "pytorch-lightning_version": lightning.__version__}
        self.on_save_checkpoint(checkpoint)
        write_checkpoint(checkpoint, Path(path))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["hyper_parameters"] = _for_logger(describe(dict(self.hparams)))
        # Weight averaging saves its own copy, which lacks all that was chosen since it was made.
        chosen = {k: v for k, v in self.state_dict().items() if not torch.is_tensor(v)}
        checkpoint["state_dict"].update(chosen)
        checkpoint[KEY] = self.predictor.record() | {
            "format_version": FORMAT_VERSION,
            "module": describe(self),
            "needs_module": type(self).forward is not TrainingModule.forward,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored = current_record(checkpoint)
        if self._stage and (changed := self.differences(stored)):
            raise InputError(
                f"The config and the checkpoint differ in {listing(changed)}. Use the config.yaml "
                "of the checkpoint's run, or fit a new model."
            )
        if self._stage == "fit" and self.predictor.structure:  # the manifest may have changed
            ignored = {"members": None}  # a fusion's, which are whole checkpoints
            ours, theirs = self.predictor.structure | ignored, stored["structure"] | ignored
            if changed := differences(ours, theirs):
                raise InputError(f"The data and the checkpoint differ in {listing(changed)}.")
        self.predictor.restore(stored)
        if self._stage == "fit" and self.trainer.datamodule:  # type: ignore[attr-defined]
            val, sources = [e.recording for e in self.data.val], self.sources.values()
            refuse_overlap(self.predictor.seen, val, sources, {"train"}, self.data.cache)

    def differences(self, stored: Mapping[str, Any], in_training: bool = True) -> list[str]:
        """The settings in which a checkpoint's predictor differs, and those of its training."""
        ours = describe(self.predictor)
        spec = stored.get("predictor", ours)  # which format 1 lacks for a class of the user's
        if public_name(spec["class_path"]) != ours["class_path"]:
            return ["the kind of model"]
        network = {
            k: v for k, v in self.predictor.settings().items() if _is_unknown_network(spec, k)
        }
        # It is rebuilt, so that newer settings get their defaults.
        with torch.random.fork_rng(devices=[]):
            changed = differences(ours, describe(rebuild(spec, StoredModel, **network)))
        if not in_training:
            return changed
        own, theirs = describe(self.settings()), stored["module"]["init_args"]
        shared = (own.keys() & theirs.keys()) - {*ours["init_args"], "compile"}
        return changed + [name for name in sorted(shared) if differences(own[name], theirs[name])]

    def start_from(self, path: Path | str) -> None:
        """Take a trained model's weights, and whom it has seen, to fine-tune or evaluate them."""
        checkpoint = read_checkpoint(path)
        if changed := self.differences(checkpoint[KEY], in_training=False):
            raise InputError(f"{path}: it differs from the config in {listing(changed)}.")
        self.on_load_checkpoint(checkpoint)
        self.load_state_dict(checkpoint["state_dict"])

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: Any, map_location: Any = None, strict: bool = True, **kwargs: Any
    ) -> Self:
        """As Lightning's, but from either format, and importing nothing that the file names."""
        is_read = isinstance(checkpoint_path, dict)
        checkpoint = checkpoint_path if is_read else read_checkpoint(checkpoint_path)
        kwargs.pop("weights_only", None)  # it always is
        spec = current_record(checkpoint)["module"]
        if cls is TrainingModule:
            model = rebuild(spec, TrainingModule, **kwargs)
        else:
            stored = {name: v for name, v in spec["init_args"].items() if name not in kwargs}
            model = cls(**with_objects(stored), **kwargs)
        model.on_load_checkpoint(checkpoint)
        model.load_state_dict(checkpoint["state_dict"], strict)
        return model.to(map_location or "cpu")


def _is_unknown_network(spec: Mapping[str, Any], name: str) -> bool:
    """Whether a setting is a network made in Python, whose arguments a checkpoint lacks."""
    value = spec["init_args"].get(name)
    return isinstance(value, dict) and value.get("init_args", {}) is None


def _for_logger(settings: Any) -> Any:
    """Settings for a logger, without the weights of an embedded model."""
    if not isinstance(settings, dict):
        return settings
    return (
        "embedded" if "state_dict" in settings else {k: _for_logger(v) for k, v in settings.items()}
    )
