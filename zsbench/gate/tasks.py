"""Which of a board's tasks a baseline measured, and whether it did so on the board's features."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from zsbench._utils.errors import InputError
from zsbench._utils.lists import grouped
from zsbench.core.instances import FEATURES
from zsbench.gate.baseline import Baseline, Fingerprint
from zsbench.gate.identity import Identity, in_words
from zsbench.gate.sketch import Sketch
from zsbench.reports.ranks import Entry
from zsbench.store.outcomes import Benchmark


class Place(NamedTuple):
    """Where the rows of one of a file's benchmarks stand on the board."""

    benchmark: Benchmark
    splits: list[str]
    unusual: list[str]
    """What they read that the board's first row did not, for their names."""
    other_features: bool


@dataclass
class _Task:
    """One of the board's datasets. The first file that has a part of it says what that part is."""

    first: Path
    usual: Benchmark
    identity: Identity | None
    data_kind: str = ""
    splits: dict[str, tuple[Path, list[str]]] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    sketches: dict[str, Sketch] = field(default_factory=dict)

    def is_that_of(self, identity: Identity | None, records: list[Fingerprint]) -> bool:
        if not (identity and self.identity) or identity.task_difference(self.identity):
            return False
        shared = [own for own in records if own.protocol in self.splits]
        return any(own.splits == self.splits[own.protocol][1] for own in shared)

    def place(self, path: Path, own: Fingerprint, identity: Identity | None) -> Place:
        changed = self._changed_inputs(path, own, identity)
        first, splits = self.splits.setdefault(own.protocol, (path, own.splits))
        if own.splits != splits:
            raise self._refusal(path, f"the splits of {own.dataset} under {own.protocol}", first)
        unusual = []
        if changed and identity:
            unusual.append(f"other {in_words(changed[0])}: {self._system_name(path, identity)}")
        else:
            self.hashes = own.hashes() | self.hashes
            self.sketches = (identity.inputs if identity else {}) | self.sketches
        if own.embedding != self.usual.embedding and not self._has_usual_vectors(own, identity):
            unusual.append(f"{own.embedding} label vectors")
        if own.view != self.usual.view:
            unusual.append(f"view {own.view or FEATURES}")
        benchmark = self.usual.model_copy(update={"protocol": own.protocol})
        return Place(benchmark, splits, unusual, bool(changed))

    def _changed_inputs(self, path: Path, own: Fingerprint, identity: Identity | None) -> list[str]:
        """Those that are not the board's, even with rounding. Another task is refused."""
        hashes = own.hashes()
        other_bits = [
            name for name in hashes if self.hashes.get(name, hashes[name]) != hashes[name]
        ]
        if not (identity and self.identity):
            if other_bits:
                what = "data" if other_bits[0] == FEATURES else in_words(other_bits[0])
                raise self._refusal(path, f"the {what} of {own.dataset}", self.first, exactly=True)
            self.identity = self.identity or identity
            return []
        if part := identity.task_difference(self.identity):
            raise self._refusal(path, f"the {part} of {own.dataset}", self.first)
        changed = [
            name for name in other_bits if not (name in identity.inputs and name in self.sketches)
        ]
        for name, sketch in identity.inputs.items():
            is_read = name in hashes or not name.startswith("embeddings/")
            if is_read and name in self.sketches and not sketch.matches(self.sketches[name]):
                changed.append(name)
        # Fewer similarities than the board's are no advantage, and more of them may be one.
        return changed + sorted(identity.similarities - self.identity.similarities)

    def _has_usual_vectors(self, own: Fingerprint, identity: Identity | None) -> bool:
        """Under another name."""
        usual = self.sketches.get(f"embeddings/{self.usual.embedding}")
        sketch = identity.inputs.get(f"embeddings/{own.embedding}") if identity else None
        return bool(usual and sketch and sketch.matches(usual))

    def _system_name(self, path: Path, identity: Identity) -> str:
        """A backbone's name comes first, as it is the same on all datasets."""
        if self.identity and identity.backbone and identity.backbone != self.identity.backbone:
            return identity.backbone
        return path.stem if identity.dataset == self.usual.dataset else identity.dataset

    @staticmethod
    def _refusal(path: Path, what: str, first: Path, exactly: bool = False) -> InputError:
        remedy = "Run the same study on the same data, with the same --seed, --trials and --dev"
        if exactly:
            remedy += ". A baseline of 0.2.0 or earlier knows its data only bit for bit"
        return InputError(
            f"{path} cannot join the board: {what} differ from those in {first}. {remedy}"
        )


class Tasks:
    """Those of the files so far, by the names of their datasets."""

    def __init__(self) -> None:
        self._tasks: dict[str, _Task] = {}

    def join(self, path: Path, baseline: Baseline) -> dict[Benchmark, Place]:
        """A dataset is known by its task, whatever its name, and else by its name."""
        places: dict[Benchmark, Place] = {}
        for records in grouped(baseline.fingerprints, lambda record: record.dataset):
            name = records[0].dataset
            identity = baseline.identity_of(name)
            known = sorted(self._tasks.values(), key=lambda task: task.usual.dataset != name)
            task = next((task for task in known if task.is_that_of(identity, records)), None)
            task = task or self._tasks.setdefault(
                name, _Task(path, Benchmark.of(records[0]), identity)
            )
            stated = (identity and identity.data_kind) or baseline.study.get("data_kind") or ""
            task.data_kind = task.data_kind or str(stated)
            places |= {Benchmark.of(own): task.place(path, own, identity) for own in records}
        return places

    def data_kind(self, entry: Entry) -> str:
        unstated = "synthetic" if "synthetic" in entry.marks else "other"
        return self._tasks[entry.benchmark.dataset].data_kind or unstated
