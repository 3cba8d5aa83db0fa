"""Plain backbones, as tiny random models: their features are what their own classifier reads."""

import numpy as np
import pytest
import torch
import transformers

import zsbench
from tiny_models import LAYERS, noise_picture, save_backbone
from zsbench.encoders.catalogue import load_picture_encoder

TOKENS = LAYERS | {"image_size": 32, "patch_size": 8}
SIZES = {
    "resnet": {"embedding_size": 8, "hidden_sizes": [16, 16], "depths": [1, 1]},
    "convnext": {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]},
    "swin": {
        "image_size": 32,
        "embed_dim": 8,
        "depths": [1, 1],
        "num_heads": [1, 1],
        "window_size": 4,
    },
    "vit": TOKENS,
    "beit": TOKENS,
}


def encode(folder, grid=None):
    encoder = load_picture_encoder(folder)
    prepared = encoder.prepare(noise_picture(0))
    return encoder.encode_pictures([prepared], grid), prepared


@pytest.mark.parametrize("kind", SIZES)
def test_the_features_are_the_input_of_the_models_classifier(kind):
    config = transformers.AutoConfig.for_model(kind, **SIZES[kind])
    model = transformers.AutoModelForImageClassification.from_config(config).eval()
    (whole, regions), prepared = encode(save_backbone(kind, model), 2)
    read = []
    model.classifier.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].flatten(1)))
    with torch.no_grad():
        model(**prepared)
        last = model.base_model(**prepared).last_hidden_state[0]
    np.testing.assert_allclose(whole, read[0], atol=1e-5)
    patches = last.permute(1, 2, 0) if last.ndim == 3 else last[-16:].view(4, 4, -1)
    np.testing.assert_allclose(regions[0, 1], patches[:2, 2:].mean(dim=(0, 1)), atol=1e-5)


def test_a_pooler_without_weights_is_no_part_of_the_features():
    folder = save_backbone(
        "vit", transformers.ViTForImageClassification(transformers.ViTConfig(**TOKENS))
    )
    encoders = [load_picture_encoder(folder) for _ in range(2)]
    np.testing.assert_array_equal(*(own.encode_pictures([own.blank()]).whole for own in encoders))


@pytest.mark.parametrize("kind", ["segformer", "poolformer", "vit_mae", "ijepa", "bert", "llava"])
def test_an_architecture_with_no_known_pooled_output_is_refused_by_name(kind):
    transformers.AutoConfig.for_model(kind).save_pretrained("model")
    with pytest.raises(zsbench.InputError, match=f"its architecture, {kind},"):
        load_picture_encoder("model")


def test_more_regions_than_patches_are_refused():
    folder = save_backbone("vit", transformers.ViTModel(transformers.ViTConfig(**TOKENS)))
    with pytest.raises(zsbench.InputError, match="4 x 4 patches"):
        load_picture_encoder(folder).region_span(5)
