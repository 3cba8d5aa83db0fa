"""Reads torch's files as numpy arrays, and runs no code from them."""

import pickle
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from zsbench._utils.errors import InputError


def read_tensors(path: Path) -> Any:
    """A tensor, or lists and dicts of tensors and names, with arrays in the tensors' places."""
    try:
        if path.suffix.lower() == ".safetensors":
            return _as_arrays(safetensors.torch.load_file(path))
        return _as_arrays(torch.load(path, map_location="cpu", weights_only=True))
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is damaged or holds pickled Python objects, and reading those could run code. "
            "Save tensors, and lists or dicts of tensors and names"
        ) from None
    except (RuntimeError, IndexError, KeyError, safetensors.SafetensorError) as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _as_arrays(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        dense = value.detach().to_dense()
        return (
            dense.float() if dense.is_floating_point() and dense.itemsize < 4 else dense
        ).numpy()
    if isinstance(value, dict):
        return {key: _as_arrays(own) for key, own in value.items()}
    return [_as_arrays(own) for own in value] if isinstance(value, list | tuple) else value
