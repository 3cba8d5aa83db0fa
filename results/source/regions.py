"""Sizes of regions, and SigLIP against SigLIP 2, on a sample of VOC2007's trainval pictures.

`python results/source/regions.py VOCdevkit/VOC2007 FOLDER` keeps each model's patches in FOLDER, so
that one pass of the network serves all sizes.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from backbones import BACKBONES
from PIL import Image

from zsbench import Array, unit_length
from zsbench.encoders.catalogue import load_picture_encoder
from zsbench.encoders.joint import JointPictures, probe_in_windows
from zsbench.encoders.pictures import windows
from zsbench.importers.datasets.voc import read_voc
from zsbench.importers.vectors import Aliases, embed_labels
from zsbench.metrics.average_precision import LabelMAP
from zsbench_vlm.cosine import softmax_over_labels
from zsbench_vlm.tagger import wider_windows

PICTURES, RESAMPLES = 400, 500


@torch.inference_mode()
def regions_of(model: str, files: list[Path], kept: Path) -> dict[int, Array]:
    encoder = load_picture_encoder(model)
    assert isinstance(encoder, JointPictures)
    if not kept.exists():
        batches = (encoder.batch([encoder.prepare(Image.open(f).convert("RGB"))]) for f in files)
        np.save(kept, torch.cat([encoder.vision(**b).last_hidden_state for b in batches]).half())
    sides, found = (1, 3, 7, 14), []
    masks = torch.cat([windows(14, 14, side) for side in sides])
    for patches in torch.from_numpy(np.load(kept)).float().split(8):
        inside = masks.expand(len(patches), -1, -1)
        found.append(unit_length(probe_in_windows(encoder.vision.head, patches, inside).numpy()))
    parts = np.split(np.concatenate(found), np.cumsum(np.square(sides))[:-1], axis=1)
    return dict(zip(sides, parts, strict=True))


def local_cosines(regions: dict[int, Array], words: Array) -> dict[str, Array]:
    def best(x: Array) -> Array:
        return softmax_over_labels(x @ words.T, 50).max(axis=1)

    whole, wider = best(regions[1]), best(wider_windows(regions[7], (7, 7)))
    return {
        "none": whole,
        "3 x 3": whole + best(regions[3]),
        "7 x 7": whole + best(regions[7]),
        "7 x 7, and each two by two of them": whole + (best(regions[7]) + wider) / 2,
        "14 x 14, the single patches": whole + best(regions[14]),
    }


def main(voc: Path, folder: Path) -> None:
    marks, rng = read_voc(voc, with_test=False), np.random.default_rng(0)
    rows = rng.permutation(len(marks.ids))[:PICTURES]
    files = [voc / "JPEGImages" / f"{marks.ids[row]}.jpg" for row in rows]
    targets, scores = marks.targets.dense()[rows].clip(0), {}
    for name, model in BACKBONES.items():
        words = np.array([*embed_labels(model, marks.labels, Aliases()).vectors.values()])
        scores[name] = local_cosines(regions_of(model, files, folder / f"{name}.npy"), words)

    def table(some: Array) -> pd.DataFrame:
        found = {
            name: {size: LabelMAP().compute(x[some], targets[some]) for size, x in own.items()}
            for name, own in scores.items()
        }
        return 100 * pd.DataFrame(found)

    resampled = (table(some) for some in rng.integers(PICTURES, size=(RESAMPLES, PICTURES)))
    leads = [own["siglip2"] - own["siglip"] for own in resampled]
    low, high = np.quantile(leads, [0.025, 0.975], axis=0)
    print(table(np.arange(PICTURES)).assign(low=low, high=high).round(1).to_string())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
