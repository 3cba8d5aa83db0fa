"""Label vectors from a sentence encoder."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

from zsbench._utils.errors import InputError
from zsbench.core.arrays import Array
from zsbench.encoders.hub import load_network, loading, pretrained

_POOLINGS: dict[str, tuple[str, Callable[[torch.Tensor], torch.Tensor]]] = {
    "mean": ("pooling_mode_mean_tokens", lambda tokens: tokens.mean(dim=0)),
    "cls": ("pooling_mode_cls_token", lambda tokens: tokens[0]),
    "max": ("pooling_mode_max_tokens", lambda tokens: tokens.amax(dim=0)),
    "lasttoken": ("pooling_mode_lasttoken", lambda tokens: tokens[-1]),
}


@torch.no_grad()
def encode(name: str, phrases: Sequence[str]) -> list[Array | None]:
    """A unit vector for each phrase, or None where the encoder knows none of its tokens."""
    with loading(name, "a sentence encoder"):
        tokenizer = pretrained("AutoTokenizer", name)
        network, _ = load_network(name)
        pool = _POOLINGS[_pooling(name)][1]
        vectors: list[Array | None] = []
        # One at a time, so that no vector depends on the other labels, even in its last digit.
        for phrase in phrases:
            inputs = tokenizer(phrase, return_tensors="pt", truncation=True).to(network.device)
            known = set(inputs["input_ids"][0].tolist()) - set(tokenizer.all_special_ids)
            vector = pool(network(**inputs).last_hidden_state[0]).cpu().numpy()
            vectors.append(vector / np.linalg.norm(vector) if known else None)
    return vectors


def _pooling(name: str) -> str:
    """The pooling that a sentence-transformers model declares. Other models take the mean."""
    modules = {m["type"].rpartition(".")[2]: m for m in _settings(name, "modules.json") or []}
    if extra := set(modules) - {"Transformer", "Pooling", "Normalize"}:
        raise InputError(
            f"{name} ends in a {min(extra)} layer, which zsbench does not apply: encode the "
            "labels yourself, and give the vectors as a table"
        )
    if "Pooling" not in modules:
        return "mean"
    declared = _settings(name, f"{modules['Pooling']['path']}/config.json") or {}
    modes = [
        mode
        for mode, (flag, _) in _POOLINGS.items()
        if declared.get(flag) or declared.get("pooling_mode") == mode
    ]
    if len(modes) != 1:
        raise InputError(f"{name} must pool its tokens by one of: {', '.join(_POOLINGS)}")
    return modes[0]


def _settings(name: str, file: str) -> Any:
    """A JSON file of a model in a folder or on the hub, or None if it has no such file."""
    with suppress(FileNotFoundError, EntryNotFoundError):
        path = Path(name, file) if Path(name).is_dir() else Path(hf_hub_download(name, file))
        return json.loads(path.read_bytes())
