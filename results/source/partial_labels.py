"""Prints the table of results/partial-labels.md, from the store of the study partial-labels-voc."""

import sys

import zsbench
from zsbench.reports.tables import UNDEFINED, score_text

rows = [row for row in zsbench.load_results(sys.argv[1]).rows if row.metric == "l-map"]
shares = sorted({float(row.protocol.partition("=")[2]) for row in rows})
print("| method |", " | ".join(f"{share:.0%}" for share in shares), "|")
print("| --- |" + " --: |" * len(shares))
for name in dict.fromkeys(row.name for row in rows):
    own = sorted((row for row in rows if row.name == name), key=lambda row: row.protocol)
    scores = (UNDEFINED if row.mean is None else score_text(row.mean, row.sem) for row in own)
    print(f"| {name}{' §' if own[0].open_vocabulary else ''} |", " | ".join(scores), "|")
