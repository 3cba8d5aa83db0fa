"""Sentence encoders, which sentence-transformers loads and runs with their own settings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sentence_transformers import SentenceTransformer, SentenceTransformerModelCardData
from torch import Tensor, nn

from zsbench._utils.errors import InputError
from zsbench.core.arrays import Array
from zsbench.core.task import Precision
from zsbench.encoders.hub import load_network, located, model_file, read_settings
from zsbench.encoders.text import TextNetwork, load_tokenizer

_SETTINGS = ("config_sentence_transformers.json", "sentence_bert_config.json")
_MOST_TOKENS = 8192  # For a model that states no limit.
_NO_LIMIT = 10**9


class SentenceEncoder(TextNetwork):
    """Without `own_settings`, it has no prompt of its own and keeps all of its dimensions."""

    def __init__(self, name: str, precision: Precision, device: str, own_settings: bool) -> None:
        self.own_settings = own_settings
        super().__init__(name, precision, device)

    def load(self) -> nn.Module:
        declares_modules = _fetch_settings(self.name)
        load_tokenizer(self.name)  # The library takes a model that has no tokenizer files.
        source, revision = located(self.name)
        model: Any = SentenceTransformer(
            source,
            revision=revision,
            device=self.device,
            trust_remote_code=False,
            model_card_data=SentenceTransformerModelCardData(local_files_only=True),
        )
        self.model, network = model, model.transformers_model
        if network is None:
            raise InputError(f"{self.name} has no transformer: write an encoder of your own for it")
        load_network(self.name, type(network).__name__)  # The library leaves lacking ones random.
        self.tokenizer, self.token_embedding = self.model.tokenizer, network.get_input_embeddings()
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.tokenizer.padding_side = "right"  # Padding on the left would shift the positions.
        if self.model.max_seq_length > _NO_LIMIT:
            self.model.max_seq_length = _MOST_TOKENS
        self.most_tokens = self.model.max_seq_length
        if not self.own_settings:
            self.model.default_prompt_name = self.model.truncate_dim = None
            if not declares_modules:
                self.model[1].pooling_mode = "mean"
        self.prompt = self.model.prompts.get(self.model.default_prompt_name) or ""
        return self.model.eval().requires_grad_(False)

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return super().count_tokens([self.prompt + text for text in texts])

    def encode_texts(self, texts: Sequence[str]) -> Array:
        vectors = self.model.encode(list(texts), batch_size=len(texts), show_progress_bar=False)
        return np.stack([vector / np.linalg.norm(vector) for vector in vectors])

    def pooled(self, inputs: dict[str, Tensor]) -> Tensor:
        return self.model(inputs)["sentence_embedding"][:, : self.model.truncate_dim]

    def tokens(self, texts: Sequence[str]) -> dict[str, Any]:
        inputs = self.model.preprocess(list(texts), prompt=self.prompt or None)
        return {key: v.to(self.device) if isinstance(v, Tensor) else v for key, v in inputs.items()}


def _fetch_settings(name: str) -> bool:
    """Whether the model declares its modules. If it does, their settings are now all at hand."""
    modules = read_settings(name, "modules.json") or []
    for file in _SETTINGS if modules else ():
        model_file(name, file)
    for module in modules:
        if module["path"] and not module["type"].endswith(".Normalize"):
            model_file(name, f"{module['path']}/config.json")
    return bool(modules)
