"""Networks that read text: their tokenizer and learnt tokens, and a synthetic stand-in."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zsbench._utils.errors import InputError, require_extra
from zsbench._utils.hashing import derive_seed
from zsbench.core.arrays import Array
from zsbench.core.task import Precision
from zsbench.encoders.base import TextEncoder
from zsbench.encoders.hub import choose_device, loading, pretrained
from zsbench.encoders.kinds import SYNTHETIC_SPACE

_SYNTHETIC_SIZE = 16
_FILLERS = ("a", "and", "label", "of", "photo")
_PLACEHOLDER = "the"  # It must be one token, which even "a" is not in SigLIP.


class TextNetwork(TextEncoder):
    tokenizer: Any
    token_embedding: nn.Module
    padding = "longest"
    lower_case = False
    prompt = ""
    """What the model itself puts before every text."""

    def __init__(self, name: str, precision: Precision, device: str) -> None:
        self.name, self.device = name, choose_device(device)
        with loading(name, "an encoder of text"):
            self.parts = self.load().to(self.device, getattr(torch, precision))
            self.encode_texts([_PLACEHOLDER])  # An unfit network fails here.

    @abstractmethod
    def load(self) -> nn.Module:
        """Set `tokenizer`, `token_embedding` and `most_tokens`, and give the parts in use."""

    @abstractmethod
    def pooled(self, inputs: dict[str, Tensor]) -> Tensor:
        """(n, d) vectors for a batch of tokens."""

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [
            len(self.tokenizer(self._cased(text), verbose=False)["input_ids"]) for text in texts
        ]

    def knows(self, text: str) -> bool:
        return bool(set(self._word_ids(text)) - set(self.tokenizer.all_special_ids))

    @torch.inference_mode()
    def encode_texts(self, texts: Sequence[str]) -> Array:
        vectors = self.pooled(self.tokens(texts)).float().cpu().numpy()
        return np.stack([vector / np.linalg.norm(vector) for vector in vectors])

    def token_vectors(self, text: str) -> Tensor:
        return self.token_embedding(torch.tensor(self._word_ids(text), device=self.device))

    def encode_after(self, context: Tensor, texts: Sequence[str]) -> Tensor:
        """The models take no input vectors, so placeholder words hold the context's places."""
        prefix = " ".join([_PLACEHOLDER] * len(context))
        placeholders = self._word_ids(prefix)
        if len(placeholders) != len(context):
            raise InputError(f"the tokenizer of {self.name} leaves no places for a learnt context")
        inputs = self.tokens([f"{prefix} {text}" for text in texts])
        is_placeholder = inputs["input_ids"] == placeholders[0]
        earlier = self._word_ids(self.prompt).count(placeholders[0])
        starts = (is_placeholder.cumsum(dim=1) > earlier).int().argmax(dim=1)
        places = starts[:, None] + torch.arange(len(context), device=self.device)

        def with_context(module: nn.Module, arguments: Any, vectors: Tensor) -> Tensor:
            learnt = context.to(vectors).expand(len(vectors), -1, -1)
            return vectors.scatter(1, places[..., None].expand_as(learnt), learnt)

        with self.token_embedding.register_forward_hook(with_context):
            return nn.functional.normalize(self.pooled(inputs).float(), dim=1)

    def _word_ids(self, text: str) -> list[int]:
        tokens = self.tokenizer(self._cased(text), add_special_tokens=False, verbose=False)
        return tokens["input_ids"]

    def _cased(self, text: str) -> str:
        return text.lower() if self.lower_case else text

    def tokens(self, texts: Sequence[str]) -> dict[str, Tensor]:
        texts = list(map(self._cased, texts))
        options = {"padding": self.padding, "truncation": True, "max_length": self.most_tokens}
        return dict(self.tokenizer(texts, return_tensors="pt", **options).to(self.device))


def load_tokenizer(name: str) -> Any:
    try:
        tokenizer = pretrained("AutoTokenizer", name)
    except Exception:
        # The library words a missing package in many ways, and not all of them name it.
        require_extra("extract", f"the tokenizer of {name}", "sentencepiece", "google.protobuf")
        raise
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{name} has no tokenizer files, so it would read every word as unknown")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


class SyntheticTexts(TextEncoder):
    """The text side of a synthetic joint space, on which methods are checked with no download.

    A text is the sum of its words' vectors, which are random, and short for filler words.
    """

    name = SYNTHETIC_SPACE
    most_tokens = 64

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [len(text.split()) for text in texts]

    def token_vectors(self, text: str) -> Tensor:
        words = text.split()[: self.most_tokens]
        return torch.from_numpy(np.array([_word_vector(w) for w in words], np.float32))

    def encode_texts(self, texts: Sequence[str]) -> Array:
        return self.encode_after(torch.zeros(0, _SYNTHETIC_SIZE), texts).numpy()

    def encode_after(self, context: Tensor, texts: Sequence[str]) -> Tensor:
        sums = torch.stack([self.token_vectors(text).sum(dim=0) for text in texts]).to(context)
        return nn.functional.normalize(sums + context.sum(dim=0), dim=1)


def _word_vector(word: str) -> Array:
    vector = (
        np.random.default_rng(derive_seed(word)).standard_normal(_SYNTHETIC_SIZE)
        / _SYNTHETIC_SIZE**0.5
    )
    return 0.05 * vector if word in _FILLERS else vector
