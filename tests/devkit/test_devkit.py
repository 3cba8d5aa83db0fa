"""`plugin new`, `plugin test`, unpackaged methods and the example distribution."""

import json
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

import samples
import zsbench
from samples import Ridge
from zsbench.devkit.conformance import CHECKS, examine
from zsbench.testing import check_method

EXAMPLE = Path(__file__).parents[2] / "plugins" / "example"


class NeedsSequences(Ridge):
    def fit(self, task):
        next(task.train.batches(8))[1][:, 1]
        super().fit(task)


class NeedsVectors(Ridge):
    def fit(self, task):
        next(task.train.batches(8))[1].squeeze(1)
        super().fit(task)


class WrongShape(Ridge):
    def score(self, instances, labels):
        return super().score(instances, labels)[:, labels.seen]


class NotFinite(Ridge):
    def score(self, instances, labels):
        return np.where(labels.seen, super().score(instances, labels), np.nan)


class WritesInPlace(Ridge):
    def fit(self, task):
        x = task.train.pooled
        x -= x.mean(axis=0)


class WritesThroughTorch(Ridge):
    def fit(self, task):
        torch.from_numpy(task.train.pooled).mul_(2)
        super().fit(task)


class Unseeded(Ridge):
    def fit(self, task):
        super().fit(task)
        self.weights *= 1 + np.random.default_rng().random()


class KeepsItsLabels(Ridge):
    def fit(self, task):
        super().fit(task)
        self.labels = task.labels

    def score(self, instances, labels):
        return super().score(instances, self.labels if len(labels) == len(self.labels) else labels)


class SortsItsRows(Ridge):
    def score(self, instances, labels):
        return super().score(instances, labels)[np.argsort(instances.ids)]


class CentresOnTheTestSet(Ridge):
    def score(self, instances, labels):
        scores = super().score(instances, labels)
        return scores - scores.mean(axis=0)


class NeedsSimilarities(Ridge):
    def score(self, instances, labels):
        return super().score(instances, labels) + np.diag(labels.similarities["hierarchy"])


class DividesByCounts(Ridge):
    def fit(self, task):
        super().fit(task)
        self.weights /= int(task.train_targets.sum(axis=0).min())


class Backwards(Ridge):
    def score(self, instances, labels):
        return -super().score(instances, labels)


class MistakesItsViews(samples.Ridge):
    def fit(self, task):
        task.train.views["regions"]
        super().fit(task)


class Remembers(Ridge):
    """It keeps each label's classifier, and uses it whenever that label comes again."""

    learnt = {}  # noqa: RUF012

    def fit(self, task):
        super().fit(task)
        names = task.labels.take(task.labels.seen).names
        means = task.train_targets.T @ task.train.pooled
        Remembers.learnt |= dict(zip(names, means, strict=True))
        self.known = {n: mean for n, mean in Remembers.learnt.items() if n not in names}

    def score(self, instances, labels):
        scores = super().score(instances, labels)
        for column, name in enumerate(labels.names):
            if name in self.known and len(self.known[name]) == instances.dim:
                scores[:, column] = instances.pooled @ self.known[name]
        return scores


class ClaimsShots(Ridge):
    uses_shots = True


class UsesShots(ClaimsShots):
    def fit(self, task):
        super().fit(task)
        sums = task.shots.positives().T @ task.train.pooled
        self.sums = dict(zip(task.labels.names, sums, strict=True))

    def score(self, instances, labels):
        sums = np.array([self.sums.get(name, np.zeros(instances.dim)) for name in labels.names])
        return super().score(instances, labels) + instances.pooled @ sums.T


FAULTS = [
    (Remembers, {"no state outlives fit"}, "Remembers.learnt"),
    (NeedsSequences, {"vector data"}, "one step"),
    (NeedsVectors, {"sequence data"}, "(b, T, d)"),
    (WrongShape, {"vector data", "sequence data"}, "Return numbers of shape (200, 24)"),
    (NotFinite, {"vector data", "sequence data"}, "NaN or infinity"),
    (WritesInPlace, {"vector data", "sequence data", "inputs unchanged"}, "Copy it first"),
    (WritesThroughTorch, {"inputs unchanged"}, "torch.tensor(x)"),
    (Unseeded, {"same seed, same scores"}, "task.seed"),
    (KeepsItsLabels, {"label order"}, "never by their position"),
    (SortsItsRows, {"row order"}, "at its `rows`"),
    (CentresOnTheTestSet, {"no undeclared transduction"}, "transductive = True"),
    (NeedsSimilarities, {"new labels"}, "no similarities"),
    (DividesByCounts, {"a seen label with no positive"}, "label's count"),
    (ClaimsShots, {"shots"}, "whichever its shots are"),
    (MistakesItsViews, {"with and without a joint space"}, "may or may not have views"),
    (Backwards, {"better than chance"}, "higher means likelier"),
]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("method", "checks", "advice"), FAULTS, ids=[f[0].__name__ for f in FAULTS]
)
def test_a_faulty_method_fails_its_check_and_no_other(method, checks, advice):
    failed = [finding for finding in examine(method) if finding.status == "failed"]
    assert {finding.check for finding in failed} == checks
    assert advice in failed[-1].message
    with pytest.raises(AssertionError, match=failed[0].check):
        check_method(method)


