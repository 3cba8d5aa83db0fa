"""Measures how far the scores of our baselines move with the threads and the processor.

`python results/source/drift.py`, with the real datasets in ZSBENCH_DATA, prints the figures of
the table in results/drift.md.
"""

import io
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
from evidence import grid

from zsbench.reports.rows import RowKey

BASELINES = sorted((Path(__file__).parents[1] / "baselines").glob("*.json"))
OLDER_INSTRUCTIONS = {
    "ATEN_CPU_CAPABILITY": "default",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "MKL_CBWR": "COMPATIBLE",
    "OPENBLAS_CORETYPE": "Sandybridge",
}


def checked(threads: int, **environment: str) -> pd.DataFrame:
    """Each row's old and new mean, in new processes, as libraries read `environment` once."""
    tables = []
    for file in BASELINES:
        options = ["--jobs=1", f"--threads={threads}", "--format=csv"]
        command = [sys.executable, "-m", "zsbench", "check", str(file), *options]
        # A row that moves too far fails the check, and is still printed.
        done = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE)
        tables.append(pd.read_csv(io.BytesIO(done.stdout)))
    return pd.concat(tables).set_index(list(RowKey.model_fields))


def main() -> None:
    here = checked(1)
    others = {
        "2 threads": checked(2)["new"],
        "older instructions": checked(1, **OLDER_INSTRUCTIONS)["new"],
        "stored means": here["old"],
    }
    moves = 100 * pd.DataFrame(others).sub(here["new"], axis=0).abs()
    tolerances = (100 * here["tolerance"]).round(2)
    lines = []
    for tolerance, own in moves.groupby(tolerances):
        methods = own.index.unique("method")
        named = ", ".join(f"`{method}`" for method in methods)
        lines.append([named, *(f"{move:.2f}" for move in own.max()), f"{tolerance:g}"])
    print(moves.groupby("method").max().round(3).to_string(), file=sys.stderr)
    print(grid(["methods", *others, "our tolerance"], lines, texts=1))


if __name__ == "__main__":
    main()
