"""A benchmark harness for multi-label zero-shot learning."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# By default torch's threads spin so long while they wait that training becomes many times as
# slow when another program wants a core. OpenMP reads this once, when torch is first imported.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")

# Names load on first use, so that `zsbench --help` pays for no numerical library.
_HOMES = {
    "Array": "arrays",
    "Dataset": "data.dataset",
    "DatasetSource": "data.dataset",
    "Draw": "splits.draw",
    "InnerMethod": "nesting",
    "InputError": "errors",
    "Instances": "instances",
    "Labels": "task",
    "LinearFeatures": "preprocessing",
    "Method": "method",
    "Metric": "metrics.base",
    "Model": "predicting.model",
    "Protocol": "splits.split",
    "Range": "spaces",
    "Results": "results",
    "Scaler": "preprocessing",
    "Scenario": "scenarios",
    "Space": "spaces",
    "Split": "splits.split",
    "Task": "task",
    "Unsupported": "errors",
    "evaluate": "api",
    "fit": "predicting.fitting",
    "fresh": "parameters",
    "load_dataset": "api",
    "load_model": "predicting.model",
    "load_results": "api",
    "read_scores": "importing.scores",
    "run": "api",
    "save_dataset": "data.file",
    "seed_everything": "runs.run",
    "split_of_task": "importing.scores",
    "unit_length": "preprocessing",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from zsbench.api import evaluate as evaluate
    from zsbench.api import load_dataset as load_dataset
    from zsbench.api import load_results as load_results
    from zsbench.api import run as run
    from zsbench.arrays import Array as Array
    from zsbench.data.dataset import Dataset as Dataset
    from zsbench.data.dataset import DatasetSource as DatasetSource
    from zsbench.data.file import save_dataset as save_dataset
    from zsbench.errors import InputError as InputError
    from zsbench.errors import Unsupported as Unsupported
    from zsbench.importing.scores import read_scores as read_scores
    from zsbench.importing.scores import split_of_task as split_of_task
    from zsbench.instances import Instances as Instances
    from zsbench.method import Method as Method
    from zsbench.metrics.base import Metric as Metric
    from zsbench.nesting import InnerMethod as InnerMethod
    from zsbench.parameters import fresh as fresh
    from zsbench.predicting.fitting import fit as fit
    from zsbench.predicting.model import Model as Model
    from zsbench.predicting.model import load_model as load_model
    from zsbench.preprocessing import LinearFeatures as LinearFeatures
    from zsbench.preprocessing import Scaler as Scaler
    from zsbench.preprocessing import unit_length as unit_length
    from zsbench.results import Results as Results
    from zsbench.runs.run import seed_everything as seed_everything
    from zsbench.scenarios import Scenario as Scenario
    from zsbench.spaces import Range as Range
    from zsbench.spaces import Space as Space
    from zsbench.splits.draw import Draw as Draw
    from zsbench.splits.split import Protocol as Protocol
    from zsbench.splits.split import Split as Split
    from zsbench.task import Labels as Labels
    from zsbench.task import Task as Task
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'zsbench' has no attribute {name!r}")
        return getattr(import_module(f"zsbench.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
