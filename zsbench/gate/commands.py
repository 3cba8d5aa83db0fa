"""The command that trains one row of a board again, and what it needs."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from zsbench._utils.errors import InputError
from zsbench._utils.lists import as_list
from zsbench.core.instances import FEATURES
from zsbench.data.suite import cards
from zsbench.gate.baseline import Baseline, SettingFacts, matches_spec
from zsbench.gate.submissions import short_name
from zsbench.store.outcomes import Setting


def argument(path: Path) -> str:
    """A baseline's name, as a command takes it."""
    name = short_name(path)
    return f"./{name}" if name.startswith("-") else name


def check_command(path: Path, baseline: Baseline, setting: Setting) -> str:
    words = ["zsbench", "check", argument(path)]
    for kind in Setting.model_fields:
        if len(as_list(baseline.study.get(f"{kind}s", []))) > 1:
            words += ["--only", f"{kind}={getattr(setting, kind) or FEATURES}"]
    return shlex.join(words)


def needs(path: Path, baseline: Baseline, facts: SettingFacts, trials: int) -> Iterator[str]:
    """In sentences. They rest on the file alone, since its methods may not be installed."""
    dataset = facts.dataset
    is_packaged = dataset in as_list(baseline.study.get("datasets", [])) and (
        dataset in cards() or matches_spec("kitchen", dataset)
    )
    if short_name(path) == str(path):
        yield f"The file {path}."
    if is_packaged:
        yield f"The dataset {dataset}, which comes with zsbench."
    else:
        yield f"The dataset {dataset}, which does not come with zsbench."
    if "reads_sources" in facts.marks:
        fetch = f": zsbench data get {dataset} --sources" if dataset in cards() else "."
        yield f"Its pictures or texts, and any model that the method loads{fetch}"
    elif "open_vocabulary" in facts.marks:
        identity = baseline.identity_of(dataset)
        yield (
            "If the method embeds prompts, as sparc and dualcoop do, zsbench's extra [extract] "
            f"and a download of {(identity and identity.backbone) or 'the joint model'}."
        )
    for origin in baseline.plugins:
        if not origin.is_harness:
            try:
                yield f"A plugin: pip install {shlex.quote(origin.requirement())}"
            except InputError:
                yield f"The plugin {origin.distribution}, which only its author can install."
    if ".py:" in facts.method:
        yield "The Python file that the method's spec names."
    if baseline.device == "cuda":
        yield "A GPU."
    if facts.fit_seconds:
        seconds = trials * facts.fit_seconds
        time = f"{seconds / 60:.0f} minutes" if seconds > 120 else f"{max(seconds, 1):.0f} s"
        yield f"About {time} of fitting, at the speed of the machine that made the file."
    if not baseline.plugins:
        yield "The release of zsbench that made the file, as a later one may score differently."
