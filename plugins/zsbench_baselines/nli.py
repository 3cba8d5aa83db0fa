"""Zero-shot text classification as entailment (Yin, Hay and Roth 2019)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt

import zsbench
from zsbench import Array

BART = "facebook/bart-large-mnli@d7645e127eaf1aefc7862fd59a17a5aa8558b8ce"

_PAIRS_AT_ONCE = 16


def entailment(logits: Array, classes: Mapping[str, int]) -> Array:
    """The softmax of entailment against contradiction. In float32, those near 1 would tie."""
    logits = logits.astype(np.float64)
    if logits.shape[1] == 1:  # A reranker gives the log odds themselves.
        return 1 / (1 + np.exp(-logits[:, 0]))
    yes, no = (
        next((own for name, own in classes.items() if name.lower().startswith(starts)), None)
        for starts in ("entail", ("contradict", "not_entail", "not entail", "non_entail"))
    )
    if yes is None or no is None:
        raise zsbench.InputError(
            f"nli needs a model of entailment, and this one's classes are {', '.join(classes)}"
        )
    return 1 / (1 + np.exp(logits[:, no] - logits[:, yes]))


@dataclass
class NLI(zsbench.FunctionMethod):
    """Asks an entailment model whether a text implies a sentence about each label.

    The sentence is `template`, with the label's description, or else its name, for `{}`. The score
    is the softmax of entailment against contradiction, for each label alone, as in transformers'
    zero-shot pipeline with `multi_label=True`. A model with a single output, such as a reranker,
    gives the sigmoid of that output. A text is cut so that it has at most `max_tokens` together
    with the sentence.

    `model` is a folder, or `NAME` or `NAME@REVISION` on the Hugging Face hub, whose commit runs and
    saved models record. The method needs the extra `extract`. It takes one pass of the model for
    each text and label, always in float32, so try it on a sample first.
    """

    model: str = BART
    template: str = "This example is about {}."
    max_tokens: PositiveInt = 512

    source_kind = "text"
    batch_size = 4  # Each text takes a pass for every label, and a kill loses one batch.

    def __post_init__(self) -> None:
        if "{}" not in self.template:
            raise ValueError("the template needs a {} for the label")
        self.depends_on = [self.model if Path(self.model).is_dir() else f"hub:{self.model}"]
        self.pinned: str | None = None

    def names_of(self, labels: zsbench.Labels) -> list[str]:
        return labels.phrases

    def score_batch(self, inputs: list[str], names: list[str]) -> Array:
        hypotheses = [self.template.replace("{}", name) for name in names]
        starts = range(0, len(names), _PAIRS_AT_ONCE)
        parts = [hypotheses[start : start + _PAIRS_AT_ONCE] for start in starts]
        return np.array([np.hstack([self._ask(text, part) for part in parts]) for text in inputs])

    def _ask(self, text: str, hypotheses: list[str]) -> Array:
        """Pairs with one text are nearly of one length, so little of them is padding."""
        tokenizer, network = _load(self.pinned or self.model, self.task_device)
        most = min(self.max_tokens, tokenizer.model_max_length)
        shortest = tokenizer([""] * len(hypotheses), hypotheses)["input_ids"]
        if max(map(len, shortest)) >= most:
            raise zsbench.InputError(f"a label's sentence leaves none of {most} tokens for a text")
        pairs = tokenizer(
            [text] * len(hypotheses),
            hypotheses,
            truncation="only_first",
            max_length=most,
            padding=True,
            split_special_tokens=True,  # A text may hold "</s>".
            return_tensors="pt",
        )
        logits = network(**pairs.to(network.device)).logits
        return entailment(logits.float().cpu().numpy(), network.config.label2id)

    def state(self) -> dict[str, Any]:
        return {"pinned": self.pinned or _pinned(self.model)}

    def load_state(self, state: Mapping[str, Any]) -> None:
        self.pinned = state["pinned"]


def _pinned(model: str) -> str:
    """A folder, or `NAME@COMMIT`."""
    if Path(model).is_dir():
        return str(Path(model).absolute())
    from huggingface_hub import hf_hub_download

    name, _, revision = model.partition("@")
    config = hf_hub_download(name, "config.json", revision=revision or None)
    return f"{name}@{Path(config).parent.name}"


@cache
def _load(model: str, device: str) -> tuple[Any, Any]:
    try:
        import transformers
    except ImportError:
        raise zsbench.InputError(
            'nli needs transformers. In your clone of zsbench, run: pip install ".[extract]"'
        ) from None
    library: Any = transformers
    library.logging.disable_progress_bar()
    name, _, revision = (model, "", "") if Path(model).is_dir() else model.partition("@")
    options = {"revision": revision or None, "trust_remote_code": False}
    try:
        tokenizer = library.AutoTokenizer.from_pretrained(name, **options)
        network, report = library.AutoModelForSequenceClassification.from_pretrained(
            name, output_loading_info=True, **options
        )
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise zsbench.InputError(
            f"cannot load {model}, from a folder or the Hugging Face hub: {cause}"
        ) from None
    if report["missing_keys"]:
        raise zsbench.InputError(f"{model} is no model of entailment: it has no trained classifier")
    return tokenizer, network.to(device).eval().requires_grad_(False)
