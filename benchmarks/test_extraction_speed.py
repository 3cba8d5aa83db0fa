"""Extraction through SigLIP, against a plain batched transformers loop, on synthetic JPEG files.

Both sides start from a loaded model. Rounds alternate, so that a slow spell costs all alike.
"""

import time
from collections import defaultdict

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from zsbench.encoders.cache import picture_cache
from zsbench.encoders.extract import PictureExtractor
from zsbench.encoders.kinds import DEFAULT_JOINT_MODEL

PICTURES, ROUNDS, PLAIN_BATCH = 32, 5, 16


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for number in range(PICTURES):
        coarse = Image.fromarray(rng.integers(0, 256, (75, 100, 3), np.uint8))
        coarse.resize((500, 375), Image.Resampling.BICUBIC).save(folder / f"{number}.jpg")
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def plain_loop(files):
    processor = transformers.AutoImageProcessor.from_pretrained(DEFAULT_JOINT_MODEL)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = transformers.AutoModel.from_pretrained(DEFAULT_JOINT_MODEL).eval().to(device)

    @torch.inference_mode()
    def run():
        found = []
        for start in range(0, len(files), PLAIN_BATCH):
            pictures = [
                Image.open(file).convert("RGB") for file in files[start : start + PLAIN_BATCH]
            ]
            inputs = processor(pictures, return_tensors="pt").to(device)
            found.append(model.get_image_features(**inputs).pooler_output.cpu().numpy())
        return np.concatenate(found)

    return run


@pytest.fixture
def ours(files, tmp_path, monkeypatch):
    monkeypatch.setenv("ZSBENCH_CACHE", str(tmp_path))

    def prepare(precision="float32", grid=None):
        cache = picture_cache(DEFAULT_JOINT_MODEL, precision)
        assert cache.encoder
        extractor = PictureExtractor(cache, 1, grid)

        def run():
            for cached in tmp_path.rglob("*.npy"):
                cached.unlink()
            extractions = list(extractor.extract([[file] for file in files]))
            return np.concatenate([np.load(extraction.features) for extraction in extractions])

        return run

    return prepare


def seconds_of(**runs):
    """Each one's median time, once it is known to give the vectors of the first."""
    seconds, vectors = defaultdict(list), {}
    for _ in range(ROUNDS):
        for name, run in runs.items():
            started = time.perf_counter()
            found = run()
            seconds[name].append(time.perf_counter() - started)
            vectors[name] = found / np.linalg.norm(found, axis=1, keepdims=True)
    first, *others = vectors.values()
    assert all(np.sum(first * other, axis=1).min() > 0.99 for other in others)
    return [np.median(own) for own in seconds.values()]


def test_float32_with_and_without_regions(plain_loop, ours, figure):
    plain, whole, regions = seconds_of(plain=plain_loop, whole=ours(), regions=ours(grid=3))
    figure(
        f"{whole:.1f} s, the plain loop {plain:.1f} s, ratio {plain / whole:.2f}; "
        f"with regions {regions:.1f} s, {regions / whole - 1:+.1%}"
    )
    assert whole <= plain
    assert regions <= 1.1 * whole


def test_bfloat16(plain_loop, ours, figure):
    features = torch.cpu.get_capabilities()
    if not (torch.cuda.is_available() or any(has for f, has in features.items() if "bf16" in f)):
        pytest.skip("this CPU has no bfloat16 instructions")
    plain, halved = seconds_of(plain=plain_loop, halved=ours("bfloat16"))
    figure(f"{halved:.1f} s, the plain loop in float32 {plain:.1f} s, ratio {plain / halved:.2f}")
    assert plain >= 2 * halved
