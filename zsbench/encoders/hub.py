"""Models from the Hugging Face hub or from a folder. Code that comes with one is never run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from zsbench._utils.errors import InputError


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


def load_network(name: str) -> tuple[Any, bool]:
    """A network that is ready to use, and whether its pooling layer was trained."""
    network, report = pretrained("AutoModel", name, output_loading_info=True)
    random = [key for key in report["missing_keys"] if not key.endswith("num_batches_tracked")]
    if untrained := [key for key in random if "pooler" not in key]:
        raise InputError(f"{name} has no weights for {sorted(untrained)[0]}, which would be random")
    return network.float().eval().to("cuda" if torch.cuda.is_available() else "cpu"), not random
