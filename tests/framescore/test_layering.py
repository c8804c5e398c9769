import ast
import subprocess
import sys
from importlib import import_module

import pytest
from support import ROOT

FORBIDDEN = {
    "framescore": {"speechdet", "emotion"},
    "speechdet": {"emotion"},
    "emotion": {"speechdet"},
}


@pytest.mark.parametrize("package", FORBIDDEN)
def test_packages_import_only_downwards(package):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = [node.module] if isinstance(node, ast.ImportFrom) else []
            names += [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            assert not {name.partition(".")[0] for name in names} & FORBIDDEN[package], path


@pytest.mark.parametrize("package", FORBIDDEN)
def test_every_export_exists(package):
    module = import_module(package)
    assert [getattr(module, name).__name__ for name in module.__all__] == module.__all__


def test_help_loads_no_heavy_library():
    code = (
        "import sys, speechdet, emotion; from framescore.commands.main import main; "
        "main(['--help']); assert not {'numpy', 'torch'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0 and "crossval" in result.stdout
