"""Our own methods' fits against networks', on the files in the folder that ZSBENCH_DATA names."""

import pytest

import samples
import zsbench
from zsbench.data.file import named_files
from zsbench.splits.protocols import InstanceFirst
from zsbench_baselines.networks import Fast0Tag
from zsbench_jlre import JLRE
from zsbench_kernel import KernelTransfer, StackedTransfer

PROTOCOLS = {
    "charades-clip": InstanceFirst(unseen=40),
    "voc2007": InstanceFirst(unseen=10, train="labelled"),
    "audioset": InstanceFirst(unseen=105),
}


@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.parametrize(("ours", "peer"), [(KernelTransfer, JLRE), (StackedTransfer, Fast0Tag)])
def test_fit(benchmark, timed, speedup, name, ours, peer):
    if name not in named_files():
        pytest.skip(f"{name}.h5 is not in the folder that ZSBENCH_DATA names")
    task = samples.task_of(zsbench.load_dataset(name), PROTOCOLS[name])[0]
    benchmark.pedantic(ours().fit, (task,), rounds=3)
    zsbench.seed_everything(task.seed)
    assert speedup(peer.__name__, timed(lambda: peer().fit(task))[0]) >= 1
