"""Models from the Hugging Face hub or from a folder. Code that comes with one is never run."""

import json
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from zsbench._utils.errors import InputError
from zsbench._utils.files import files_under
from zsbench._utils.hashing import digest, file_digest, file_stamp
from zsbench.encoders.names import HubName, Spelling, lasting_name, on_hub

_BLOB = re.compile(r"[0-9a-f]{64}")


def model_identity(name: str) -> str:
    """A digest of a folder's files, or a hub model's commit. Empty if the model is not here yet."""
    model = Spelling.of(name).model
    if not (model and Path(model).is_dir()):
        return _known_commit(model) or ""
    files = filter(Path.is_file, files_under(Path(model)))
    return digest({str(f.relative_to(model)): _digest_at(f, file_stamp(f)) for f in files})


def weights_identity(name: str) -> str | None:
    """A digest of the files of weights, which neither a move nor a new model card changes."""
    folder = folder_of(name)
    # The library prefers the first kind, and a cache may hold both.
    files = list(folder.glob("*.safetensors")) or list(folder.glob("pytorch_model*.bin"))
    return digest(sorted(_digest_at(file, file_stamp(file)) for file in files)) if files else None


@cache
def _digest_at(file: Path, stamp: tuple[int, ...]) -> str:
    """A command loads one model several times, and its weights are large."""
    blob = file.resolve()
    if blob.parent.name == "blobs" and _BLOB.fullmatch(blob.name):
        return blob.name  # The hub's cache names a large file by its SHA-256.
    return file_digest(file)


def folder_of(name: str) -> Path:
    """A model's own folder, or that of its commit in the hub's local cache."""
    if (hub := on_hub(name)) and (commit := _known_commit(name)):
        return _cached_repository(hub.repository) / "snapshots" / commit
    return Path(name)


def pinned(name: str) -> str:
    """`NAME@COMMIT` for a model on the hub, which is asked only if its local cache cannot say."""
    if not (hub := on_hub(name)):
        return lasting_name(name)
    if hub.revision == "":
        raise InputError(f"{name} has no revision: write a commit, a tag or a branch after the @")
    with _as_one_model(name, "a model"):
        commit = _known_commit(name)
        if not commit or (hub.commit and not folder_of(name).is_dir()):
            commit = _commit_on_hub(hub)
    return f"{hub.repository}@{commit}"


def _commit_on_hub(hub: HubName) -> str:
    import huggingface_hub.errors

    try:
        if hub.commit:
            return str(huggingface_hub.model_info(hub.repository, revision=hub.commit).sha)
        # Both keep the answer in the local cache. A file's own commit comes first, because a
        # mirror's listing may name one that its files are not from.
        with suppress(huggingface_hub.errors.EntryNotFoundError):
            file = huggingface_hub.hf_hub_download(
                hub.repository, "config.json", revision=hub.revision
            )
            return Path(file).parent.name
        return huggingface_hub.resolve_revision(hub.repository, revision=hub.revision).resolved
    except Exception as error:
        if hub.revision is None:
            raise
        raise InputError(
            f"cannot find the revision {hub.revision!r} of {hub.repository}, on the Hugging Face "
            f"hub or in its local cache. Give one of its commits, tags or branches: {_cause(error)}"
        ) from None


def _known_commit(name: str) -> str | None:
    """The one in a name, or else what the hub's local cache holds for its revision."""
    if not (hub := on_hub(name)):
        return None
    if hub.commit:
        return hub.commit
    with suppress(ImportError, OSError, ValueError):
        ref = _cached_repository(hub.repository) / "refs" / (hub.revision or "main")
        return HubName(hub.repository, ref.read_text().strip()).commit
    return None


def _cached_repository(name: str) -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}")


@contextmanager
def loading(name: str, role: str) -> Iterator[None]:
    """Every model is loaded in here."""
    with _as_one_model(name, role), _quiet():
        yield