@cache
def square(number):
    return number**2


class Caches(Ridge):
    def fit(self, task):
        square(len(task.train))
        super().fit(task)


class ChangesTheType(Ridge):
    def fit(self, task):
        torch.set_default_dtype(torch.float64)
        super().fit(task)


@pytest.mark.parametrize(
    ("method", "named"), [(Caches, "square"), (ChangesTheType, "default type")]
)
def test_state_that_changes_no_score_gets_a_warning(method, named):
    (finding,) = (finding for finding in examine(method) if finding.status != "passed")
    assert (finding.status, named in finding.message) == ("warned", True)
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.slow
def test_a_method_that_learns_from_its_shots_passes_their_check():
    assert {finding.check: finding.status for finding in examine(UsesShots)}["shots"] == "passed"


def test_every_check_has_a_method_that_fails_it():
    assert set(CHECKS) == set().union(*(checks for _, checks, _ in FAULTS))


def test_what_is_declared_is_no_fault():
    class Declared(CentresOnTheTestSet):
        transductive = True

        def fit(self, task):
            if task.train.steps == 1:
                raise zsbench.Unsupported("needs sequences")
            super().fit(task)

    others = {f.check: f.status for f in examine(Declared) if f.status != "passed"}
    assert others == {"vector data": "skipped", "no undeclared transduction": "skipped"}


def test_a_method_that_never_runs_does_not_pass():
    @dataclass
    class Never(Ridge):
        def fit(self, task):
            raise zsbench.Unsupported("never")

    with pytest.raises(AssertionError, match="nothing was checked"):
        check_method(Never)


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--torch"]], ids=["numpy", "torch"])
def test_a_new_plugin_conforms_and_runs_before_it_is_packaged(cli, options):
    cli("plugin", "new", "my-net", *options)
    spec = "my-net/src/zsbench_my_net/__init__.py:MyNet"
    assert "skipped" not in cli("plugin", "test", spec).stdout
    assert "±" in cli("run", "-d", samples.SMALL, "-m", spec, "-p", "ifs", "--trials", 2).stdout
    assert "zsbench check baseline.json" in Path("my-net/.github/workflows/ci.yml").read_text()


@pytest.mark.slow
def test_a_new_head_on_regions_conforms_and_is_open_vocabulary(cli):
    cli("plugin", "new", "my-head", "--regions")
    spec = "my-head/src/zsbench_my_head/__init__.py:MyHead"
    assert statuses(spec) == {}
    assert "-d photos.h5" in Path("my-head/README.md").read_text()
    row = zsbench.run(dataset=samples.joint_dataset(), method=spec, trials=1).rows[0]
    assert (row.open_vocabulary, row.mean > 0.8) == (True, True)


def test_a_new_function_is_installed_under_its_name(cli, install):
    cli("plugin", "new", "mine", "--function", "--out", "new")
    points = tomllib.loads(Path("new/pyproject.toml").read_text())["project"]["entry-points"]
    source = Path("new/src/zsbench_mine/__init__.py").read_text()
    install(
        {"zsbench_mine/__init__.py": source},
        methods=[f"mine = {points['zsbench.methods']['mine']}"],
    )
    check_method("mine")
    names = np.array(["cat", "dog", "bus", "tree", "milk", "shoe"])
    made = samples.entries(width=6, labels=names)
    dataset = zsbench.Dataset(
        **made, sources=[" ".join(names[own == 1]) for own in made["targets"]]
    )
    row = zsbench.run(dataset=dataset, method="mine:most_words=9", trials=1).rows[0]
    assert (row.name, row.mean) == ("mine:most_words=9", 1)


