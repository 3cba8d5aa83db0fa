"""`zsbench leaderboard`: which files may join, how they rank, and each row's command."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import samples
import zsbench
from zsbench.reports.ranks import MeanRank, Places
from zsbench.store.outcomes import Benchmark

ROOT = Path(__file__).parents[2]
ODD = "<img src=x onerror='window.hit=1'> $(id) & {{ 1 }}"
SHARED = {"protocol": "ifs", "scenario": ["known", "unseen"], "metric": ["l-map", "i-map"]}


def save(path, **choices):
    usual = SHARED | {"dataset": "plain.h5", "trials": 4, "quiet": True}
    assert not zsbench.run(save_baseline=path, **usual | choices).failures


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("board")
    zsbench.save_dataset(samples.dataset(count=300, name="plain"), folder / "plain.h5")
    zsbench.save_dataset(samples.joint_dataset(name="joint"), folder / "joint.h5")
    methods = [{"spec": "eszsl", "name": ODD}, "prior"]
    for name, kind, own in [("plain", "sound", "dmp"), ("joint", "pictures", "cosine")]:
        choices = {"dataset": folder / f"{name}.h5", "data_kind": kind, "out": folder / "runs"}
        save(folder / f"{name}.json", method=[*methods, own], **choices)
    return folder


@pytest.fixture
def board(saved):
    for file in [*saved.glob("*.h5"), *saved.glob("*.json")]:
        shutil.copy(file, file.name)
    return ["plain.json", "joint.json"]


def ranked(scores, metric="l-map", one_split=False):
    """The board of a file with these trials, by dataset, protocol and method."""
    rows, fingerprints = [], {}
    for (dataset, protocol, method), values in scores.items():
        place = {"dataset": dataset, "embedding": "words", "protocol": protocol}
        splits = [str(0 if one_split else trial) for trial in range(len(values))]
        fingerprints[dataset, protocol] = place | {"data": "0", "splits": splits}
        row = {"method": method, "scenario": "unseen", "metric": metric, "values": list(values)}
        rows.append(place | row)
    file = {"format": "zsbench-baseline", "version": 2, "study": {}, "rows": rows}
    Path("made.json").write_text(json.dumps(file | {"fingerprints": list(fingerprints.values())}))
    return zsbench.leaderboard("made.json")


def ranks(metric="l-map", **scores):
    frame = ranked({("a", "ifs", name): own for name, own in scores.items()}, metric).frame
    return frame.set_index("name")["rank"][list(scores)].tolist()


def test_methods_that_the_trials_cannot_tell_apart_tie():
    level = np.array([0.2, 0.5, 0.3, 0.6])
    best, noisy = np.add(level, [[0.1, 0.11, 0.1, 0.12], [0.03, -0.03, 0.02, -0.01]])
    assert ranks(best=best, level=level, noisy=noisy) == [1, 2.5, 2.5]


def test_a_method_that_is_clearly_behind_does_not_close_the_leaders_group():
    leader = np.array([0.5, 0.6, 0.55, 0.58])
    behind, erratic = leader - [[0.01, 0.011, 0.01, 0.012], [0.1, -0.05, 0.08, -0.04]]
    found = ranks(leader=leader, behind=behind, erratic=erratic, low=leader - 0.3)
    assert found == [1.5, 3, 1.5, 4]


def test_exactly_those_that_cannot_be_told_from_the_leader_share_its_rank():
    rng = np.random.default_rng(0)
    for _ in range(10):
        scores = (
            0.5 + rng.random((8, 1)) / 20 + rng.normal(size=(8, 4)) * rng.random((8, 1)) ** 3 / 9
        )
        found = np.array(ranks(**{str(n): own for n, own in enumerate(scores.tolist())}))
        best = scores.mean(axis=1).argmax()
        behind = stats.ttest_rel(scores, scores[[best] * 8], axis=1).pvalue < 0.05
        assert list(found > found[best]) == list(behind)


def test_with_one_trial_or_copies_of_one_nobody_is_behind():
    assert ranks(a=[0.5], b=[0.5], c=[0.1]) == [2, 2, 2]
    copies = {("a", "ifs", "one"): [0.5] * 3, ("a", "ifs", "two"): [0.1] * 3}
    assert list(ranked(copies).frame["rank"]) == [1, 2]
    assert list(ranked(copies, one_split=True).frame["rank"]) == [1.5, 1.5]


def test_the_lowest_score_leads_where_lower_is_better(install):
    source = (ROOT / "plugins/example/zsbench_example/__init__.py").read_text()
    install({"zsbench_example/__init__.py": source}, metrics=["error = zsbench_example:OneError"])
    scores = {"a": [0.5, 0.6], "b": [0.5, 0.6], "c": [0.1, 0.201]}
    assert (ranks("l-map", **scores), ranks("error", **scores)) == ([1.5, 1.5, 3], [2.5, 2.5, 1])


def test_each_dataset_counts_once_and_a_method_that_misses_one_moves_no_rank():
    wins = {("a", "ifs"): "one", ("a", "lfs"): "one", ("b", "ifs"): "two"}
    scores = {("a", "ifs", "partial"): [0.9] * 2}
    for place, winner in wins.items():
        scores |= {(*place, name): [0.5 + 0.1 * (name == winner)] * 2 for name in ("one", "two")}
    board = ranked(scores)
    found = {row["name"]: row["mean_rank"] for row in board.records()}
    assert found == {"one": 1.5, "two": 1.5, "partial": None}
    assert "no score in some of them: partial." in " ".join(board.table().split())


def test_a_mean_ranks_interval_is_that_of_breaking_its_ties_at_random():
    rng = np.random.default_rng(0)
    tied = [Places(first, first + more) for first, more in rng.integers(1, 9, (10, 2)).tolist()]
    benchmarks = [Benchmark(dataset=str(n), embedding="", protocol="") for n in range(10)]
    drawn = np.mean([rng.integers(first, last + 1, 20_000) for first, last in tied], axis=0)
    found = MeanRank.of(dict(zip(benchmarks, tied, strict=True)))
    assert found == pytest.approx([drawn.mean(), *np.quantile(drawn, [0.025, 0.975])], abs=0.1)
    assert MeanRank.of({benchmarks[0]: Places(3, 9)}) == (6, 3, 9)


def test_mean_ranks_tie_with_the_best_if_their_intervals_overlap():
    high, noisy, low = [0.5, 0.6, 0.7], [0.6, 0.5, 0.6], [0.1, 0.2, 0.3]
    scores = {("a", "ifs", "one"): high, ("a", "ifs", "two"): low, ("a", "ifs", "last"): [0] * 3}
    for dataset in "bcde":
        rivals = {"one": high, "two": noisy, "last": low}
        scores |= {(dataset, "ifs", name): values for name, values in rivals.items()}
    ((one, two, last),) = ranked(scores).tables()[0].blocks
    assert [line[1].text[:3] for line in (one, two, last)] == ["1.4", "1.7", "2.9"]
    assert [line[1].bold for line in (one, two, last)] == [True, True, False]


@pytest.mark.slow
def test_the_example_plugin_joins_and_its_command_checks_its_row(cli, install, board):
    source = (ROOT / "plugins/example/zsbench_example/__init__.py").read_text()
    install({"zsbench_example/__init__.py": source}, methods=["ridge = zsbench_example:Ridge"])
    save("my file.json", method=["ridge", "prior"])
    entries = zsbench.leaderboard([*board, "my file.json"]).entries
    names = [entry.name for entry in entries if entry.benchmark.dataset == "plain"]
    assert names == [ODD, "prior", "dmp", "ridge"]
    assert entries[-1].needs[:3] == (
        "The file my file.json.",
        "The dataset plain, which does not come with zsbench.",
        "A plugin: pip install stranger==1.0",
    )
    checked = cli(*shlex.split(entries[-1].command)[1:], "--format", "json")
    assert {(r["method"], r["finding"]) for r in json.loads(checked.stdout)} == {("ridge", "same")}


@pytest.mark.slow
def test_a_rows_command_trains_no_other_variant_view_or_embedding(cli, board):
    study = {"method": ["eszsl", "eszsl:label_penalty=9"], "view": ["features", "regions"]}
    study |= {"embedding": ["words", "words:centre=true"], "dataset": "joint.h5", "trials": 1}
    save("many.json", **study)
    entries = zsbench.leaderboard("many.json").entries
    assert len({entry.command for entry in entries}) == 8
    for entry in entries[::7]:
        checked = json.loads(cli(*shlex.split(entry.command)[1:], "--format", "json").stdout)
        assert [row["finding"] for row in checked] == ["same"] * len(entry.values)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"seed": 1}, "the splits of plain under ifs differ from those in plain.json"),
        ({"trials": 2}, "the splits of plain"),
        ({"protocol": "ifs:unseen=4"}, "by ifs:unseen=4, and the board by ifs"),
        ({"method": {"spec": "rgs:repeats=1", "name": "prior"}}, "under the name prior"),
    ],
    ids=str,
)
def test_a_file_that_measured_something_else_is_refused(cli, board, choices, message):
    save("new.json", **{"method": "rgs:repeats=1"} | choices)
    refused = cli("leaderboard", *board, "new.json", "--html", "page.html", status=2).stderr
    assert "new.json cannot join the board" in refused
    assert message in refused
    assert not Path("page.html").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file["rows"][0]["values"].pop(), "do not match the splits"),
        (lambda file: file["fingerprints"].clear(), "do not match the splits"),
        (lambda file: file["rows"][0].update(values=[0] * 4), "other scores under the name"),
        (lambda file: file["rows"].clear(), "holds no scores"),
    ],
)
def test_an_edited_file_is_refused(cli, board, change, message):
    file = json.loads(Path("plain.json").read_text())
    change(file)
    Path("new.json").write_text(json.dumps(file))
    assert message in cli("leaderboard", *board, "new.json", "--html", "x.html", status=2).stderr


def test_the_page_never_replaces_a_baseline(cli, board):
    assert "overwrite" in cli("leaderboard", *board, "--html", board[0], status=2).stderr


def test_centred_label_vectors_make_a_row_of_their_own(board):
    save("new.json", method="dmp", embedding="words:centre=true")
    names = [e.name for e in zsbench.leaderboard(["plain.json", "new.json"]).entries]
    assert names[2:] == ["dmp", "dmp (words:centre=true label vectors)"]


def test_a_baseline_without_facts_gets_them_from_the_installed_methods(cli, board):
    before = zsbench.leaderboard("joint.json").entries
    file = json.loads(Path("joint.json").read_text())
    del file["settings"]
    Path("joint.json").write_text(json.dumps(file))
    after = zsbench.leaderboard("joint.json").entries
    assert [e.name for e in after] == [e.name for e in before]
    assert [sorted(e.marks) for e in after] == [[], ["floor"], ["open_vocabulary"]]
    cli("leaderboard", "joint.json", "--html", "page.html")
    assert '"seconds":null' in Path("page.html").read_text(encoding="utf-8")


def test_making_the_page_runs_no_code_that_a_baseline_names(cli, board):
    Path("mine.py").write_text("open('ran', 'w')")
    file = json.loads(Path("plain.json").read_text().replace('"i-map"', '"mine.py:Metric"'))
    del file["settings"]
    Path("new.json").write_text(json.dumps(file).replace('"dmp"', '"mine.py:Method"'))
    warned = cli("leaderboard", "new.json", "--html", "page.html").stderr
    assert "mine.py:Metric is not installed" in warned
    assert not Path("ran").exists()
