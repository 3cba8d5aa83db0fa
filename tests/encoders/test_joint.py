"""CLIP, SigLIP and SigLIP 2, as tiny random models, against transformers' own results."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import zsbench
from own_files import hub_model
from tiny_models import MOST_TOKENS, noise_picture
from zsbench.encoders import text as texts
from zsbench.encoders.catalogue import load_picture_encoder, load_text_encoder
from zsbench.encoders.pictures import windows

PICTURES = [noise_picture(0), noise_picture(1, 30, 70), noise_picture(2, 32, 32)]


@pytest.fixture(params=["clip", "siglip", "siglip2"])
def kind(request):
    return request.param


def reference(folder):
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    return transformers.AutoModel.from_pretrained(folder).requires_grad_(False), processor


def encode(folder, grid=None, **options):
    encoder = load_picture_encoder(folder, **options)
    return encoder.encode_pictures(list(map(encoder.prepare, PICTURES)), grid)


def test_three_windows_on_14_patches_are_6_wide_and_4_apart_in_row_order():
    for number, mask in enumerate(windows(14, 14, 3).view(9, 14, 14)):
        expected, (top, left) = np.zeros((14, 14), bool), 4 * np.array(divmod(number, 3))
        expected[top : top + 6, left : left + 6] = True
        assert np.array_equal(mask, expected)


def test_pictures_give_the_models_own_features_with_or_without_regions(tiny, kind):
    model, processor = reference(tiny(kind))
    expected = model.get_image_features(**processor(PICTURES, return_tensors="pt")).pooler_output
    for grid in (None, 3):
        np.testing.assert_allclose(encode(tiny(kind), grid).whole, expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["siglip", "siglip2"])
def test_a_siglip_region_is_the_head_on_the_patches_of_its_window(tiny, kind):
    model, processor = reference(tiny(kind))
    for picture, found in zip(PICTURES, encode(tiny(kind), 2).regions, strict=True):
        inputs = processor([picture], return_tensors="pt")
        patches = model.vision_model(**inputs).last_hidden_state
        shape = inputs["spatial_shapes"][0].tolist() if kind == "siglip2" else (8, 8)
        for region, mask in zip(found, windows(*shape, 2), strict=True):
            expected = model.vision_model.head(patches[:, mask.nonzero()[:, 0]])[0]
            np.testing.assert_allclose(region, expected, atol=1e-5)


def test_a_clip_region_is_the_last_layer_on_the_class_token_and_its_window(tiny):
    model, processor = reference(tiny("clip"))
    vision, regions = model.vision_model, encode(tiny("clip"), 3).regions
    tokens = vision(
        **processor(PICTURES, return_tensors="pt"), output_hidden_states=True
    ).hidden_states[-2]
    for number, mask in enumerate(windows(8, 8, 3)):
        last = vision.encoder.layers[-1](
            torch.cat([tokens[:, :1], tokens[:, 1:][:, mask]], 1), None
        )
        expected = model.visual_projection(vision.post_layernorm(last[:, 0]))
        np.testing.assert_allclose(regions[:, number], expected, atol=1e-5)


def test_the_picture_side_of_clip_alone_keeps_its_projection_and_embeds_no_text(tiny):
    config = transformers.AutoConfig.from_pretrained(tiny("clip")).vision_config
    model = transformers.CLIPVisionModelWithProjection(config).eval().requires_grad_(False)
    model.save_pretrained("side")
    shutil.copy(Path(tiny("clip"), "preprocessor_config.json"), "side")
    expected = model(**reference(tiny("clip"))[1](PICTURES, return_tensors="pt")).image_embeds
    np.testing.assert_allclose(encode("side").whole, expected, atol=1e-5)
    with pytest.raises(zsbench.InputError, match=r"cannot embed text.*clip_vision_model"):
        load_text_encoder("side")


def test_bfloat16_gives_nearly_the_same_vectors_under_another_fingerprint(tiny, kind):
    for whole, halved in zip(
        encode(tiny(kind), 2), encode(tiny(kind), 2, precision="bfloat16"), strict=True
    ):
        cosines = np.sum(zsbench.unit_length(whole) * zsbench.unit_length(halved), axis=-1)
        assert cosines.min() > 0.99
        assert not np.allclose(whole, halved)


def test_texts_give_the_models_own_features_whatever_their_batch(tiny, kind):
    phrases = ["cat", "a photo of a small dog .", "cow " * 40]
    model, tokenizer = (
        reference(tiny(kind))[0],
        transformers.AutoTokenizer.from_pretrained(tiny(kind)),
    )
    options = {"padding": "max_length", "truncation": True, "max_length": MOST_TOKENS}
    expected = model.get_text_features(**tokenizer(phrases, return_tensors="pt", **options))
    encoder = load_text_encoder(tiny(kind))
    for found in (encoder.encode_texts(phrases), [encoder.encode_texts([p])[0] for p in phrases]):
        np.testing.assert_allclose(
            found, zsbench.unit_length(expected.pooler_output.numpy()), atol=1e-5
        )


@pytest.mark.parametrize("kind", ["clip", "siglip", "sentences"])
def test_a_context_of_real_words_is_a_prompt_and_alone_gets_a_gradient(tiny, kind):
    encoder = zsbench.text_encoder(tiny(kind))
    context = encoder.token_vectors("a photo of").requires_grad_()
    found = encoder.encode_after(context, ["cat", "small dog"])
    expected = encoder.encode_texts(["a photo of cat", "a photo of small dog"])
    np.testing.assert_allclose(found.detach(), expected, atol=1e-5)
    found[0, 0].backward()
    assert context.grad.abs().sum(dim=1).all()
    assert all(weight.grad is None for weight in encoder.parts.parameters())


def test_a_missing_tokenizer_package_is_named(tiny, monkeypatch):
    def without_the_package(*_):
        raise ValueError("Couldn't instantiate the backend tokenizer")

    monkeypatch.setattr(texts, "pretrained", without_the_package)
    monkeypatch.setitem(sys.modules, "sentencepiece", None)
    with pytest.raises(
        zsbench.InputError, match=r"tokenizer of .* needs sentencepiece.*pip install"
    ):
        load_text_encoder(tiny("siglip"))


def test_a_model_without_its_tokenizer_files_is_refused(tiny):
    shutil.copytree(tiny("clip"), "bare", ignore=shutil.ignore_patterns("token*"))
    with pytest.raises(zsbench.InputError, match="tokenizer"):
        load_text_encoder("bare")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["siglip-base-patch16-224", "siglip2-base-patch16-224"])
def test_real_siglip_weights_give_the_models_own_features_offline_too(name, monkeypatch):
    """Both were trained on lower case, padded to 64 tokens with no mask."""
    name, phrases = hub_model(f"google/{name}"), ["A photo of a Dog.", "cow " * 70]
    model, processor = reference(name)
    tokens = transformers.AutoTokenizer.from_pretrained(name)(
        [phrase.lower() for phrase in phrases],
        **{"padding": "max_length", "truncation": True, "max_length": 64, "return_tensors": "pt"},
    )
    words = model.get_text_features(input_ids=tokens["input_ids"]).pooler_output.numpy()
    pictures = model.get_image_features(**processor(PICTURES, return_tensors="pt")).pooler_output
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    found = load_text_encoder(name).encode_texts(phrases)
    np.testing.assert_allclose(found, zsbench.unit_length(words), atol=1e-4, rtol=0)
    np.testing.assert_allclose(encode(name).whole, pictures, atol=1e-4, rtol=0)
