"""Finding config files: by path, by preset name, and through `extends`."""

from collections.abc import Sequence
from pathlib import Path

import yaml

import framescore
from framescore.errors import InputError, listing


def preset_folder() -> Path:
    """The shipped configs: inside the installed package, or beside it in a checkout."""
    package = Path(framescore.__file__).parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def preset_names() -> list[str]:
    folder = preset_folder()
    return sorted(p.relative_to(folder).with_suffix("").as_posix() for p in folder.rglob("*.yaml"))


def find_config(name: str, beside: Path = Path()) -> Path:
    """A config by its path from ``beside``, or a preset by a name such as ``speechdet/accel``."""
    preset = name.removeprefix("configs/").removesuffix(".yaml") + ".yaml"
    for path in (beside / name, preset_folder() / preset):
        if path.is_file():
            return path
    raise InputError(f"{name}: no such config file. The presets are {listing(preset_names(), 99)}.")


def with_bases(path: Path, chain: tuple[Path, ...] = ()) -> list[Path]:
    """The configs that a file `extends`, in order, and then the file itself."""
    if path.resolve() in chain:
        raise InputError(f"{path}: it extends itself.")
    try:
        config = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {error}") from None
    names = config.get("extends") or [] if isinstance(config, dict) else []
    bases = [find_config(n, path.parent) for n in ([names] if isinstance(names, str) else names)]
    return [*(p for base in bases for p in with_bases(base, (*chain, path.resolve()))), path]


def expand_configs(args: Sequence[str]) -> list[str]:
    """Replace each ``--config NAME`` by the files that it stands for."""
    expanded, remaining = [], iter(args)
    for arg in remaining:
        option, equals, value = arg.partition("=")
        if option not in ("--config", "-c"):
            expanded.append(arg)
            continue
        name = value if equals else next(remaining, "")
        inline = name.lstrip().startswith("{")
        expanded += [f"--config={c}" for c in ([name] if inline else with_bases(find_config(name)))]
    return expanded
