"""What `kitchen` was built to show. It is synthetic, and these run on development splits."""

import numpy as np
import pytest

import samples
import zsbench
from zsbench.data.kitchen import MOTIONS

pytestmark = pytest.mark.scores

CANNOT_TRANSFER = {"rgs", "prior", "rlr"}
NEED_A_JOINT_SPACE = {"adapter", "cosine", "dualcoop", "local-cosine", "sparc", "tagger"}
NEED_A_JOINT_SPACE |= {"linear-probe", "prototype", "tip-adapter"}  # Or else shots.


def unseen_rows(methods, dataset="kitchen", **choices):
    results = zsbench.run(
        dataset=dataset, method=methods, protocol="ifs", scenario="unseen", dev=True, **choices
    )
    assert not results.failures
    return results.rows


@pytest.mark.parametrize(
    "name", sorted(set(samples.built_in_methods()) - CANNOT_TRANSFER - NEED_A_JOINT_SPACE)
)
def test_every_real_method_beats_a_random_guess_on_unseen_labels(name):
    method = samples.shrunk(
        samples.method_named(name), hidden=64, dense=64, embedding_size=64, epochs=12, lr=3e-3
    )
    rows = unseen_rows([method, "rgs:repeats=10"], metric=["l-map", "i-map"], trials=1)
    ours, chance = np.reshape([row.mean for row in rows], (2, 2))
    assert (ours > 1.2 * chance).all()
    assert (ours < 0.9).all()


def test_random_label_vectors_do_not_transfer():
    methods = [samples.shrunk(samples.method_named(n), epochs=8, lr=1e-2) for n in ("rlr", "jlre")]
    rlr, jlre, rgs = unseen_rows(
        [*methods, "rgs:repeats=20"],
        dataset="kitchen:instances=500,steps=4,dim=16",
        metric="i-map",
        trials=20,
    )
    assert abs(rlr.mean - rgs.mean) < 3 * rlr.sem
    assert jlre.mean - rgs.mean > 3 * jlre.sem


class Reversible(zsbench.Scenario):
    """The labels that differ from another only in their order in time."""

    def columns(self, names, seen):
        verbs = [verb for motion in MOTIONS if len(motion) == 2 for verb in motion]
        return np.isin([name.split()[0] for name in names], verbs)


def test_the_lstm_tells_actions_from_their_reverses():
    results = zsbench.run(
        dataset="kitchen",
        method=[
            f"{name}:hidden=64,dense=64,epochs=30,lr=5e-3,dropout=0.3" for name in ("jlre", "nrc")
        ],
        protocol="supervised",
        scenario=Reversible,
        metric="l-map",
        trials=1,
        dev=True,
    )
    jlre, nrc = results.rows
    assert jlre.mean > nrc.mean + 0.1
