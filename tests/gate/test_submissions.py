"""Joining a board that comes with zsbench: the newcomer's two commands, and what CI then does."""

import json
import runpy
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import samples
import zsbench
from zsbench.gate.origins import Origin
from zsbench.study import config

ROOT = Path(__file__).parents[2]
CI = runpy.run_path(str(ROOT / ".ci/submissions.py"))
STUDY = """
datasets = ["calls", "photos"]
protocols = ["ifs"]
scenarios = ["known"]
metrics = ["l-map"]
trials = 2
"""
COMMIT = "0123456789" * 4


def git(folder, *arguments):
    person = ["-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
    command = ["git", "-C", folder, *person, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder):
    git(folder, "init", "--initial-branch", "main")
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "--message", "Work")
    return git(folder, "rev-parse", "HEAD")


def use(folder, patch):
    """A small board and its study stand in for the real ones."""
    patch.setenv("ZSBENCH_DATA", str(folder))
    patch.setattr("zsbench.gate.submissions.BOARDS", folder / "boards")
    patch.setattr(config, "built_in_studies", lambda: {"open-suite": folder / "study.toml"})


@pytest.fixture(scope="module")
def small_board(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    (folder / "study.toml").write_text(STUDY)
    texts = [f"text {number}" for number in range(120)]
    calls = samples.dataset(seed=1, name="calls", data_kind="sound", sources=texts)
    photos = samples.joint_dataset(name="photos", data_kind="pictures")
    for dataset in (calls, photos):
        zsbench.save_dataset(dataset, folder / f"{dataset.name}.h5")
    with pytest.MonkeyPatch.context() as patch:
        use(folder, patch)
        file = folder / "boards/open-suite/built-in/all.json"
        zsbench.run("open-suite", method=["dsp", "prior"], save_baseline=file, out=folder / "runs")
    return folder


@pytest.fixture
def board(small_board, own_folder, monkeypatch):
    use(small_board, monkeypatch)
    return small_board / "boards/open-suite"


def edited(board, **changes):
    file = json.loads((board / "built-in/all.json").read_text())
    for key, change in changes.items():
        file[key] = change(file[key]) if callable(change) else change
    Path("mine.json").write_text(json.dumps(file))
    return "mine.json"


def places(*files):
    table = zsbench.leaderboard(["open-suite", *files]).tables()[-1]
    return [[cell.text for cell in line] for block in table.blocks for line in block], table.notes


def test_a_method_for_one_kind_of_data_is_ranked_there(cli, board):
    cli("run", "open-suite", "-d", "photos", "-m", "rgs:repeats=1", "--save-baseline", "mine.json")
    lines, notes = places("mine.json")
    assert [line[1] for line in lines] == ["pictures", "photos"]
    assert "add mine.json to zsbench/boards/open-suite/" in notes[-1]
    frame = zsbench.leaderboard(["open-suite", "mine.json"]).frame
    mine = frame[frame.name == "rgs:repeats=1"]
    assert (mine.mean_rank.isna().all(), mine.mean_rank_in_kind.notna().all()) == (True, True)
    ahead = frame[frame.data_kind == "pictures"].mean_rank_in_kind < mine.mean_rank_in_kind.item()
    assert {line[2].lstrip("=") for line in lines} == {f"{1 + ahead.sum()} of 3"}
    assert "Your places" in cli("leaderboard", "open-suite", "mine.json", "--html", "x.html").stdout


def test_methods_that_skip_a_dataset_join_and_one_that_reads_sources_is_apart(cli, board):
    function = "def even(inputs, names): return [[0] * len(names)] * len(inputs)"
    Path("own.py").write_text(f"{function}\neven.source_kind = 'text'")
    cli("run", "open-suite", "-m", "cosine", "-m", "own.py:even", "--save-baseline", "mine.json")
    _, notes = places("mine.json")
    assert notes[:2] == [
        "own.py:even (from the sources) is ranked among the open-vocabulary methods on other "
        "features.",
        "cosine is ranked among the open-vocabulary methods.",
    ]
    assert "others cannot install own.py:even" in notes[-1]


def test_a_rows_command_names_its_file_wherever_the_board_is(cli, board):
    command = zsbench.leaderboard("open-suite").entries[0].command
    assert command.startswith("zsbench check open-suite/built-in/all.json --only")
    assert "Passed: 1 same" in cli(*shlex.split(command)[1:]).stdout


def test_a_task_that_the_board_lacks_is_refused(cli, board):
    cli("run", "open-suite", "-d", samples.SMALL, "-m", "prior", "--save-baseline", "mine.json")
    assert "which has no task" in cli("leaderboard", "open-suite", "mine.json", status=2).stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"study": lambda own: own | {"tune": True}}, "study's tune must be"),
        (
            {"study": lambda own: own | {"scenarios": [{"spec": "gzsl", "name": "known"}]}},
            "scenarios must",
        ),
        ({"study": lambda own: own | {"datasets": ["../mine.h5"]}}, "and not ../mine.h5"),
        ({"study": lambda own: own | {"methods": "precomputed:file=a"}}, "made elsewhere"),
        ({"device": "cuda"}, "no GPU"),
        ({"plugins": []}, "names no `plugins`"),
        ({"plugins": [{"distribution": "-e.", "version": "1"}]}, "cannot be '-e.'"),
    ],
)
def test_ci_refuses_a_file_that_is_not_on_the_boards_terms(board, changes, message):
    assert message in places(edited(board, **changes))[1][-1]
    with pytest.raises(zsbench.InputError, match=message):
        CI["verify"](Path("mine.json"), whole=True)


