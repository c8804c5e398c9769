"""DataModules: from a manifest to whole recordings, or to shuffled windows of them."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, cast

import torch
from lightning.pytorch import LightningDataModule, Trainer

from framescore.errors import InputError, listing
from framescore.recordings.cache import Cache
from framescore.recordings.examples import Example, check_files, prepare
from framescore.recordings.manifest import read_manifest
from framescore.recordings.provenance import overlap, refuse_copies, refuse_overlap
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.recordings.splits import hold_out
from framescore.registry import is_role
from framescore.role_files import Layout
from framescore.training.batches import SequentialBatches, ShuffledBatches


class RecordingData(LightningDataModule):
    """The recordings of a manifest, whole. That is enough for a model solved in closed form.

    Args:
        manifest: The CSV that lists the recordings.
        tables: By role, how to read tables that do not describe themselves.
        validation_share: The share of groups held out to validate, if no row is marked `val`.
        cache_dir: Where features are kept. The default is $FRAMESCORE_CACHE or ~/.cache/framescore.
        corpus_weights: By the manifest's `corpus`, how much its rows count in training. Others: 1.
    """

    def __init__(
        self,
        manifest: str | None = None,
        tables: dict[str, Layout] | None = {},  # noqa: B006  # `tables.eda.columns` needs a dict
        validation_share: float = 0.2,
        cache_dir: str | None = None,
        corpus_weights: dict[str, float] | None = None,
    ) -> None:
        super().__init__()
        if not 0 <= validation_share < 1:
            raise InputError("`data.validation_share` must be at least 0 and below 1.")
        self.corpus_weights = {str(name): w for name, w in (corpus_weights or {}).items()}
        if not all(0 < weight < math.inf for weight in self.corpus_weights.values()):
            raise InputError("Each of `data.corpus_weights` must be above 0.")
        self.manifest, self.tables = manifest, dict(tables or {})
        self.validation_share = validation_share
        self.cache = Cache(cache_dir)
        self.train: list[Example] = []
        self.val: list[Example] = []
        self.is_one_fold = False  # which may lack inputs or labels that the other folds have
        self._recordings: list[Recording] | None = None

    @property
    def recordings(self) -> list[Recording]:
        """The manifest's rows. Cross-validation assigns its own."""
        if self._recordings is None:
            if self.manifest is None:
                raise InputError("No manifest is given. Add `--data.manifest FILE`.")
            if unknown := [role for role in self.tables if not is_role(role)]:
                raise InputError(f"`data.tables` names {listing(unknown)}, which is no role.")
            rows, weights = read_manifest(self.manifest), self.corpus_weights
            if unknown := sorted(weights.keys() - (corpora := {row.corpus or "" for row in rows})):
                raise InputError(
                    f"{self.manifest}: `data.corpus_weights` names {listing(unknown)}, but its "
                    f"`corpus` column has {listing(sorted(corpora - {''})) or 'no names'}."
                )
            self._recordings = [
                replace(row, weight=weights.get(row.corpus or "", 1.0)).with_layouts(self.tables)
                for row in rows
            ]
        return self._recordings

    @recordings.setter
    def recordings(self, recordings: Iterable[Recording]) -> None:
        self._recordings = list(recordings)

    @property
    def has_recordings(self) -> bool:
        return bool(self.manifest or self._recordings)

    @property
    def model(self) -> Any:
        """The `TrainingModule` that it feeds."""
        return cast(Trainer, self.trainer).lightning_module

    def setup(self, stage: str) -> None:
        if stage != "fit":
            return  # what may be evaluated is known only once the checkpoint is loaded
        model = self.model
        leaves = model.leaves()  # first, since they declare the manifest's roles
        train, val = self.divide(model.can_learn_from)
        if not train:
            inputs = listing(_roles(leaf.sources) for leaf in leaves)
            raise InputError(
                f"{self.manifest}: no training row has both the inputs ({inputs}) "
                f"and the labels ({_roles(leaves[0].label_sources)}) of this model."
                + leaves[0].labels_remedy
            )
        if any(r.weight != 1 for r in train) and not all(m.uses_weights for m in leaves):
            raise InputError("`data.corpus_weights` has no effect on this model. Remove it.")
        check_files(train + val, self.cache, model.every_source())
        refuse_copies([train, val], model.every_source(), self.cache)
        model.settle(train)
        examples = prepare(train + val, self.cache, model.sources, model.label_sources)
        self.train, self.val = examples[: len(train)], examples[len(train) :]
        model.prepare(self)

    def divide(
        self, usable: Callable[[Recording], bool]
    ) -> tuple[list[Recording], list[Recording]]:
        """The usable rows to train on, and those to validate on."""
        rows = list(filter(usable, self.recordings))
        train = [recording for recording in rows if recording.is_training]
        val = [recording for recording in rows if recording.split == "val"]
        return (train, val) if val or not train else hold_out(train, self.validation_share)

    def train_dataloader(self) -> Iterable[Any]:
        if not self.model.learning_rate:
            return SequentialBatches([torch.zeros(1)])
        self.model.solve_once()  # windows may be cut from what it fits
        return self.batches()

    def batches(self) -> Iterable[Any]:
        raise InputError("This model trains on windows. Use `--data framescore.WindowData`.")

    def val_dataloader(self) -> Iterable[Example]:
        if cast(Trainer, self.trainer).state.fn == "fit":
            return SequentialBatches(self.val)
        chosen = self._marked("val")
        if not chosen:
            others = [recording for recording in self._rows() if recording.split != "test"]
            validated = overlap(
                self.model.predictor.seen, others, self.model.sources.values(), {"val"}, self.cache
            )
            chosen = validated or others
        return self._evaluation(chosen, refused={"train"})

    def test_dataloader(self) -> Iterable[Example]:
        return self._evaluation(self._marked("test") or self._rows(), refused={"train", "val"})

    def predict_dataloader(self) -> Iterable[Example]:
        chosen = self._marked("test") or self._rows()
        return SequentialBatches(prepare(chosen, self.cache, self.model.sources, {}))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, index: int) -> Any:
        if isinstance(batch, Example):  # it is moved in chunks, as it is scored
            return batch
        return super().transfer_batch_to_device(batch, device, index)

    def _rows(self) -> list[Recording]:
        """The recordings, read as in training wherever this config says nothing."""
        stored = {r: f for r, f in self.model.predictor.layouts().items() if r not in self.tables}
        rows = [recording.with_layouts(stored, hints=True) for recording in self.recordings]
        sources = self.model.sources.values()
        if not (self.is_one_fold or any(s.available(row) for row in rows for s in sources)):
            raise InputError(f"{self.manifest}: no row has {_roles(self.model.sources)}.")
        return rows

    def _marked(self, split: str) -> list[Recording]:
        return [recording for recording in self._rows() if recording.split == split]

    def _evaluation(self, chosen: list[Recording], refused: set[str]) -> Iterable[Example]:
        model = self.model
        check_files(chosen, self.cache, list(model.sources.values()))
        # A group's other rows can show that the model knows it.
        groups = {recording.group for recording in chosen}
        related = [recording for recording in self._rows() if recording.group in groups]
        refuse_overlap(model.predictor.seen, related, model.sources.values(), refused, self.cache)
        if not (self.is_one_fold or any(map(model.has_labels, chosen))):
            raise InputError(
                f"{self.manifest}: no row to evaluate has {_roles(model.label_sources)}. "
                "Use `predict` for recordings without labels."
            )
        return SequentialBatches(prepare(chosen, self.cache, model.sources, model.label_sources))


class WindowData(RecordingData):
    """Shuffled windows for training, if the model cuts any, and whole recordings for evaluation.

    Args:
        batch_size: Windows in one step on each device.
    """

    def __init__(self, batch_size: int = 64, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if batch_size < 1:
            raise InputError("`data.batch_size` must be at least 1.")
        self.batch_size = batch_size

    def batches(self) -> Iterable[Any]:
        model = self.model
        if not len(windows := model.training_items(self.train)):
            raise InputError(f"{self.manifest}: no training frame has both a signal and a label.")
        return ShuffledBatches(windows, self.batch_size, lambda: model.current_epoch)


def _roles(sources: Mapping[str, Source]) -> str:
    roles = (role for source in sources.values() for role in source.roles or source.optional_roles)
    return listing(dict.fromkeys(roles))
