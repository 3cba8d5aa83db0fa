"""The joint embedding of Wang and Chen, on which JLRE and its network rivals are built.

It registers no method. Equation numbers are those of their paper.
"""

from zsbench_joint.networks import FeatureDropout, VisualModel, Windows, dense
from zsbench_joint.ranker import Ranker, Shape, WithSemanticModel
from zsbench_joint.trainer import RankLoss

__all__ = [
    "FeatureDropout",
    "RankLoss",
    "Ranker",
    "Shape",
    "VisualModel",
    "Windows",
    "WithSemanticModel",
    "dense",
]
