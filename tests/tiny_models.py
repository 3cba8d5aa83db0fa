"""Tiny models with random weights, saved as the hub's are."""

import json
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers
from PIL import Image

WORDS = "a photo of with in it there is the scene small cat dog cow bus and other than . one two"
LAYERS = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
SPECIAL = ["<pad>", "<unk>", "<start>", "<end>"]
MOST_TOKENS = 16


def save_backbone(folder, network, size=32):
    network.save_pretrained(folder)
    settings = {
        "image_processor_type": "ViTImageProcessor",
        "size": {"height": size, "width": size},
    }
    Path(folder, "preprocessor_config.json").write_text(json.dumps(settings))
    return str(folder)


def save_tokenizer(folder, template, **options):
    vocabulary = {word: number for number, word in enumerate([*SPECIAL, *WORDS.split()])}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.post_processor = tokenizers.processors.TemplateProcessing(
        template, special_tokens=[("<start>", 2), ("<end>", 3)]
    )
    special = dict(zip(["pad_token", "unk_token", "bos_token", "eos_token"], SPECIAL, strict=True))
    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=words, **special, **options)
    fast.save_pretrained(folder)


def save_joint(folder, kind):
    """`clip`, `siglip`, or `siglip2`, which keeps each picture's proportions."""
    torch.manual_seed(0)
    text = LAYERS | {"vocab_size": 40, "max_position_embeddings": MOST_TOKENS}
    text |= {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    vision = (
        LAYERS
        | {"patch_size": 4}
        | ({"num_patches": 64} if kind == "siglip2" else {"image_size": 32})
    )
    projection = {"projection_dim": 12} if kind == "clip" else {}
    config = transformers.AutoConfig.for_model(
        kind, text_config=text, vision_config=vision, **projection
    )
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    settings = {
        "clip": {"image_processor_type": "CLIPImageProcessor", "size": 32, "crop_size": 32},
        "siglip": {
            "image_processor_type": "SiglipImageProcessor",
            "size": {"height": 32, "width": 32},
        },
        "siglip2": {
            "image_processor_type": "Siglip2ImageProcessor",
            "patch_size": 4,
            "max_num_patches": 64,
        },
    }
    Path(folder, "preprocessor_config.json").write_text(json.dumps(settings[kind]))
    if kind == "clip":
        save_tokenizer(folder, "<start> $A <end>")
    else:
        save_tokenizer(folder, "$A <end>", model_input_names=["input_ids"])
    return str(folder)


def save_sentence_encoder(folder):
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=40, max_position_embeddings=MOST_TOKENS, **LAYERS)
    transformers.BertModel(config).save_pretrained(folder)
    save_tokenizer(folder, "<start> $A <end>")
    return str(folder)


def noise_picture(seed, width=56, height=40):
    return Image.fromarray(
        np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    )


def write_album(folder="album", count=12):
    """Synthetic pictures with their labels.csv."""
    Path(folder).mkdir()
    rows = ["id,labels"]
    for number in range(count):
        noise_picture(number).save(f"{folder}/p{number:02}.png")
        rows.append(f"p{number:02},{['cat;dog', 'dog', 'cow;cat', 'bus'][number % 4]}")
    Path(folder, "labels.csv").write_text("\n".join(rows))
    return Path(folder)
