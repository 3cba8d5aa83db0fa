"""All that a release offered still works. Things may be added, but not changed or taken away."""

import json
from importlib import import_module
from pathlib import Path

import pytest

import zsbench
from compatibility import interface
from zsbench.registry.releases import CURRENT


@pytest.fixture(params=sorted(interface.RECORDS.iterdir()), ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text()) | {"version": request.param.stem}


def accepts(now, before):
    """Whether every call that was valid under the earlier arguments means the same now."""
    if now is None or before is None:
        return now == before
    by_position, earlier = ([a for a in each if not a.startswith("*")] for each in (now, before))
    added = set(now) - set(before)
    return (
        by_position[: len(earlier)] == earlier
        and set(before) <= set(now)
        and all("=" in argument for argument in added)
    )


@pytest.mark.parametrize(
    ("now", "accepted"),
    [
        (["a", "b=1", "*, c=2"], True),
        (["a", "b=1", "d=0", "*, e=0", "*, c=2"], True),
        (["a", "b=2", "*, c=2"], False),
        (["a", "d=0", "b=1", "*, c=2"], False),
        (["a", "b=1", "*, c=2", "*, d"], False),
        (["a", "b=1"], False),
    ],
)
def test_only_added_optional_arguments_count_as_compatible(now, accepted):
    assert accepts(now, ["a", "b=1", "*, c=2"]) == accepted


def test_every_name_takes_its_arguments_and_every_plugin_its_parameters(released):
    paths = [path for path in released["names"] if "." not in path.partition(":")[2]]
    now = {key: value for path in paths for key, value in interface.describe(path).items()}
    assert set(paths) <= set(interface.public_paths())
    assert set(released["names"]) <= set(now)
    for path in paths:  # A default may change where stored files still get the old one.
        module, _, name = path.partition(":")
        earlier = getattr(getattr(import_module(module), name), "earlier_defaults", {})
        for key, value in earlier.get(released["version"], {}).items():
            now[path] = [
                f"{key}={value}" if own.startswith(f"{key}=") else own for own in now[path]
            ]
    changed = [name for name, before in released["names"].items() if not accepts(now[name], before)]
    assert changed == []


def test_this_version_has_its_record_its_defaults_and_its_changelog():
    version = zsbench.__version__
    assert (interface.RECORDS / f"{version}.json").exists()
    assert version == CURRENT
    assert f"## {version}\n" in (Path(__file__).parents[2] / "CHANGELOG.md").read_text("utf-8")


def test_every_entry_point_names_its_class(released):
    assert released["entry points"].items() <= interface.entry_points().items()


def test_every_flag_takes_what_it_took(released):
    now = interface.flags()
    for flag, before in released["flags"].items():
        for fact in ("nargs", "is_flag", "default"):
            assert now[flag][fact] == before[fact], flag
        assert now[flag]["multiple"] or not before["multiple"], flag
        assert not now[flag]["choices"] or set(now[flag]["choices"]) >= set(before["choices"]), flag
    commands = {flag.rpartition(" ")[0] for flag in released["flags"]}
    for flag, facts in now.items():
        if facts["required"] and flag.rpartition(" ")[0] in commands:
            assert released["flags"][flag]["required"], flag


def test_what_is_returned_has_its_attributes(released):
    now = interface.returned_attributes()
    for name, before in released["returned"].items():
        assert set(before) <= set(now[name]), name
    columns = released["returned"]["results.frame"]
    assert now["results.frame"][: len(columns)] == columns
