"""Training a fusion's members, and scoring each training recording out of fold."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from framescore.distributed import gather, say, shard
from framescore.errors import InputError, listing
from framescore.recordings.examples import check_files, prepare
from framescore.recordings.provenance import refuse_copies, refuse_overlap
from framescore.recordings.recording import Recording
from framescore.recordings.source import Source
from framescore.recordings.splits import inner_folds
from framescore.stream import Stream
from framescore.training.data import RecordingData
from framescore.training.fusion import LateFusion
from framescore.training.scorer import Scorer

if TYPE_CHECKING:
    from framescore.training.experiment import Experiment


class Members:
    """Each member is trained once without each inner fold, and once on all training groups."""

    def __init__(self, experiments: Mapping[str, "Experiment"], folds: int) -> None:
        self.experiments, self.folds = experiments, folds
        self._skipped: set[str] = set()

    def can_learn_from(self, recording: Recording) -> bool:
        return any(member.can_learn_from(recording) for member in self.experiments.values())

    @property
    def sources(self) -> list[Source]:
        return [source for member in self.experiments.values() for source in member.sources]

    def identity(self, recordings: Sequence[Recording]) -> list[str]:
        return [member.identity(recordings) for member in self.experiments.values()]

    def fit(self, fusion: LateFusion, data: RecordingData, store: Path) -> None:
        """Give ``fusion`` its members. Those already finished in ``store`` are used again."""
        train, val = data.divide(self.can_learn_from)
        check_files(train + val, data.cache, self.sources)
        data.recordings = [*train, *(replace(recording, split="val") for recording in val)]
        data.validation_share = 0
        parts = inner_folds(train, self.folds)
        refuse_copies([*parts, val], self.sources, data.cache)
        members, held_out = {}, defaultdict(dict)  # type: ignore[var-annotated]
        for name, member in self.experiments.items():
            usable = [[r for r in part if member.can_learn_from(r)] for part in parts]
            usable = [part for part in usable if part]
            if len(usable) < 2:
                if name not in self._skipped:
                    say(f"Skipping member {name}: fewer than two training folds have its inputs.")
                self._skipped.add(name)
                continue
            everyone = list(filter(member.can_learn_from, train))
            for part in usable:
                ids = {recording.id for recording in part}
                model = self._train(name, [r for r in everyone if r.id not in ids], store)
                for recording_id, outputs in self._outputs(member, model, part):
                    held_out[recording_id][name] = outputs
            members[name] = self._train(name, everyone, store)
        if not members:
            raise InputError(
                f"{data.manifest}: none of {listing(self.experiments)} has its inputs and labels "
                "for two groups of training rows, which a fusion needs."
            )
        fusion.adopt(members, held_out)

    def _train(self, name: str, recordings: Sequence[Recording], store: Path) -> Scorer:
        member = self.experiments[name]
        return member.train(recordings, store / member.identity(recordings)[:16], store)

    def _outputs(
        self, member: "Experiment", model: Scorer, recordings: Sequence[Recording]
    ) -> list[tuple[str, Stream]]:
        refuse_overlap(
            model.seen,
            recordings,
            model.sources.values(),
            {"train", "val"},
            member.datamodule.cache,
        )
        examples = prepare(recordings, member.datamodule.cache, model.sources, {})
        model.to(member.trainer.strategy.root_device)
        scored = [(e.recording.id, model.member_outputs(e)) for e in shard(examples)]
        return gather([(name, outputs) for name, outputs in scored if outputs is not None])
