"""`cache`: where the features are kept, how much room they take, and clearing them."""

from argparse import ArgumentParser

from framescore.data.cache import Cache


def run(command: str, args: list[str]) -> None:
    parser = ArgumentParser(prog=f"framescore {command}", description="Show or clear the cache.")
    parser.add_argument("--cache_dir", help="default: $FRAMESCORE_CACHE or ~/.cache/framescore")
    parser.add_argument("--clear", action="store_true", help="delete the cached features")
    options = parser.parse_args(args)
    cache = Cache(options.cache_dir)
    entries = cache.entries()
    size = sum(file.stat().st_size for entry in entries for file in entry.rglob("*"))
    print(f"{cache.folder}: {len(entries)} entries, {size / 1e6:,.1f} MB")
    if options.clear:
        cache.clear()
        print("Cleared. Features are computed again when they are next needed.")
