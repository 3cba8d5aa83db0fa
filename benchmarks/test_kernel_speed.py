"""Kernel transfer's fit against JLRE's, on the files in the folder that ZSBENCH_DATA names."""

import pytest

import samples
import zsbench
from zsbench.data.file import named_files
from zsbench.splits.protocols import InstanceFirst
from zsbench_jlre import JLRE
from zsbench_kernel import KernelTransfer

PROTOCOLS = {
    "charades-clip": InstanceFirst(unseen=40),
    "voc2007": InstanceFirst(unseen=10, train="labelled"),
    "audioset": InstanceFirst(unseen=105),
}


@pytest.mark.parametrize("name", PROTOCOLS)
def test_kernel_transfer(benchmark, timed, speedup, name):
    if name not in named_files():
        pytest.skip(f"{name}.h5 is not in the folder that ZSBENCH_DATA names")
    task = samples.task_of(zsbench.load_dataset(name), PROTOCOLS[name])[0]
    benchmark.pedantic(KernelTransfer().fit, (task,), rounds=3)
    zsbench.seed_everything(task.seed)
    assert speedup("JLRE", timed(lambda: JLRE().fit(task))[0]) >= 1
