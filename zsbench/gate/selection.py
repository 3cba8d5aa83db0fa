"""`check --only`: the part of a baseline that is to be checked."""

from collections.abc import Sequence
from typing import Any

from zsbench.core.errors import unknown
from zsbench.gate.baseline import Baseline, BaselineRow, names
from zsbench.gate.portable import KINDS


def select(baseline: Baseline, words: Sequence[str]) -> tuple[dict[str, Any], list[BaselineRow]]:
    """The study and the rows that the words choose. Words of one kind add up."""
    study, rows = dict(baseline.study), baseline.rows
    wanted: dict[str, set[str]] = {}
    for word in words:
        found = {kind: labels for kind in KINDS if (labels := _labels(baseline, kind, word))}
        if not found:
            known = (getattr(row, kind) for kind in KINDS for row in baseline.rows)
            raise unknown("part of the baseline", word, dict.fromkeys(known))
        for kind, labels in found.items():
            wanted.setdefault(kind, set()).update(labels)
    for kind, labels in wanted.items():
        entries = _entries(baseline, kind)
        study[f"{kind}s"] = [entry for entry, label in entries if label in labels]
        rows = [row for row in rows if getattr(row, kind) in labels]
    return study, rows


def _labels(baseline: Baseline, kind: str, word: str) -> set[str]:
    """The rows' labels of one kind that a word means: a spec, a plugin's name or a display name."""
    word = word.removeprefix(f"{kind}=")
    return {
        label
        for entry, label in _entries(baseline, kind)
        if names(word, label) or names(word, _field(entry, "spec")) or word == _field(entry, "name")
    }


def _entries(baseline: Baseline, kind: str) -> list[tuple[Any, str]]:
    """The study's entries of a kind, each with the label that its rows have."""
    entries = baseline.study.get(f"{kind}s", [])
    if kind == "dataset":  # A file's label is its own name, which its fingerprints keep in order.
        labels = list(dict.fromkeys(record.dataset for record in baseline.fingerprints))
    else:
        labels = [_field(entry, "name" if kind == "protocol" else "spec") for entry in entries]
    return list(zip(entries, labels, strict=False))


def _field(entry: Any, key: str) -> str:
    return str(entry.get(key, entry.get("spec")) if isinstance(entry, dict) else entry)
