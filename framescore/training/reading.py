"""A config that is parsed only to learn what it reads."""

from collections.abc import Sequence

from lightning.pytorch.cli import LightningArgumentParser

from framescore.training.cli import CLI
from framescore.training.experiment import members_of
from framescore.training.model import Model


class ReadingConfig(CLI):
    """That of any model or, unless it ``needs_model``, only an overlay for the data."""

    def __init__(self, args: Sequence[str], prog: str, needs_model: bool = False) -> None:
        self.needs_model = needs_model
        super().__init__(args, run=False, prog=prog)

    def add_model_arguments(self, parser: LightningArgumentParser) -> None:
        parser.add_subclass_arguments(Model, "model", required=self.needs_model)

    def models(self) -> list[Model]:
        """The model, or a fusion's members and theirs."""
        return _leaves(self) if self.model else []


def _leaves(cli: CLI) -> list[Model]:
    if members := members_of(cli):
        return [model for member in members.experiments.values() for model in _leaves(member)]
    return [cli.model]