@contextmanager
def _as_one_model(name: str, role: str) -> Iterator[None]:
    """The libraries' many kinds of error become one.

    The audit events let a run count the model by its identity, and not by the files that it read.
    """
    sys.audit("zsbench.model.loading", name)
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"cannot load {name} as {role}, from a folder or the Hugging Face hub: {_cause(error)}"
        ) from None
    finally:
        sys.audit("zsbench.model.loaded", name)


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@contextmanager
def _quiet() -> Iterator[None]:
    import transformers

    logs: Any = transformers.logging
    level = logs.get_verbosity()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    hub_log = logging.getLogger("huggingface_hub._snapshot_download")
    was_disabled, hub_log.disabled = hub_log.disabled, True
    try:
        yield
    finally:
        logs.set_verbosity(level)
        hub_log.disabled = was_disabled


def located(name: str) -> tuple[str, str | None]:
    """A folder, or a repository and its commit, as the libraries take them."""
    hub = on_hub(name)
    return (hub.repository, _known_commit(name) or hub.revision) if hub else (name, None)


def pretrained(loader: str, name: str, **options: Any) -> Any:
    import transformers

    source, revision = located(name)
    options |= {"revision": revision, "trust_remote_code": False}
    return getattr(transformers, loader).from_pretrained(source, **options)


def model_file(name: str, file: str) -> Path | None:
    """A file of a folder or of a pinned model, or None if the model is known to have none.

    Offline, the libraries take a file that was never downloaded for one that does not exist, and
    go on with other settings. Here that is an error.
    """
    if (path := folder_of(name) / file).is_file():
        return path
    import huggingface_hub as hf
    from huggingface_hub.errors import CachedRepoTreeNotFoundError, LocalEntryNotFoundError

    source, commit = located(name)
    if commit is None:
        return None
    if cached := hf.try_to_load_from_cache(source, file, revision=commit):
        return Path(cached) if isinstance(cached, str) else None
    try:
        hf.snapshot_download(source, revision=commit, allow_patterns=[])  # It keeps the listing.
        if file not in {own.path for own in hf.get_cached_repo_tree(source, revision=commit)}:
            return None
        return Path(hf.hf_hub_download(source, file, revision=commit))
    except (CachedRepoTreeNotFoundError, LocalEntryNotFoundError):
        raise InputError(
            f"the hub's local cache lacks {file} of {name}, and the hub cannot be reached. "
            f"While you are online, run: hf download {source} --revision {commit}"
        ) from None


def read_settings(name: str, file: str) -> Any:
    """A model's JSON file, or None if it has no such file."""
    path = model_file(name, file)
    return path and json.loads(path.read_bytes())


def downloaded(name: str, *choices: str) -> Path:
    """A model's folder, once it holds the first of these files that the model has."""
    if not any(model_file(name, file) for file in choices):
        raise InputError(f"{name} has no {' or '.join(choices)}")
    return folder_of(name)


def architecture(name: str, role: str) -> str:
    """A model's `model_type`. For one that is at hand, no library is imported."""
    with _as_one_model(name, role):
        stated = (read_settings(name, "config.json") or {}).get("model_type")
    return stated or read_config(name, role).model_type


def read_config(name: str, role: str) -> Any:
    with loading(name, role):
        settings = read_settings(name, "config.json") or {}
        if "pretrained_cfg" in settings:
            return SimpleNamespace(model_type="timm_wrapper")  # transformers would import timm.
        return pretrained("AutoConfig", name)


def load_network(name: str, loader: str = "AutoModel") -> tuple[Any, bool]:
    """A frozen network, and whether its pooling layer was trained."""
    network, report = pretrained(loader, name, output_loading_info=True)
    random = [key for key in report["missing_keys"] if not key.endswith("num_batches_tracked")]
    if untrained := [key for key in random if "pooler" not in key]:
        raise InputError(f"{name} has no weights for {sorted(untrained)[0]}, which would be random")
    return network.eval().requires_grad_(False), not random


def choose_device(device: str = "auto") -> str:
    import torch

    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    return device
