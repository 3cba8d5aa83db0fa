"""DualCoOp (Sun et al. 2022): a positive and a negative context, learnt through a text encoder."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import normalize, pad

import zsbench
from zsbench import Array, Range, Space
from zsbench.training import (
    Batch,
    Rate,
    as_tensor,
    asymmetric_loss,
    autocast,
    descend,
    target_masks,
    tensor_batches,
    valid_steps,
)
from zsbench_vlm.directions import directions, unit_steps

_SPATIAL_SCALE, _LOGIT_SCALE = 20, 5
_POSITIVE_START, _NEGATIVE_START = "this is a photo of a", "this is a photo without a"
_LABELS_AT_ONCE = 16


def region_logits(x: Tensor, prompts: Tensor) -> Tensor:
    """z_r = 20 x_r . s_c, as (b, R, L)."""
    return _SPATIAL_SCALE * x @ prompts.T


def log_odds(x: Tensor, valid: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """The positive logit less the negative, whose sigmoid is their two-way softmax."""
    z_positive, z_negative = region_logits(x, positive), region_logits(x, negative)
    weights = z_positive.masked_fill(~valid[..., None], -torch.inf).softmax(dim=1)
    return _LOGIT_SCALE * (weights * (z_positive - z_negative)).sum(dim=1)


def local_features(instances: zsbench.Instances) -> zsbench.Instances:
    """The regions if there are any, and else the steps, of which there may be one."""
    return instances if instances.regions is None else instances.regions


def with_whole(whole: Tensor, x: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """The (b, d) whole instances are pooled with their parts, as one more region."""
    return torch.cat([whole[:, None], x], dim=1), pad(valid, (1, 0), value=True)


@dataclass
class DualCoOp(zsbench.Method):
    """Learnt positive and negative prompts through the frozen text encoder, pooled over regions.

    All labels share two sequences of `context` tokens. Each goes before a label's words through the
    text encoder that the labels' space names, which gives s⁺ and s⁻. With `z_r = 20 x_r · s` for
    each of them, and w the softmax of z⁺ over the regions, the two logits are `5 Σ w_r z_r`, and
    the score is their two-way softmax. As in [the authors'
    code](https://github.com/sunxm2357/DualCoOp), the whole picture counts as one more region.
    Training uses ML-Decoder's asymmetric loss (`focus`, `positive_focus` and `clip`), and SGD on a
    cosine schedule.

    The text encoder is nearly all of the cost, so these choices are ours. It takes only
    `iterations` steps, each on `batch_size` instances and `labels_per_step` random seen labels. The
    authors have 64 context tokens, which is all that SigLIP reads. The contexts start from "this is
    a photo of a" and "this is a photo without a". So few steps need a higher rate than the authors'
    0.002: ours is `lr` times the tokens' mean squared length, which allows for encoders' different
    scales.

    The method is made for pictures, and on Reuters' texts it lost to `cosine` by a wide margin in
    L-MAP. `simplified=true` is the form up to release 0.2.0, which leaves out the whole picture,
    and lets gradients pass through the loss's weights.
    """

    context: PositiveInt = 8
    lr: PositiveFloat = 0.02
    iterations: PositiveInt = 60
    batch_size: PositiveInt = 1024
    labels_per_step: PositiveInt = 8
    focus: NonNegativeFloat = 2.0
    positive_focus: NonNegativeFloat = 1.0
    clip: Rate = 0.05
    simplified: bool = False

    open_vocabulary = True
    reads_views = "regions"
    slow = True

    @property
    def search_space(self) -> Space:
        return {"lr": Range(2e-3, 2e-1, log=True), "context": [4, 8, 16]}

    def fit(self, task: zsbench.Task) -> None:
        self.space = zsbench.require_joint_space(task.train, task.labels)
        encoder = zsbench.text_encoder(self.space, task.device)
        if 2 * self.context > encoder.most_tokens:
            raise zsbench.Unsupported(
                f"context={self.context} leaves too few of the {encoder.most_tokens} tokens that "
                f"{self.space} reads for a label's words: use at most half"
            )
        starts = [self._start(encoder, text) for text in (_POSITIVE_START, _NEGATIVE_START)]
        contexts = torch.stack(starts).to(task.device).requires_grad_()
        # Models' token vectors differ in length, and at this rate they all turn by like angles.
        rate = self.lr * contexts.detach().square().sum(dim=2).mean().item()
        optimiser = torch.optim.SGD([contexts], rate, momentum=0.9)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, self.iterations)
        phrases = task.labels.take(task.labels.seen).phrases
        targets, wholes = task.sparse_train, as_tensor(directions(task.train), task.device)
        batches = _endless_batches(local_features(task.train), self.batch_size, task.device)
        for step, (rows, x, lengths) in zip(range(1, self.iterations + 1), batches, strict=False):
            # The text encoder is nearly all of the cost, so a step takes few labels and many rows.
            columns = torch.randperm(len(phrases))[: self.labels_per_step].tolist()
            with autocast(task):
                prompts = [encoder.encode_after(c, [phrases[i] for i in columns]) for c in contexts]
            odds = self._odds(
                wholes[rows], normalize(x, dim=2), valid_steps(lengths, x.shape[1]), prompts
            )
            positive, ignored = target_masks(targets, rows)
            losses = asymmetric_loss(
                odds,
                positive[:, columns],
                self.focus,
                self.clip,
                self.positive_focus,
                not self.simplified,
            )
            loss = (losses * ~ignored[:, columns]).sum(dim=1).mean()
            task.log(step=step, loss=descend(optimiser, loss))
            schedule.step()
        self.contexts = contexts.detach().cpu().numpy()
        self.prompt_vectors: dict[str, Array] = {}
        self._embed(task.labels.phrases, encoder)

    def _odds(self, whole: Tensor, x: Tensor, valid: Tensor, prompts: Iterable[Tensor]) -> Tensor:
        pooled = (x, valid) if self.simplified else with_whole(whole, x, valid)
        return log_odds(*pooled, *prompts)

    def _start(self, encoder: zsbench.TextEncoder, text: str) -> Tensor:
        """A context that ends in some words, which repeat to fill it."""
        words = encoder.token_vectors(text)
        return words.repeat(self.context, 1)[-self.context :]

    @torch.no_grad()
    def _embed(self, phrases: list[str], encoder: zsbench.TextEncoder) -> None:
        contexts = as_tensor(self.contexts, encoder.device)
        for start in range(0, len(phrases), _LABELS_AT_ONCE):
            some = phrases[start : start + _LABELS_AT_ONCE]
            both = torch.stack([encoder.encode_after(context, some) for context in contexts], dim=1)
            self.prompt_vectors |= zip(some, both.cpu().numpy(), strict=True)

    def _prompts(self, labels: zsbench.Labels) -> Tensor:
        """(2, L, d): s_c+ and s_c-."""
        phrases = labels.phrases
        if new := [phrase for phrase in phrases if phrase not in self.prompt_vectors]:
            self._embed(new, zsbench.text_encoder(self.space))
        return as_tensor(np.stack([self.prompt_vectors[phrase] for phrase in phrases], axis=1))

    def score(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        prompts, wholes = self._prompts(labels), directions(instances)
        scores = np.empty((len(instances), len(labels)))
        for rows, x, valid in unit_steps(local_features(instances), len(labels)):
            odds = self._odds(as_tensor(wholes[rows]), as_tensor(x), as_tensor(valid), prompts)
            scores[rows] = odds.double().sigmoid()
        return scores

    def score_regions(self, instances: zsbench.Instances, labels: zsbench.Labels) -> Array:
        """z_r+, by which the regions are weighted."""
        regions, (positive, _) = local_features(instances), self._prompts(labels)
        found = [
            region_logits(as_tensor(x), positive) for _, x, _ in unit_steps(regions, len(labels))
        ]
        return torch.cat(found).numpy()


def _endless_batches(instances: zsbench.Instances, size: int, device: str) -> Iterator[Batch]:
    """Each epoch's short last batch is left out: a step costs the same however few its rows."""
    while True:
        for batch in tensor_batches(instances, size, device, shuffle=True):
            if len(batch.rows) == min(size, len(instances)):
                yield batch
