"""Prints the table of results/partial-labels.md, from the store of the study partial-labels-voc."""

import sys

import zsbench

rows = [row for row in zsbench.load_results(sys.argv[1]).rows if row.metric == "l-map"]
shares = sorted({float(row.protocol.partition("=")[2]) for row in rows})
print("| method |", " | ".join(f"{share:.0%}" for share in shares), "|")
print("| --- |" + " --: |" * len(shares))
for name in dict.fromkeys(row.name for row in rows):
    own = sorted((row for row in rows if row.name == name), key=lambda row: row.protocol)
    scores = (f"{100 * (row.mean or 0):.1f} ± {100 * (row.sem or 0):.1f}" for row in own)
    print(f"| {name}{' §' if own[0].open_vocabulary else ''} |", " | ".join(scores), "|")
