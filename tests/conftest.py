import copy
import os
import shutil
import sys
import textwrap
from functools import cache
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

import zsbench
from zsbench._utils.concurrency import shorten_spin
from zsbench.cli import main

shorten_spin()
# Tests edit modules within a second, and Python would then take the old compiled copy for good.
os.environ["PYTHONDONTWRITEBYTECODE"], sys.dont_write_bytecode = "1", True
if "PYTEST_XDIST_WORKER" in os.environ:
    # The test processes share the cores. Those that they start read this too.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

REAL_DATA = [Path(p).absolute() for p in os.environ.get("ZSBENCH_DATA", "").split(os.pathsep) if p]


def pytest_make_parametrize_id(val, argname):
    """Test processes must agree on ids, and a file's bytes can hold the time it was made."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def own_folder(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in an empty folder, and sees none of the user's datasets."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ZSBENCH_DATA", "")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user-data"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "user-state"))


@pytest.fixture(scope="session")
def real_data():
    def find(name):
        for folder in REAL_DATA:
            if (folder / name).exists():
                return folder / name
        pytest.skip(f"{name} is not in the folder that ZSBENCH_DATA names")

    return find


@pytest.fixture(scope="session")
def program():
    """CI installs these programs, so there a missing one is a failure."""

    def find(name):
        found = shutil.which(name)
        if not found and not os.environ.get("CI"):
            pytest.skip(f"{name} is not installed")
        return found

    return find


@pytest.fixture(scope="module")
def browser(program):
    """One for a module. Kept for longer, its event loop would be in the way of Dask's tests."""
    from playwright.sync_api import sync_playwright

    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(params=[1280, 375], ids=["desktop", "phone"])
def open_page(browser, request):
    """Open a file at each width. The test fails if the page raises an error or asks for more."""
    window = browser.new_context(
        viewport={"width": request.param, "height": 800},
        permissions=["clipboard-read", "clipboard-write"],
        offline=True,
    )
    faults = []

    def open_file(path, fragment=""):
        address, page = Path(path).absolute().as_uri(), window.new_page()
        own = ("data:", "blob:", address)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        page.goto(address + fragment)
        return page

    yield open_file
    window.close()
    assert faults == []


@pytest.fixture(scope="session")
def small_kitchen():
    return zsbench.load_dataset("kitchen:instances=240,labels=16,steps=6,dim=12")


@pytest.fixture
def smaller_datasets(own_folder, small_kitchen):
    """A file wins over a name, so the manual's commands run on these in place of the whole."""
    zsbench.save_dataset(small_kitchen, "kitchen")
    like_the_default = copy.copy(small_kitchen)
    like_the_default.embeddings = {"minilm": small_kitchen.embeddings["words"]}
    like_the_default.default_embedding, like_the_default.similarities = "minilm", {}
    zsbench.save_dataset(like_the_default, "audioset-mini")


@pytest.fixture
def cli():
    """Run a command in this process, and check its exit status."""

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def patches_reach_runs(monkeypatch):
    """Runs are forked from the test's own process, as those that cannot be pickled are."""

    def refuse(self, job):
        raise TypeError("not to be pickled")

    monkeypatch.setattr("zsbench.study.executors.requests.Requests.of", refuse)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make modules importable, and register entry points as an installed distribution would."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)

    def write(files, distribution="stranger", **groups):
        for name, source in files.items():
            (site / name).parent.mkdir(exist_ok=True)
            (site / name).write_text(textwrap.dedent(source))
            sys.modules.pop(name.removesuffix(".py").replace("/", "."), None)
        if groups:
            info = site / f"{distribution}-1.0.dist-info"
            info.mkdir(exist_ok=True)
            (info / "METADATA").write_text(f"Name: {distribution}\nVersion: 1.0\n")
            (info / "RECORD").write_text("".join(f"{name},,\n" for name in files))
            sections = (f"[zsbench.{kind}]\n" + "\n".join(lines) for kind, lines in groups.items())
            (info / "entry_points.txt").write_text("\n".join(sections))
        sys.path_importer_cache.pop(str(site), None)
        return site

    yield write
    for name, module in list(sys.modules.items()):
        if str(site) in (getattr(module, "__dict__", {}).get("__file__") or ""):
            del sys.modules[name]


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny model of some kind, which is made once."""
    import tiny_models  # It imports transformers, which most tests do without.

    @cache
    def model(kind):
        folder = tmp_path_factory.mktemp("models") / kind
        if kind == "sentences":
            return tiny_models.save_sentence_encoder(folder)
        return tiny_models.save_joint(folder, kind)

    return model
