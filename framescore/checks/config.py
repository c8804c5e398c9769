"""A config as `check` takes it: that of any model, or only an overlay for the data."""

from collections.abc import Sequence

from lightning.pytorch.cli import LightningArgumentParser

from framescore.experiments.cli import CLI
from framescore.experiments.experiment import members_of
from framescore.models.model import Model


class CheckedConfig(CLI):
    def __init__(self, args: Sequence[str], prog: str) -> None:
        super().__init__(args, run=False, prog=prog)

    def add_model_arguments(self, parser: LightningArgumentParser) -> None:
        parser.add_subclass_arguments(Model, "model", required=False)

    def models(self) -> list[Model]:
        """The model, or a fusion's members and theirs."""
        return _leaves(self) if self.model else []


def _leaves(cli: CLI) -> list[Model]:
    if members := members_of(cli):
        return [model for member in members.experiments.values() for model in _leaves(member)]
    return [cli.model]
