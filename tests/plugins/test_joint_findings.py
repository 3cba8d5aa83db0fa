"""Real models on real data give the known features and scores."""

import numpy as np
import pytest

import zsbench
from own_files import hub_model, imported, own_cache  # noqa: F401
from zsbench.encoders.kinds import DEFAULT_ENCODER, DEFAULT_JOINT_MODEL

pytestmark = pytest.mark.scores


def test_the_training_free_scores_on_voc2007(real_data):
    results = zsbench.run(
        dataset=real_data("voc2007-siglip.h5"),
        method=["cosine", "local-cosine"],
        protocol="supervised",
        scenario="gzsl",
        metric=["l-map", "i-map"],
        trials=1,
    )
    assert [100 * row.mean for row in results.rows] == pytest.approx(
        [87.0, 86.5, 92.6, 88.3], abs=0.1
    )


def test_voc_pictures_give_the_reference_features_regions_and_label_vectors(cli, real_data):
    reference = zsbench.load_dataset(real_data("voc2007-siglip.h5"))
    options = ["--backbone", hub_model(DEFAULT_JOINT_MODEL), "--regions", 3]
    dataset = imported(cli, "voc", real_data("raw/voc2007-first60.tar.gz"), *options)

    def vectors(data):
        first = data.instances.take(slice(60))
        regions = next(first.regions.batches(60))[1].reshape(-1, first.dim)
        words = data.embeddings[data.default_embedding]
        return zsbench.unit_length(np.concatenate([first.pooled, regions, words]))

    assert np.sum(vectors(dataset) * vectors(reference), axis=1).min() > 0.99
    assert "local-cosine §" in cli("run", "-d", "out.h5", "-m", "local-cosine", "-p", "ifs").stdout


@pytest.mark.parametrize("name", [DEFAULT_JOINT_MODEL, DEFAULT_ENCODER])
def test_a_real_tokenizer_leaves_places_for_a_context(name):
    encoder = zsbench.text_encoder(hub_model(name))
    found = encoder.encode_after(encoder.token_vectors("the photo of some"), ["dining table"])
    np.testing.assert_allclose(
        found, encoder.encode_texts(["the photo of some dining table"]), atol=1e-5
    )
