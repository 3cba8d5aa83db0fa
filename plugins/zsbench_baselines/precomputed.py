"""Scores that another program made, for all trials or for each split that zsbench wrote."""

from dataclasses import dataclass
from pathlib import Path

import zsbench
from zsbench import Array


@dataclass
class Precomputed(zsbench.Method):
    """Scores made elsewhere: one table in `file`, or scores-N.csv in `dir` for each split.

    A model that needs no training gives one table, with a row for every instance that any trial
    tests: `-m precomputed:file=scores.csv`.

    A program that trains reads the splits that `zsbench data split --out splits` writes, and `-p
    splits -m precomputed:dir=splits` then finds its scores beside each `split-N.json`. They are
    `scores-N.csv`, with `id` and a column for each label, or `scores-N.npy`, in the order of the
    split's `test` and `labels`. To keep them in a folder of their own, write
    `dir=rival,splits=splits`. Both folders may have a subfolder for each dataset or protocol.

    Each run looks for the split file that has its own training rows, validation rows and unseen
    labels, and is skipped if there is none. zsbench cannot check that the program kept to the
    split, or know what made the scores. So their row is open-vocabulary, unless you give
    `open_vocabulary=false`.
    """

    dir: Path | None = None
    splits: Path | None = None
    file: Path | None = None
    open_vocabulary: bool = True  # Only their maker can know that they are strictly zero-shot.

    reads_views = "none"

    def __post_init__(self) -> None:
        if bool(self.file) == bool(self.dir) or (self.file and self.splits):
            raise ValueError("write precomputed:file=TABLE, or precomputed:dir=FOLDER")
        if self.file and not Path(self.file).is_file():
            raise ValueError(f"there is no file {self.file}")
        if self.file and Path(self.file).suffix.lower() == ".npy":
            raise ValueError(f"{self.file} does not say whose its rows are: give a table with ids")
        for folder in (self.dir, self.splits):
            if folder is not None and not Path(folder).is_dir():
                raise ValueError(f"there is no folder {folder}")
        self.uses_shots = self.dir is not None  # Their maker had each split's shots.

    def fit(self, task: zsbench.Task) -> None:
        """Find the saved split that is this task's, so that no other split's scores are used."""
        if self.dir is None:
            return
        folder = Path(self.splits or self.dir)
        found = zsbench.split_of_task(folder, task)
        if found is None:
            raise zsbench.Unsupported(f"no split in {folder} is this one: run with -p {folder}")
        path, split = found
        stem = Path(self.dir, path.relative_to(folder)).with_stem(
            path.stem.replace("split", "scores")
        )
        options = [stem.with_suffix(".csv"), stem.with_suffix(".npy")]
        files = [file for file in options if file.exists()]
        if len(files) != 1:
            raise zsbench.InputError(
                f"{path} needs exactly one of {options[0]} and {options[1].name}"
            )
        self.ids = split.test
        self.names = split.labels or list(task.labels.names)
        self.scores = zsbench.read_scores(files[0], self.ids, self.names)

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        if self.file:
            ids = instances.ids.tolist()
            return zsbench.read_scores(self.file, ids, labels.names, other_ids=True)
        rows = {name: row for row, name in enumerate(self.ids)}
        columns = {name: column for column, name in enumerate(self.names)}
        if not (rows.keys() >= set(instances.ids) and columns.keys() >= set(labels.names)):
            raise zsbench.Unsupported(
                "it has scores only for its split's test instances and labels"
            )
        chosen = self.scores[[rows[name] for name in instances.ids]]
        return chosen[:, [columns[name] for name in labels.names]]
