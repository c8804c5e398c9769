"""One config, trained again and again on different recordings."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning.pytorch import seed_everything
from lightning.pytorch.loggers import TensorBoardLogger

from framescore.commands.cli import CLI, RESUME_FILE
from framescore.commands.training import MODEL_FILE
from framescore.data.recording import Recording
from framescore.distributed import gather
from framescore.errors import InputError
from framescore.evaluation.metrics import Outcome
from framescore.files import content_hash
from framescore.models.checkpoint import load_model, write_checkpoint
from framescore.models.scorer import Scorer
from framescore.specs import describe, digest

# These change where and how visibly a model is trained, not what it learns.
_INCIDENTAL = ("default_root_dir", "enable_progress_bar", "logger", "log_every_n_steps")


class Experiment(CLI):
    """A parsed config that trains a fresh model for each call of ``train``."""

    def __init__(self, args: Sequence[str], **parser_kwargs: Any) -> None:
        self._folder: Path | None = None
        super().__init__(args, run=False, **parser_kwargs)
        if not isinstance(self.model, Scorer):
            raise InputError(f"{type(self.model).__name__} gives no scores. Use `fit` and `test`.")
        self.recordings = self.datamodule.recordings

    def instantiate_trainer(self, **kwargs: Any) -> Any:
        if self._folder and self.options.trainer.logger in (None, True):
            kwargs["logger"] = TensorBoardLogger(self._folder, name="", version="")
        return super().instantiate_trainer(default_root_dir=self._folder, **kwargs)

    def identity(self, recordings: Sequence[Recording]) -> str:
        """A hash of everything that decides what is learned from these recordings."""
        sources = [*self.model.sources.values(), *self.model.label_sources.values()]
        settings = {
            key: self.options[key] for key in ("seed_everything", "optimizer", "lr_scheduler")
        }
        settings["trainer"] = {
            k: v for k, v in self.options.trainer.items() if k not in _INCIDENTAL
        }
        data = self.options.data.init_args
        settings["data"] = {k: v for k, v in data.items() if k not in ("manifest", "cache_dir")}
        rows = [
            [r.id, r.subject, r.group, r.fold, r.split]
            + [{**vars(f), "path": content_hash(f.path)} for s in sources for f in s.files(r)]
            for r in recordings
        ]
        return digest([repr(settings), describe(self.model), rows])

    def dump(self) -> str:
        """The whole config, as YAML."""
        return self.parser.dump(self.config, skip_validation=True)

    def train(self, recordings: Sequence[Recording], folder: Path) -> Scorer:
        """Fit in ``folder``, going on from whatever an interrupted fit of the same left there."""
        self._renew(folder)
        if (folder / MODEL_FILE).exists():
            return load_model(folder / MODEL_FILE)
        self.datamodule.recordings = [replace(r, split="train") for r in recordings]
        if not (self.model.needs_validation or self._stops_early()):
            self.datamodule.validation_share = 0
        resume = folder / "checkpoints" / RESUME_FILE
        self.trainer.fit(self.model, self.datamodule, ckpt_path=resume if resume.exists() else None)
        if self.trainer.is_global_zero:
            write_checkpoint(self.model.checkpoint(), folder / MODEL_FILE)
            resume.unlink(missing_ok=True)
        gather([])  # no rank looks for the file before it is there
        return self.model

    def test(self, model: Scorer, recordings: Sequence[Recording]) -> list[Outcome]:
        """Score recordings that ``train``'s latest model has not seen."""
        self.datamodule.recordings = [replace(r, split="test") for r in recordings]
        self.trainer.test(model, self.datamodule, verbose=False)
        return model.outcomes

    def _renew(self, folder: Path) -> None:
        self._folder = folder
        if self.options.seed_everything is not False:
            seed_everything(self.options.seed_everything, workers=True)
        self.instantiate_classes()
        self.after_instantiate_classes()

    def _stops_early(self) -> bool:
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        return any(str(getattr(c, "monitor", "")).startswith("val/") for c in callbacks)
