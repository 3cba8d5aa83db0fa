"""What import-linter's contracts cannot say about the harness as a whole."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import zsbench

HARNESS = Path(zsbench.__file__).parent
# `api` is listed in `zsbench` itself, nothing imports `cli`, and `training` lists its names.
PACKAGES = {path.parent.name for path in HARNESS.glob("*/__init__.py")} - {"api", "cli", "training"}

IMPORT_EVERYTHING = """
import gc, logging, os, signal, sys
import numpy, pandas, scipy.stats, torch  # What these libraries do is not zsbench's doing.

def state():
    return [
        dict(os.environ), list(sys.path), gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(),
        logging.root.handlers[:], signal.getsignal(signal.SIGINT), torch.get_num_threads(),
    ]

os.environ.pop("GOMP_SPINCOUNT", None)
os.environ.pop("OPENBLAS_THREAD_TIMEOUT", None)
before = state()
import zsbench, zsbench.cli, zsbench.testing, zsbench.training
for name in zsbench.__all__:
    getattr(zsbench, name)
assert state() == before
"""


def test_a_package_uses_only_what_another_one_lists():
    unlisted = set()
    for file in HARNESS.rglob("*.py"):
        own = file.relative_to(HARNESS).parts[0]
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("zsbench."):
                _, package, module, *_ = f"{node.module}.{node.names[0].name}".split(".")
                listed = getattr(import_module(f"zsbench.{package}"), "__all__", [])
                if package in PACKAGES - {own} and module not in listed:
                    unlisted.add(f"{file.name} imports {package}.{module}")
    assert unlisted == set()


@pytest.mark.slow
def test_importing_zsbench_changes_nothing_in_the_process():
    subprocess.run([sys.executable, "-c", IMPORT_EVERYTHING], check=True)
