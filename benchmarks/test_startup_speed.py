import subprocess
import sys
from pathlib import Path


def call(*command):
    subprocess.run(command, check=True, capture_output=True)


def test_help(benchmark, timed, speedup):
    script = Path(sys.executable).with_name("zsbench")
    benchmark.pedantic(call, (script, "--help"), rounds=10)
    seconds, _ = timed(lambda: call(sys.executable, "-c", "import torch"), rounds=5)
    assert speedup("importing torch", seconds) >= 5
