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
    "Array": "core.arrays",
    "Dataset": "core.dataset",
    "DatasetSource": "core.dataset",
    "Draw": "core.draw",
    "InnerMethod": "registry.inner_methods",
    "InputError": "core.errors",
    "Instances": "core.instances",
    "Labels": "core.task",
    "LinearFeatures": "core.preprocessing",
    "Method": "core.method",
    "Metric": "core.metric",
    "Model": "models.model",
    "Protocol": "core.split",
    "Range": "core.spaces",
    "Results": "reports.results",
    "Scaler": "core.preprocessing",
    "Scenario": "scenarios",
    "Space": "core.spaces",
    "Split": "core.split",
    "Task": "core.task",
    "Unsupported": "core.errors",
    "evaluate": "api",
    "fit": "models.fitting",
    "fresh": "registry.parameters",
    "load_dataset": "api",
    "load_model": "models.model",
    "load_results": "api",
    "read_scores": "importers.scores",
    "run": "api",
    "save_dataset": "data.file",
    "seed_everything": "study.run",
    "split_of_task": "importers.scores",
    "unit_length": "core.preprocessing",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from zsbench.api import evaluate as evaluate
    from zsbench.api import load_dataset as load_dataset
    from zsbench.api import load_results as load_results
    from zsbench.api import run as run
    from zsbench.core.arrays import Array as Array
    from zsbench.core.dataset import Dataset as Dataset
    from zsbench.core.dataset import DatasetSource as DatasetSource
    from zsbench.core.draw import Draw as Draw
    from zsbench.core.errors import InputError as InputError
    from zsbench.core.errors import Unsupported as Unsupported
    from zsbench.core.instances import Instances as Instances
    from zsbench.core.method import Method as Method
    from zsbench.core.metric import Metric as Metric
    from zsbench.core.preprocessing import LinearFeatures as LinearFeatures
    from zsbench.core.preprocessing import Scaler as Scaler
    from zsbench.core.preprocessing import unit_length as unit_length
    from zsbench.core.spaces import Range as Range
    from zsbench.core.spaces import Space as Space
    from zsbench.core.split import Protocol as Protocol
    from zsbench.core.split import Split as Split
    from zsbench.core.task import Labels as Labels
    from zsbench.core.task import Task as Task
    from zsbench.data.file import save_dataset as save_dataset
    from zsbench.importers.scores import read_scores as read_scores
    from zsbench.importers.scores import split_of_task as split_of_task
    from zsbench.models.fitting import fit as fit
    from zsbench.models.model import Model as Model
    from zsbench.models.model import load_model as load_model
    from zsbench.registry.inner_methods import InnerMethod as InnerMethod
    from zsbench.registry.parameters import fresh as fresh
    from zsbench.reports.results import Results as Results
    from zsbench.scenarios import Scenario as Scenario
    from zsbench.study.run import seed_everything as seed_everything
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'zsbench' has no attribute {name!r}")
        return getattr(import_module(f"zsbench.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
