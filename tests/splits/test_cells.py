"""Splits that reveal shots and hide cells."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

import samples
import zsbench
from zsbench.core.split import draw_split, without_left_out
from zsbench.core.task import make_task
from zsbench.registry.resolve import choose
from zsbench.study.tuning.selection import draw_tuning_splits
from zsbench_wrappers import Calibrated, Centred, Fusion

DATA = samples.dataset(count=300)
QUICK = {"trials": 1, "scenario": "gzsl", "metric": "l-map"}


@dataclass
class Spy(samples.Ridge):
    """Its scores depend on every cell that it is given."""

    uses_shots = True
    search_space = {"alpha": [1.0, 300.0]}  # noqa: RUF012

    def fit(self, task):
        samples.tell(task.replace(on_log=None))
        super().fit(task)
        parts = task.sparse_train, task.sparse_val, task.shots
        self.weights *= 1 + sum(
            np.sin(np.arange(p.dense().size)) @ p.dense().ravel() for p in parts
        )


@dataclass
class Deaf(Spy):
    uses_shots = False


def split(spec, data=DATA, trial=0):
    return draw_split(choose("protocol", spec).plugin, "p", data, zsbench.Draw(0, trial))


def task_of(spec, data=DATA):
    data, drawn = without_left_out(data, split(spec, data))
    return make_task(data, "words", drawn)


def shots(task):
    rows, columns = task.shots.cells(1)
    return set(zip(task.train.ids[rows], np.array(task.labels.names)[columns], strict=True))


def known(task):
    names = np.array(task.labels.names)[task.labels.seen]
    parts = [(task.train, task.train_ignored), (task.val, task.val_ignored)]
    return {(own.ids[r], names[c]) for own, ignored in parts for r, c in np.argwhere(~ignored)}


def true_value(cell):
    return DATA.targets[int(cell[0]), DATA.labels.index(cell[1])]


def spied(protocol, method=Spy, **choices):
    results = zsbench.run(dataset=DATA, method=method, protocol=protocol, **QUICK | choices)
    assert not results.failures
    return samples.told()


def test_exactly_k_positives_of_each_unseen_label_reach_a_method_and_they_are_nested():
    two, four = (spied(f"ifs:shots={count}")[-1] for count in (2, 4))
    for task, count in [(two, 2), (four, 4)]:
        assert task.shots.count(1, axis=0).tolist() == (count * ~task.labels.seen).tolist()
        assert task.shots.count(0) == 0
        assert task.train_targets.shape[1] == task.labels.seen.sum() == 9
        assert {true_value(cell) for cell in shots(task)} == {1}
    assert shots(two) < shots(four)


def test_the_row_of_a_method_that_ignores_the_shots_says_so_in_every_format():
    study = {"dataset": DATA, "method": [Spy, Deaf], "protocol": ["ifs", "ifs:shots=2"]} | QUICK
    planned, results = zsbench.run(**study, dry_run=True), zsbench.run(**study)
    for own in (planned, results, zsbench.load_results()):
        marked = [(r["protocol"], r["name"]) for r in own.records() if r["ignores_shots"]]
        assert marked == [("ifs:shots=2", "Deaf")]
        assert "6 training cells of unseen labels are revealed" in " ".join(own.table().split())
    for form, mark in {"table": "Deaf ¶", "markdown": "Deaf ¶", "latex": r"Deaf \P{}"}.items():
        assert results.table(form).count(mark) == 1
    for other in zsbench.compare(results).result, zsbench.report(results, per_label=True):
        assert other.table("markdown").count("These methods ignore the shots: Deaf.") == 1
    assert len({record["key"] for record in planned.records()}) == 4


def test_check_notices_other_cells():
    zsbench.save_dataset(DATA, "data.h5")
    path = save("ifs:shots=2")
    zsbench.run(dataset="data.h5", method="prior", protocol=path, save_baseline="b.json", **QUICK)
    assert zsbench.check("b.json").passed
    assert "ignores_shots" in json.loads(Path("b.json").read_text())["settings"][0]["marks"]
    path.write_text(save("ifs:shots=3", "other").read_text())
    with pytest.raises(zsbench.InputError, match="split"):
        zsbench.check("b.json")


def test_shots_change_nothing_else_and_differ_between_trials():
    plain, few = split("ifs"), split("ifs:shots=3")
    assert replace(few, revealed=None).fingerprint() == plain.fingerprint() != few.fingerprint()
    assert split("ifs:shots=0,annotated=1").fingerprint() == plain.fingerprint()
    Path("unseen.txt").write_text("label 1")
    one, other = (split("ifs:unseen_file=unseen.txt,test=1,val=0,shots=3", trial=t) for t in (0, 1))
    assert not np.array_equal(one.revealed, other.revealed)


def test_under_clean_the_shots_are_the_only_training_rows_with_an_unseen_label():
    data = samples.dataset(count=300, groups=[f"g{n // 3}" for n in range(300)])
    plain, few = split("ifs:train=clean", data), split("ifs:train=clean,shots=5", data)
    assert set(few.train) == set(plain.train) | set(few.revealed[0]) != set(plain.train)
    assert few.revealed.shape[1] == 5 * few.unseen.sum()
    assert not set(data.groups[few.train]) & set(data.groups[np.append(few.val, few.test)])


def test_annotated_cells_are_that_share_and_are_nested():
    everything, *parts = (known(task_of(f"ifs:annotated={share}")) for share in (1, 0.7, 0.3, 0.1))
    assert everything > parts[0] > parts[1] > parts[2]
    assert [len(own) / len(everything) for own in parts] == pytest.approx([0.7, 0.3, 0.1], abs=0.02)


def test_annotated_cells_follow_the_manuals_formula():
    page, manual = Path(__file__).parents[2] / "docs" / "protocols.md", {}
    exec(re.search(r"```python\n(from hashlib.*?)```", page.read_text(), re.DOTALL)[1], manual)
    rule = json.loads(save("lfs:annotated=0.3").read_text())["annotated"]
    assert rule == {"share": 0.3, "key": "0/0/annotated"}
    expected = {cell for cell in known(task_of("lfs")) if manual["is_known"](*cell, **rule)}
    assert known(task_of("lfs:annotated=0.3")) == expected


def test_cells_do_not_depend_on_the_order_of_rows_or_labels():
    entries, rows = samples.entries(count=300), np.random.default_rng(0).permutation(300)
    shuffled = zsbench.Dataset(
        features=entries["features"][rows],
        targets=entries["targets"][rows, ::-1],
        ids=np.array(entries["ids"])[rows],
        labels=entries["labels"][::-1],
        embeddings={"words": entries["embeddings"]["words"][::-1]},
    )
    one, other = (task_of("ifs:shots=3,annotated=0.4", data) for data in (DATA, shuffled))
    assert (shots(one), known(one)) == (shots(other), known(other))


def test_cells_of_huge_sparse_targets_are_never_dense(monkeypatch):
    count = width = 40_000
    rng = np.random.default_rng(0)
    cells = rng.integers(count, size=100_000), rng.integers(width, size=100_000)
    targets = zsbench.SparseTargets.of_cells(*cells, cells[0] % 2, (count, width), -1)
    entries = {"features": np.ones((count, 1)), "embeddings": {"words": np.ones((width, 1))}}
    verified = zsbench.Dataset(targets=targets, **entries)
    full = zsbench.Dataset(targets=targets.replaced({-1: 0}), **entries)
    monkeypatch.delattr(zsbench.SparseTargets, "dense")
    task = task_of("ifs:unseen=9,leaks=keep,annotated=0.5,shots=1,up_to=true", verified)
    assert len(task.sparse_train.values) == pytest.approx(32_000, rel=0.05)
    monkeypatch.setattr("zsbench.core.cells.MOST_LISTED", 10**8)
    with pytest.raises(zsbench.InputError, match="the limit is 100,000,000"):
        split("supervised:annotated=0.5", full)


@pytest.mark.parametrize(
    ("protocol", "selection"),
    [
        ("ifs:annotated=0.4,shots=2,train=labelled", "held-out-labels"),
        ("ifs:unseen=3,annotated=0.6,shots=2,train=clean", "held-out-labels"),
        ("supervised:annotated=0.4", "validation"),
    ],
)
def test_the_true_values_of_hidden_cells_change_no_score(protocol, selection):
    drawn, task = split(protocol), task_of(protocol)
    shown = np.zeros(DATA.targets.shape, bool)
    for row, label in known(task_of(protocol.replace(",train=labelled", ""))) | shots(task):
        shown[int(row), DATA.labels.index(label)] = True
    shown[drawn.test] = True
    flipped = np.where(shown, DATA.targets, 1 - DATA.targets)
    # A new positive of an unseen label would be another candidate for a shot.
    kept = shown | ("clean" in protocol)
    flipped[:, drawn.unseen] = (DATA.targets * kept)[:, drawn.unseen]
    assert np.mean(flipped != DATA.targets) > 0.1
    found = []
    for targets in (DATA.targets, flipped):
        results = zsbench.run(
            dataset=samples.dataset(count=300, targets=targets),
            method=Calibrated(Spy()),
            protocol=protocol,
            **QUICK | {"tune": True, "tune_budget": 2, "selection": selection},
        )
        run = results.stored_run(results.outcomes[0])
        found.append((run.scores.tolist(), run.info.candidates))
    assert len(found[0][1]) == 2
    assert found[0] == found[1]


@pytest.mark.parametrize("rule", ["all", "labelled", "clean"])
def test_labels_that_tuning_holds_out_get_shots_from_their_known_cells(rule):
    spec = f"ifs:unseen=3,shots=2,annotated=0.6,train={rule}"
    outer, visible = split(spec), known(task_of(spec))
    for inner, held in draw_tuning_splits("auto", outer, DATA, zsbench.Draw(0, 0)):
        task = make_task(DATA, "words", inner)
        assert task.shots.count(1, axis=0)[held].tolist() == [2] * 2
        assert shots(task) <= visible | shots(task_of(spec))
        assert not set(inner.train) & set(inner.test)


def test_wrappers_pass_shots_on_to_the_methods_that_use_them():
    wrapped = Calibrated(Centred(Fusion((Spy(), Deaf()))))
    rehearsal, deaf_rehearsal, final, deaf = spied("ifs:shots=2", wrapped)
    assert shots(final) == shots(task_of("ifs:shots=2"))
    assert rehearsal.shots.count(1, axis=0).tolist() == (2 * ~rehearsal.labels.seen).tolist()
    assert {true_value(cell) for cell in shots(rehearsal)} == {1}
    assert not (deaf.has_shots)
    assert not (deaf_rehearsal.has_shots)


def test_shots_follow_their_rows_and_labels():
    task = task_of("ifs:shots=3")
    turned = task.replace(train=task.train.take(slice(None, None, -1)))
    assert shots(turned.replace(labels=task.labels.take(np.arange(12)[::-1]))) == shots(task)
    half = task.replace(train=task.train.take(slice(100)))
    assert shots(half) == {cell for cell in shots(task) if cell[0] in half.train.ids} != shots(task)
    anew = task.replace(train=zsbench.Instances(task.train.pooled))
    assert np.array_equal(anew.shots.dense(), task.shots.dense())


@dataclass
class Own(zsbench.Protocol):
    """It hides a fifth of the cells, and reveals two whole rows."""

    form: str = "mask"

    def split(self, dataset, draw):
        labels, hidden = np.arange(12), draw.rng("hidden").random(DATA.targets.shape) < 0.2
        hidden[:2] = False
        forms = {"mask": hidden, "pair": np.nonzero(hidden), "scipy": csr_array(hidden)}
        revealed = [1, 1, 0, 0, 0], [10, 11, 11, 10, 10]
        rows = np.split(np.arange(300), [200, 250])
        left_out, seen = labels == 0, (labels > 0) & (labels < 10)
        return zsbench.Split(
            *rows, seen, "all", left_out, hidden=forms[self.form], revealed=revealed
        )


@pytest.mark.parametrize("form", ["mask", "pair", "scipy"])
def test_a_plugin_protocol_hides_and_reveals_cells(form):
    task = task_of(Own(form))
    hidden = zsbench.Draw(0, 0).rng("hidden").random(DATA.targets.shape) < 0.2
    hidden[:2] = False
    expected = np.where(hidden, -1, DATA.targets)[:, 1:10]
    assert np.array_equal(task.sparse_train.dense(), expected[:200])
    assert np.array_equal(task.sparse_val.dense(), expected[200:250])
    assert np.array_equal(task.shots.dense()[:2, 9:], DATA.targets[:2, 10:])
    assert np.sum(task.shots.dense() != -1) == 4


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            {"revealed": ([299], [11])},
            "only training rows can have revealed cells, unlike .?000299",
        ),
        ({"revealed": ([0], [3])}, "only unseen labels can have revealed cells, unlike .?label 3"),
        ({"hidden": ([0], [10])}, "label 10.? are both hidden and revealed"),
        ({"hidden": ([0], [12])}, "outside the dataset"),
        ({"hidden": np.ones((300, 12), int)}, "a boolean .instances, labels. mask"),
        ({"annotated": 0.5}, "draw.share"),
        ({"hidden": np.ones((300, 10), bool)}, "a seen label that is not hidden"),
    ],
)
def test_a_plugins_bad_cells_are_refused(cells, message):
    class Bad(Own):
        def split(self, dataset, draw):
            return replace(super().split(dataset, draw), **cells)

    with pytest.raises((zsbench.InputError, zsbench.PluginError), match=message):
        split(Bad())


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("ifs:annotated=0", "above 0 and at most 1"),
        ("supervised:annotated=10", "such as 0.1 for 10%"),
        ("lfs:annotated=nan", "annotated"),
        ("ifs:shots=-1", "shots"),
        ("ifs:shots=1.5", "shots"),
        ("supervised:shots=1", "shots"),
        ("lfs:shots=2", "none can be a shot. Under ifs:train=clean,shots=2"),
    ],
)
def test_bad_parameters_are_refused(spec, message):
    with pytest.raises(zsbench.InputError, match=message):
        split(spec)


def test_more_shots_than_a_label_has_names_it_and_the_most_that_will_do():
    plain = split("ifs")
    counts = DATA.targets[plain.train].sum(axis=0) * plain.unseen
    most = counts[plain.unseen].min()
    rarest = DATA.labels[counts.tolist().index(most)]
    with pytest.raises(zsbench.InputError, match=rf"{rarest} \({most}\).* allows is shots={most};"):
        split(f"ifs:shots={most + 1}")
    assert split(f"ifs:shots={most}").revealed.shape == (2, 3 * most)
    assert task_of("ifs:shots=999,up_to=true").shots.count(1, axis=0).tolist() == counts.tolist()


def save(protocol, out="splits"):
    return zsbench.save_splits(DATA, protocol=protocol, out=out, trials=1)[0]


@pytest.mark.parametrize("protocol", ["ifs:shots=2,annotated=0.3", "lfs:annotated=0.5", Own()])
def test_a_split_file_carries_the_cells(protocol):
    assert json.loads(save(protocol).read_text())["version"] == 2
    assert split("splits").fingerprint() == split(protocol).fingerprint()


def test_a_split_without_cells_is_written_as_before():
    content = json.loads(save("ifs").read_text())
    assert content["version"] == 1
    assert not content.keys() & {"revealed", "hidden", "annotated"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 1}, "`revealed` needs version 2"),
        ({"revealed": {"label 99": ["000001"]}}, "labels that the dataset lacks"),
        ({"hidden": {"label 1": ["x"]}}, "ids that the dataset lacks"),
        ({"annotated": {"share": 2, "key": "k"}}, "above 0 and below 1"),
    ],
)
def test_a_bad_split_file_is_refused(changes, message):
    path = save("ifs:shots=1")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(zsbench.InputError, match=message):
        split("splits")


def test_scores_made_elsewhere_belong_to_the_split_with_the_same_cells():
    specs = ["ifs", "ifs:shots=1", "ifs:shots=2", "ifs:annotated=0.5"]
    paths = [save(spec, f"splits/{number}") for number, spec in enumerate(specs)]
    assert [zsbench.split_of_task("splits", task_of(spec))[0] for spec in specs] == paths
    assert zsbench.split_of_task("splits", task_of("ifs:annotated=0.1")) is None
