"""`models`: the trained models that are installed."""

from argparse import ArgumentParser

from framescore.registry import entries


def run(command: str, args: list[str]) -> None:
    ArgumentParser(
        prog=f"framescore {command}",
        description="List the trained models. A name stands wherever a checkpoint's path does.",
    ).parse_args(args)
    models = entries("models")
    for name, model in models.items():
        megabytes = model.file.stat().st_size / 1e6
        print(f"{name:{max(map(len, models))}}  {megabytes:4.1f} MB  {model.summary}")
