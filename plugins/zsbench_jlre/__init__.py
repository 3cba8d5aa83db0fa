"""Wang and Chen's joint latent ranking embedding. Equation numbers are those of their paper."""

from zsbench_jlre.ablations import NRC, RLR, WSE
from zsbench_jlre.method import JLRE

__all__ = ["JLRE", "NRC", "RLR", "WSE"]
