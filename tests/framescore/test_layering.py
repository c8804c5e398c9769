import ast
import subprocess
import sys
from functools import cache
from importlib import import_module

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from support import ROOT

PACKAGES = ("framescore", "speechdet", "emotion")
# From the bottom up. Whatever of the core is not listed lies below them all.
LAYERS = (
    {"tables", "media"},
    {"recordings", "specs"},
    {"predictors", "evaluation", "distributed"},
    {"training", "checks", "report", "corpora"},
    {"commands", "__main__"},
)


@cache
def imports():
    """For each module, those of ours that it imports anywhere, for types or in functions too."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for package in PACKAGES
        for path in (ROOT / package).rglob("*.py")
    }
    found = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                found[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                found[module] |= {name if name in paths else node.module for name in names}
    return {module: names & paths.keys() for module, names in found.items()}


def part_of(module):
    return module.partition(".")[2].partition(".")[0]


def layer_of(module):
    return next((n for n, layer in enumerate(LAYERS) if part_of(module) in layer), -1)


def test_packages_import_only_the_core_and_themselves():
    for module, names in imports().items():
        allowed = {"framescore", module.partition(".")[0]}
        assert {name.partition(".")[0] for name in names} <= allowed, module


def test_the_core_names_no_module_of_a_task():
    # The migration lists the names that stored files hold.
    for path in set((ROOT / "framescore").rglob("*.py")) - {
        ROOT / "framescore/predictors/migration.py"
    }:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert not node.value.startswith(("speechdet.", "emotion.")), path


def test_the_core_imports_only_downwards():
    upwards = [
        (module, name)
        for module, names in imports().items()
        for name in names
        if module.startswith("framescore")
        if layer_of(name) > layer_of(module)
        or (part_of(name) == "training" and part_of(module) in ("checks", "report", "corpora"))
    ]
    assert not upwards


def test_no_file_imports_in_a_circle():
    modules = np.array(list(imports()))
    edges = [[name in imports()[module] for name in modules] for module in modules]
    count, labels = connected_components(np.array(edges), connection="strong")
    circles = [modules[labels == n].tolist() for n in range(count) if (labels == n).sum() > 1]
    assert not circles


@pytest.mark.parametrize("package", PACKAGES)
def test_every_export_exists_and_is_listed(package):
    module = import_module(package)
    assert [getattr(module, name).__name__ for name in module.__all__] == module.__all__
    assert set(module.__all__) <= set(dir(module))


def test_help_and_roles_load_no_heavy_library():
    code = (
        "import sys, speechdet, emotion; from framescore.commands.main import main; "
        "main(['--help']); assert 'importlib.metadata' not in sys.modules; "
        "from framescore.registry import is_label_role; assert is_label_role('arousal'); "
        "assert not {'numpy', 'torch'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0 and "crossval" in result.stdout
