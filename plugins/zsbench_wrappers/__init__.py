"""Methods that wrap any other methods."""

from zsbench_wrappers.calibrated import Calibrated
from zsbench_wrappers.centred import Centred
from zsbench_wrappers.corrected import Corrected
from zsbench_wrappers.fusion import Fusion

__all__ = ["Calibrated", "Centred", "Corrected", "Fusion"]
