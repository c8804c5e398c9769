"""`cache`: where the features are kept and how much room they take; filling and clearing it."""

from argparse import ArgumentParser

from framescore.recordings.cache import Cache


def run(command: str, args: list[str]) -> None:
    parser = ArgumentParser(
        prog=f"framescore {command}",
        description="Show, fill or clear the cache.",
        epilog="With --fill, every option of `fit` applies too, such as --config and "
        "--data.manifest. Jobs that fill one cache at the same time share the work.",
        allow_abbrev=False,
    )
    parser.add_argument("--cache_dir", help="default: $FRAMESCORE_CACHE or ~/.cache/framescore")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--clear", action="store_true", help="delete the cached features")
    either.add_argument("--fill", action="store_true", help="compute a config's features")
    options, rest = parser.parse_known_args(args)
    if rest and not options.fill:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    folder = options.cache_dir
    cache = _fill(rest, folder, parser.prog) if options.fill else Cache(folder)
    entries = cache.entries()
    print(f"{cache.folder}: {len(entries)} entries, {cache.size_bytes() / 1e6:,.1f} MB")
    if options.clear:
        cache.clear()
        print("Cleared. Features are computed again when they are next needed.")


def _fill(args: list[str], folder: str | None, prog: str) -> Cache:
    # Lightning takes seconds to load.
    from framescore.recordings.examples import fill_cache
    from framescore.training.cli import CLI, reading_models

    experiment = CLI(args + [f"--data.cache_dir={folder}"] * bool(folder), prog).experiment
    data, models = experiment.data, reading_models(experiment)
    sources = [source for model in models for source in model.every_source()]
    fill_cache(data.recordings, data.cache, sources, wait=False)
    return data.cache
