"""Trains the open board's new and changed files again, and fails if one of them does not hold.

A file is a stranger's text. No part of it reaches a shell, and pip gets only requirements whose
form has been checked. Its plugin is a stranger's code, and does run.
"""

import argparse
import shutil
import site
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from zsbench import InputError

BOARD = "open-suite"
FOLDER = Path(__file__).resolve().parents[1] / "zsbench" / "boards" / BOARD
RETRAINED = Path("build", "retrained")

# A longer fit is a network's or loads a model, and a network's scores drift between processors.
MOST_SAMPLED_SECONDS = 1
CHECK_FAILED = 1  # The exit status for scores that differ, and for a plugin that fails.
PIP_INSTALL = ("pip", "install", "--quiet", "--no-input")
VERSION_OF = "import sys, importlib.metadata as m; print(m.version(sys.argv[1]), end='')"


def git(folder: Path, *arguments: str) -> bytes | None:
    done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True)
    return None if done.returncode else done.stdout


def commit_of(folder: Path, name: str) -> str | None:
    found = git(folder, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    return found.decode().strip() if found else None


def usual_base(folder: Path) -> str | None:
    """Where this branch left the main one. On the main one itself, the commit before."""
    for main in ("origin/main", "main", "origin/HEAD"):
        if commit_of(folder, main):
            fork = (git(folder, "merge-base", "HEAD", main) or b"").decode().strip()
            return commit_of(folder, "HEAD^") if fork == commit_of(folder, "HEAD") else fork or None
    return None


def changed_files(folder: Path, base: str | None) -> list[Path]:
    """Whether committed or not. With no base, as in a shallow clone, all files count as new."""
    if base and not commit_of(folder, base):
        raise InputError(f"this clone has no commit {base}")
    commit = commit_of(folder, base) if base else usual_base(folder)

    def is_as_it_was(file: Path) -> bool:
        path = file.relative_to(folder).as_posix()
        return bool(commit) and git(folder, "show", f"{commit}:./{path}") == file.read_bytes()

    return [file for file in sorted(folder.rglob("*.json")) if not is_as_it_was(file)]


def own_environment(folder: Path) -> Path:
    """The Python of a new environment, which borrows zsbench, torch and pip from this one."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    lines = (f"import site; site.addsitedir({own!r})\n" for own in site.getsitepackages())
    (packages / "borrowed.pth").write_text("".join(lines))
    return folder / "bin" / "python"


def verify(file: Path, whole: bool) -> None:
    from zsbench.gate.baseline import read_baseline  # Slow to import, and seldom needed.
    from zsbench.gate.board import read_board
    from zsbench.gate.submissions import is_built_in, obstacles

    baseline, only = read_baseline(file), []
    read_board([Path(BOARD), file], BOARD)
    if found := list(obstacles(baseline, BOARD)):
        raise InputError("; ".join(found))
    settings = baseline.settings
    if is_built_in(file) and not whole:
        quickest = min(settings, key=lambda own: ("floor" in own.marks, own.fit_seconds or 0))
        if (quickest.fit_seconds or 0) > MOST_SAMPLED_SECONDS:
            print("It joins the board. Its rows are slow, so only --whole trains them.")
            return
        kinds, settings = ("dataset", "protocol", "method"), [quickest]
        only = [f"--only={kind}={getattr(quickest, kind)}" for kind in kinds]
    with tempfile.TemporaryDirectory() as folder:
        python = own_environment(Path(folder, "env"))

        def call(*arguments: str, stdout: int | None = None) -> None:
            subprocess.run([python, "-m", *arguments], cwd=folder, check=True, stdout=stdout)

        for plugin in baseline.plugins:
            if plugin.is_harness:  # The board's own takes the place of the one that made the file.
                continue
            # A borrowed copy of the same version must not stand in for the named commit.
            call(*PIP_INSTALL, "--force-reinstall", "--no-deps", "--", plugin.requirement())
            asking = [str(python), "-c", VERSION_OF, plugin.distribution]
            if (
                version := subprocess.check_output(asking, cwd=folder, text=True)
            ) != plugin.version:
                raise InputError(f"{plugin.distribution} is at {version}, not {plugin.version}")
            call(*PIP_INSTALL, "--", f"{plugin.distribution}=={version}")  # Its dependencies.
        needing_sources = {own.dataset for own in settings if "reads_sources" in own.marks}
        for dataset in baseline.study["datasets"]:
            if dataset in needing_sources:
                call("zsbench", "data", "get", dataset, "--sources")
        # Away from the repository, no path in the file leads to another file of its pull request.
        copy = Path(folder, "submission.json")
        shutil.copy(file, copy)
        checking = ["zsbench", "check", copy.name, "--quiet", *only]
        try:
            call(*checking, "--strict")
        except subprocess.CalledProcessError as error:
            if error.returncode != CHECK_FAILED:
                raise
            # Honest scores drift between processors, but more tolerance would pass inflated ones.
            call(*checking, "--update", stdout=subprocess.DEVNULL)
            RETRAINED.mkdir(parents=True, exist_ok=True)
            shutil.copy(copy, RETRAINED / file.name)
            raise InputError(
                f"it does not hold on this machine. Hand in {str(RETRAINED / file.name)!r} "
                "instead, which has this machine's scores"
            ) from None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="instead of the changed ones")
    parser.add_argument("--base", help="the commit to compare with")
    parser.add_argument("--whole", action="store_true", help="all of built-in/, not a sample")
    options = parser.parse_args()
    files = options.files or changed_files(FOLDER, options.base)
    failed = 0
    for file in files:
        print(f"Training {file.name!r} again.", flush=True)
        try:
            verify(file.absolute(), options.whole)
        except (InputError, subprocess.CalledProcessError) as error:
            print(f"{file.name!r} FAILED: {error}", flush=True)
            failed += 1
    print(f"Of {len(files)} new or changed files on the board, {failed} failed.")
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InputError as error:
        sys.exit(str(error))
