"""The parts that methods written in torch share. Importing this package imports torch."""

from zsbench.training.batching import Batch, as_tensor, target_masks, tensor_batches, valid_steps
from zsbench.training.layers import Linear, Standardise, linear, load_weights, weights_of
from zsbench.training.losses import (
    PairLoss,
    asymmetric_loss,
    mean_pair_loss,
    pair_sums,
    regularised_rank_loss,
)
from zsbench.training.runtime import autocast
from zsbench.training.trainer import (
    EarlyStopping,
    NetworkMethod,
    Rate,
    Trainer,
    adam,
    descend,
    validation_i_map,
)

__all__ = [
    "Batch", "EarlyStopping", "Linear", "NetworkMethod", "PairLoss", "Rate", "Standardise",
    "Trainer", "adam", "as_tensor", "asymmetric_loss", "autocast", "descend", "linear",
    "load_weights", "mean_pair_loss", "pair_sums", "regularised_rank_loss", "target_masks",
    "tensor_batches", "valid_steps", "validation_i_map", "weights_of",
]  # fmt: skip