@pytest.mark.parametrize("name", ["jlre", "all", "baselines", "2fast", "../up", "a b", "mine"])
def test_plugin_new_refuses_a_bad_name_and_a_folder_in_use(cli, name):
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    cli("plugin", "new", name, status=2)
    assert sorted(map(str, Path().rglob("*"))) == ["mine", "mine/notes.txt"]


def test_plugin_test_exits_with_1_on_a_fault(cli):
    printed = cli("plugin", "test", f"{__file__}:Backwards", status=1).stdout
    assert "failed   better than chance" in printed


def test_a_file_takes_parameters_imports_its_neighbours_and_is_keyed_by_source(cli, install):
    source = "from samples import Ridge\nimport beside\nclass Mine(Ridge): pass\n"
    folder = install({"code/random.py": source, "code/beside.py": ""}) / "code"
    command = ["run", "-d", samples.SMALL, "-p", "ifs", "--trials", 1, "-m"]
    spec = f"{folder}/random.py:Mine:alpha=2"
    assert "1 to run" in cli(*command, spec).stderr
    assert "0 to run" in cli(*command, spec).stderr
    (folder / "random.py").write_text(source + "# edited")
    assert "1 to run" in cli(*command, spec).stderr
    for bad, message in [
        (":Mien", "Did you mean 'Mine'"),
        ("", "name the class"),
        (":Mine:a=1", "'a'"),
    ]:
        assert message in cli(*command, f"{folder}/random.py{bad}", status=2).stderr
    assert "no file" in cli(*command, "absent.py:Mine", status=2).stderr


def test_an_entry_point_listed_twice_counts_once(cli, install):
    install({}, "twin", methods=["prior = zsbench_baselines.floors:Prior"])
    assert cli("list", "methods").stdout.count("\n  prior ") == 1
    cli("run", "-d", samples.SMALL, "-m", "prior", "--trials", 1)


def test_the_example_shows_all_five_kinds(cli, install):
    groups = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    install(
        {"zsbench_example/__init__.py": (EXAMPLE / "zsbench_example/__init__.py").read_text()},
        **{
            g.split(".")[1]: [" = ".join(e) for e in points.items()] for g, points in groups.items()
        },
    )
    readme = (EXAMPLE / "README.md").read_text().splitlines()
    command = next(line for line in readme if line.startswith("zsbench run")).split()[1:]
    ridge, chance = json.loads(cli(*command, "-m", "rgs:repeats=3", "--format", "json").stdout)
    assert ridge["mean"] < chance["mean"] - 0.2
    assert len(groups) == 5
    check_method("ridge")


def test_a_method_that_needs_a_joint_space_is_checked_in_one_and_told_to_say_so():
    class Undeclared(zsbench.Method):
        def fit(self, task):
            zsbench.require_joint_space(task.train, task.labels)

        def score(self, instances, labels):
            return (instances.pooled + instances.views["regions"].pooled) @ labels.embeddings.T

    class Declared(Undeclared):
        open_vocabulary = True

    def unpassed(method):
        return {f.check: f.status for f in examine(method) if f.status != "passed"}

    assert unpassed(Declared) == {}
    assert unpassed(Undeclared) == {"with and without a joint space": "warned"}


def statuses(method):
    return {f.check: f.status for f in examine(method) if f.status != "passed"}


def test_a_method_that_reads_regions_without_saying_so_is_given_them():
    class OnRegions(Ridge):
        def fit(self, task):
            super().fit(task.replace(train=task.train.regions))

        def score(self, instances, labels):
            return super().score(instances.regions, labels)

    # It fails only for crashing, and not being skipped, where a dataset has none.
    assert statuses(OnRegions) == {"with and without a joint space": "failed"}


def of_texts(inputs, names):
    return [[text.count(name) + len(text.split()[2]) for name in names] for text in inputs]


def of_pictures(inputs, names):
    from PIL import Image

    return [[np.mean(Image.open(path)) * len(name) for name in names] for path in inputs]


@pytest.mark.parametrize("function", [of_texts, of_pictures])
def test_a_function_is_checked_on_the_kind_of_sources_that_it_can_read(function):
    others = ["with and without a joint space", "better than chance", "no state outlives fit"]
    assert statuses(function) == dict.fromkeys(others, "skipped")


def test_a_function_that_looks_across_its_batch_fails():
    def centred(inputs, names):
        scores = np.array(of_pictures(inputs, names))
        return scores - scores.mean(axis=0)

    assert statuses(centred)["no undeclared transduction"] == "failed"
