"""The two (L, L) matrices that shape the projection of the label vectors."""

import numpy as np

from zsbench import Array


def transfer_matrix(seen: Array) -> Array:
    """Q: unseen labels should be unlike each other, and like the seen ones."""
    unseen = ~seen
    among_unseen = np.outer(unseen, unseen) & ~np.eye(len(seen), dtype=bool)
    across = np.outer(seen, unseen) | np.outer(unseen, seen)
    # With no pair of a kind, as where every label is seen, its sum is empty.
    return among_unseen / max(1, among_unseen.sum()) - across / max(1, across.sum())


def normalised_laplacian(similarity: Array) -> Array:
    """Q^A = I - D^(-1/2) R D^(-1/2). A label that is similar to nothing is left free."""
    symmetric = (similarity + similarity.T).astype(np.float64) / 2
    degrees = symmetric.sum(axis=1)
    scales = np.divide(1, np.sqrt(degrees), out=np.zeros_like(degrees), where=degrees > 0)
    return np.diag(degrees > 0) - scales[:, None] * symmetric * scales
