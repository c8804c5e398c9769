import os
import subprocess
import sys
from pathlib import Path

import framescore


def test_a_read_only_install_with_no_home_compiles_once(tmp_path):
    """A file where each cache folder would be blocks them, even for root."""
    (tmp_path / "__pycache__").touch()
    (tmp_path / "own.py").write_text(
        "from framescore.kernels import kernel\n"
        "@kernel()\n"
        "def double(x): return 2 * x\n"
        "print(double(2), sum(double.stats.cache_hits.values()))\n"
    )
    blocked = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "__pycache__"))
    paths = {"TMPDIR": str(tmp_path), "PYTHONPATH": str(Path(framescore.__file__).parents[1])}
    environment = {**os.environ, "NUMBA_CACHE_DIR": "", **blocked, **paths}
    command = [sys.executable, tmp_path / "own.py"]
    printed = [subprocess.check_output(command, env=environment).split() for _ in range(2)]
    assert printed == [[b"4", b"0"], [b"4", b"1"]]
