"""How well `predict --steps` finds Charades' intervals. It prints results/localisation.md.

python results/source/localisation.py FOLDER [--dev]

FOLDER has the publisher's Charades_v1_test.csv and Charades_v1_classes.txt.
"""

import csv
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from evidence import grid, points, span

import zsbench
from zsbench import Array
from zsbench.importers.staging import segment_bounds
from zsbench.reports.statistics import here
from zsbench.splits.protocols import InstanceFirst

METHODS = ["stacked-transfer", "kernel-transfer", "eszsl", "conse"]
TRIALS = 3
FRAMES = 25


class Video(NamedTuple):
    seconds: float
    intervals: list[tuple[str, float, float]]

    @property
    def times(self) -> Array:
        """Those of the publisher's Charades_v1_localize.m."""
        return np.arange(FRAMES) / FRAMES * self.seconds

    def truth(self, labels: tuple[str, ...]) -> Array:
        is_on = np.zeros((FRAMES, len(labels)), bool)
        for label, start, end in self.intervals:
            is_on[:, labels.index(label)] |= (start <= self.times) & (self.times <= end)
        return is_on

    def segments(self, count: int) -> Array:
        """The segment that holds each time. The features are of one frame a second, from 0."""
        bounds = segment_bounds(max(count, int(self.seconds) + 1), count)
        return np.searchsorted(bounds, self.times, "right") - 1


def read_videos(folder: Path) -> dict[str, Video]:
    lines = (folder / "Charades_v1_classes.txt").read_text(encoding="utf-8").splitlines()
    names = dict(line.strip().split(" ", 1) for line in lines)
    videos = {}
    with (folder / "Charades_v1_test.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            actions = (action.split() for action in row["actions"].split(";") if action)
            intervals = [(names[code], float(start), float(end)) for code, start, end in actions]
            videos[row["id"]] = Video(float(row["length"]), intervals)
    return videos


def mean_ap(scores: Array, truth: Array) -> float:
    """Over the labels that have a frame. As in the publisher's script, ties keep their order."""
    precisions = []
    for own, is_on in zip(scores.T, truth.T, strict=True):
        ranks = 1 + np.flatnonzero(is_on[np.argsort(-own, kind="stable")])
        if len(ranks):
            precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    return float(np.mean(precisions))


def outputs(model: zsbench.Model, test: zsbench.Instances) -> list[Array]:
    """(videos, segments, labels) values of each output's baseline, and then of the output."""
    rows = {name: row for row, name in enumerate(test.ids)}
    columns = {name: column for column, name in enumerate(model.labels.names)}
    by_step = model.score_steps(test)
    decided, spans = np.zeros((2, *by_step.shape))
    for own in model.predict(test, decide=True).to_dict("records"):
        decided[rows[own["id"]], :, columns[own["label"]]] = own["probability"]
    for own in model.predict(test, steps=True).to_dict("records"):
        steps = slice(int(own["start"]), int(own["end"]))
        spans[rows[own["id"]], steps, columns[own["label"]]] = own["probability"]
    return [decided, spans, np.broadcast_to(model.score(test)[:, None], by_step.shape), by_step]


def judged(dataset: zsbench.Dataset, videos: dict[str, Video], method: str, trial: int) -> Array:
    """The mAP of each of the `outputs`, on the seen labels and on the unseen."""
    model = zsbench.fit(method, dataset, protocol="ifs", trial=trial, threads=1)
    rows = InstanceFirst().split(dataset, zsbench.Draw(0, trial)).test
    places = {name: place for place, name in enumerate(videos)}
    test = dataset.instances.take(sorted(rows, key=lambda row: places[str(dataset.ids[row])]))
    truth = np.vstack([videos[name].truth(dataset.labels) for name in test.ids])
    segments = [videos[name].segments(n) for name, n in zip(test.ids, test.lengths, strict=True)]
    figures = []
    for values in outputs(model, test):
        frames = np.vstack([own[steps] for own, steps in zip(values, segments, strict=True)])
        sides = model.labels.seen, ~model.labels.seen
        figures.append([mean_ap(frames[:, side], truth[:, side]) for side in sides])
    return np.array(figures)


def main(folder: Path, dev: bool) -> None:
    dataset, videos = zsbench.load_dataset("charades-clip"), read_videos(folder)
    dataset = dataset.without_test() if dev else dataset
    found = {
        method: np.array([judged(dataset, videos, method, trial) for trial in range(TRIALS)])
        for method in METHODS
    }
    for first, output in [(0, "`--steps`"), (2, "`score_steps`")]:
        lines = []
        for method, figures in found.items():
            for side, labels in enumerate(["seen", "unseen"]):
                whole, timed = figures[:, first, side], figures[:, first + 1, side]
                means = [f"{100 * own.mean():.1f}" for own in (whole, timed)]
                gains = timed - whole
                gain = [points(gains.mean()), span(here(gains.tolist()))]
                lines.append(["" if side else f"`{method}`", labels, *means, *gain])
        print(grid(["Method", "Labels", "Whole video", output, "Gain", "95% interval"], lines))
        print()


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--dev" in sys.argv[2:])
