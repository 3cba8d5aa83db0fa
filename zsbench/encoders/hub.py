"""Models from the Hugging Face hub or from a folder. Code that comes with one is never run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from zsbench._utils.errors import InputError
from zsbench._utils.hashing import digest
from zsbench.core.task import Precision


@contextmanager
def loading(name: str, role: str) -> Iterator[None]:
    """Keep the library's reports quiet, and word its many kinds of error as one."""
    logs: Any = transformers.logging
    level = logs.get_verbosity()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot load {name} as {role}, from a folder or the Hugging Face hub: {cause}"
        ) from None
    finally:
        logs.set_verbosity(level)


def pretrained(loader: str, name: str, **options: Any) -> Any:
    return getattr(transformers, loader).from_pretrained(name, trust_remote_code=False, **options)


def read_config(name: str, role: str) -> Any:
    with loading(name, role):
        return pretrained("AutoConfig", name)


def load_network(name: str, loader: str = "AutoModel") -> tuple[Any, bool]:
    """A frozen network, and whether its pooling layer was trained."""
    network, report = pretrained(loader, name, output_loading_info=True)
    random = [key for key in report["missing_keys"] if not key.endswith("num_batches_tracked")]
    if untrained := [key for key in random if "pooler" not in key]:
        raise InputError(f"{name} has no weights for {sorted(untrained)[0]}, which would be random")
    return network.eval().requires_grad_(False), not random


def choose_device(device: str = "auto") -> str:
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    return device


def dtype_of(precision: Precision) -> torch.dtype:
    return getattr(torch, precision)


def weights_digest(network: torch.nn.Module, with_pooler: bool = True) -> str:
    """One tensor at a time, so that no second copy of the network is held."""
    return digest(
        [
            digest(weight.float().cpu().numpy(), str(weight.dtype))
            for key, weight in network.state_dict().items()
            if with_pooler or "pooler" not in key
        ]
    )
