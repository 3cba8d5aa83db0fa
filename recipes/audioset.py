"""Turns AudioSet's records of features into files that zsbench imports.

`python recipes/audioset.py RECORDS class_labels_indices.csv OUT` writes features.npz and
labels.jsonl in OUT. RECORDS is the folder that holds bal_train/ and eval/.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from tfrecord.reader import sequence_loader

PARTITIONS = {"bal_train": "train", "eval": "test"}
SECONDS, WIDTH = 10, 128


def main(records: Path, label_list: Path, out: Path) -> None:
    names = pd.read_csv(label_list, index_col="index")["display_name"].to_dict()
    clips, sequences = [], []
    for folder, partition in PARTITIONS.items():
        files = sorted((records / folder).glob("*.tfrecord"))
        if not files:
            sys.exit(f"{records / folder} has no .tfrecord file")
        for file in files:
            for context, steps in sequence_loader(str(file), None):
                labels = [names[index] for index in context["labels"]]
                clips.append((context["video_id"].decode(), partition, labels))
                quantised = np.frombuffer(b"".join(steps["audio_embedding"]), np.uint8)
                sequences.append(quantised.reshape(-1, WIDTH))

    features = np.zeros((len(clips), SECONDS, WIDTH), np.uint8)
    for padded, sequence in zip(features, sequences, strict=True):
        padded[: len(sequence)] = sequence
    table = pd.DataFrame(clips, columns=["id", "partition", "labels"])
    lengths = [len(sequence) for sequence in sequences]
    out.mkdir(parents=True, exist_ok=True)
    np.savez(out / "features.npz", features=features, lengths=lengths, ids=table["id"].tolist())
    table.to_json(out / "labels.jsonl", orient="records", lines=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