@pytest.mark.parametrize("field", ["distribution", "version", "git", "commit", "subdirectory"])
def test_no_text_of_a_file_becomes_an_option_or_a_command(field):
    good = {"distribution": "mine", "version": "1.0", "git": "https://example.org/a/b.git"}
    good |= {"commit": COMMIT, "subdirectory": "code/mine"}
    assert Origin(**good).requirement() == (
        f"git+https://example.org/a/b.git@{COMMIT}#subdirectory=code/mine"
    )
    assert Origin(distribution="mine", version="1.0").requirement() == "mine==1.0"
    tails = ["\n", " --index-url x", ";id", "$(id)", "`id`", "${HOME}", "#egg=x", "@main", "[x]"]
    heads = ["-", "--", "../", "ext::"]
    for text in [*(good[field] + tail for tail in tails), *(head + good[field] for head in heads)]:
        with pytest.raises(zsbench.InputError, match=f"`{field}` cannot be"):
            Origin(**good | {field: text}).requirement()


def test_a_plugins_origin_says_what_is_missing_until_it_is_pushed(install, tmp_path):
    record = install({}, methods=["ridge = samples:Ridge"]) / "stranger-1.0.dist-info"
    assert Origin.of("stranger").requirement() == "stranger==1.0"
    code = tmp_path / "repository/code"
    code.mkdir(parents=True)
    (code / "mine.py").touch()
    (record / "direct_url.json").write_text(json.dumps({"url": code.as_uri(), "dir_info": {}}))
    assert "in no git repository" in Origin.of("stranger").missing
    head = commit(code.parent)
    git(code, "remote", "add", "origin", "https://name:secret@example.org/a/b")
    assert "not pushed" in Origin.of("stranger").missing
    git(code, "update-ref", "refs/remotes/origin/main", head)
    (code / "mine.json").touch()
    wanted = f"git+https://example.org/a/b@{head}#subdirectory=code"
    assert Origin.of("stranger").requirement() == wanted
    for address in ("git@example.org:a/b", "ssh://git@example.org:22/a/b"):
        git(code, "remote", "set-url", "origin", address)
        assert Origin.of("stranger").requirement() == wanted
    (code / "more.py").touch()
    assert "not committed" in Origin.of("stranger").missing


def shifted(*points):
    def shift(rows):
        pairs = zip(rows[0]["values"], points, strict=True)
        return [rows[0] | {"values": [value + own / 100 for value, own in pairs]}, *rows[1:]]

    return shift


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({"rows": shifted(1, 1), "tolerance": 2}, "FELL"),
        ({"rows": shifted(5, -5)}, "a single trial's score is not the file's"),
        ({"settings": lambda all: [own | {"marks": ["floor"]} for own in all]}, "its marks are []"),
    ],
)
def test_a_strict_check_trusts_no_tolerance_trial_or_mark(cli, board, changes, verdict):
    part = ["check", edited(board, **changes), "--only", "calls", "--only", "dsp"]
    cli(*part)
    assert verdict in cli(*part, "--strict", status=1).stdout


def test_ci_finds_the_files_that_have_changed(tmp_path):
    def changed(folder, base=None):
        return [file.name for file in CI["changed_files"](folder / "board", base)]

    main = tmp_path / "main"
    (main / "board").mkdir(parents=True)
    for name in ("old", "edited", "gone"):
        (main / f"board/{name}.json").write_text("1")
    assert len(changed(main)) == 3
    first = commit(main)
    commit(main)
    assert changed(main) == []
    git(main, "switch", "--create", "mine")
    (main / "board/edited.json").write_text("2")
    (main / "board/gone.json").rename(main / "board/$(new) one.json")
    assert changed(main) == ["$(new) one.json", "edited.json"]
    commit(main)
    commit(main)
    assert changed(main) == changed(main, first) == ["$(new) one.json", "edited.json"]
    assert changed(main, "HEAD") == []
    git(tmp_path, "clone", "--depth", "1", main.as_uri(), "shallow")
    assert len(changed(tmp_path / "shallow")) == 3
    with pytest.raises(zsbench.InputError, match="has no commit"):
        changed(tmp_path / "shallow", first)


@pytest.mark.slow
def test_ci_trains_one_setting_of_our_own_file(board, capfd):
    CI["verify"](board / "built-in/all.json", whole=False)
    assert "Passed: 1 same" in capfd.readouterr().out


@pytest.mark.install
def test_ci_installs_a_plugin_from_git_and_fails_inflated_scores(cli, board, tmp_path, capfd):
    cli("plugin", "new", "mine")
    head = commit(tmp_path / "mine")
    python = CI["own_environment"](tmp_path / "newcomer")
    address = (tmp_path / "mine").as_uri()
    subprocess.run([python, "-m", "pip", "install", f"git+{address}"], check=True)
    shutil.copy(board.parents[1] / "study.toml", "study.toml")
    joining = ["run", "study.toml", "-m", "centred:method=mine", "--save-baseline", "mine.json"]
    subprocess.run([python, "-m", "zsbench", *joining], check=True)
    file = json.loads(Path("mine.json").read_text())
    source = {"distribution": "zsbench-mine", "version": "0.1.0", "git": address, "commit": head}
    assert file["plugins"][1:] == [source]
    assert "on this machine alone" in places("mine.json")[1][-1]

    (tmp_path / "mine/pyproject.toml").write_text("A later commit must not count.")
    commit(tmp_path / "mine")
    CI["verify"](Path("mine.json"), whole=False)
    assert "Passed: 2 same" in capfd.readouterr().out
    inflated = {"rows": shifted(1, 1)(file["rows"]), "tolerance": 2}
    Path("mine.json").write_text(json.dumps(file | inflated))
    with pytest.raises(zsbench.InputError, match=r"Hand in 'build/retrained/mine\.json'"):
        CI["verify"](Path("mine.json"), whole=False)
    assert "FAILED: 1 fell, 1 same" in capfd.readouterr().out
    retrained = json.loads(Path("build/retrained/mine.json").read_text())
    assert (retrained["rows"], retrained["plugins"]) == (file["rows"], file["plugins"])
